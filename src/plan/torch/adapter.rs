//! Finds the LoRA adapter that the run puts on its model.

use super::data::Data;
use super::run::Run;
use crate::error::Result;
use crate::model::Model;
use crate::model::torch::{self, LoraConfig};
use crate::python::{Call, Value};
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
    let given = given_config(run);
    let is_lora = |call: &&Call| call.name() == "LoraConfig";
    let made = given.and_then(|config| run.trace.call_of(config));
    // Unsloth's `get_peft_model` takes the config's own keywords.
    let by_keywords = run.last("get_peft_model").filter(|call| call.owner().starts_with("Fast"));
    let call = made.filter(is_lora).or(by_keywords).or_else(|| run.last("LoraConfig"));
    let files = run.mappings(Data::Adapter);
    let file = files.first().cloned().or_else(|| of_flags(run));
    let loaded = run.trace.named("from_pretrained").find(|(_, call)| call.owner().contains("PeftModel"));

    if call.is_none() && file.is_none() && setup.options.lora_rank.is_none() {
        match (made, given, loaded) {
            (Some(other), ..) => setup.skip(format!("the adapter of {}", words::code(other.name())), Some(other.span)),
            (_, Some(config), _) => setup.skip("the adapter, whose config is not written here", Some(config.span)),
            (.., Some((_, load))) => setup.skip("the loaded adapter: give its `adapter_config.json`", Some(load.span)),
            _ => {}
        }
    }
    let others =
        run.trace.calls.iter().filter(is_lora).filter(|other| call.is_some_and(|call| call.span != other.span));
    for span in others.map(|other| other.span).chain(files.iter().skip(1).map(|file| file.span.start())) {
        setup.skip("a second adapter config", Some(span));
    }
    if let Some(config) = LoraConfig::settle(call, file.as_ref(), setup)? {
        torch::apply_lora(model, &config, setup)?;
    }
    let is_wanted = call.is_some() || file.is_some() || given.is_some() || loaded.is_some();
    if is_wanted && setup.options.lora_rank != Some(0) && !is_on(model) {
        // Whatever the adapter is, the base gets no gradients and no optimizer state.
        model.variables.iter_mut().for_each(|variable| variable.trainable = false);
        setup.skip("the memory of what is trained: the model is shown frozen, with no adapter", None);
    }
    Ok(())
}

pub(crate) fn is_on(model: &Model) -> bool {
    model.variables.iter().any(|variable| variable.part.is_adapter())
}

/// Whether the model is frozen for an adapter that could not be worked out.
pub(crate) fn is_unknown(model: &Model) -> bool {
    model.variables.iter().all(|variable| !variable.trainable && !variable.part.is_adapter())
}

/// The first config that is handed to something which applies it.
fn given_config<'a>(run: &Run<'a>) -> Option<&'a Value> {
    run.trace.calls.iter().find_map(|call| {
        let taker = TAKERS.iter().find(|(name, ..)| *name == call.name());
        let config = taker.map_or_else(|| call.keyword("peft_config"), |(_, at, keyword)| call.argument(*at, keyword));
        config.filter(|config| config.is_opaque())
    })
}

/// The `adapter_config.json` that a script's `--lora_r` and its kin stand for.
fn of_flags(run: &Run) -> Option<Value> {
    let flags = &run.launch()?.script;
    let is_off =
        ["use_peft", "use_lora", "use_peft_lora"].iter().any(|name| flags.flag(name).is_some_and(|on| !on.value));
    let rank = flags.any(&["lora_r", "lora_rank"]).filter(|_| !is_off && run.last("LoraConfig").is_none())?;
    let targets = flags.any(&["lora_target_modules", "lora_target"]).map(|targets| match targets.as_str() {
        Some("all-linear" | "all") => Value::str("all-linear", targets.span),
        Some(names) => Value::list(names.split(',').map(|name| Value::str(name, targets.span)).collect(), targets.span),
        None => targets.clone(),
    });
    let fields = [
        ("peft_type", Some(Value::str("LORA", rank.span))),
        ("r", Some(rank.clone())),
        ("lora_alpha", flags.get("lora_alpha").cloned()),
        ("target_modules", targets),
    ];
    Some(super::arguments::dict(fields, flags.span))
}
