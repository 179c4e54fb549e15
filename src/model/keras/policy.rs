//! Dtype policies, as a name or as Keras saves them.

use serde_json::Value as Json;

use super::assembly::name_of;
use super::quantize::Scheme;
use crate::error::{Error, Result};
use crate::model::{DType, Model};
use crate::words;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Policy {
    /// That of the variables: float32 under a mixed policy.
    pub dtype: DType,
    pub scheme: Option<Scheme>,
}

impl Default for Policy {
    fn default() -> Self {
        Self { dtype: DType::Float32, scheme: None }
    }
}

impl Policy {
    /// Reads `bfloat16`, `mixed_float16`, `int8_from_float32` or a saved policy; of a map, its default.
    pub fn read(json: &Json) -> Result<Option<Self>> {
        let config = &json["config"];
        match (json.as_str().or(config["name"].as_str()), config["mode"].as_str()) {
            _ if config["policy_map"].is_object() => Self::read(&config["default_policy"]),
            (_, Some(mode)) => Self::quantized(mode, config["source_name"].as_str().unwrap_or("float32")).map(Some),
            (Some(name), _) => Self::named(name).map(Some),
            _ => Ok(None),
        }
    }

    fn named(name: &str) -> Result<Self> {
        if let Some((mode, source)) = name.split_once("_from_") {
            return Self::quantized(mode, source);
        }
        Ok(Self { dtype: variable_dtype(name)?, scheme: None })
    }

    fn quantized(mode: &str, source: &str) -> Result<Self> {
        let scheme = match mode.split_once('/').unwrap_or((mode, "-1")) {
            ("int8", _) => Scheme::Int8,
            ("int4", block) => Scheme::Int4 { block: block.parse().ok().filter(|block| *block > 0) },
            _ => {
                return Err(Error::new(format!(
                    "of Keras's quantizations, shardlens knows int8 and int4, not {}; give a listing of `model.weights`",
                    words::code(mode)
                )));
            }
        };
        Ok(Self { dtype: variable_dtype(source)?, scheme: Some(scheme) })
    }
}

fn variable_dtype(policy: &str) -> Result<DType> {
    if policy.starts_with("mixed_") || policy == "None" {
        return Ok(DType::Float32);
    }
    DType::parse(policy).ok_or_else(|| Error::new(format!("{} is not a dtype policy", words::code(policy))))
}

/// Gives the variables the dtype that a policy would. Adapters get theirs when they are made.
pub(crate) fn set_dtype(model: &mut Model, dtype: DType) {
    for variable in &mut model.variables {
        let fixed = model.notes.get(variable.layer).is_some_and(|note| note.own_dtype) || name_of(variable) == "g_idx";
        if variable.dtype.is_float() && !variable.part.is_adapter() && !fixed {
            variable.dtype = dtype;
        }
    }
}
