//! What goes wrong in a training step, whatever the plan: gradients, checkpointing, DDP and devices.

use super::{Cause, Scene, fixed, of_all, of_one};
use crate::checks::checkpoint::ungathered_weight::UNGATHERED_WEIGHT;
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::head;
use crate::checks::torch::{
    conflicting_setup, device_map_conflict, nothing_trains, reentrant_checkpointing, unscalable_gradient,
    unused_parameter,
};
use crate::finding::{Code, Finding};

const UNFREEZE: &str = "load a saved adapter with `is_trainable=True`, and call `prepare_model_for_kbit_training` \
    before `get_peft_model`";
const WIDEN: &str = "make what is trained float32, or use `bf16` where the GPU has it";
const OWN_GPU: &str = "give each process its own GPU, as `device_map={\"\": int(os.environ[\"LOCAL_RANK\"])}` does";
const SPREAD: &str = "`device_map` has spread the model over several devices, but distributed training needs each \
    process to keep its model on one";
const FEWER_PROCESSES: &str = "on each machine, start one process for each GPU in `CUDA_VISIBLE_DEVICES`";

table! {
    NO_GRADIENT = of_all(
        "RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn",
        no_gradient,
    ),
    PURELY_QUANTIZED = fixed(
        "ValueError: «You cannot perform fine-tuning on purely quantized models».",
        nothing_trains::CODE,
        "the model is quantized, and has no adapter to train",
        "give it one with `get_peft_model`, or with a TRL trainer's `peft_config`",
    ),
    _ = fixed(
        "ValueError: optimizer got an empty parameter list",
        nothing_trains::CODE,
        "the optimizer was given no parameter, as happens when all of them are frozen",
        UNFREEZE,
    ),
    _ = fixed(
        "RuntimeError: DistributedDataParallel is not needed when a module doesn't have any parameter that requires",
        nothing_trains::CODE,
        "every parameter of the model is frozen",
        UNFREEZE,
    ),
    _ = fixed(
        "AssertionError: No inf checks were recorded",
        nothing_trains::CODE,
        "none of the optimizer's parameters got a gradient: they are frozen, or are not those that the model uses",
        "load a saved adapter with `is_trainable=True`, and make the optimizer after `get_peft_model`",
    ),
    READY_TWICE = fixed(
        "RuntimeError: «Expected to mark a variable ready only once».",
        reentrant_checkpointing::CODE,
        "DDP got a parameter's gradient twice, as it does when it looks for unused parameters under reentrant \
         checkpointing",
        "set `use_reentrant` to `False` in `gradient_checkpointing_kwargs`, or pass `ddp_find_unused_parameters=False`",
    ),
    _ = fixed(
        "AssertionError: The parameter {} «has already been reduced. Gradient computed twice»",
        reentrant_checkpointing::CODE,
        "ZeRO got a parameter's gradient twice, as it does when a step uses a layer twice under reentrant checkpointing",
        "set `use_reentrant` to `False` in `gradient_checkpointing_kwargs`",
    ),
    _ = of_one(
        "CheckpointError: «Recomputed values for the following tensors have different metadata» than during the forward",
        recomputed,
    ),
    _ = fixed(
        "RuntimeError: Expected to have finished reduction in the prior iteration",
        unused_parameter::CODE,
        "DDP still waits for the gradients of trainable parameters that the last step did not use",
        "freeze those parameters or leave their layers out of `target_modules`; if different steps use different \
         parameters, pass `ddp_find_unused_parameters=True` to the trainer, or `find_unused_parameters=True` to DDP",
    ),
    UNSCALE_FLOAT16 = fixed(
        "ValueError: «Attempting to unscale FP16 gradients».",
        unscalable_gradient::CODE,
        "some parameters are trained in float16, which the gradient scaler of `fp16` refuses; a `modules_to_save` copy \
         keeps the dtype that the model is loaded in",
        WIDEN,
    ),
    UNSCALE_BFLOAT16 = fixed(
        "NotImplementedError: \"«_amp_foreach_non_finite_check_and_unscale_cuda\" not implemented for 'BFloat16'»",
        unscalable_gradient::CODE,
        "some parameters are trained in bfloat16, which the gradient scaler of `fp16` refuses",
        WIDEN,
    ),
    _ = fixed(
        "Exception: Current loss scale already at minimum",
        unscalable_gradient::CODE,
        "the gradients overflow float16 at every loss scale",
        "use `bf16` where the GPU has it; otherwise look for a batch whose loss is not finite",
    ),
    SPREAD_MODEL = fixed(
        "ValueError: «You can't train a model that has been loaded with `device_map='auto'`» in any distributed mode.",
        device_map_conflict::CODE,
        SPREAD,
        "leave `device_map` out under a launcher, or start one process with plain `python`",
    ),
    _ = fixed(
        "ValueError: You can't train a model that has been «loaded in 8-bit{}precision on multiple devices»",
        device_map_conflict::CODE,
        SPREAD,
        OWN_GPU,
    ),
    _ = fixed(
        "ValueError: DistributedDataParallel device_ids and output_device arguments only work with",
        device_map_conflict::CODE,
        "DDP was given a model that is not on this process's GPU alone",
        OWN_GPU,
    ),
    QUANTIZED_ELSEWHERE = fixed(
        "ValueError: You can't train a model that has been loaded in 8-bit or 4-bit «precision on a different device \
         than the one» you're training on.",
        device_map_conflict::CODE,
        "the quantized model was loaded onto another GPU than this process trains on, and cannot be moved",
        OWN_GPU,
    ),
    _ = fixed(
        "RuntimeError: module must have its parameters and buffers on device {} (device_ids[0])",
        device_map_conflict::CODE,
        "the model is not all on `{0}`, where `DataParallel` needs it; the trainer uses that when one process sees \
         several GPUs",
        "limit the process to one GPU with `CUDA_VISIBLE_DEVICES`, or start one process per GPU with `torchrun`",
    ),
    _ = fixed(
        "RuntimeError: Expected all tensors to be on the same device",
        device_map_conflict::CODE,
        "an operation got tensors from two devices, in a model whose layers a `device_map` has placed",
        "load the model onto one GPU in each process; if it is too large for one, shard it with FSDP or ZeRO-3",
    )
    .only_near(&["accelerate/hooks.py"]),
    _ = fixed(
        "ValueError: Some modules are dispatched on the CPU or the disk",
        Code::OUT_OF_MEMORY,
        "the quantized model does not fit the free memory of the GPUs, so `device_map` put a part of it elsewhere",
        "free the GPUs of other models, use more of them, or choose a smaller model",
    ),
    _ = fixed(
        "DistBackendError: «Duplicate GPU detected»",
        conflicting_setup::CODE,
        "two processes use the same GPU",
        "start no more processes than there are GPUs, and call `torch.cuda.set_device(local_rank)` in each",
    ),
    _ = fixed(
        "RuntimeError: CUDA error: invalid device ordinal",
        conflicting_setup::CODE,
        "a process asked for a GPU that it cannot see",
        FEWER_PROCESSES,
    ),
}

fn no_gradient(hits: &[Hit], _: &Scene) -> Vec<Finding> {
    const CUT_OFF: &str = "call `enable_input_require_grads()` on the model, or set `use_reentrant` to `False`";
    let is_checkpointed = hits.iter().any(|hit| hit.before.contains("Noneoftheinputshaverequires_grad=True"));
    vec![if is_checkpointed {
        let message =
            "gradient checkpointing is reentrant and the embeddings are frozen, so no gradient reaches the blocks";
        Finding::error(reentrant_checkpointing::CODE, message).help(CUT_OFF)
    } else {
        Finding::error(nothing_trains::CODE, "the loss depends on no parameter that requires a gradient")
            .help(UNFREEZE)
            .help(format!("with gradient checkpointing, {CUT_OFF}"))
    }]
}

/// Other differences come from the model's own code.
fn recomputed(hit: &Hit, _: &Scene) -> Option<Finding> {
    head(hit.after).contains("recomputedmetadata:{'shape':torch.Size([0])").then(|| {
        let message = "non-reentrant gradient checkpointing recomputed a block after ZeRO-3 had partitioned its frozen \
            weights again";
        Finding::error(UNGATHERED_WEIGHT, message)
            .help("set `use_reentrant` to `True` in `gradient_checkpointing_kwargs`, or use stage 2")
    })
}
