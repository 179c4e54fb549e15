//! # ungathered-head
//!
//! The output head is split, and its logits are never gathered.
//!
//! Nothing fails. Each device returns logits for its own part of the vocabulary, so generation
//! picks among the wrong tokens, and a loss is wrong or fails on a label that is out of range.
//!
//! ```python
//! tp_plan = {"lm_head": "colwise"}
//! ```
//!
//! Gather the output. The weight stays split just the same:
//!
//! ```python
//! tp_plan = {"lm_head": "colwise_gather_output"}
//! ```
//!
//! A script that computes a vocabulary-parallel loss of its own is right to leave the logits split.
//! shardlens does not see that.

use super::restyle::WrittenPlan;
use crate::finding::{Code, Finding, Safety};
use crate::model::Job;
use crate::place::torch::tp::{Flow, Module};
use crate::words;

pub(crate) const CODE: Code = Code("ungathered-head");

pub(super) fn check(plan: &WrittenPlan, module: &Module, flow: Flow) -> Option<Finding> {
    let weight = module.weight().filter(|_| module.layer.job == Job::Head && !flow.gives.is_whole())?;
    let vocabulary = *weight.variable.shape.first()?;
    let message = format!(
        "{} gives each device {} of the {} logits, and nothing gathers them",
        plan.describe(module),
        words::number(vocabulary.div_ceil(flow.gives.pieces)),
        words::number(vocabulary),
    );
    let finding = Finding::error(CODE, message)
        .at(plan.span(module.rule))
        .about(plan.weights(&[module]))
        .help("use `colwise_gather_output`")
        .propose(plan.restyle("gather the logits", Safety::Safe, &[(&module.key, "colwise_gather_output")]));
    Some(Finding { rule: module.rule, ..finding })
}
