//! PEFT's prompt tuning on a causal model, which trains a table of virtual tokens and nothing else.

use super::catalog;
use super::lora_config::task_name;
use crate::model::{DType, Job, Layer, LayerKind, Model, Part, Role, Variable};
use crate::python::{Trace, Value};
use crate::run::torch::arguments;

/// How many virtual tokens this config asks for, if it is such a `PromptTuningConfig`.
pub(super) fn virtual_tokens(config: &Value, trace: &Trace) -> Option<u64> {
    let call = trace.call_of(config).filter(|call| catalog::is_call(trace, call, "peft", "PromptTuningConfig"))?;
    let is_plain = ["token_dim", "num_transformer_submodules"].iter().all(|name| call.keyword(name).is_none());
    (is_plain && call.hidden.is_none() && task_name(call.keyword("task_type")?)?.text == "CAUSAL_LM").then_some(())?;
    Some(arguments::count(call.keyword("num_virtual_tokens")?)?.value)
}

/// Adds the table, which is as wide as the model's own embedding.
pub(super) fn add(tokens: u64, model: &mut Model) {
    let is_table = |layer: usize| model.layers.get(layer).is_some_and(|layer| layer.job == Job::TokenEmbedding);
    let table = model.variables.iter().find(|variable| is_table(variable.layer));
    let Some(&width) = table.and_then(|table| table.shape.get(1)) else { return };
    let path = "prompt_encoder.default.embedding".to_owned();
    model.variables.push(Variable {
        path: format!("{path}.weight"),
        shape: vec![tokens, width],
        roles: vec![Role::Other, Role::Hidden],
        dtype: DType::Float32,
        trainable: true,
        part: Part::Adapter,
        layer: model.layers.len(),
    });
    let (kind, job) = (LayerKind::Embedding, Job::Other);
    model.layers.push(Layer { path, class: "Embedding".into(), kind, job, contracts: vec![0], lora_scale: None });
}
