//! # fused-split
//!
//! A weight that holds several projections is split as if it were a single matrix.
//!
//! Phi-3's `gate_up_proj` has all the gate rows, then all the up rows. If it is simply split in two, one device gets
//! the gate rows and the other the up rows, and each treats its own rows as half gate and half up. Every shape fits, so
//! **the numbers are silently wrong**:
//!
//! ```python
//! tp_plan = {"model.layers.*.mlp.gate_up_proj": "colwise", "model.layers.*.mlp.down_proj": "rowwise"}
//! ```
//!
//! `packed_colwise` splits each half separately:
//!
//! ```python
//! tp_plan = {"model.layers.*.mlp.gate_up_proj": "packed_colwise", "model.layers.*.mlp.down_proj": "rowwise"}
//! ```
//!
//! A fused query, key and value weight has no such style, and must be gathered, unless the model
//! interleaves the three by head, as GPT-NeoX does.

use super::restyle::{Pairing, WrittenPlan};
use crate::finding::{Code, Finding, Safety};
use crate::model::Job;
use crate::place::torch::tp::{Block, code};

pub(crate) const CODE: Code = Code("fused-split");

pub(super) fn check(plan: &WrittenPlan, block: &Block) -> Option<Finding> {
    let (module, flow) = block.leader();
    let is_split = !flow.gives.is_whole();
    let (holds, effect) = match module.layer.job {
        Job::FusedGateUp if is_split && flow.gives.packs == 1 => {
            ("the gate and the up projection", "the result is silently wrong")
        }
        Job::FusedQkv if is_split && (flow.gives.packs > 1 || !code::interleaves_heads(plan.model, module.layer)) => {
            ("the queries, the keys and the values", "the forward pass fails")
        }
        _ => return None,
    };
    let message = format!("{} holds {holds}, but is split as if it were one matrix: {effect}", plan.describe(module));
    let packed = plan.restyle("split each half separately", Safety::Safe, &[(&module.key, "packed_colwise")]);
    let finding = Finding::error(CODE, message)
        .at(plan.span(module.rule))
        .about(plan.weights(&[module]))
        .help(if block.is_attention() {
            "use `colwise_gather_output`, then `rowwise_split_input`"
        } else {
            "use `packed_colwise`, then `rowwise`"
        })
        .propose(packed.filter(|_| !block.is_attention()))
        .propose(plan.pair(block, Pairing::Split))
        .propose(plan.pair(block, Pairing::Gathered));
    Some(Finding { rule: module.rule, ..finding })
}
