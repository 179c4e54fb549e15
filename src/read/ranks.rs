//! The calls, attributes and environment variables that differ between the processes of a run.

use crate::python::{Call, Kind, Value};
use crate::source::Span;

/// Attributes, and methods without arguments, that give a process's number.
const NUMBERS: [&str; 6] =
    ["global_rank", "local_process_index", "local_rank", "process_index", "process_rank", "world_rank"];

/// Those that say whether it is the first.
const FIRSTS: [&str; 9] = [
    "is_global_zero",
    "is_local_main_process",
    "is_local_process_zero",
    "is_main_process",
    "is_master",
    "is_master_ordinal",
    "is_rank_zero",
    "is_world_process_zero",
    "should_save",
];

/// Functions that give a process's number.
const FUNCTIONS: [&str; 6] =
    ["Get_rank", "get_local_ordinal", "get_local_rank", "get_ordinal", "get_rank", "global_ordinal"];

const VARIABLES: [&str; 6] =
    ["LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "RANK", "SLURM_LOCALID", "SLURM_PROCID"];

const CAUSE: &str = "the rank of the process";

pub(super) fn number(span: Span) -> Value {
    Value::per_rank(CAUSE, [Kind::Int(0), Kind::Int(1)], span)
}

/// An attribute of this name, whoever owns it. Calling what comes back gives the same.
pub(super) fn attribute(name: &str, span: Span) -> Option<Value> {
    match name {
        _ if NUMBERS.contains(&name) => Some(number(span)),
        _ if FIRSTS.contains(&name) => Some(Value::per_rank(CAUSE, [true, false].map(Kind::Bool), span)),
        "is_last_process" => Some(Value::per_rank(CAUSE, [false, true].map(Kind::Bool), span)),
        _ => None,
    }
}

/// A name that a pasted cell uses and does not define.
pub(super) fn undefined(name: &str, span: Span) -> Option<Value> {
    let value = if name == "rank" { Some(number(span)) } else { attribute(name, span) }?;
    let cause = format!("{}, which is not defined here", crate::words::code(name));
    Some(Value::per_rank(cause, value.on_ranks()?.clone().map(|each| each.kind), span))
}

pub(super) fn call(call: &Call) -> Option<Value> {
    match (call.owner(), call.name()) {
        (_, name) if FUNCTIONS.contains(&name) => Some(number(call.span)),
        // Where there are several ranks, they are true on all.
        ("distributed" | "dist", "is_initialized" | "is_available") => {
            Some(Value::per_rank("whether the run is distributed", [true, true].map(Kind::Bool), call.span))
        }
        (_, name) => attribute(name, call.span),
    }
}

pub(super) fn variable(name: &str, span: Span) -> Option<Value> {
    let each = ["0", "1"].map(|number| Kind::Str(number.into()));
    VARIABLES.contains(&name).then(|| Value::per_rank(format!("the environment variable `{name}`"), each, span))
}
