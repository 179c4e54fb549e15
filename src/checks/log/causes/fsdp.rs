//! What FSDP refuses when it wraps a model.

use super::{Cause, Scene, fixed, of_one};
use crate::checks::checkpoint::ungathered_weight::UNGATHERED_WEIGHT;
use crate::checks::log::transcript::Hit;
use crate::checks::torch::fsdp_wrap;
use crate::finding::Finding;
use crate::model::torch;
use crate::placement::Dialect;
use crate::words;

const FROZEN_AND_TRAINED: &str =
    "FSDP1 flattens each wrapped unit into one tensor, but this unit has both frozen and trainable weights";
const OWN_UNITS: &str =
    "set `use_orig_params` to true, or give the adapters units of their own with PEFT's `fsdp_auto_wrap_policy`";
const TWO_DTYPES: &str =
    "FSDP1 flattens each wrapped unit into one tensor, but this unit has both `{0}` and `{1}` weights";
const ONE_DTYPE: &str =
    "cast them to one dtype before wrapping; PEFT makes float32 adapters unless `autocast_adapter_dtype=False`";
const INTEGERS: &str =
    "FSDP1 flattens each wrapped unit into one tensor, and cannot put quantized integer weights into it";
const FLOAT_STORAGE: &str = "set `bnb_4bit_quant_storage` to the model's own float dtype";
const FREED: &str = "a weight was used outside the forward pass of its FSDP unit, when its memory had been freed";
const SUMMON: &str = "use the weights only by calling the wrapped model, or inside `FSDP.summon_full_params(model)`";
const SIGNS: &[&str] = &["distributed/fsdp/", "_composable/fsdp/", "fully_shard(", "fsdp2_", "fsdp_utils.py"];

table! {
    _ = of_one("TypeError: Could not find the transformer layer class to wrap in the model", unnamed_class),
    NO_LAYER_CLASS = fixed(
        "ValueError: «Could not find the transformer layer class {} in the model».",
        fsdp_wrap::CODE,
        "FSDP is told to wrap `{0}`, and the model has no module of that class",
        "name this model's own decoder layer class, or leave the setting out to use its `_no_split_modules`",
    ),
    NO_FORWARD = fixed(
        "ValueError: «fully_shard does not support containers that do not implement forward: {}(»…)",
        fsdp_wrap::CODE,
        "FSDP was asked to wrap a `{0}`, which has no `forward`; a size-based policy with a low limit picks the list of layers",
        "wrap by layer class, with `TRANSFORMER_BASED_WRAP`, or raise `min_num_params`",
    ),
    MIXED_TRAINING = fixed(
        "ValueError: «Must flatten tensors with uniform `requires_grad`» when `use_orig_params=False`",
        fsdp_wrap::CODE,
        FROZEN_AND_TRAINED,
        OWN_UNITS,
    ),
    MIXED_DTYPES = fixed(
        "ValueError: Must flatten tensors with uniform dtype but got {} and {}",
        fsdp_wrap::CODE,
        TWO_DTYPES,
        ONE_DTYPE,
    ),
    INTEGER_UNIT = fixed(
        "ValueError: Cannot flatten integer dtype tensors",
        fsdp_wrap::CODE,
        INTEGERS,
        FLOAT_STORAGE,
    ),
    _ = fixed("ValueError: Integer parameters are unsupported", fsdp_wrap::CODE, INTEGERS, FLOAT_STORAGE),
    _ = fixed("ValueError: `FlatParameter` «requires uniform `requires_grad`»", fsdp_wrap::CODE, FROZEN_AND_TRAINED, OWN_UNITS),
    _ = fixed(
        "ValueError: `FlatParameter` «requires uniform dtype but got {} and {}»",
        fsdp_wrap::CODE,
        TWO_DTYPES,
        ONE_DTYPE,
    ),
    _ = fixed(
        "AssertionError: FSDP expects uniform original parameter dtype",
        fsdp_wrap::CODE,
        "FSDP2 needs one dtype in each unit, and this unit has several",
        ONE_DTYPE,
    ),
    _ = fixed(
        "RuntimeError: «Tensors of floating point{}dtype can require gradients»",
        fsdp_wrap::CODE,
        "FSDP cannot shard quantized weights that are stored as integers",
        FLOAT_STORAGE,
    )
    .only_near(SIGNS),
    _ = fixed(
        "RuntimeError: The tensor has a non-zero number of elements, but its data is not allocated yet",
        UNGATHERED_WEIGHT,
        FREED,
        SUMMON,
    )
    .near(SIGNS),
    _ = fixed("RuntimeError: setStorage: {} «are out of bounds for storage of size 0»", UNGATHERED_WEIGHT, FREED, SUMMON)
        .near(SIGNS),
}

/// This wording names no class.
fn unnamed_class(_: &Hit, scene: &Scene) -> Option<Finding> {
    let own = scene.model().map(torch::no_split_modules).filter(|classes| !classes.is_empty());
    let class = own.map_or("its decoder layer".to_owned(), |all| words::list(all.iter().map(words::code), "and"));
    let finding =
        Finding::error(fsdp_wrap::CODE, "FSDP is told to wrap a layer class that this model does not contain");
    Some(finding.help(format!("set `fsdp_transformer_layer_cls_to_wrap` to this model's own class: {class}")))
}

pub(super) fn is_used(scene: &Scene) -> bool {
    scene.dialect().map_or_else(|| scene.mentions(SIGNS), |dialect| dialect == Dialect::Fsdp)
}

/// What to do when the operation that `hit` follows got both a DTensor and a plain tensor.
pub(super) fn remedy_for_mixing(hit: &Hit) -> &'static str {
    match hit.before.rsplit("aten.").next().unwrap_or_default() {
        name if name.starts_with("copy_") => "load whole weights before `fully_shard`, or with `set_model_state_dict`",
        _ => {
            "add the adapters before `fully_shard`, shard the root module too, and use the weights only by calling \
             the model"
        }
    }
}
