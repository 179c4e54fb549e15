//! Checks of LoRA targets.

pub(crate) mod peft;
