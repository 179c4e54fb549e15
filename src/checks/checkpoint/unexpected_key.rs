//! # unexpected-key
//!
//! A checkpoint holds a tensor that the model does not have.
//!
//! The loader skips it. For a LoRA tensor that is an error, since what it learned is silently lost. This config does
//! not suit a file that holds `q_proj` and `v_proj` tensors:
//!
//! ```json
//! {"peft_type": "LORA", "r": 8, "target_modules": ["q_proj"]}
//! ```
//!
//! ```json
//! {"peft_type": "LORA", "r": 8, "target_modules": ["q_proj", "v_proj"]}
//! ```
//!
//! Any other tensor gets a warning: it may be a head that the config does not mention. Well-known buffers, such as
//! `inv_freq`, are ignored.

use super::first_of;
use crate::checkpoint::key::Key;
use crate::finding::{Code, Finding, Severity};

const UNEXPECTED_KEY: Code = Code("unexpected-key");

pub(crate) fn find(file: &str, tensors: &[(&str, &Key)]) -> Option<Finding> {
    let (adapters, others): (Vec<_>, Vec<_>) = tensors.iter().partition(|(_, key)| key.lora.is_some());
    let names: Vec<&str> = adapters.iter().chain(&others).map(|(name, _)| *name).collect();
    let message = format!("{file} holds {}, which the model does not have, so loading skips it", first_of(&names)?);
    let severity = if adapters.is_empty() { Severity::Warning } else { Severity::Error };
    let help = "check that the model, its class and the adapter config are those of the run that wrote it";
    Some(Finding::new(severity, UNEXPECTED_KEY, message).about(names).help(help))
}
