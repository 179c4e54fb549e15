//! # wrong-rank
//!
//! A checkpoint's LoRA rank is not the one that the adapter config gives.
//!
//! PEFT builds the adapters from the config and then copies the file into them, which fails with a
//! size mismatch. The two usually come from different runs. For a `lora_A` of shape `[16, 4096]`:
//!
//! ```json
//! {"peft_type": "LORA", "r": 8, "lora_alpha": 16}
//! ```
//!
//! ```json
//! {"peft_type": "LORA", "r": 16, "lora_alpha": 32}
//! ```
//!
//! Take the whole config of the run that wrote the file: the update is scaled by `lora_alpha / r`, and the file does
//! not record `lora_alpha`. If only one of the two factors is too small, it is a shard and is reported as
//! `partial-tensor`.

use super::judge::misfit::{Fault, Misfit};
use super::{has_shape, in_all, select};
use crate::finding::{Code, Finding};

const WRONG_RANK: Code = Code("wrong-rank");

pub(super) fn find(file: &str, misfits: &[Misfit]) -> Option<Finding> {
    let ranks = |fault| if let Fault::Rank { found, expected } = fault { Some((found, expected)) } else { None };
    let (first, (found, expected), names) = select(misfits, ranks)?;
    let (shape, in_all) = (has_shape(file, first), in_all(&names, "of another LoRA rank"));
    let message = format!("{shape}: it was trained with LoRA rank {found}, not {expected}{in_all}");
    let help =
        format!("load it with the `adapter_config.json` of its own run, which has `r` = {found} and its `lora_alpha`");
    Some(Finding::error(WRONG_RANK, message).about(names).help(help))
}
