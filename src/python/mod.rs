//! Evaluates pasted Python without running it. Knows Python, not sharding.

mod scope;
mod trace;
mod value;

pub(crate) use trace::{Call, CallId, Doubt, Store, Surroundings, Trace};
pub(crate) use value::{Dict, External, Kind, Value};
