//! Finds the model that a script loads, and the precision that it is loaded in.

mod lineage;
mod member;
mod precision;

use serde_json::{Map, Value as Json};

pub(super) use lineage::main_load;
pub(crate) use lineage::{is_load, is_on_model};
pub(super) use member::member_path;
pub(crate) use precision::quantization;
pub(super) use precision::{dtype_of, set_precision, stores_4bit_as_floats};

use super::changes;
use super::data::Data;
use super::run::Run;
use crate::basis::Origin;
use crate::checks::needs_input;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::help::Ask;
use crate::model::{Model, torch};
use crate::python::{Call, Value};
use crate::run::torch::arguments::Arguments;
use crate::setup::Setup;
use crate::words;

const REMEDY: Ask = Ask::MODEL.in_forms("its `config.json` or its Hub id");
const NAME_KEYWORDS: [&str; 3] = ["pretrained_model_name_or_path", "model_name", "model"];
const NAME_FLAGS: [&str; 4] = ["model_name_or_path", "model_id", "model_name", "base_model"];

/// The model given apart from the plan, else the one that the text names. Reports when it needs one and has none.
pub(super) fn base_model(run: &Run, given: Option<Model>, has_plan: bool, setup: &mut Setup) -> Result<Option<Model>> {
    let others = run.trace.calls.iter().enumerate().filter(|(id, call)| is_load(call) && Some(*id) != run.load);
    let main_name = run.load().and_then(name_in).map(Value::repr);
    for (_, other) in others.filter(|(_, call)| name_in(call).map(Value::repr) != main_name) {
        setup.skip("the other models that the script loads", Some(other.span));
    }
    let config = run.load().and_then(|load| config_call(run, load));
    let model = match (given, config.filter(|config| config.name().ends_with("Config"))) {
        (Some(given), _) => Some(given),
        (None, Some(constructor)) => Some(from_constructor(run, constructor, setup)?),
        (None, None) => from_hub(run, config, has_plan, setup)?,
    };
    model.map(|model| as_loaded(run, model, config, setup)).transpose()
}

fn from_hub(run: &Run, config: Option<&Call>, has_plan: bool, setup: &mut Setup) -> Result<Option<Model>> {
    let names = names(run, config);
    let known = names.iter().find_map(|name| Some((name.as_str().filter(|id| torch::knows(id))?, name.span)));
    let Some((id, span)) = known else {
        // A checkpoint or a log can be judged without its model.
        if has_plan || (run.job.checkpoints.is_empty() && run.job.logs.is_empty()) {
            setup.report(missing(run, names.first()));
        }
        return Ok(None);
    };
    let model = torch::hub_model(id, setup)?.checked()?;
    setup.assume("model", &model.name, Origin::Text(span));
    Ok(Some(model))
}

fn name_in(call: &Call) -> Option<&Value> {
    call.arguments.first().or_else(|| NAME_KEYWORDS.iter().find_map(|name| call.keyword(name)))
}

/// What may name the model, the most telling first. A launch line overrides a script's default.
fn names(run: &Run, config: Option<&Call>) -> Vec<Value> {
    let in_flags = run.launch().and_then(|launch| launch.script.any(&NAME_FLAGS));
    let in_load = run.load().and_then(name_in).filter(|name| run.trace.call_of(name).is_none() || config.is_none());
    let in_trainer = || {
        let trainers = run.trace.calls.iter().filter(|call| call.name().ends_with("Trainer"));
        trainers.filter_map(name_in).find(|name| name.as_str().is_some())
    };
    let written = in_flags.or(in_load).or_else(in_trainer).cloned();
    let in_adapter = run.mappings(Data::Adapter).first().and_then(|file| file.get("base_model_name_or_path"));
    let fallbacks = [config.and_then(name_in).cloned(), in_adapter.filter(|name| !name.is_none())];
    written.into_iter().chain(fallbacks.into_iter().flatten()).collect()
}

fn missing(run: &Run, name: Option<&Value>) -> Finding {
    let Some(name) = name else {
        return Finding::error(Code::NEEDS_INPUT, "no model is named")
            .at(run.load().map(|load| load.span))
            .help(REMEDY);
    };
    let Some(id) = name.as_str() else { return needs_input::unknown("the model", name, run.trace, REMEDY) };
    let nearest = words::list(torch::nearest_ids(id).into_iter().map(words::code), "and");
    Finding::error(Code::NEEDS_INPUT, format!("{} is not a model that shardlens knows", words::code(id)))
        .at(name.span)
        .help(REMEDY)
        .help(format!("the nearest known names are {nearest}"))
}

/// The call that made the config object which the model is given.
fn config_call<'a>(run: &Run<'a>, load: &Call) -> Option<&'a Call> {
    let made =
        load.keyword("config").into_iter().chain(load.arguments.first()).find_map(|value| run.trace.call_of(value));
    made.filter(|call| call.name().ends_with("Config") || call.owner().ends_with("Config"))
}

/// The fields that the script sets on a config: as keywords, and by changes before the model is built.
fn fields(run: &Run, config: &Call, setup: &mut Setup) -> Vec<(String, Value)> {
    let id = run.trace.calls.iter().position(|call| std::ptr::eq(call, config));
    let mut changed = id.map(|id| changes::attributes(run, id, run.load)).unwrap_or_default();
    if let Some(hidden) = &changed.hidden {
        setup.skip("changes to the model's config that could not be worked out", Some(hidden.span));
    }
    for (name, value) in changed.entries.iter().filter(|(name, _)| name.contains('.') && is_shape(name)) {
        setup.skip(format!("the new value of {}", words::code(name)), Some(value.span));
    }
    changed.entries.retain(|(name, value)| is_shape(name) || !value.is_unknown());
    [Arguments::of_call(config).entries, changed.entries].concat()
}

fn is_shape(field: &str) -> bool {
    ["size", "num_", "n_layer", "n_head", "n_embd", "_dim", "tie_"].iter().any(|word| field.contains(word))
        && field != "tp_size"
}

/// A model from `LlamaConfig(hidden_size=...)`.
fn from_constructor(run: &Run, config: &Call, setup: &mut Setup) -> Result<Model> {
    let mut json =
        Map::from_iter([("model_type".to_owned(), model_type(config.name().trim_end_matches("Config")).into())]);
    let mut unknown = config.hidden.clone();
    for (name, value) in fields(run, config, setup) {
        match value.to_json() {
            Some(field) => drop(json.insert(name, field)),
            None if name.contains("token_id") => {}
            None => unknown = unknown.or(Some(value)),
        }
    }
    if let Some(value) = unknown {
        setup.report(needs_input::unknown("the model's config", &value, run.trace, REMEDY));
    }
    let model = torch::from_config(&Json::Object(json), setup)?.checked()?;
    setup.assume("model", config.name(), Origin::Text(config.span));
    Ok(model)
}

/// `Qwen3Moe` is `qwen3_moe`, and `GPTNeoX` is `gpt_neox`.
fn model_type(stem: &str) -> String {
    let stem = stem.replace("NeoX", "Neox").replace("GPT", "Gpt").replace("OPT", "Opt");
    let letter =
        |(index, c): (usize, char)| (index > 0 && c.is_uppercase()).then_some('_').into_iter().chain(c.to_lowercase());
    stem.char_indices().flat_map(letter).collect()
}

/// The model with the head that the script's class gives it, and the fields that the script changes.
fn as_loaded(run: &Run, model: Model, config: Option<&Call>, setup: &mut Setup) -> Result<Model> {
    let Some(load) = run.load() else { return Ok(model) };
    let in_config = config.filter(|config| config.name() == "from_pretrained").map(|config| fields(run, config, setup));
    let in_load = load.keywords.iter().map(|(name, value)| (name.to_string(), value.clone()));
    let mut overrides = Map::new();
    for (name, value) in in_config.unwrap_or_default().into_iter().chain(in_load) {
        match value.to_json().filter(|_| !value.is_opaque()) {
            Some(field) => drop(overrides.insert(name, field)),
            None if is_shape(&name) => setup.skip(format!("the new value of {}", words::code(name)), Some(value.span)),
            None => {}
        }
    }
    let loader = if load.name().starts_with(char::is_uppercase) { load.name() } else { load.owner() };
    torch::loaded_as(model, loader, overrides, setup)
}
