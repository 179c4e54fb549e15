//! From a Hugging Face `config.json` to the model that Transformers builds from it.

use serde_json::Value as Json;

use super::architecture::text_config;
use super::builder::Tree;
use super::class::{self, ModelClass};
use super::flatten::{self, Modules};
use super::{LISTING_HELP, storage};
use crate::basis::{Aspects, Basis, Gap, Origin};
use crate::error::{Error, Result};
use crate::model::family::{ALIASES, Built, Config, Family, TORCH, Value};
use crate::model::recent::Recent;
use crate::model::{DType, Framework, Job, Layer, LayerKind, Model, Variable};
use crate::versions::TRANSFORMERS_5;
use crate::words;

/// Fields that change what Transformers builds, and that few families read.
const UNREAD: &[&str] = &["per_layer_config", "pruned_heads"];

/// Builds the model in its saved dtype, and not yet quantized. What a script's `from_pretrained` makes of that is the plan's to say.
pub(crate) fn from_config(json: &Json, basis: &Basis) -> Result<Model> {
    let config = json.as_object().ok_or_else(|| Error::new("a model's config must be a JSON object"))?;
    let family = family_of(config)?;
    // Transformers keeps a null where it would have taken the default for an absent field, and then cannot build.
    let is_null = |field: &&&str| config.get(**field).is_some_and(Json::is_null) && !config.contains_key("text_config");
    if let Some(field) = ["hidden_size", "num_hidden_layers", "vocab_size"].iter().find(is_null)
        && family.fields()?.contains(field)
    {
        return Err(Error::new(format!("the config's `{field}` is null, and must be a number")));
    }
    let class = class_of(family, config, basis);
    let is_set = |field: &&&str| config.get(**field).is_some_and(|value| Value::from_json(value).truth());
    for field in UNREAD.iter().filter(is_set) {
        if !family.fields()?.contains(field) {
            basis.doubt(Aspects::MODEL, format!("the config's `{field}`"), None);
        }
    }
    let model = load(family, class, config.clone(), basis)?;
    let is_on = |field: &str| model.config.get(field) == Some(&Json::Bool(true));
    if !basis.has(&TRANSFORMERS_5) && is_on("is_encoder_decoder") && is_on("tie_encoder_decoder") {
        basis.doubt(Aspects::MODEL, "the config's `tie_encoder_decoder`", None);
    }
    Ok(model)
}

/// The model that `loader.from_pretrained(..., **overrides)` builds from the same config, where `loader`
/// is an Auto class or a model class. A listing, or a loader that tells no head, keeps its class.
pub(crate) fn loaded_as(model: Model, loader: &str, overrides: Config, basis: &Basis) -> Result<Model> {
    let Some((family, present)) = model.family.and_then(|name| TORCH.get(name)).zip(model.class.as_ref()) else {
        return Ok(model);
    };
    let is_transformers = loader.starts_with("AutoModel") || family.words("classes").any(|class| class == loader);
    let found = class::class_like(family, loader).filter(|_| is_transformers);
    let class = found.or_else(|| text_class(family, loader)).unwrap_or(present.name);
    if is_transformers && found.is_none() {
        basis.doubt(
            Aspects::MEMORY,
            format!("the head of {}: the model is shown as `{class}`", words::code(loader)),
            None,
        );
    }
    let read = shaping_fields(&model)?;
    let overrides: Config = overrides.into_iter().filter(|(name, _)| read.contains(&name.as_str())).collect();
    if class == present.name && overrides.is_empty() {
        return Ok(model);
    }
    let mut config = model.config;
    config.extend(overrides);
    Ok(Model { name: model.name, ..load(family, class, config, basis)?.checked()? })
}

/// A class of the text model that the family has inside it, as `Gemma3ForCausalLM` is for `gemma3`.
fn text_class(family: Family, class: &str) -> Option<&'static str> {
    let inner = TORCH.get(&format!("{}_text", family.name))?;
    inner.words("classes").find(|known| *known == class && known.ends_with("ForCausalLM"))
}

/// The fields of its config that decide which variables the model has. None are known for a listing.
pub(crate) fn shaping_fields(model: &Model) -> Result<Vec<&'static str>> {
    let Some(family) = model.family.and_then(|name| TORCH.get(name)) else { return Ok(Vec::new()) };
    Ok([family.fields()?, vec!["num_labels", "id2label"]].concat())
}

/// A known class with its default config and no blocks. It tells what a printed model of that class declares.
pub(crate) fn skeleton(name: &str, basis: &Basis) -> Option<Model> {
    let family = TORCH.find("classes", name)?;
    let class = family.words("classes").find(|class| *class == name)?;
    let mut config = Config::from_iter([("num_hidden_layers".to_owned(), 0.into())]);
    config.insert("text_config".to_owned(), config.clone().into());
    let mut model = build(family, class, config, basis).or_else(|_| build(family, class, Config::new(), basis)).ok()?;
    // These are by the number of the layer, which is another in a listing.
    model.class = model.class.map(|class| ModelClass { heads: Vec::new(), ties: Vec::new(), ..class });
    Some(model)
}

fn given<'a>(config: &'a Config, field: &str) -> Option<&'a Json> {
    config.get(field).filter(|value| !value.is_null())
}

fn named_class(config: &Config) -> Option<&str> {
    let named = config.get("architectures")?;
    named.get(0).unwrap_or(named).as_str()
}

/// Whether [`from_config`] knows the architecture.
pub(crate) fn has_family(json: &Json) -> bool {
    json.as_object().is_some_and(|config| family_of(config).is_ok())
}

fn family_of(config: &Config) -> Result<Family> {
    let Some(model_type) = given(config, "model_type") else {
        return named_class(config).and_then(|class| TORCH.find("classes", class)).ok_or_else(|| {
            Error::new(format!("the config has no `model_type`, so its architecture is not known. {LISTING_HELP}"))
        });
    };
    let model_type = model_type.as_str().map_or_else(|| model_type.to_string(), str::to_owned);
    TORCH.find("model_type", &model_type).or_else(|| TORCH.find("model_type", &model_type.to_lowercase())).ok_or_else(
        || {
            let nearest = words::nearest(&model_type, TORCH.iter().flat_map(|family| family.words("model_type")), 3);
            let nearest = words::list(nearest.into_iter().map(words::code), "and");
            let model_type = words::code(&model_type);
            Error::new(format!("the model type {model_type} is not known; the nearest are {nearest}. {LISTING_HELP}"))
        },
    )
}

/// The class that `architectures` names, or else the family's first.
fn class_of(family: Family, config: &Config, basis: &Basis) -> &'static str {
    let named = named_class(config);
    let auto = || family.words("auto").filter_map(|pair| Some(pair.split_once('=')?.1)).skip(1);
    if let Some(class) = family.words("classes").chain(auto()).find(|class| Some(*class) == named) {
        return class;
    }
    let usual = || ["ImageTextToText", "CausalLM", "Model"].into_iter().find_map(|task| family.auto(task));
    let class = named.and_then(|named| class::class_like(family, named));
    let class = class.or_else(|| family.words("classes").next()).or_else(usual).unwrap_or_default();
    basis.assume("model class", class, Origin::Assumed);
    if let Some(named) = named {
        // The model's own code need not name its modules as the class of Transformers does.
        basis.doubt(
            if config.contains_key("auto_map") { Aspects::MODEL } else { Aspects::MEMORY },
            format!("any parameters that the class {} adds to `{class}`", words::code(named)),
            None,
        );
    }
    class
}

/// Builds the model in the dtype that its config gives.
fn load(family: Family, class: &'static str, config: Config, basis: &Basis) -> Result<Model> {
    let mut model = build(family, class, config, basis)?;
    let saved = saved_dtype(&model.config)?;
    storage::set_dtype(&mut model, saved.unwrap_or(DType::Float32));
    Ok(model)
}

pub(crate) fn saved_dtype(config: &Config) -> Result<Option<DType>> {
    let Some((field, value)) =
        ["dtype", "torch_dtype"].into_iter().find_map(|field| Some((field, given(config, field)?)))
    else {
        return Ok(None);
    };
    match value.as_str().map(|name| (name, DType::parse(name))) {
        Some(("auto", _)) => Ok(None),
        Some((_, Some(dtype))) if dtype.is_float() => Ok(Some(dtype)),
        _ => Err(Error::new(format!(
            "the config's `{field}` must be float32, bfloat16 or float16, not {}",
            words::code(value)
        ))),
    }
}

fn build(family: Family, class: &'static str, given: Config, basis: &Basis) -> Result<Model> {
    if class.is_empty() {
        let model_type = words::code(family.name);
        return Err(Error::new(format!("{model_type} is only a part of a model. Give the config of the whole.")));
    }
    let transformers_5 = basis.has(&TRANSFORMERS_5);
    let (built, modules) = modules((family, class, transformers_5), &given)?;
    for (what, block) in &built.gaps {
        let what =
            format!("a part of `{block}` that shardlens cannot build, since it depends on {}", words::code(what));
        basis.open(Gap::new(Aspects::MODEL, what).help("give a listing of the model's parameters"));
    }
    for caveat in modules.caveats {
        basis.note(caveat, None);
    }
    if transformers_5 && built.architecture.tied_head && given.get("tie_word_embeddings") == Some(&Json::Bool(false)) {
        let what = "Transformers 5 ties this model's head whatever the config says; a checkpoint with a head of its own \
            adds `lm_head.weight`";
        basis.note(what, None);
    }
    // Transformers 4 ties weights in code, of which a family holds only the usual forms.
    let wants_tie = text_config(&built.config).get("tie_word_embeddings") == Some(&Json::Bool(true));
    if !transformers_5 && wants_tie {
        let layer = |variable: &Variable| &modules.layers[variable.layer];
        let matrices = || modules.variables.iter().filter(|variable| variable.shape.len() == 2);
        let has_twin = |head: &Variable, is_twin: &dyn Fn(&Layer) -> bool| {
            matrices().any(|other| other.shape == head.shape && is_twin(layer(other)))
        };
        let named = matrices().find(|it| layer(it).job == Job::Head && has_twin(it, &|twin| twin.job != Job::Head));
        // XLM's head is known only by its place.
        let last = matrices().next_back().filter(|it| {
            layer(it).kind == LayerKind::Linear && has_twin(it, &|twin| twin.kind == LayerKind::Embedding)
        });
        if let Some(head) = named.or(last) {
            let what = format!("whether Transformers 4 ties {} to an embedding", words::code(&head.path));
            basis.open(Gap::new(Aspects::MODEL, what).help("give a listing of the model's parameters"));
        }
    }
    let inner = built.config.get("text_config").and_then(|text| TORCH.get(text["model_type"].as_str()?));
    let home = inner.filter(|inner| inner.words("classes").any(|known| known == class)).unwrap_or(family);
    let mut config = filled(built.config, Some(&given));
    config.insert("architectures".to_owned(), vec![class].into());
    Ok(Model {
        family: Some(family.name),
        config,
        architecture: built.architecture,
        class: Some(ModelClass { name: class, model_type: home.name, transformers_5, ..modules.class }),
        variables: modules.variables,
        layers: modules.layers,
        ..Model::new(class, Framework::Torch)
    })
}

/// A config as Transformers would save it: with its defaults, and without what only its class holds.
fn filled(made: Config, given: Option<&Config>) -> Config {
    let entries = made.into_iter().filter_map(|(name, value)| {
        let given = given.and_then(|given| given.get(&name));
        let value = match value {
            _ if name == ALIASES || name == "num_labels" || name.starts_with("base_model_") => given?.clone(),
            Json::Null => given.cloned().unwrap_or_default(),
            Json::Object(nested) if nested.contains_key(ALIASES) => {
                filled(nested, given.and_then(Json::as_object)).into()
            }
            value => value,
        };
        Some((name, value))
    });
    entries.collect()
}

fn modules((family, class, transformers_5): (Family, &'static str, bool), config: &Config) -> Result<(Built, Modules)> {
    type Key = (&'static str, &'static str, bool, Config);
    thread_local!(static RECENT: Recent<Key, (Built, Modules)> = const { Recent::new() });
    let build = |_: &Key| {
        let mut tree = Tree::new(config.get("checkpoint_has_head") == Some(&Json::Bool(true)));
        let mut built = family.build_class(class, config, ("transformers_5", transformers_5), &mut tree)?;
        let (modules, architecture) = flatten::modules(&tree, &built.config, transformers_5)?;
        built.architecture = architecture;
        Ok((built, modules))
    };
    let key = (family.name, class, transformers_5, config.clone());
    RECENT.with(|recent| recent.get(key, build, |(_, modules)| modules.variables.len()))
}
