//! Errors of a `tp_plan`, at load or in the first forward pass.

use super::{Belief, Cause, Scene, fixed, fsdp, naming, of_one};
use crate::checks::checkpoint::judge::misfit::pieces;
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::{number, sizes};
use crate::checks::torch::{device_map_conflict, fsdp_wrap, misplaced_style, unpaired_styles};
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

pub(super) const CAUSES: &[Cause] = &[
    of_one("shape '[{}]' is invalid for input of size {}", head_split).judged(splits_attention),
    of_one("Dimension out of range (expected to be in range of [-1, 0], but got 1)", vector_split)
        .judged(|scene| is_split(scene, false)),
    of_one("mat1 and mat2 shapes cannot be multiplied ({} and {})", unpaired).judged(splits_layers),
    of_one("a and b must have same reduction dim, but got [{}] X [{}]", unpaired).judged(splits_layers),
    of_one("got mixed torch.Tensor and DTensor", mixed),
    fixed(
        "`tp_plan` keys [{}] match nothing in {}.",
        Code::DEAD_RULE,
        "the `tp_plan` keys `{0}` match nothing in `{1}`",
        "a key is a module's full path with `*` for each number and nothing else: `model.layers.*.mlp.up_proj`",
    ),
    fixed(
        "Unsupported `tp_plan` styles: {}. Supported styles are",
        Code::INVALID_LAYOUT,
        "the `tp_plan` uses the styles `{0}`, which this Transformers does not have",
        "use one of those that the message lists, such as `colwise` or `rowwise`",
    ),
    fixed(
        "`tp_size={}` was requested, but `{}` has no `tp_plan`",
        Code::INVALID_CALL,
        "`{1}` has no tensor-parallel plan of its own, so it cannot be split {0} ways",
        "pass a `tp_plan` dict, or use FSDP or ZeRO-3",
    ),
    fixed(
        "Tensor parallelism and `device_map` are mutually exclusive",
        device_map_conflict::CODE,
        "`from_pretrained` was given both a `device_map` and a tensor-parallel plan",
        "leave `device_map` out",
    ),
    of_one("has no `out_features`: {} shards linear layers", not_linear),
    of_one("has no `in_features`: {} shards linear layers", not_linear),
];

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
    let shows_reshape = scene.mentions(&[".view(", ".reshape("]);
    is_split(scene, scene.mentions(MODEL_CODE) || (scene.mentions(RANKS) && !shows_reshape))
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
        "a rank holds {width} outputs of an attention projection ({size} values for {tokens} tokens), which is not a whole \
         number of heads of {head}: the tensor-parallel size does not divide the query heads or the KV heads"
    );
    let finding = Finding::error(Code::HEAD_SPLIT, message).help(
        "use a tensor-parallel size that divides both head counts, or the `unit_colwise` and `unit_rowwise` styles",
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
            format!("{widths}, one shard of {ranks}: the layer before it is `colwise`, but it is not `rowwise`"),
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

fn not_linear(hit: &Hit, _: &Scene) -> Option<Finding> {
    let class = hit.before.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()?;
    let message = format!(
        "the `tp_plan` gives {} to a {}, but that style splits only Linear layers",
        code(hit.hole(0)),
        code(class)
    );
    let help = "use `embedding_rowwise` for an embedding, name the layers inside a container, and leave norms out";
    Some(Finding::error(misplaced_style::CODE, message).help(help))
}
