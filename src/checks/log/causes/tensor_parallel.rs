//! Errors of a `tp_plan`, at load or in the first forward pass.

use super::{Belief, Cause, Scene, fixed, fsdp, naming, of_one};
use crate::checks::checkpoint::judge::misfit::pieces;
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::{number, sizes};
use crate::checks::torch::{
    conflicting_setup, device_map_conflict, fsdp_wrap, misplaced_style, unpaired_styles, unsupported_lora,
};
use crate::finding::{Code, Finding};
use crate::model::{Job, Part, Variable, elements};
use crate::placement::{Dialect, Fault};
use crate::words::code;

/// Signs, in a traceback, of a tensor-parallel plan.
const PLAN: &[&str] =
    &["integrations/tensor_parallel.py", "distributed/tensor_parallel.py", "distributed/tensor/parallel/", "tp_plan"];
/// Signs of a run in which each rank computes with whole layers.
const DATA_PARALLEL: &[&str] = &["nn/parallel/", "DistributedDataParallel", "_run_ddp_forward", "deepspeed/runtime/"];
/// A layer with no style fails in Transformers' own code, with no frame of the plan.
const MODEL_CODE: &[&str] = &["transformers/models/", "view(hidden_shape)"];
const RANKS: &[&str] = &["[rank", "distributed/run.py"];

/// Uneven shards put a width out by less than the number of ranks.
const UNEVEN: u64 = 16;

table! {
    BROKEN_HEADS = of_one("RuntimeError: shape '[{}]' is invalid for input of size {}", head_split).judged(splits_attention),
    NO_SECOND_DIMENSION = of_one("IndexError: Dimension out of range (expected to be in range of [-1, 0], but got 1)", vector_split)
        .judged(|scene| is_split(scene, false)),
    MATRIX_SHAPES = of_one("RuntimeError: mat1 and mat2 shapes cannot be multiplied ({} and {})", unpaired).judged(splits_layers),
    REDUCTION_SIZES = of_one("RuntimeError: a and b must have same reduction dim, but got [{}] X [{}]", unpaired).judged(splits_layers),
    MIXED_TENSORS = of_one("RuntimeError: «got mixed torch.Tensor and DTensor», need to convert all torch.Tensor to DTensor", mixed),
    DEAD_KEYS = fixed(
        "ValueError: `tp_plan` keys [{}] match nothing in {}.",
        Code::DEAD_RULE,
        "the `tp_plan` keys `{0}` match nothing in `{1}`",
        "a key is a module's full path with `*` for each number and nothing else: `model.layers.*.mlp.up_proj`",
    ),
    UNKNOWN_STYLES = fixed(
        "ValueError: «Unsupported `tp_plan` styles: {}. Supported styles are» {}",
        Code::INVALID_LAYOUT,
        "the `tp_plan` uses the styles `{0}`, which this Transformers does not have",
        "use one of those that the message lists, such as `colwise` or `rowwise`",
    ),
    NO_TP_PLAN = fixed(
        "ValueError: «`tp_size={}` was requested, but `{}` has no `tp_plan`».",
        Code::INVALID_CALL,
        "`{1}` has no tensor-parallel plan of its own, so it cannot be split {0} ways",
        "pass a `tp_plan` dict, or use FSDP or ZeRO-3",
    ),
    PLAN_AND_DEVICE_MAP = fixed(
        "ValueError: «Tensor parallelism and `device_map` are mutually exclusive».",
        device_map_conflict::CODE,
        "`from_pretrained` was given both a `device_map` and a tensor-parallel plan",
        "leave `device_map` out",
    ),
    NOT_LINEAR = of_one("ValueError: {} «has no `{}_features`: {} shards linear layers».", not_linear),
    _ = fixed(
        "NotImplementedError: Colwise«Parallel currently only support nn.Linear and nn.Embedding»",
        unsupported_lora::CODE,
        "a PyTorch tensor-parallel style was applied to a module that is not a Linear or Embedding, such as the LoRA \
         layer that wraps one",
        "with LoRA, give the styles to the `base_layer`, `lora_A.default` and `lora_B.default` inside it, or use FSDP",
    ),
    LORA_ON_EMBEDDING = fixed(
        "ValueError: «Unsupported tensor parallel plan {} for embedding layers».",
        unsupported_lora::CODE,
        "PEFT cannot put an adapter on an embedding with this style",
        "use `embedding_rowwise`, or leave the embedding out of `target_modules`",
    ),
    TENSOR_SIZES = of_one("RuntimeError: The size of tensor a ({}) must match the size of tensor b ({})", uneven_sum)
        .judged(|scene| if has_plan(scene) { Belief::Sure } else { Belief::No }),
    CHANGED_VIEW = fixed(
        "RuntimeError: Output 0 of «_ToTorchTensor{} is a view and is being modified inplace».",
        misplaced_style::CODE,
        "a layer in the `tp_plan` returns a view, which the model then modifies in place",
        "give that layer another style, or `replicate`",
    ),
    NO_INPUT = fixed(
        "«IndexError: tuple index out of range»",
        misplaced_style::CODE,
        "a module in the `tp_plan` gets its input as a keyword argument, which the style's hook does not see",
        "give the style to the linear layers inside it",
    )
    .judged(|scene| if has_plan(scene) && scene.mentions(&["args[0]", "inputs[0]"]) { Belief::Sure } else { Belief::No }),
    NO_HEADS = fixed(
        "AttributeError: '{}«' object has no attribute 'num_attention_heads'»",
        misplaced_style::CODE,
        "a style that keeps attention heads whole is used in a model that has none",
        "give `unit_colwise` and `unit_rowwise` only to the projections of an attention block",
    )
    .only_near(&["inshard_param"]),
    NO_LATENT_KEY = fixed(
        "AttributeError: Config for {} «does not have `qk_rope_head_dim`».",
        misplaced_style::CODE,
        "a layer has a style for latent attention, which this model does not have",
        "use `colwise` for it",
    ),
    ONLY_AUTO = fixed(
        "ValueError: tp_plan supports 'auto' only for now",
        Code::INVALID_CALL,
        "`tp_plan` is not `\"auto\"`, which is all that this release of Transformers takes",
        "write `tp_plan=\"auto\"`; a dict needs version 5",
    ),
    SIZE_WITHOUT_PLAN = fixed(
        "ValueError: «tp_plan has to be set when tp_size is passed».",
        Code::INVALID_CALL,
        "this release of Transformers takes `tp_size` only with a `tp_plan`",
        "pass `tp_plan=\"auto\"` too",
    ),
    PLAN_TWICE = fixed(
        "ValueError: «Pass either `distributed_config` or the standalone» `tp_plan`/`tp_size` arguments, not both.",
        Code::INVALID_CALL,
        "`from_pretrained` is given both a `distributed_config` and a `tp_plan` or `tp_size`",
        "put them into the `DistributedConfig`",
    ),
    WORLD_SIZE = fixed(
        "RuntimeError: The parallel mesh requires {} processes, but world_size is {}.",
        conflicting_setup::CODE,
        "the plan needs {0} devices, and the launch starts {1}",
        "start {0} processes, or choose sizes whose product is {1}",
    ),
    EXPERTS_AND_TENSORS = fixed(
        "ValueError: «`ep_size` must be a multiple of `tp_size`».",
        Code::INVALID_CALL,
        "`ep_size` is not a multiple of `tp_size`",
        "change one of them",
    ),
    EXPERTS_AND_DEVICES = fixed(
        "ValueError: «`ep_size` must divide `fsdp_size * tp_size`».",
        Code::INVALID_CALL,
        "`ep_size` does not divide `fsdp_size` times `tp_size`",
        "the experts are spread over the same devices, so choose an `ep_size` that divides that product",
    ),
    NO_EP_PLAN = fixed(
        "ValueError: «`ep_size={}` was requested, but `{}` has no `ep_plan`».",
        Code::INVALID_CALL,
        "`{1}` has no plan of its own for its experts, so they cannot be split {0} ways",
        "pass an `ep_plan`, or leave `ep_size` out",
    ),
    UNEVEN_EXPERTS = fixed(
        "ValueError: «Cannot evenly shard {} experts across {} expert-parallel ranks».",
        Code::INDIVISIBLE,
        "{0} experts cannot be divided evenly among {1} devices",
        "choose an `ep_size` that divides {0}",
    ),
}

fn has_plan(scene: &Scene) -> bool {
    scene.dialect().map_or_else(|| scene.mentions(PLAN), |dialect| dialect == Dialect::TpPlan)
}

/// Several ranks prove nothing, since most runs on them are data-parallel. `is_suspect` leaves room for doubt.
fn is_split(scene: &Scene, is_suspect: bool) -> Belief {
    if has_plan(scene) {
        Belief::Sure
    } else if scene.dialect().is_some() || scene.mentions(DATA_PARALLEL) || fsdp::is_used(scene) {
        Belief::No
    } else if scene.mentions(&["distributed/tensor/"]) {
        Belief::Sure
    } else if is_suspect || !scene.has_frames {
        Belief::Unsure
    } else {
        Belief::No
    }
}

fn splits_layers(scene: &Scene) -> Belief {
    is_split(scene, scene.mentions(RANKS) && scene.mentions(MODEL_CODE))
}

fn splits_attention(scene: &Scene) -> Belief {
    let cuts_heads = scene.mentions(&["head_dim", "head_size"]) || !scene.mentions(&[".view(", ".reshape("]);
    is_split(scene, scene.mentions(MODEL_CODE) || (scene.mentions(RANKS) && cuts_heads))
}

/// FSDP2's parameters are DTensors too.
fn mixed(hit: &Hit, scene: &Scene) -> Option<Finding> {
    const MESSAGE: &str = "one operation got a sharded tensor and a plain one";
    const STYLE: &str =
        "give the style to the module, not to its `.weight`, and give tied embeddings and heads matching styles";
    if has_plan(scene) {
        let message = format!("{MESSAGE}: a weight is split, but its layer has no style to convert its input");
        return Some(Finding::error(misplaced_style::CODE, message).help(STYLE));
    }
    let remedy = fsdp::remedy_for_mixing(hit);
    Some(if fsdp::is_used(scene) {
        let message = format!("{MESSAGE}: FSDP2 keeps a parameter sharded except in the forward pass of its own unit");
        Finding::error(fsdp_wrap::CODE, message).help(remedy)
    } else {
        let message = format!("{MESSAGE}; the log does not show whether FSDP2 or a `tp_plan` sharded it");
        Finding::error(misplaced_style::CODE, message)
            .help(format!("under FSDP2, {remedy}"))
            .help(format!("under a `tp_plan`, {STYLE}"))
    })
}

fn head_split(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let (tokens, head) = hit.hole(0).split_once(",-1,")?;
    let (tokens, head, size) = (elements(&sizes(tokens)?), head.parse::<u64>().ok()?, number(hit.after)?);
    let width = size.checked_div(tokens).filter(|width| size.is_multiple_of(tokens) && !width.is_multiple_of(head))?;
    let message = format!(
        "a rank holds part of an attention head: it has {width} outputs of a projection ({size} values for {tokens} \
         tokens), and a head has {head}"
    );
    let finding = Finding::error(Code::HEAD_SPLIT, message).help(
        "use a tensor-parallel size that divides both the query heads and the KV heads, or the `unit_colwise` and \
         `unit_rowwise` styles",
    );
    let rows_if_cut = |variable: &Variable| {
        let job = scene.model()?.layers.get(variable.layer).filter(|_| variable.part == Part::Weight)?.job;
        let projects = matches!(job, Job::Query | Job::Key | Job::Value | Job::FusedQkv);
        variable.shape.first().copied().filter(|rows| projects && pieces(width, *rows).is_some())
    };
    // Keys and values have fewer heads than queries, so theirs run out first.
    let narrowest = scene.model().and_then(|model| model.variables.iter().filter_map(rows_if_cut).min());
    Some(naming(finding, &scene.variables(|variable, _| narrowest.is_some() && rows_if_cut(variable) == narrowest)))
}

fn vector_split(_: &Hit, scene: &Scene) -> Option<Finding> {
    let message = "a `tp_plan` style splits dimension 1 of a parameter that has only one dimension, such as a norm's weight or a bias";
    let finding =
        Finding::error(Code::RANK_MISMATCH, message).help("take that key out of the plan, or give it `replicate`");
    Some(naming(finding, &scene.variables(|_, placed| placed.fault == Some(Fault::RankMismatch))))
}

fn unpaired(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let (given, wanted) = (*sizes(hit.hole(0))?.last()?, sizes(hit.hole(1))?);
    let &[inputs, outputs] = &wanted[..] else { return None };
    // Plain tensors give their shapes as `7x88`. Of those, nearly any two would pass for uneven shards.
    let is_even = given.max(inputs).is_multiple_of(given.min(inputs));
    if !is_even && splits_layers(scene) == Belief::Unsure && hit.hole(0).contains('x') {
        return None;
    }
    let widths = format!("a layer that takes {inputs} features was given {given}");
    let (code, message, help) = match (pieces(given, inputs), pieces(inputs, given)) {
        (Some(ranks), _) if given.saturating_mul(2) <= inputs.saturating_add(1) => (
            unpaired_styles::CODE,
            format!(
                "{widths}, which is one of {ranks} shards: the layer before it is `colwise`, but it is not `rowwise`"
            ),
            "make it `rowwise`, or the layer before it `colwise_gather_output`",
        ),
        (_, Some(ranks)) if inputs.saturating_mul(2) <= given.saturating_add(1) => (
            unpaired_styles::CODE,
            format!("{widths}: it is split {ranks} ways by its inputs, but they arrive whole"),
            "make the layer before it `colwise`, or this one `rowwise_split_input`; a tied head needs `embedding_rowwise`",
        ),
        _ if given.abs_diff(inputs) <= UNEVEN => (
            Code::INDIVISIBLE,
            format!("{widths}: the two layers were not split alike"),
            "Transformers 4 needs a tensor-parallel size that divides the MLP's width; version 5 takes uneven ones",
        ),
        _ => return None,
    };
    let whole = [outputs, given.max(inputs)];
    let suspects = scene.variables(|variable, _| variable.part == Part::Weight && variable.shape == whole);
    Some(naming(Finding::error(code, message).help(help), &suspects))
}

fn uneven_sum(hit: &Hit, _: &Scene) -> Option<Finding> {
    let (one, other) = (number(hit.hole(0))?, number(hit.hole(1))?);
    let (part, whole) = (one.min(other), one.max(other));
    let ranks = pieces(part, whole).filter(|_| part > 0)?;
    let message = format!(
        "an operation combined one of {ranks} shards, with {part} features, and an unsplit tensor with {whole}"
    );
    let help = "follow each `colwise` layer with a `rowwise` one; LoRA needs one of those two styles on its layer";
    Some(Finding::error(unpaired_styles::CODE, message).help(help))
}

fn not_linear(hit: &Hit, _: &Scene) -> Option<Finding> {
    let class = hit.before.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()?;
    let message = format!(
        "the `tp_plan` gives {} to a {}, but that style splits only Linear layers",
        code(hit.hole(1)),
        code(class)
    );
    let help = "use `embedding_rowwise` for an embedding, name the layers inside a container, and leave norms out";
    Some(Finding::error(misplaced_style::CODE, message).help(help))
}
