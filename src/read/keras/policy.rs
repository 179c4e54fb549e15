//! The dtype policy under which a script makes its model.

use super::{Reader, names};
use crate::basis::Origin;
use crate::model::{DType, Model, Quantization, keras};
use crate::python::{Call, Trace, Value};
use crate::read::facts;
use crate::run::setting::DTYPE;
use crate::run::{Fact, Setting, Voice};

#[derive(Clone, Copy)]
pub(super) struct Policy {
    stored: DType,
    /// That of the activations, under a mixed policy.
    computed: Option<DType>,
    quantization: Option<Quantization>,
}

impl Policy {
    /// Reads `bfloat16`, `mixed_float16` or `int8_from_float32`, as text, as `DTypePolicy("…")` or as a library's dtype.
    fn of(value: &Value, trace: &Trace) -> Option<Self> {
        let made = trace
            .call_of(value)
            .filter(|call| names::calls(call, &["DTypePolicy", "FloatDTypePolicy", "Policy"], trace));
        let value = made.and_then(|call| call.argument(0, "name")).unwrap_or(value);
        let name =
            value.as_str().or(value.as_external().filter(|dtype| dtype.root.is_none()).map(|dtype| &*dtype.path))?;
        let (quantization, name) = match name.split_once("_from_") {
            Some((given, source)) => (Some(mode(given)?), source),
            None => (None, name),
        };
        let float = |name| DType::parse(name).filter(|dtype| dtype.is_float());
        Some(match name.strip_prefix("mixed_") {
            Some(computed) => Self { stored: DType::Float32, computed: Some(float(computed)?), quantization },
            None => Self { stored: float(name)?, computed: None, quantization },
        })
    }
}

/// A mode of `quantize` that we know.
pub(super) fn mode(name: &str) -> Option<Quantization> {
    [Quantization::Int8, Quantization::Int4].into_iter().find(|mode| mode.to_string() == name)
}

/// One field of a policy that is known. What an unknown one leaves open is said of its dtype.
fn field<T>(policy: &Fact<Policy>, read: fn(&Policy) -> Option<T>) -> Fact<T> {
    let Fact::Known(policy, origin) = policy else { return Fact::Absent };
    read(policy).map_or(Fact::Absent, |value| Fact::Known(value, *origin))
}

pub(super) fn quantization(policy: &Fact<Policy>) -> Fact<Quantization> {
    field(policy, |policy| policy.quantization)
}

pub(super) fn compute_dtype(policy: &Fact<Policy>) -> Fact<DType> {
    field(policy, |policy| policy.computed)
}

impl Reader<'_> {
    /// The policy in force when the model is made.
    pub(super) fn policy(&self) -> Fact<Policy> {
        let trace = self.trace;
        let made = self.made.map(|id| &trace.calls[id]);
        let read = |value| facts::fact(trace, value, |value| Policy::of(value, trace));
        let before = &trace.calls[..self.made.unwrap_or(trace.calls.len())];
        let clears = |call: &Call| names::calls(call, &["clear_session"], trace) && call.at.doubts.is_empty();
        let last = |from: usize, functions: &[&str]| {
            let can_run = |call: &&Call| made.is_none_or(|made| !call.at.excludes(&made.at));
            let Some(call) = before[from..].iter().filter(can_run).rfind(|call| names::calls(call, functions, trace))
            else {
                return Fact::Absent;
            };
            let given =
                call.arguments.iter().chain(call.keywords.iter().map(|(_, value)| value)).chain(&call.hidden).next();
            self.unless_conditional(read(given), &call.at)
        };
        read(made.and_then(|made| made.keyword("dtype").or(made.hidden.as_ref())))
            .or_else(|| last(before.iter().rposition(clears).unwrap_or(0), &["set_dtype_policy", "set_global_policy"]))
            .or_else(|| last(0, &["set_floatx"]))
    }

    pub(super) fn set_dtype(&self, model: &mut Model, policy: &Fact<Policy>) {
        let setting = Setting::new(&DTYPE, self.options.dtype).with(Voice::Script, policy.clone().map(|it| it.stored));
        match setting.resolve(self.basis) {
            Fact::Known(dtype, _) => keras::set_dtype(model, dtype),
            Fact::Absent => {
                let own = model.variables.iter().map(|variable| variable.dtype).find(|dtype| dtype.is_float());
                setting.resolve_or(own.unwrap_or(DType::Float32), Origin::Assumed, self.basis);
            }
            Fact::Unknown(_) => {}
        }
    }
}
