//! What gives library calls a meaning while the script is evaluated.

use super::{Call, CallId, External, Import, Store, Trace, Value};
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

    /// The value of an attribute that says the same whoever owns it, for an owner that is not known.
    fn any_attribute(&mut self, name: &str, span: Span) -> Option<Value>;

    /// The value of a name that the script uses and does not define, if it is not to count as imported.
    fn undefined(&mut self, name: &str, span: Span) -> Option<Value>;

    /// Hears of an import, the last in `trace`.
    fn import(&mut self, _import: &Import, _trace: &Trace) -> Result<()> {
        Ok(())
    }

    /// Hears of an assignment to an attribute of something external, the last in `trace`.
    fn store(&mut self, _store: &Store, _trace: &Trace) -> Result<()> {
        Ok(())
    }

    /// What iterating an external object yields, if it is known.
    fn items(&mut self, owner: &External) -> Option<Vec<Value>>;

    /// Whether a call can bear on the result. A long loop of calls that do not is cut short.
    fn matters(&self, call: &Call) -> bool;

    /// An environment variable, command-line argument or parameter that is given from outside.
    fn setting(&mut self, name: &str, span: Span) -> Option<Value>;
}
