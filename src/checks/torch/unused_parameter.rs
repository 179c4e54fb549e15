//! # unused-parameter
//!
//! DDP waits for the gradient of a trainable parameter that a step did not use.
//!
//! The next step then fails with `Expected to have finished reduction in the prior iteration`. In a LoRA run, the
//! usual cause is an adapter on layers that some batches never reach, such as a vision tower in a run on text:
//!
//! ```python
//! LoraConfig(target_modules="all-linear")
//! ```
//!
//! Target only the layers that every step uses:
//!
//! ```python
//! LoraConfig(target_modules=r".*language_model.*\.(q_proj|v_proj)")
//! ```
//!
//! If different steps use different layers, as with routed experts, pass `ddp_find_unused_parameters=True`, and set
//! `use_reentrant` to `False` if you use gradient checkpointing. shardlens finds this only in error logs.

use crate::finding::Code;

pub(crate) const CODE: Code = Code("unused-parameter");
