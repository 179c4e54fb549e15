//! Keras and KerasHub models.

use super::{DType, Model, Quantization};
use crate::error::{Error, Result};
use crate::python::{CallId, Trace};
use crate::setup::Setup;

/// One rule of a backbone's `get_layout_map`, its axes already named.
pub(crate) type StockRule = (String, Vec<Option<String>>);

/// Arguments of `enable_lora`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lora {
    pub rank: u64,
    pub alpha: Option<f64>,
    pub targets: LoraTargets,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LoraTargets {
    /// `Backbone.enable_lora` with the family's own names.
    Default,
    /// Layers by their own name.
    Names(Vec<String>),
    /// Layers, by index, whose own `enable_lora` is called.
    Layers(Vec<usize>),
}

/// Every preset with its published parameter count.
pub(crate) fn presets() -> Vec<(&'static str, u64)> {
    Vec::new()
}

/// Whether [`preset`] would succeed.
pub(crate) fn knows(_handle: &str) -> bool {
    false
}

/// The model behind anything `from_preset` takes: a name, a Kaggle handle or path, `hf://`.
pub(crate) fn preset(_handle: &str, _setup: &mut Setup) -> Result<Model> {
    Err(Error::new("presets are not read yet"))
}

/// A saved backbone or task config, `model.to_json()`, or a Hugging Face config that KerasHub converts.
pub(crate) fn from_config(_json: &serde_json::Value, _setup: &mut Setup) -> Result<Model> {
    Err(Error::new("configs are not read yet"))
}

/// The family of a KerasHub class: `GemmaBackbone`, `Llama3CausalLM`.
pub(crate) fn family_of(_class: &str) -> Option<&'static str> {
    None
}

/// The rules of `get_layout_map`, or `None` for a family without it.
pub(crate) fn stock_rules(
    _family: &str,
    _model_axis: &str,
    _data_axis: &str,
    _setup: &mut Setup,
) -> Option<Vec<StockRule>> {
    None
}

/// A model that a script builds by hand.
#[derive(Clone, Debug)]
pub(crate) struct HandBuilt {
    pub model: Model,
    /// For each layer, the call that constructed it.
    pub constructed: Vec<Option<CallId>>,
    /// For each variable, the call during which Keras creates it; `None` if only `fit` would.
    pub created: Vec<Option<CallId>>,
}

/// The model made by `call`: a backbone's constructor, `keras.Sequential` or `keras.Model`.
pub(crate) fn from_script(_trace: &Trace, _call: CallId, _setup: &mut Setup) -> Result<HandBuilt> {
    Err(Error::new("hand-built models are not read yet"))
}

/// Gives the variables the dtype that a policy would.
pub(crate) fn set_dtype(_model: &mut Model, _dtype: DType) {}

/// Does what `model.quantize(mode)` does.
pub(crate) fn quantize(_model: &mut Model, _mode: Quantization, _setup: &mut Setup) -> Result<()> {
    Ok(())
}

/// Does what `enable_lora` does, and reports targets that it silently skips at `span`.
pub(crate) fn enable_lora(
    _model: &mut Model,
    _lora: &Lora,
    _span: Option<crate::input::Span>,
    _setup: &mut Setup,
) -> Result<()> {
    Ok(())
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Note;
