//! # unsplittable-attention
//!
//! The plan gives each device some of the heads, and the model's attention code needs them all.
//!
//! Most attention code works out the number of heads from its input. In OPT, BLOOM, Falcon and T5 it uses the number in
//! the config instead. OLMo 2 normalises over all heads at once, and gpt-oss has a sink for each. For these models the
//! usual `colwise` and `rowwise` pair loads, and then fails in the forward pass:
//!
//! ```python
//! tp_plan = {"model.layers.*.self_attn.q_proj": "colwise", "model.layers.*.self_attn.o_proj": "rowwise"}
//! ```
//!
//! Gather the projections. Their weights stay split:
//!
//! ```python
//! tp_plan = {
//!     "model.layers.*.self_attn.q_proj": "colwise_gather_output",
//!     "model.layers.*.self_attn.o_proj": "rowwise_split_input",
//! }
//! ```

use super::restyle::{Pairing, WrittenPlan};
use crate::finding::{Code, Finding};
use crate::model::LayerKind;
use crate::place::torch::tp::style::Cut;
use crate::place::torch::tp::{Block, code, is_per_head};
use crate::words;

pub(crate) const CODE: Code = Code("unsplittable-attention");

pub(super) fn check(plan: &WrittenPlan, block: &Block) -> Option<Finding> {
    let (leader, flow) = block.leader();
    let is_fixed = code::reshapes_by_head_count(plan.model);
    let reason = if block.splits_heads() && is_fixed {
        format!("{} models use the config's number of heads, not the number on the device", words::code(plan.family()))
    } else {
        per_head_parameter(plan, block, flow.gives)?
    };
    let message = format!("{} leaves the heads {}, but {reason}", plan.describe(leader), flow.gives.describe());
    let finding = Finding::error(CODE, message)
        .at(plan.span(leader.rule))
        .about(plan.weights(&block.modules()))
        .help("use `colwise_gather_output` on the projections, and `rowwise_split_input` after them")
        .propose(plan.pair(block, Pairing::Gathered));
    Some(Finding { rule: leader.rule, ..finding })
}

/// A parameter beside the projections that has a part for each head, and is not cut as the heads are.
fn per_head_parameter(plan: &WrittenPlan, block: &Block, heads: Cut) -> Option<String> {
    let attention = Some(block.leader().0.parent()).filter(|_| block.is_attention())?;
    let norms = plan.children(attention).filter(|module| module.layer.kind == LayerKind::Norm);
    if let Some(norm) = norms.filter(|_| block.splits_heads()).find(|norm| norm.parameters.iter().any(is_per_head)) {
        return Some(format!("{} normalises over all of them", norm.name()));
    }
    let sinks = plan.modules.get(attention)?.parameters.iter().find(|parameter| is_per_head(parameter))?;
    let cut = sinks.stored.map_or(Cut::WHOLE, |stored| stored.cut);
    (cut != heads).then(|| format!("{}, which has a value for each, is {}", words::code(&sinks.key), cut.describe()))
}
