//! What FSDP refuses when it wraps a model.

use super::{Cause, Scene, fixed};
use crate::checks::log::transcript::Hit;
use crate::checks::torch::fsdp_wrap;
use crate::placement::Dialect;

pub(super) const CAUSES: &[Cause] = &[
    fixed(
        "Could not find the transformer layer class {} in the model",
        fsdp_wrap::CODE,
        "FSDP is told to wrap `{0}`, and the model has no module of that class",
        "name this model's own decoder layer class, or leave the setting out to use its `_no_split_modules`",
    ),
    fixed(
        "fully_shard does not support containers that do not implement forward: {}(",
        fsdp_wrap::CODE,
        "FSDP was asked to wrap a `{0}`, which has no `forward`; a size-based policy with a low limit picks the list of layers",
        "wrap by layer class, with `TRANSFORMER_BASED_WRAP`, or raise `min_num_params`",
    ),
    fixed(
        "Must flatten tensors with uniform `requires_grad`",
        fsdp_wrap::CODE,
        "FSDP1 makes one flat parameter of each unit, and this unit has both frozen and trainable weights",
        "set `use_orig_params` to true, or give the adapters units of their own with PEFT's `fsdp_auto_wrap_policy`",
    ),
    fixed(
        "Must flatten tensors with uniform dtype but got {} and {}",
        fsdp_wrap::CODE,
        "FSDP1 makes one flat parameter of each unit, and this unit has both `{0}` and `{1}` weights",
        "cast them to one dtype before wrapping; PEFT makes float32 adapters unless `autocast_adapter_dtype=False`",
    ),
    fixed(
        "Cannot flatten integer dtype tensors",
        fsdp_wrap::CODE,
        "FSDP1 makes one flat parameter of each unit, and cannot put quantized integer weights into it",
        "set `bnb_4bit_quant_storage` to the model's own float dtype",
    ),
];

pub(super) fn is_used(scene: &Scene) -> bool {
    const SIGNS: &[&str] = &["distributed/fsdp/", "_composable/fsdp/", "fully_shard(", "fsdp2_", "fsdp_utils.py"];
    scene.dialect().map_or_else(|| scene.mentions(SIGNS), |dialect| dialect == Dialect::Fsdp)
}

/// What to do when the operation that `hit` follows got both a DTensor and a plain tensor.
pub(super) fn remedy_for_mixing(hit: &Hit) -> &'static str {
    match hit.before.rsplit("aten.").next().unwrap_or_default() {
        name if name.starts_with("copy_") => "load whole weights before `fully_shard`, or with `set_model_state_dict`",
        _ => {
            "add the adapters before `fully_shard`, shard the root module too, and reach weights only by calling the model"
        }
    }
}
