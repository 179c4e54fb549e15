//! # shape-mismatch
//!
//! A tensor's shape does not fit the model, and no shard, LoRA rank or vocabulary explains it.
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
//! A narrower model is told from a shard by its layers being short on both sides, since sharding
//! cuts only one. A log that names a single tensor cannot show that.

use super::{has_shape, in_all, select};
use crate::checkpoint::misfit::{Fault, Misfit, pieces};
use crate::finding::{Code, Finding};

const SHAPE_MISMATCH: Code = Code("shape-mismatch");

pub(super) fn find(file: &str, misfits: &[Misfit]) -> Option<Finding> {
    let (first, (), names) = select(misfits, |fault| (fault == Fault::Other).then_some(()))?;
    let message =
        format!("{}: it does not fit this model{}", has_shape(file, first), in_all(&names, "of the wrong shape"));
    let finding = Finding::error(SHAPE_MISMATCH, message)
        .about(names)
        .help("check that this is the base model that it was trained on, as `base_model_name_or_path` names it");
    Some(match first.tensor.difference().and_then(|(_, found, expected)| pieces(expected, found)) {
        Some(pieces) => {
            finding.help(format!("if the model is split {pieces} ways already, load the weights before splitting it"))
        }
        None => finding,
    })
}
