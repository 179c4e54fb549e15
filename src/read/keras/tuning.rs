//! The dtype policy, quantization and LoRA that a script or the options give a model.

use super::adapters;
use crate::basis::Found;
use crate::error::Result;
use crate::model::keras::{self, HandBuilt};
use crate::model::{DType, Part, Quantization, Variable};
use crate::pattern::Pattern;
use crate::python::{Call, CallId, Trace, Value};
use crate::setup::Setup;

/// A policy's name: given as text, as `DTypePolicy("…")`, or as a dtype of some library.
fn policy_name(value: &Value, trace: &Trace) -> Option<Found<String>> {
    let inner = trace.call_of(value).and_then(|call| call.argument(0, "name")).unwrap_or(value);
    let name = inner
        .as_str()
        .or(inner.as_external().map(|dtype| dtype.path.as_str()).filter(|path| DType::parse(path).is_some()))?;
    Some(Found { value: name.to_owned(), span: inner.span })
}

/// The policy in force when `made` runs.
fn policy<'a>(made: Option<CallId>, trace: &'a Trace, setup: &mut Setup) -> Option<Found<String>> {
    let before = &trace.calls[..made.unwrap_or(trace.calls.len())];
    let cleared = before.iter().rposition(|call| call.name() == "clear_session" && call.at.doubts.is_empty());
    let last = |before: &'a [Call], names: &[&str]| {
        before
            .iter()
            .rfind(|call| names.contains(&call.name()))
            .and_then(|call| call.arguments.first().or(call.keywords.first().map(|(_, value)| value)))
    };
    let own = made.and_then(|id| trace.calls[id].keyword("dtype")).filter(|dtype| !dtype.is_none());
    let value = own
        .or_else(|| last(&before[cleared.unwrap_or(0)..], &["set_dtype_policy", "set_global_policy"]))
        .or_else(|| last(before, &["set_floatx"]))?;
    let name = policy_name(value, trace);
    if name.is_none() && setup.options.dtype.is_none() {
        setup.skip(format!("the dtype, which depends on {}", trace.cause(value)), Some(value.span));
    }
    name
}

/// Applies them in the script's order, and notes when each new variable is created.
pub(super) fn apply(
    built: &mut HandBuilt,
    made: Option<CallId>,
    calls: &[(CallId, &Call)],
    trace: &Trace,
    setup: &mut Setup,
) -> Result<()> {
    let policy = policy(made, trace, setup);
    let part = |read: fn(&str) -> Option<&str>| {
        policy.as_ref().and_then(|policy| Some(Found { value: read(&policy.value)?, span: policy.span }))
    };
    let dtype = |name: Found<&str>| {
        Some(Found { value: DType::parse(name.value).filter(|dtype| dtype.is_float())?, span: name.span })
    };
    let stored = part(|name| Some(if name.contains("mixed_") { "float32" } else { name.rsplit("_from_").next()? }))
        .and_then(dtype);
    setup.training.compute_dtype = part(|name| Some(name.split_once("mixed_")?.1)).and_then(dtype);
    match setup.choose("dtype", setup.options.dtype, stored) {
        Some(dtype) => keras::set_dtype(&mut built.model, dtype),
        None => {
            let own = built.model.variables.iter().map(|variable| variable.dtype).find(|dtype| dtype.is_float());
            setup.settle("dtype", None, None, own.unwrap_or(DType::Float32));
        }
    }

    let quantize = calls.iter().find(|(_, call)| call.name() == "quantize");
    let asked = quantize.and_then(|(_, call)| mode_of(call, trace));
    let asked = asked
        .as_ref()
        .map(|mode| Found { value: mode.value.as_str(), span: mode.span })
        .or(part(|name| Some(name.split_once("_from_")?.0)));
    let mode = asked.as_ref().and_then(|mode| Some(Found { value: Quantization::parse(mode.value)?, span: mode.span }));
    if mode.is_none() && (asked.is_some() || quantize.is_some()) {
        setup.skip(
            "this quantization: only int8 and int4 with default settings are modelled",
            asked.map(|mode| mode.span).or(quantize.map(|(_, call)| call.span)),
        );
    }
    if setup.options.quantization != Some(None)
        && let Some(mode) = setup.choose("quantization", setup.options.quantization.flatten(), mode)
    {
        let mut reached = vec![quantize.is_none(); built.model.layers.len()];
        for (_, call) in calls.iter().filter(|(_, call)| call.name() == "quantize").take(1000) {
            match quantized_by(call, built, trace)
                .filter(|_| mode_of(call, trace).is_some() || setup.options.quantization.is_some())
            {
                Some(layers) => layers.into_iter().for_each(|layer| reached[layer] = true),
                None => setup.skip("this quantization, whose layers could not be worked out", Some(call.span)),
            }
        }
        dated(built, quantize.map(|(id, _)| *id).or(made), |built| {
            keras::quantize(&mut built.model, mode, &reached, setup)
        })?;
    }

    let enables: Vec<_> = calls.iter().filter(|(_, call)| call.name() == "enable_lora").collect();
    let once = enables.is_empty() || setup.options.lora_targets.is_some();
    let each: Vec<_> =
        if once { vec![enables.first().copied()] } else { enables.into_iter().map(Some).take(1000).collect() };
    for enable in each {
        if let Some((id, call)) = enable.filter(|_| !once) {
            let earlier = calls.iter().take_while(|(other, _)| other < id).map(|(_, call)| *call);
            let refusal = adapters::refusal(call, earlier, trace, setup);
            setup.findings.extend(refusal);
        }
        if let Some(lora) = adapters::lora(enable.map(|(_, call)| *call), built, trace, setup) {
            let span = enable.map(|(_, call)| call.span);
            dated(built, enable.map(|(id, _)| *id).or(made), |built| {
                keras::enable_lora(&mut built.model, &lora, span, setup)
            })?;
        }
    }
    Ok(())
}

/// The mode of one call of `quantize`, unless its config asks for other than the default settings.
fn mode_of(call: &Call, trace: &Trace) -> Option<Found<String>> {
    let Some(config) = call.argument(1, "config").filter(|config| !config.is_none()) else {
        return policy_name(call.argument(0, "mode")?, trace);
    };
    let made = trace.call_of(config).filter(|made| made.arguments.is_empty() && made.keywords.is_empty())?;
    Some(Found { value: made.name().strip_suffix("QuantizationConfig")?.to_lowercase(), span: config.span })
}

/// The layers that one call of `quantize` reaches.
fn quantized_by(call: &Call, built: &HandBuilt, trace: &Trace) -> Option<Vec<usize>> {
    let mut layers = match call.callee.root {
        // An undefined name stands for the model; a loop's variable does not.
        None if call.at.doubts.is_empty() => (0..built.model.layers.len()).collect(),
        root => super::models::layers_of(root?, call.receiver_path(), built, trace)?,
    };
    if let Some(filters) = call.argument(2, "filters").filter(|filters| !filters.is_none()) {
        let sources = filters.items().unwrap_or_else(|| vec![filters.clone()]);
        let patterns: Vec<_> =
            sources.iter().take(100).map(|source| Pattern::search(source.as_str()?).ok()).collect::<Option<_>>()?;
        let name = |layer: usize| built.model.layers[layer].name();
        layers.retain(|layer| patterns.iter().any(|pattern| pattern.is_match(name(*layer)).unwrap_or(false)));
    }
    Some(layers)
}

/// Makes a change, and dates the variables that it adds.
fn dated(built: &mut HandBuilt, time: Option<CallId>, change: impl FnOnce(&mut HandBuilt) -> Result<()>) -> Result<()> {
    // What one layer has of one sort is all made by one call.
    let slot = |variable: &Variable| {
        3 * variable.layer
            + if variable.part.is_adapter() { 1 } else { 2 * usize::from(variable.part == Part::Quantization) }
    };
    let mut dates = vec![time; 3 * built.model.layers.len()];
    for (variable, created) in built.model.variables.iter().zip(&built.created) {
        if let Some(date) = dates.get_mut(slot(variable)) {
            *date = *created;
        }
    }
    change(built)?;
    built.created = built.model.variables.iter().map(|variable| *dates.get(slot(variable)).unwrap_or(&time)).collect();
    Ok(())
}
