//! Finds the model that a script loads, and the precision that it is loaded in.

mod lineage;
mod precision;

use serde_json::{Map, Value as Json};

pub(super) use lineage::main_load;
pub(crate) use lineage::{is_load, is_on_model};
pub(crate) use precision::quantization;
pub(super) use precision::{dtype_of, set_precision, stores_4bit_as_floats};

use super::data::Data;
use super::run::Run;
use crate::checks::needs_input;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::input::Span;
use crate::model::{Model, torch};
use crate::python::{Call, Value};
use crate::setup::{Origin, Setup};
use crate::words;

const REMEDY: &str = "Give the model's `config.json` or its Hub id with `--model`.";
const NAME_KEYWORDS: [&str; 3] = ["pretrained_model_name_or_path", "model_name", "model"];
const NAME_FLAGS: [&str; 4] = ["model_name_or_path", "model_id", "model_name", "base_model"];

/// The model given apart from the plan, else the one that the text names. Reports when it needs one and has none.
pub(super) fn base_model(run: &Run, given: Option<Model>, has_plan: bool, setup: &mut Setup) -> Result<Option<Model>> {
    let others = run.trace.calls.iter().enumerate().filter(|(id, call)| is_load(call) && Some(*id) != run.load);
    let main_name = run.load().and_then(name_in).map(Value::repr);
    for (_, other) in others.filter(|(_, call)| name_in(call).map(Value::repr) != main_name) {
        setup.skip("the other models that the script loads", Some(other.span));
    }
    if given.is_some() {
        return Ok(given);
    }
    let config = run.load().and_then(|load| config_call(run, load));
    if let Some(model) = config.map(|config| from_constructor(run, config, setup)).transpose()?.flatten() {
        return Ok(Some(model));
    }
    let names = names(run, config);
    let Some((id, span)) =
        names.iter().find_map(|name| Some((name.as_str().filter(|id| torch::knows(id))?, name.span)))
    else {
        // A checkpoint or a log can be judged without its model.
        let is_wanted = has_plan || (run.documents.checkpoints.is_empty() && run.documents.logs.is_empty());
        if is_wanted {
            setup.report(missing(run, names.first()));
        }
        return Ok(None);
    };
    let model = torch::hub_model(id, setup)?.checked()?;
    setup.assume("model", &model.name, Origin::Text(span));
    with_overrides(run, model, config, setup).map(Some)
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
    let nearest = words::list(words::nearest(id, torch::hub_ids(), 3).into_iter().map(words::code), "and");
    Finding::error(Code::NEEDS_INPUT, format!("{} is not a model that shardlens knows", words::code(id)))
        .at(name.span)
        .help(REMEDY)
        .help(format!("The nearest known names are {nearest}."))
}

/// The call that made the config object which the model is given.
fn config_call<'a>(run: &Run<'a>, load: &Call) -> Option<&'a Call> {
    let made =
        load.keyword("config").into_iter().chain(load.arguments.first()).find_map(|value| run.trace.call_of(value));
    made.filter(|call| call.name().ends_with("Config") || call.owner().ends_with("Config"))
}

/// The fields that the script sets on a config: as keywords, and by assignment before the model is built.
fn fields(run: &Run, config: &Call) -> Vec<(String, Value)> {
    let is_before_load = |before| run.load.is_some_and(|load| before <= load);
    let is_its_own = |root: Option<usize>| {
        root.and_then(|id| run.trace.calls.get(id)).is_some_and(|call| std::ptr::eq(call, config))
    };
    let stores = run.trace.stores.iter().filter(|store| is_its_own(store.target.root) && is_before_load(store.before));
    let keywords = config.keywords.iter().map(|(name, value)| (name.to_string(), value.clone()));
    keywords.chain(stores.map(|store| (store.target.path.clone(), store.value.clone()))).collect()
}

/// A model from `LlamaConfig(hidden_size=...)`.
fn from_constructor(run: &Run, config: &Call, setup: &mut Setup) -> Result<Option<Model>> {
    let Some(stem) = config.name().strip_suffix("Config") else { return Ok(None) };
    let mut json = Map::from_iter([("model_type".to_owned(), Json::from(model_type(stem)))]);
    for (name, value) in
        fields(run, config).into_iter().chain(config.hidden.clone().map(|hidden| (String::new(), hidden)))
    {
        match value.to_json().filter(|_| !name.is_empty()) {
            Some(field) => drop(json.insert(name, field)),
            None if name.contains("token_id") => {}
            None => {
                setup.report(needs_input::unknown("the model's config", &value, run.trace, REMEDY));
                break;
            }
        }
    }
    json.extend(architecture(run, stem));
    build(json, config.name(), config.span, setup).map(Some)
}

/// `Qwen3Moe` is `qwen3_moe`, and `GPTNeoX` is `gpt_neox`.
fn model_type(stem: &str) -> String {
    let stem = stem.replace("NeoX", "Neox").replace("GPT", "Gpt").replace("OPT", "Opt");
    let letter =
        |(index, c): (usize, char)| (index > 0 && c.is_uppercase()).then_some('_').into_iter().chain(c.to_lowercase());
    stem.char_indices().flat_map(letter).collect()
}

/// The `architectures` entry for the class that the script asks for, where that decides the head.
fn architecture(run: &Run, stem: &str) -> Option<(String, Json)> {
    let load = run.load()?;
    let class =
        if load.name().starts_with("from_") || load.name() == "_from_config" { load.owner() } else { load.name() };
    let class = match class.strip_prefix("AutoModel") {
        Some("") => format!("{stem}Model"),
        Some(head) if head.ends_with("Classification") || head == "ForQuestionAnswering" => format!("{stem}{head}"),
        Some(_) => return None,
        None if class.starts_with(stem) => class.to_owned(),
        None => return None,
    };
    Some(("architectures".to_owned(), Json::from(vec![class])))
}

/// Builds the model again if the script changes its config, or asks for another head.
fn with_overrides(run: &Run, model: Model, config: Option<&Call>, setup: &mut Setup) -> Result<Model> {
    let Some(load) = run.load() else { return Ok(model) };
    let mut json = model.config.clone();
    let in_load = load.keywords.iter().map(|(name, value)| (name.to_string(), value.clone()));
    for (name, value) in config.map(|config| fields(run, config)).unwrap_or_default().into_iter().chain(in_load) {
        if (json.contains_key(&name) && !name.ends_with("dtype")) || name == "num_labels" {
            match value.to_json().filter(|_| !value.is_opaque()) {
                Some(field) => drop(json.insert(name, field)),
                None => setup.skip(format!("the config's {}, which is changed", words::code(name)), Some(value.span)),
            }
        }
    }
    // The base model's class, such as `LlamaModel`, tells what the family's classes begin with.
    let stem =
        model.layers.iter().find_map(|layer| layer.class.strip_suffix("Model").or(layer.class.strip_suffix("Stack")));
    json.extend(stem.and_then(|stem| architecture(run, stem)));
    if json == model.config {
        return Ok(model);
    }
    json.entry("model_type").or_insert(model.family.into());
    build(json, &model.name, load.span, setup)
}

fn build(json: Map<String, Json>, name: &str, span: Span, setup: &mut Setup) -> Result<Model> {
    let model = torch::from_config(&Json::Object(json), setup)?.checked()?;
    if !setup.assumptions.iter().any(|known| known.name == "model") {
        setup.assume("model", name, Origin::Text(span));
    }
    Ok(Model { name: name.to_owned(), ..model })
}
