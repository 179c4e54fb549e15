//! # unpaired-styles
//!
//! One module's output is not split the way that the next module's style expects.
//!
//! `colwise` leaves its output split, and only `rowwise` accepts a split input. Transformers does not compare them
//! while loading: the forward pass fails with `mat1 and mat2 shapes cannot be multiplied`, or is silently wrong where
//! the sizes happen to fit. Your dict is merged over the model's own plan, so here `down_proj` is still `rowwise`:
//!
//! ```python
//! tp_plan = {"model.layers.*.mlp.gate_proj": "replicate", "model.layers.*.mlp.up_proj": "replicate"}
//! ```
//!
//! Change a block's projections together:
//!
//! ```python
//! tp_plan = {
//!     "model.layers.*.mlp.gate_proj": "replicate",
//!     "model.layers.*.mlp.up_proj": "replicate",
//!     "model.layers.*.mlp.down_proj": "replicate",
//! }
//! ```
//!
//! It is a warning when a device holds several query heads and one KV head that others hold too, as
//! `unit_colwise` gives with few KV heads: that runs until a batch has padding.

use super::restyle::{Pairing, WrittenPlan};
use crate::basis::Aspects;
use crate::checks::Analysis;
use crate::checks::errors;
use crate::finding::{Code, Finding};
use crate::model::Job;
use crate::place::torch::tp::style::Cut;
use crate::place::torch::tp::{Block, Flow, Module};

pub(crate) const CODE: Code = Code("unpaired-styles");

pub(super) fn in_block(plan: &WrittenPlan, block: &Block) -> Option<Finding> {
    let (leader, lead) = block.leader();
    let (output, out) = block.output;
    let input_fault = block.inputs.iter().find(|(_, flow)| !flow.takes.is_whole());
    let odd_one = block.inputs.iter().find(|(_, flow)| flow.gives != lead.gives);
    let gives = |module: &Module, cut: Cut| format!("the output of {} is {}", plan.describe(module), cut.describe());

    let (culprits, finding) = if let Some((module, flow)) = input_fault {
        ([*module, *module], Finding::error(CODE, wants_split_input(plan, module, *flow)).raises(errors::MATRIX_SHAPES))
    } else if !out.gives.is_whole() {
        (
            [output, output],
            Finding::error(CODE, format!("{}, and nothing gathers it", gives(output, out.gives)))
                .raises(errors::TENSOR_SIZES),
        )
    } else if let Some((module, flow)) = odd_one.filter(|_| !shares_one_kv_head(plan, block)) {
        let message = format!("{}, but {}", gives(leader, lead.gives), gives(module, flow.gives));
        ([leader, *module], Finding::error(CODE, message).raises(errors::TENSOR_SIZES))
    } else if block.result() != out.takes {
        let message = format!(
            "{}, but {} takes its input {}",
            gives(leader, block.result()),
            plan.describe(output),
            out.takes.describe()
        );
        let finding = Finding::error(CODE, message);
        (
            [leader, output],
            if block.result().pieces == out.takes.pieces { finding } else { finding.raises(errors::MATRIX_SHAPES) },
        )
    } else {
        let (module, flow) = odd_one?;
        let message = format!(
            "{}, but {}: attention then fails on a batch with padding",
            gives(leader, lead.gives),
            gives(module, flow.gives)
        );
        ([leader, *module], Finding::warning(CODE, message).raises(errors::TENSOR_SIZES))
    };
    let is_written = |module: &&Module| plan.entry(plan.rule_of(module)).is_some_and(|entry| entry.written.is_some());
    let rule = plan.rule_of(culprits.into_iter().rfind(is_written).unwrap_or(culprits[0]));
    let mut finding = Finding { rule, ..finding.at(plan.span(rule)).about(plan.weights(&block.modules())) };
    finding = finding.help("`colwise` pairs with `rowwise`, and `colwise_gather_output` with `rowwise_split_input`");
    // Of the pairings, first try the one that keeps what the user wrote.
    let mut fixes: Vec<_> = [Pairing::Split, Pairing::Gathered, Pairing::Replicated]
        .map(|p| plan.pair(block, p))
        .into_iter()
        .flatten()
        .collect();
    fixes.sort_by_key(|fix| fix.edits.iter().filter(|edit| !edit.span.range().is_empty()).count());
    finding.proposals = fixes;
    Some(finding)
}

/// Whether each device's query heads all belong to the one KV head that it holds, so that attention can broadcast it.
fn shares_one_kv_head(plan: &WrittenPlan, block: &Block) -> bool {
    let (leader, Flow { gives: queries, .. }) = block.leader();
    let query_heads = plan.heads(leader).map_or(0, |(_, heads)| heads);
    let broadcasts = |(module, flow): &(&Module, Flow)| {
        let is_one_each =
            plan.heads(module).is_some_and(|(_, heads)| heads == flow.gives.pieces && heads < query_heads);
        module.layer.job == Job::Query
            || (is_one_each && flow.gives.packs == 1 && queries.pieces.is_multiple_of(flow.gives.pieces))
    };
    leader.layer.job == Job::Query && queries.packs == 1 && block.inputs.iter().all(broadcasts)
}

fn wants_split_input(plan: &WrittenPlan, module: &Module, flow: Flow) -> String {
    format!("{} takes its input {}, but it arrives whole", plan.describe(module), flow.takes.describe())
}

/// For a module that is part of no attention or MLP.
pub(super) fn alone(plan: &WrittenPlan, module: &Module, flow: Flow, analysis: &Analysis) -> Option<Finding> {
    if flow == Flow::WHOLE {
        return None;
    }
    let rule = plan.rule_of(module);
    if plan.model.family.is_none() && module.layer.job != Job::Head {
        analysis.doubt(
            Aspects::ACCEPTANCE,
            "whether the styles of consecutive layers fit together, since a listing does not show which module feeds \
             which",
            plan.span(rule),
        );
        return None;
    }
    let message = match flow.gives {
        Cut::WHOLE => wants_split_input(plan, module, flow),
        cut => {
            format!("the output of {} is {}, and what follows needs it whole", plan.describe(module), cut.describe())
        }
    };
    let finding =
        Finding::error(CODE, message).at(plan.span(rule)).about(plan.weights(&[module])).raises(errors::MATRIX_SHAPES);
    let finding = finding.help("on its own, a module can be `colwise_gather_output` or `rowwise_split_input`");
    Some(Finding { rule, ..finding.propose(plan.isolate(module)).propose(plan.replicate(module)) })
}
