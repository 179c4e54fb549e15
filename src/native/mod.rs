//! Runs the sharded LoRA step for real.
