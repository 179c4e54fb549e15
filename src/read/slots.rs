//! The settings of an optimizer that add to its state, which Keras and PyTorch name alike.

use super::facts::{fact, unknown};
use crate::python::{Call, Trace, Value};
use crate::run::Fact;

/// How many slots the optimizer that this call makes has beyond its usual ones. SGD's `momentum` is at `position`.
pub(super) fn extra(call: &Call, position: usize, trace: &Trace) -> Fact<u64> {
    let momentum = match call.name() {
        "SGD" => call.argument(position, "momentum"),
        "RMSprop" => call.keyword("momentum"),
        _ => None,
    };
    let mut count = 0;
    for given in ["amsgrad", "centered", "use_ema"].map(|name| call.keyword(name)).into_iter().chain([momentum]) {
        match fact(trace, given, Value::truth) {
            Fact::Unknown(why) => return Fact::Unknown(why),
            known => count += u64::from(known.value() == Some(&true)),
        }
    }
    call.hidden.as_ref().map_or(Fact::at(count, call.span), |hidden| Fact::Unknown(unknown(trace, hidden)))
}
