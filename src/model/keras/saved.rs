//! Models as Keras saves them: a backbone's or task's config, or `model.to_json()`.

use serde_json::Value as Json;

use super::assembly::{Assembly, Shape, join};
use super::{backbone, layers};
use crate::basis::Basis;
use crate::error::{Error, Result};
use crate::maps::HashSet;
use crate::model::family::Config;
use crate::model::{LayerKind, Model};
use crate::versions::SEQUENTIAL_KEEPS_PREFIX;
use crate::words;

/// A saved backbone or task config, `model.to_json()`, or a Hugging Face config that KerasHub converts.
pub(crate) fn from_config(json: &Json, basis: &Basis) -> Result<Model> {
    let mut reader = Reader { assembly: Assembly::new(""), shared: HashSet::default(), basis };
    match (json["class_name"].as_str(), json["model_type"].as_str().zip(json.as_object())) {
        (Some(class), _) => {
            if !reader.model(class, json, "", None)? {
                return Err(backbone::unknown_family(class));
            }
        }
        (None, Some((model_type, config))) => backbone::add_converted(&mut reader.assembly, model_type, config)?,
        (None, None) => return Err(Error::new("the config has neither Keras's `class_name` nor a `model_type`")),
    }
    reader.assembly.finish(basis)
}

struct Reader<'a> {
    assembly: Assembly,
    /// The `shared_object_id` of each layer met, since one that two models use is saved in both.
    shared: HashSet<u64>,
    basis: &'a Basis,
}

impl Reader<'_> {
    /// Adds `saved` if it is a model, and says whether it was.
    fn model(&mut self, class: &str, saved: &Json, scope: &str, input: Option<Shape>) -> Result<bool> {
        let config = config_of(saved)?;
        match (backbone::classify(class), config.get("layers").and_then(Json::as_array)) {
            (Some((family, "Backbone")), _) => backbone::add(&mut self.assembly, family, config.clone())?,
            (Some((_, kind)), _) => {
                let wrapped = &saved["config"]["backbone"];
                let class =
                    wrapped["class_name"].as_str().ok_or_else(|| Error::new("the task's config lacks `backbone`"))?;
                let (family, _) = backbone::classify(class).ok_or_else(|| backbone::unknown_family(class))?;
                backbone::add(&mut self.assembly, family, config_of(wrapped)?.clone())?;
                backbone::add_task(&mut self.assembly, kind, config.clone())?;
            }
            (None, Some(layers)) => {
                let outer = self.assembly.inherited;
                self.assembly.inherited.frozen |= saved["config"]["trainable"] == false;
                if config.contains_key("input_layers") {
                    self.functional(layers)?;
                } else {
                    let path = join(scope, saved["config"]["name"].as_str().unwrap_or("sequential"));
                    let scope = if self.basis.has(&SEQUENTIAL_KEEPS_PREFIX) { &path } else { "" };
                    self.sequential(layers, scope, built_with(saved).pop().or(input))?;
                }
                self.assembly.inherited = outer;
            }
            (None, None) => return Ok(false),
        }
        Ok(true)
    }

    /// Its layers are built before the model is, so no name of a model is in their paths.
    fn functional(&mut self, layers: &[Json]) -> Result<()> {
        for saved in layers {
            self.layer(saved, "", called_with(saved))?;
        }
        Ok(())
    }

    fn sequential(&mut self, layers: &[Json], scope: &str, mut flowing: Option<Shape>) -> Result<()> {
        for saved in layers {
            let declared = shape(&saved["config"]["batch_input_shape"]);
            let input = built_with(saved).pop().or(declared).or(flowing);
            flowing = self.layer(saved, scope, input.into_iter().collect())?;
        }
        Ok(())
    }

    /// Adds a layer or a nested model, and gives the shape of its output where that is known.
    fn layer(&mut self, saved: &Json, scope: &str, inputs: Vec<Shape>) -> Result<Option<Shape>> {
        let class = saved["class_name"].as_str().ok_or_else(|| Error::new("a layer lacks its `class_name`"))?;
        let name = saved["config"]["name"].as_str().map_or_else(|| layers::snake_case(class), str::to_owned);
        let module = saved["module"].as_str().unwrap_or("keras");
        if class == "InputLayer" {
            return Ok(shape(&saved["config"]["batch_shape"]).or_else(|| inputs.first().cloned()));
        }
        // Functions applied to tensors are saved as layers are, but have no variables and no path.
        let is_operation = module.starts_with("keras.src.ops") || module.starts_with("keras.src.activations");
        let is_repeat = saved["shared_object_id"].as_u64().is_some_and(|id| !self.shared.insert(id));
        if is_repeat || is_operation {
            return Ok(None);
        }
        if backbone::classify(class).is_some() || saved["config"]["layers"].is_array() {
            self.assembly.plain_layer(&join(scope, &name), class, LayerKind::Container);
            self.model(class, saved, scope, inputs.first().cloned())?;
            return Ok(None);
        }
        // A class of the user's own may share its name with one of Keras's.
        let is_own = saved.get("module").is_some_and(Json::is_null) || !module.starts_with("keras");
        let class = if is_own { format!("custom {class}") } else { class.to_owned() };
        let spec = layers::Spec { class: &class, config: config_of(saved)?, scope, name: &name, inputs: &inputs };
        layers::add(&mut self.assembly, &spec)
    }
}

fn config_of(saved: &Json) -> Result<&Config> {
    let class = saved["class_name"].as_str().unwrap_or_default();
    saved["config"].as_object().ok_or_else(|| Error::new(format!("{} lacks its `config`", words::code(class))))
}

fn shape(json: &Json) -> Option<Shape> {
    let items = json.as_array().or_else(|| json["config"]["value"].as_array())?;
    items.iter().map(|size| if size.is_null() { Some(None) } else { size.as_u64().map(Some) }).collect()
}

/// The shapes that the layer's `build` was given.
fn built_with(saved: &Json) -> Vec<Shape> {
    let (one, named) = (&saved["build_config"]["input_shape"], &saved["build_config"]["shapes_dict"]);
    match (shape(one), one.as_array(), named.as_object()) {
        (Some(shape), ..) => vec![shape],
        (_, Some(several), _) => several.iter().filter_map(shape).collect(),
        (.., Some(named)) => named.values().filter_map(shape).collect(),
        _ => Vec::new(),
    }
}

/// The shapes of the tensors that a layer of a functional model is first called with.
fn called_with(saved: &Json) -> Vec<Shape> {
    let call = &saved["inbound_nodes"][0];
    let keywords = call["kwargs"].as_object().into_iter().flatten();
    let mut keywords: Vec<_> =
        keywords.filter_map(|(name, value)| Some((layers::input_position(name)?, value))).collect();
    keywords.sort_by_key(|(position, _)| *position);
    let mut shapes = Vec::new();
    collect_tensors(&call["args"], &mut shapes);
    keywords.into_iter().for_each(|(_, value)| collect_tensors(value, &mut shapes));
    if shapes.is_empty() { built_with(saved) } else { shapes }
}

fn collect_tensors(json: &Json, shapes: &mut Vec<Shape>) {
    match json {
        Json::Object(_) if json["class_name"] == "__keras_tensor__" => shapes.extend(shape(&json["config"]["shape"])),
        Json::Object(fields) => fields.values().for_each(|value| collect_tensors(value, shapes)),
        Json::Array(items) => items.iter().for_each(|item| collect_tensors(item, shapes)),
        _ => {}
    }
}
