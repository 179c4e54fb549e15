//! Finds the LoRA adapter that the run puts on its model.

use super::data::Data;
use super::lora_config::{Form, Written};
use super::run::Run;
use super::{changes, loading};
use crate::error::Result;
use crate::model::Model;
use crate::model::torch;
use crate::python::{Call, CallId, Value};
use crate::run::Adapter;
use crate::run::torch::arguments::Arguments;
use crate::setup::Setup;
use crate::words;

/// Calls that take an adapter's config, each with its position and keyword.
const TAKERS: [(&str, usize, &str); 4] = [
    ("get_peft_model", 1, "peft_config"),
    ("add_adapter", 0, "adapter_config"),
    ("inject_adapter_in_model", 0, "peft_config"),
    ("PeftModel", 1, "peft_config"),
];

pub(super) fn apply(run: &Run, model: &mut Model, setup: &mut Setup) -> Result<()> {
    let (taker, given) = given_config(run).unzip();
    let is_lora = |call: &&Call| call.name() == "LoraConfig";
    let made = given.and_then(|config| run.trace.call_of(config));
    // Unsloth's `get_peft_model` takes the config's own keywords.
    let by_keywords = run.last("get_peft_model").filter(|call| call.owner().starts_with("Fast"));
    let call = made.filter(is_lora).or(by_keywords).or_else(|| run.last("LoraConfig"));
    let files = run.mappings(Data::Adapter);
    let file = files.first().cloned().or_else(|| of_flags(run));
    let loaded = loaded(run);

    if call.is_none() && file.is_none() && setup.options.lora_rank.is_none() {
        match (made, given, loaded) {
            (Some(other), ..) => setup.skip(format!("the adapter of {}", words::code(other.name())), Some(other.span)),
            (_, Some(config), _) => setup.skip("the adapter, whose config is not written here", Some(config.span)),
            (.., Some(load)) => setup.skip("the loaded adapter: give its `adapter_config.json`", Some(load.span)),
            _ => {}
        }
    }
    let others =
        run.trace.calls.iter().filter(is_lora).filter(|other| call.is_some_and(|call| call.span != other.span));
    for span in others.map(|other| other.span).chain(files.iter().skip(1).map(|file| file.span.start())) {
        setup.skip("a second adapter config", Some(span));
    }
    let maker = call.and_then(|call| run.trace.calls.iter().position(|other| std::ptr::eq(other, call)));
    let mut changed = maker.map(|maker| changes::attributes(run, maker, taker)).unwrap_or_default();
    // Without the rank or the targets there is no verdict; another field in doubt keeps the value that it had.
    let is_passed_over =
        |(name, value): &mut (String, Value)| value.is_unknown() && name != "r" && name != "target_modules";
    let passed_over = changed.entries.extract_if(.., is_passed_over).last().map(|(_, value)| value);
    if let Some(hidden) = changed.hidden.as_ref().or(passed_over.as_ref()) {
        setup.skip("changes to the `LoraConfig` that could not be worked out", Some(hidden.span));
    }
    let mut adapter = Adapter::default();
    let options = setup.options;
    let written = match (&file, call) {
        _ if options.lora_rank == Some(0) => {
            setup.choose("lora_rank", options.lora_rank, None);
            None
        }
        (Some(file), _) => Some(Written::of_file(file)),
        (None, Some(call)) => {
            let form = if is_lora(&call) { Form::Call } else { Form::Unsloth };
            if form == Form::Call && run.trace.is_from(&call.callee, &["peft"]) {
                adapter.keywords = call.keywords.iter().map(|(name, value)| (name.to_string(), value.span)).collect();
            }
            Some(Written { form, given: Arguments::of_call(call), assigned: changed })
        }
        _ => (options.lora_rank.is_some() || options.lora_targets.is_some()).then(Written::default),
    };
    let config;
    (config, adapter.slips) =
        written.map(|written| written.read(run.trace, options, setup)).transpose()?.unwrap_or_default();
    if options.lora_rank.is_some_and(|rank| rank > 0) || options.lora_targets.is_some() {
        model.variables.retain(|variable| !variable.part.is_adapter());
    }
    if let Some(mut config) = config.filter(|_| !is_on(model)) {
        config.scope = taker.and_then(|taker| scope(run, taker, model, setup)).unwrap_or_default();
        torch::note_scales(model, setup);
        adapter.adaptation = torch::apply_lora(model, &config, setup)?;
        // Put back into the model, the wrapped module leaves the rest of it unfrozen.
        if taker.is_some() && is_on(model) && run.trace.stores.iter().any(|store| store.value.result_of() == taker) {
            let is_outside = |layer: usize| {
                model
                    .layers
                    .get(layer)
                    .is_some_and(|layer| !layer.path.is_empty() && config.relative(&layer.path).is_none())
            };
            let outside = model.variables.iter_mut().filter(|variable| is_outside(variable.layer));
            outside.for_each(|variable| variable.trainable = variable.dtype.is_float());
        }
    }
    let findings = crate::checks::lora::peft::findings(&adapter, model, setup.sources, setup)?;
    setup.findings.extend(findings);
    if is_wanted(run) && setup.options.lora_rank != Some(0) && !is_on(model) {
        // Whatever the adapter is, the base gets no gradients and no optimizer state.
        model.variables.iter_mut().for_each(|variable| variable.trainable = false);
        setup.skip("the memory of what is trained: the model is shown frozen, with no adapter", None);
    }
    Ok(())
}

/// The module that the call wraps, with a dot after it, if that is not the whole model.
fn scope(run: &Run, taker: CallId, model: &Model, setup: &mut Setup) -> Option<String> {
    let wrapped = match run.trace.calls.get(taker)? {
        call if call.name() == "inject_adapter_in_model" => call.argument(1, "model")?,
        call => call.argument(0, "model")?,
    };
    let path = loading::member_path(run, wrapped.as_external()?, model)?;
    if path.as_ref().is_none_or(|path| !path.is_empty()) {
        setup.skip(
            "the names around a wrapped part of the model: they are shown as if all of it were wrapped",
            Some(wrapped.span),
        );
    }
    path.filter(|path| !path.is_empty()).map(|path| path + ".")
}

/// Whether the text asks for an adapter, be it one that can be worked out or not.
pub(crate) fn is_wanted(run: &Run) -> bool {
    ["LoraConfig", "get_peft_model"].iter().any(|name| run.last(name).is_some())
        || given_config(run).is_some()
        || loaded(run).is_some()
        || of_flags(run).is_some()
        || !run.mappings(Data::Adapter).is_empty()
}

/// The time by which the script itself has put an adapter on the model.
pub(super) fn wrapping(run: &Run) -> Option<CallId> {
    let wraps =
        |call: &Call| TAKERS.iter().any(|(name, ..)| *name == call.name()) || call.owner().contains("PeftModel");
    run.trace.calls.iter().rposition(wraps).map(|id| id + 1)
}

fn loaded<'a>(run: &Run<'a>) -> Option<&'a Call> {
    run.trace.named("from_pretrained").map(|(_, call)| call).find(|call| call.owner().contains("PeftModel"))
}

pub(crate) fn is_on(model: &Model) -> bool {
    model.variables.iter().any(|variable| variable.part.is_adapter())
}

/// Whether the model is frozen for an adapter that could not be worked out.
pub(crate) fn is_unknown(model: &Model) -> bool {
    model.variables.iter().all(|variable| !variable.trainable && !variable.part.is_adapter())
}

/// The first call that is handed a config to apply, and that config.
fn given_config<'a>(run: &Run<'a>) -> Option<(CallId, &'a Value)> {
    run.trace.calls.iter().enumerate().find_map(|(id, call)| {
        let taker = TAKERS.iter().find(|(name, ..)| *name == call.name());
        let config = taker.map_or_else(|| call.keyword("peft_config"), |(_, at, keyword)| call.argument(*at, keyword));
        Some((id, config.filter(|config| config.is_opaque())?))
    })
}

/// The `adapter_config.json` that a script's `--lora_r` and its kin stand for.
fn of_flags(run: &Run) -> Option<Value> {
    let flags = &run.launch()?.script;
    let switch = ["use_peft", "use_lora", "use_peft_lora"].iter().find_map(|name| flags.flag(name)).map(|on| on.value);
    let is_full = flags.get("finetuning_type").and_then(Value::as_str).is_some_and(|kind| kind != "lora");
    let rank = flags.any(&["lora_r", "lora_rank"]).filter(|_| !is_full && run.last("LoraConfig").is_none())?;
    // Where no switch asks for an adapter, a rank of 0 is how a script is told to use none.
    switch.unwrap_or(rank.as_int().is_none_or(|rank| rank > 0)).then_some(())?;
    let targets =
        flags.any(&["lora_target_modules", "lora_target", "lora_targets", "target_modules"]).and_then(targets);
    let fields = [
        ("peft_type", Some(Value::str("LORA", rank.span))),
        ("r", Some(rank.clone())),
        ("lora_alpha", flags.get("lora_alpha").cloned()),
        ("target_modules", targets),
    ];
    Some(crate::run::torch::arguments::dict(fields, flags.span))
}

/// Names with blanks or commas between them, perhaps as a JSON or Python list; `all-linear`; or a regex.
fn targets(written: &Value) -> Option<Value> {
    let words = written.items().unwrap_or_else(|| vec![written.clone()]);
    let Some(texts) = words.iter().map(Value::as_str).collect::<Option<Vec<_>>>() else { return Some(written.clone()) };
    let names = texts.iter().zip(&words).flat_map(|(text, word)| {
        let names = text.split([',', ' ', '[', ']', '(', ')', '"', '\'']).filter(|name| !name.is_empty());
        names.map(|name| Value::str(name, word.span))
    });
    let names: Vec<_> = names.collect();
    match (&texts[..], names.iter().filter_map(Value::as_str).collect::<Vec<_>>().as_slice()) {
        (_, [] | ["None" | "none" | "null"]) => None,
        (_, ["all-linear" | "all"]) => Some(Value::str("all-linear", written.span)),
        ([text], _) if text.contains(['*', '+', '|', '\\', '^']) => Some(written.clone()),
        _ => Some(Value::list(names.clone(), written.span)),
    }
}
