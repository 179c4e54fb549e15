//! What gives library calls a meaning while the script is evaluated.

use super::{Call, CallId, External, Trace, Value};
use crate::error::Result;
use crate::input::Span;

/// What a library call comes to.
pub(crate) enum Reply {
    /// Its result stands for itself, as an [`External`] rooted in the call.
    Opaque,
    Value(Value),
    /// It raises an exception of this class, which the script catches.
    Raise(&'static str),
}

pub(crate) trait Host {
    /// Handles the call `id`, the last in `trace`. `caught` says whether the script would catch an exception class.
    fn call(&mut self, id: CallId, trace: &Trace, caught: &dyn Fn(&str) -> bool) -> Result<Reply>;

    /// The value of an attribute, if it is known.
    fn attribute(&mut self, owner: &External, name: &str, span: Span) -> Option<Value>;

    /// What iterating an external object yields, if it is known.
    fn items(&mut self, owner: &External) -> Option<Vec<Value>>;

    /// Whether a call can bear on the result. A long loop of calls that do not is cut short.
    fn matters(&self, call: &Call) -> bool;

    /// An environment variable, command-line argument or parameter that is given from outside.
    fn setting(&mut self, name: &str, span: Span) -> Option<Value>;
}
