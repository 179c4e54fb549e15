//! # ungathered-weight
//!
//! A layer ran before its sharded weight was gathered.
//!
//! ZeRO-3 and FSDP1 keep each parameter flat or empty, and gather it only for a call that goes
//! through their wrapper. The embedding runs first, so the log reads `'weight' must be 2-D`. The usual
//! causes are `generate` on the inner model, and a second model that was loaded under ZeRO-3 and
//! never prepared:
//!
//! ```python
//! reference = AutoModelForCausalLM.from_pretrained(name)
//! reference(**batch)
//! ```
//!
//! Give every model to DeepSpeed, or gather its weights for the call:
//!
//! ```python
//! with deepspeed.zero.GatheredParameters(list(reference.parameters())):
//!     reference(**batch)
//! ```
//!
//! Under ZeRO-3, an empty weight also makes `merge_and_unload` fail, and non-reentrant gradient checkpointing too when
//! it recomputes a block with frozen weights. shardlens finds this only in error logs.

use crate::finding::{Code, Finding};

pub(crate) const UNGATHERED_WEIGHT: Code = Code("ungathered-weight");

pub(crate) fn finding() -> Finding {
    let message = "an embedding ran before its weight was gathered: ZeRO-3 and FSDP1 keep it flat or empty unless the \
        call goes through their wrapper";
    Finding::error(UNGATHERED_WEIGHT, message)
        .help("under ZeRO-3, give every model to DeepSpeed, or call it inside `deepspeed.zero.GatheredParameters`")
        .help("under FSDP1, call the wrapped model, and run `generate` inside `summon_full_params`")
}
