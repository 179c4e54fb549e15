//! Checks of a PEFT `LoraConfig`.
