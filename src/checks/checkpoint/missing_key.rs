//! # missing-key
//!
//! A checkpoint lacks a tensor that the model or the adapter config calls for.
//!
//! PEFT and Transformers continue with at most a warning. An adapter that is not in the file keeps its initial value,
//! so it has no effect, and a missing base weight stays random. This config does not suit a file that holds only
//! `q_proj` tensors:
//!
//! ```json
//! {"peft_type": "LORA", "r": 8, "target_modules": ["q_proj", "v_proj"]}
//! ```
//!
//! ```json
//! {"peft_type": "LORA", "r": 8, "target_modules": ["q_proj"]}
//! ```
//!
//! A base model's file that lacks only tensors outside its blocks gets a warning, since you may intend to train a new
//! head. A tied head need not be in the file, and if one expert is there, all count as present.

use super::first_of;
use crate::finding::{Code, Finding, Severity};

pub(crate) const MISSING_KEY: Code = Code("missing-key");

pub(crate) fn in_adapter(file: &str, paths: &[&str]) -> Option<Finding> {
    let message = format!("{file} lacks {}, which the adapter config trains", first_of(paths)?);
    let help = "use the `adapter_config.json` of the run that wrote it, and give every file that the run wrote";
    Some(Finding::error(MISSING_KEY, message).about(paths.iter().copied()).help(help))
}

pub(crate) fn in_model(file: &str, paths: &[&str]) -> Option<Finding> {
    let message = format!("{file} lacks {}, which would be left with random initial values", first_of(paths)?);
    let in_blocks = paths.iter().any(|path| path.split('.').any(|part| part.parse::<u64>().is_ok()));
    let finding = Finding::new(if in_blocks { Severity::Error } else { Severity::Warning }, MISSING_KEY, message);
    Some(finding.about(paths.iter().copied()).help("give every shard, and the config that was saved with them"))
}

/// A strict load of a PEFT run's checkpoint, which holds only what was trained.
pub(crate) fn of_frozen_base(file: &str, paths: &[&str], by_deepspeed: bool) -> Option<Finding> {
    let message = format!(
        "{file} leaves out the frozen base weights, {}, but was loaded with strict key checking",
        first_of(paths)?
    );
    let help = match by_deepspeed {
        true => "nothing is lost: upgrade transformers, or pass `load_module_strict=False` to `load_checkpoint`",
        false => "nothing is lost: load the base model first, then this file with `strict=False`",
    };
    Some(Finding::error(MISSING_KEY, message).about(paths.iter().copied()).help(help))
}

/// Tensors that an index lists but the shard that it names does not hold.
pub(super) fn in_shards(index: &str, names: &[&str]) -> Option<Finding> {
    let message = format!("{index} lists {}, which its shards do not hold", first_of(names)?);
    let help = "the index and the shards come from different saves; save again into an empty folder";
    Some(Finding::error(MISSING_KEY, message).about(names.iter().copied()).help(help))
}

/// LoRA tensors whose layer lacks its A or its B.
pub(super) fn partners(file: &str, names: &[&str]) -> Option<Finding> {
    let message = format!("{file} has {} without the other LoRA factor of the layer", first_of(names)?);
    let help = "save both `lora_A` and `lora_B`, even if one was frozen";
    Some(Finding::error(MISSING_KEY, message).about(names.iter().copied()).help(help))
}
