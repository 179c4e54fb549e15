//! From a script's values to facts. A value that is given and cannot be read is unknown, never absent.

use crate::basis::{Aspects, Gap};
use crate::help::Help;
use crate::python::{Trace, Value};
use crate::run::{Fact, Unknown};
use crate::words;

/// What `parse` makes of an argument. One that is left out, or is `None`, is absent.
pub(super) fn fact<T>(trace: &Trace, value: Option<&Value>, parse: impl FnOnce(&Value) -> Option<T>) -> Fact<T> {
    let Some(value) = value.filter(|value| !value.is_none()) else { return Fact::Absent };
    parse(value).map_or_else(|| Fact::Unknown(unknown(trace, value)), |parsed| Fact::at(parsed, value.span))
}

pub(super) fn unknown(trace: &Trace, value: &Value) -> Unknown {
    let cause = match value.first_unknown().or_else(|| value.is_opaque().then(|| value.clone())) {
        Some(part) => trace.cause(&part),
        None => format!("how the library treats {}", words::code(value.repr())),
    };
    Unknown { cause, span: value.span }
}

/// The gap for something without which there is no verdict, and that depends on `value`.
pub(super) fn needed(affects: Aspects, what: &str, value: &Value, trace: &Trace, help: impl Into<Help>) -> Gap {
    Gap::needed(affects, format!("{what} depends on {}", trace.cause(value)), help).at(value.span)
}
