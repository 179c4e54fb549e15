//! # partial-tensor
//!
//! A checkpoint holds one rank's shard of a tensor as if it were the whole.
//!
//! Tensor parallelism and FSDP give each rank a slice of a tensor. A save that does not gather the
//! slices keeps one of them, and loading then fails with a size mismatch:
//!
//! ```text
//! lm_head.weight   [64128, 2048]    saved on rank 0 of 2
//! ```
//!
//! ```text
//! lm_head.weight   [128256, 2048]   what the model has
//! ```
//!
//! `shardlens repair` joins the files of all the ranks. Given one file, it drops a partial tensor that is only the base
//! model's frozen weight. That is the usual case with `lm_head`: PEFT mistakes a split vocabulary for a resized one,
//! and saves the head although it was never trained.
//!
//! Only sizes are compared, so a vocabulary cut on purpose to exactly a half or a third of the model's is mistaken for
//! a shard.

use super::judge::misfit::{Fault, Misfit};
use super::{has_shape, in_all, select};
use crate::finding::{Code, Finding};
use crate::model::elements;
use crate::words;

pub(crate) const SAVE_WHOLE: &str = "next time, call `save_pretrained` or `trainer.save_model()` on every rank, so \
    that the shards are gathered; pass `save_embedding_layers=False` unless the embeddings were trained or resized";

const FLAT_PARAMETER: &str = "one rank's part of an FSDP1 flat parameter, which joins several weights into one vector";
const UNFLATTEN: &str = "rebuild the weights from all the ranks' files with the trainer's own tool: DeepSpeed's \
    `zero_to_fp32.py`, or under FSDP1 a save with `FULL_STATE_DICT`";

/// `name` is FSDP1's own parameter, which a log shows without its shape.
pub(crate) fn flat_parameter(file: &str, name: &str) -> Finding {
    let message = format!("{} in {file} is {FLAT_PARAMETER}", words::code(name));
    Finding::error(Code::PARTIAL_TENSOR, message).about([name]).help(UNFLATTEN)
}

pub(super) fn find(file: &str, misfits: &[Misfit]) -> Option<Finding> {
    let is_partial = |fault| matches!(fault, Fault::Shard { .. } | Fault::Flat { .. }).then_some(());
    let (first, (), names) = select(misfits, is_partial)?;
    let message = format!("{}: {}{}", has_shape(file, first), describe(first), in_all(&names, "partial"));
    let remedy = match first.fault {
        Fault::Flat { .. } => UNFLATTEN,
        _ if misfits.iter().filter(|misfit| is_partial(misfit.fault).is_some()).all(is_base_weight) => {
            "if this tensor was frozen, nothing is lost: the base model has all of it, and `shardlens repair` drops \
             it from the adapter"
        }
        _ => "give `shardlens repair` the files of all the ranks to join them",
    };
    Some(Finding::error(Code::PARTIAL_TENSOR, message).about(names).help(remedy).help(SAVE_WHOLE))
}

fn is_base_weight(Misfit { tensor, .. }: &Misfit) -> bool {
    tensor.key.is_peft() && tensor.key.lora.is_none() && !tensor.name.contains("modules_to_save")
}

fn describe(Misfit { tensor, fault }: &Misfit) -> String {
    match (*fault, tensor.difference()) {
        (Fault::Shard { pieces, .. }, Some((dimension, found, whole))) => {
            let unit = match (tensor.found.len(), dimension) {
                (2, 0) => "rows",
                (2, _) => "columns",
                _ => "entries",
            };
            format!("it is one of {pieces} shards, with {found} of the {whole} {unit} (dimension {dimension})")
        }
        _ if tensor.key.is_flat_parameter() => format!("it is {FLAT_PARAMETER}"),
        (Fault::Flat { pieces: Some(1) }, _) => {
            "it was saved flat, as FSDP1 and ZeRO-3 keep it on a rank, without being gathered".to_owned()
        }
        (Fault::Flat { pieces: Some(pieces) }, _) => {
            let whole = elements(tensor.expected.as_deref().unwrap_or_default());
            format!("it is one of {pieces} flat partitions, with {} of the {whole} elements", elements(&tensor.found))
        }
        _ => "it is a flattened piece of a matrix, as ZeRO-3 and FSDP keep on each rank".to_owned(),
    }
}
