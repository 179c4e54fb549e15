//! Evaluates pasted Python without running it. Knows Python, not sharding.
//!
//! *Unknown* is a value: whatever cannot be worked out flows on as one, with its cause. Calls that
//! leave the script go into the [`Trace`], and a [`Host`] may give them a meaning as they happen.

mod arguments;
mod branches;
mod builtins;
mod callbacks;
mod calls;
mod classes;
mod containers;
mod expressions;
mod format;
mod heap;
mod host;
mod loops;
mod machine;
mod methods;
mod operators;
mod outline;
mod parse;
mod ranks;
mod scope;
mod statements;
mod stdlib;
mod strings;
mod trace;
mod value;

pub(crate) use containers::range_length;
pub(crate) use heap::Heap;
pub(crate) use host::{Host, Reply};
pub(crate) use machine::evaluate;
pub(crate) use outline::Outline;
pub(crate) use parse::{BROKEN, Broken, Program, SET_ENVIRONMENT, SourceMap, is_valid};
pub(crate) use trace::{Call, CallId, Doubt, DoubtKind, Export, Import, Store, Surroundings, Trace};
pub(crate) use value::{Dict, External, Kind, Value};
