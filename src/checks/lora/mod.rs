//! Checks of LoRA targets.

pub(crate) mod no_lora_target;
pub(crate) mod peft;
