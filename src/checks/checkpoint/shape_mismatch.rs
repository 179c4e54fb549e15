//! # shape-mismatch
//!
//! A tensor's shape does not fit the model, and the cause is not sharding, the LoRA rank or a resized vocabulary.
//!
//! Loading fails. Most often the checkpoint was trained on another size of the same family:
//!
//! ```text
//! shardlens check adapter-for-8b/adapter_model.safetensors --model meta-llama/Llama-3.2-1B
//! ```
//!
//! ```text
//! shardlens check adapter-for-8b/adapter_model.safetensors --model meta-llama/Llama-3.1-8B
//! ```
//!
//! Sharding shortens only one dimension of a matrix, so shardlens concludes that the model is a smaller one when both
//! are short. A log that names a single tensor cannot show that. A classifier with a different number of labels is
//! reported as a shard only if other layers are short too.

use super::judge::misfit::{Fault, Misfit, pieces};
use super::{has_shape, in_all, select};
use crate::finding::{Code, Finding};
use crate::model::elements;
use crate::words;

const SHAPE_MISMATCH: Code = Code("shape-mismatch");

pub(super) fn find(file: &str, misfits: &[Misfit]) -> Option<Finding> {
    let (first, (), names) =
        select(misfits, |fault| matches!(fault, Fault::Other | Fault::Labels { .. }).then_some(()))?;
    let tensor = first.tensor;
    let is_flattened = |expected: &Vec<u64>| {
        expected.len() == 1 && tensor.found.len() > 1 && elements(expected) <= elements(&tensor.found)
    };
    let (reason, help) = match first.fault {
        Fault::Labels { found, expected } => (
            format!("the layer was trained with {}, and this model gives it {expected}", words::count(found, "output")),
            format!(
                "if it is a classifier, build the model with `num_labels={found}`; to train a new one, leave it out of \
                 the checkpoint"
            ),
        ),
        _ if tensor.expected.as_ref().is_some_and(is_flattened) => (
            "the model's parameter is flat, as it is once FSDP1 has wrapped it".to_owned(),
            "load the weights before wrapping the model".to_owned(),
        ),
        _ => (
            "it does not fit this model".to_owned(),
            "check that this is the base model that it was trained on, as `base_model_name_or_path` names it"
                .to_owned(),
        ),
    };
    let message = format!("{}: {reason}{}", has_shape(file, first), in_all(&names, "of the wrong shape"));
    let finding = Finding::error(SHAPE_MISMATCH, message).about(names).help(help);
    let difference = tensor.difference().filter(|_| first.fault == Fault::Other);
    Some(match difference.and_then(|(_, found, expected)| pieces(expected, found)) {
        Some(pieces) => {
            finding.help(format!("if the model is split {pieces} ways already, load the weights before splitting it"))
        }
        None => finding,
    })
}
