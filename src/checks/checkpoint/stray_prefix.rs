//! # stray-prefix
//!
//! A checkpoint's names carry a wrapper's prefix, so the loader does not recognise them.
//!
//! `torch.compile` adds `_orig_mod.` to every name, DistributedDataParallel adds `module.`, and FSDP
//! and activation checkpointing add parts of their own. A state dict saved by hand also keeps the
//! adapter's name, as in `lora_A.default.weight`. PEFT skips names that it does not know, with at
//! most a warning, and the model then behaves as if it had never been trained.
//!
//! ```python
//! save_file(torch.compile(model).state_dict(), "adapter_model.safetensors")
//! ```
//!
//! ```python
//! accelerator.unwrap_model(model, keep_torch_compile=False).save_pretrained("adapter")
//! ```
//!
//! `shardlens repair` writes the file again under the right names.
//!
//! Two cases get a warning instead of an error. A file that also holds the adapted layers' base weights is a whole
//! training state, which `load_state_dict` can load into a model wrapped in the same way. And PEFT 0.22 accepts
//! `.default` in the names of LoRA's own tensors, though Transformers' `load_adapter` does not.

use super::in_all;
use crate::checkpoint::key::{Key, Stray};
use crate::finding::{Code, Finding, Severity};
use crate::maps::IndexSet;
use crate::words;

pub(crate) const STRAY_PREFIX: Code = Code("stray-prefix");

pub(crate) fn find<'a>(
    file: &str,
    tensors: impl Iterator<Item = (&'a str, &'a Key)>,
    is_training_state: bool,
) -> Option<Finding> {
    let strayed: Vec<_> = tensors.filter(|(_, key)| !key.strays.is_empty()).collect();
    let strays: IndexSet<_> = strayed.iter().flat_map(|(_, key)| &key.strays).collect();
    let only_default = strays.iter().all(|stray| matches!(stray, Stray::AdapterName(name) if name == "default"));
    // PEFT looks up the copies of `modules_to_save` and the rows of `trainable_token_indices` by their exact names.
    let is_looked_up = |key: &Key| key.lora.is_none() && (key.adapter().is_some() || key.is_token_rows());
    let raises = strayed.iter().find(|(_, key)| is_looked_up(key));
    let peft_copes = only_default && raises.is_none();
    let outcome = match raises {
        Some(_) => "`from_pretrained` raises a `KeyError`",
        None if peft_copes => "Transformers' `load_adapter` skips them",
        None => "`from_pretrained` skips them",
    };
    let (name, key) = raises.or(strayed.first())?;
    let message = format!(
        "names in {file} {}, so {outcome}: {} should be {}{}",
        words::list(strays.iter().take(4).map(|stray| describe(stray)), "and"),
        words::code(name),
        words::code(&key.saved),
        in_all(&strayed, "misnamed")
    );
    let severity = if is_training_state || peft_copes { Severity::Warning } else { Severity::Error };
    let finding = Finding::new(severity, STRAY_PREFIX, message)
        .about(strayed.iter().map(|(name, _)| *name))
        .help("`shardlens repair` renames them; next time, call `save_pretrained` on the unwrapped model");
    Some(finding)
}

fn describe(stray: &Stray) -> String {
    match stray {
        Stray::Wrapper(text) => format!("carry {}", words::code(text)),
        Stray::AdapterName(name) => format!("keep the adapter's name {}", words::code(name)),
        Stray::NoPeftPrefix => "lack `base_model.model.`".to_owned(),
    }
}
