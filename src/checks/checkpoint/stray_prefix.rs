//! # stray-prefix
//!
//! A checkpoint's names carry a wrapper's prefix, so the loader does not know them.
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
//! Two cases get a warning instead of an error. A file that also holds the adapted layers' base
//! weights is a whole training state, which `load_state_dict` takes into a model wrapped in the
//! same way. And PEFT 0.22 copes with `.default`, though Transformers' `load_adapter` does not.

use super::in_all;
use crate::checkpoint::key::{Key, Stray};
use crate::finding::{Code, Finding, Severity};
use crate::maps::IndexSet;
use crate::words;

pub(crate) const STRAY_PREFIX: Code = Code("stray-prefix");

pub(crate) fn find<'a>(file: &str, tensors: impl Iterator<Item = (&'a str, &'a Key)> + Clone) -> Option<Finding> {
    let is_training_state =
        tensors.clone().any(|(name, key)| name.ends_with(".base_layer.weight") && key.path.contains(char::is_numeric));
    let strayed: Vec<_> = tensors.filter(|(_, key)| !key.strays.is_empty()).collect();
    let (name, key) = strayed.first()?;
    let strays: IndexSet<_> = strayed.iter().flat_map(|(_, key)| &key.strays).collect();
    let peft_copes = strays.iter().all(|stray| matches!(stray, Stray::AdapterName(name) if name == "default"));
    let message = format!(
        "names in {file} {}, so {} skips them: {} should be {}{}",
        words::list(strays.iter().take(4).map(|stray| describe(stray)), "and"),
        if peft_copes { "Transformers' `load_adapter`" } else { "`from_pretrained`" },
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
