//! What a Keras script says about its training step.

use super::batches;
use crate::basis::Found;
use crate::python::{Call, CallId, Trace, Value};
use crate::setup::Training;

pub(super) fn number(value: &Value) -> Option<Found<u64>> {
    Some(Found { value: value.as_u64().filter(|number| *number > 0)?, span: value.span })
}

/// The call that makes the optimizer: the one passed to `compile`, or else the last one made.
pub(super) fn optimizer<'a>(calls: &[(CallId, &'a Call)], trace: &'a Trace) -> Option<(CallId, Found<String>)> {
    let made = |id: CallId| {
        Some((id, Found { value: trace.calls.get(id)?.name().to_lowercase(), span: trace.calls.get(id)?.span }))
    };
    let compiled = calls
        .iter()
        .rfind(|(_, call)| call.name() == "compile")
        .and_then(|(id, call)| Some((*id, call.argument(0, "optimizer")?)));
    match compiled {
        Some((id, name)) if name.as_str().is_some() => {
            Some((id, Found { value: name.as_str()?.to_lowercase(), span: name.span }))
        }
        Some((_, value)) => made(value.result_of()?),
        None => made(
            trace
                .calls
                .iter()
                .rposition(|call| call.owner() == "optimizers" && call.name().starts_with(char::is_uppercase))?,
        ),
    }
}

pub(super) fn read(calls: &[(CallId, &Call)], trace: &Trace, training: &mut Training) {
    let optimizer = optimizer(calls, trace);
    training.accumulation =
        optimizer.as_ref().and_then(|(id, _)| number(trace.calls.get(*id)?.keyword("gradient_accumulation_steps")?));
    training.optimizer = optimizer.map(|(_, name)| name);
    training.batch_size =
        calls.iter().filter(|(_, call)| call.name() == "fit").rev().find_map(|(_, call)| batches::asked(call, trace));

    let stored =
        trace.stores.iter().rfind(|store| store.target.path.ends_with("sequence_length")).map(|store| &store.value);
    let passed = || {
        trace
            .calls
            .iter()
            .rev()
            .filter(|call| call.callee.path.contains("Preprocessor"))
            .find_map(|call| call.keyword("sequence_length"))
    };
    training.sequence_length = stored.or_else(passed).and_then(number);
    training.checkpointing = trace.named("RematScope").next().map(|(_, call)| Found { value: true, span: call.span });
}
