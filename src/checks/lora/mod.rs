//! Checks of LoRA targets.
