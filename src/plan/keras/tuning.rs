//! The dtype policy, quantization and LoRA that a script or the options give a model.

use crate::checks::{invalid_call, needs_input};
use crate::error::Result;
use crate::maps::{HashMap, HashSet};
use crate::model::keras::{self, HandBuilt, Lora, LoraTargets};
use crate::model::{DType, Quantization};
use crate::python::{Call, CallId, Trace, Value};
use crate::setup::{Found, Setup};
use crate::words;

/// A policy's name: given as text, as `DTypePolicy("…")`, or as a dtype of some library.
fn policy_name(value: &Value, trace: &Trace) -> Option<Found<String>> {
    let inner = trace.call_of(value).and_then(|call| call.argument(0, "name")).unwrap_or(value);
    let name = inner
        .as_str()
        .or(inner.as_external().map(|dtype| dtype.path.as_str()).filter(|path| DType::parse(path).is_some()))?;
    Some(Found { value: name.to_owned(), span: inner.span })
}

/// The policy in force when `made` runs.
fn policy(made: Option<CallId>, trace: &Trace, setup: &mut Setup) -> Option<Found<String>> {
    let before = &trace.calls[..made.unwrap_or(trace.calls.len())];
    let last = |names: &[&str]| {
        before
            .iter()
            .rfind(|call| names.contains(&call.name()))
            .and_then(|call| call.arguments.first().or(call.keywords.first().map(|(_, value)| value)))
    };
    let own = made.and_then(|id| trace.calls[id].keyword("dtype")).filter(|dtype| !dtype.is_none());
    let value = own.or_else(|| last(&["set_dtype_policy", "set_global_policy"])).or_else(|| last(&["set_floatx"]))?;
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
    let asked = quantize.and_then(|(_, call)| policy_name(call.argument(0, "mode")?, trace));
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
        dated(built, quantize.map(|(id, _)| *id).or(made), |built| keras::quantize(&mut built.model, mode, setup))?;
    }

    let enables: Vec<_> = calls.iter().filter(|(_, call)| call.name() == "enable_lora").collect();
    let once = enables.is_empty() || setup.options.lora_targets.is_some();
    let each: Vec<_> =
        if once { vec![enables.first().copied()] } else { enables.into_iter().map(Some).take(1000).collect() };
    for enable in each {
        if let Some(lora) = lora(enable.map(|(_, call)| *call), built, trace, setup) {
            let span = enable.map(|(_, call)| call.span);
            dated(built, enable.map(|(id, _)| *id).or(made), |built| {
                keras::enable_lora(&mut built.model, &lora, span, setup)
            })?;
        }
    }
    Ok(())
}

/// Makes a change, and dates the variables that it adds.
fn dated(built: &mut HandBuilt, time: Option<CallId>, change: impl FnOnce(&mut HandBuilt) -> Result<()>) -> Result<()> {
    let before: HashMap<_, _> =
        built.model.variables.iter().map(|variable| variable.path.clone()).zip(built.created.iter().copied()).collect();
    change(built)?;
    built.created =
        built.model.variables.iter().map(|variable| before.get(&variable.path).copied().unwrap_or(time)).collect();
    Ok(())
}

/// The adapter that one call and the options describe.
fn lora(call: Option<&Call>, built: &HandBuilt, trace: &Trace, setup: &mut Setup) -> Option<Lora> {
    let options = setup.options;
    let given = call.and_then(|call| call.argument(0, "rank").or(call.hidden.as_ref()));
    let found = given.and_then(|rank| Some(Found { value: rank.as_u64().filter(|rank| *rank > 0)?, span: rank.span }));
    let Some(rank) = setup.choose("lora_rank", options.lora_rank, found) else {
        match (call, given) {
            (_, Some(rank)) if rank.is_opaque() => {
                setup.report(needs_input::unknown("the LoRA rank", rank, trace, "give it with `--lora-rank`"))
            }
            (Some(call), _) => setup.report(invalid_call::lora_rank(call, given)),
            _ if options.lora_targets.is_some() => {
                setup.report(needs_input::missing("there are LoRA targets, but no rank", "give it with `--lora-rank`"))
            }
            _ => {}
        }
        return None;
    };
    if let Some(doubt) = call.and_then(|call| call.at.doubts.last()).filter(|_| options.lora_rank.is_none()) {
        setup.skip(
            "the run without LoRA: this condition could not be decided, so LoRA was taken to be on",
            Some(doubt.span),
        );
    }
    let targets = match (&options.lora_targets, call) {
        (Some(names), _) => {
            LoraTargets::Names(setup.choose("lora_targets", Some(names.join(",")), None).map(|_| names.clone())?)
        }
        (None, Some(call)) => targets(call, built, trace, setup)?,
        (None, None) => LoraTargets::Default,
    };
    let alpha = call.and_then(|call| call.keyword("lora_alpha")).and_then(Value::as_f64);
    (rank > 0).then_some(Lora { rank, alpha, targets })
}

fn targets(call: &Call, built: &HandBuilt, trace: &Trace, setup: &mut Setup) -> Option<LoraTargets> {
    const GIVE_TARGETS: &str = "name the layers with `--lora-targets`";
    let receiver = call.callee.root.filter(|_| call.callee.path == "enable_lora");
    let layers = |test: &dyn Fn(usize) -> bool| {
        Some((0..built.model.layers.len()).filter(|index| test(*index)).collect::<Vec<_>>())
            .filter(|layers| !layers.is_empty())
    };
    let by_name = receiver
        .and_then(|id| trace.calls.get(id))
        .filter(|call| call.name() == "get_layer")
        .and_then(|call| call.argument(0, "name")?.as_str());
    let own = layers(&|index| {
        (receiver.is_some() && built.constructed.get(index) == Some(&receiver))
            || Some(built.model.layers[index].name()) == by_name
    });
    if let Some(layers) = own.filter(|layers| {
        layers.iter().all(|index| built.model.layers[*index].kind != crate::model::LayerKind::Container)
    }) {
        return Some(LoraTargets::Layers(layers));
    }
    let on_backbone = call.owner() == "backbone"
        || receiver.is_some_and(|id| trace.calls[id].callee.root.is_none())
        || (call.callee.root.is_none() && call.at.doubts.is_empty());
    if !on_backbone {
        setup.report(
            needs_input::missing("which layers get LoRA here could not be worked out", GIVE_TARGETS).at(call.span),
        );
        return None;
    }
    let Some(given) =
        call.argument(1, "target_layer_names").or(call.keyword("target_names")).filter(|names| !names.is_none())
    else {
        return Some(LoraTargets::Default);
    };
    let names = given
        .items()
        .and_then(|items| items.iter().map(|name| Some(name.as_str()?.to_owned())).collect::<Option<Vec<_>>>());
    // Given a string, Keras goes through its letters, which name no layer.
    let letters = || Some(given.as_str()?.chars().map(String::from).collect::<HashSet<_>>().into_iter().collect());
    let Some(mut names) = names.or_else(letters) else {
        setup.report(needs_input::unknown(
            "the list of LoRA targets",
            &given.first_unknown().unwrap_or(given.clone()),
            trace,
            GIVE_TARGETS,
        ));
        return None;
    };
    if given.as_str().is_some() {
        names.sort();
    }
    setup.choose("lora_targets", None, Some(Found { value: words::join(&names, ","), span: given.span }));
    Some(LoraTargets::Names(names))
}
