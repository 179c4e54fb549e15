//! Transformers models and PEFT adapters.

use super::{DType, Model, Quantization};
use crate::error::{Error, Result};
use crate::input::Span;
use crate::python::{Call, Value};
use crate::setup::Setup;

/// What a Transformers class declares about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ModelClass {
    pub name: &'static str,
}

/// Every known Hub id.
pub(crate) fn hub_ids() -> Vec<&'static str> {
    Vec::new()
}

/// Whether [`hub_model`] would succeed.
pub(crate) fn knows(_id: &str) -> bool {
    false
}

pub(crate) fn hub_model(_id: &str, _setup: &mut Setup) -> Result<Model> {
    Err(Error::new("Hub ids are not read yet"))
}

pub(crate) fn from_config(_json: &serde_json::Value, _setup: &mut Setup) -> Result<Model> {
    Err(Error::new("configs are not read yet"))
}

/// The model's own `tp_plan` in the version in force, as full keys and styles.
pub(crate) fn default_tp_plan(_model: &Model, _setup: &mut Setup) -> Vec<(String, String)> {
    Vec::new()
}

/// The classes in the model's `_no_split_modules`.
pub(crate) fn no_split_modules(_model: &Model) -> Vec<String> {
    Vec::new()
}

/// Gives the parameters the dtype that `from_pretrained(dtype=...)` would.
pub(crate) fn set_dtype(_model: &mut Model, _dtype: DType) {}

/// Stores the Linear weights as bitsandbytes would. Shapes stay logical; dtypes, and so bytes, change.
pub(crate) fn quantize(_model: &mut Model, _mode: Quantization) {}

/// PEFT's `LoraConfig`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LoraConfig {
    pub span: Option<Span>,
    pub rank: u64,
    pub use_dora: bool,
}

impl LoraConfig {
    /// Whether a mapping is an `adapter_config.json`.
    pub fn recognise(_data: &Value) -> bool {
        false
    }

    /// The adapter that the call, the file and the options describe together, if they describe one.
    pub fn settle(_call: Option<&Call>, _file: Option<&Value>, _setup: &mut Setup) -> Result<Option<Self>> {
        Ok(None)
    }
}

/// Does what `get_peft_model` does. What PEFT would refuse is reported, and leaves the model as it was.
pub(crate) fn apply_lora(_model: &mut Model, _config: &LoraConfig, _setup: &mut Setup) -> Result<()> {
    Ok(())
}
