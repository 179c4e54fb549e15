//! # wrong-gradient
//!
//! The plan gives the right outputs, and wrong gradients.
//!
//! When the heads are split, an unsplit parameter in the same block sees only some of them on each device, so its
//! gradient must be summed over the devices. `replicated_with_grad_allreduce` does that. Where the heads are whole, the
//! same style makes the gradient too large. Qwen3's own plan has it on `q_norm` and `k_norm`, and keeps it when you
//! gather the projections:
//!
//! ```python
//! tp_plan = {"model.layers.*.self_attn.q_proj": "colwise_gather_output", ...}
//! ```
//!
//! Change the style of those norms too:
//!
//! ```python
//! tp_plan = {"model.layers.*.self_attn.q_norm": "replicate", ...}
//! ```
//!
//! It is a warning because inference is not affected, and it is not reported for frozen parameters.

use super::restyle::WrittenPlan;
use crate::finding::{Code, Finding, Safety};
use crate::maps::HashMap;
use crate::model::{Job, LayerKind, Role};
use crate::place::torch::tp::style::Style;
use crate::place::torch::tp::{Block, Module, code};

pub(crate) const CODE: Code = Code("wrong-gradient");

pub(super) fn check(plan: &WrittenPlan, blocks: &[Block]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut by_key = HashMap::default();
    for block in blocks {
        by_key.extend(block.modules().into_iter().map(|module| (&*module.key, block)));
        by_key.entry(block.leader().0.parent()).or_insert(block);
    }
    for module in plan.modules.values().filter(|module| code::is_called(module.layer) && plan.is_known(module)) {
        let in_block = by_key.get(&*module.key).filter(|_| module.is_linear());
        let block = in_block.or(by_key.get(module.parent())).copied();
        let Some((problem, style)) = problem(plan, module, block) else { continue };
        let rule = plan.rule_of(module);
        let finding = Finding::warning(CODE, format!("{} {problem}", plan.describe(module)))
            .at(plan.span(rule))
            .about(plan.weights(&[module]))
            .help(format!("for training, make it `{style}`"))
            .propose(plan.restyle(
                format!("make {} `{style}`", module.name()),
                Safety::Unsafe,
                &[(&module.key, style)],
            ));
        findings.push(Finding { rule, ..finding });
    }
    findings
}

/// What goes wrong with the gradient in or through this module, and the style that would be right.
fn problem(plan: &WrittenPlan, module: &Module, block: Option<&Block>) -> Option<(String, &'static str)> {
    let heads_are_split = block.is_some_and(Block::splits_heads);
    let is_trained = module.parameters.iter().any(|parameter| parameter.variable.trainable);
    let is_head_norm =
        module.layer.kind == LayerKind::Norm && module.weight().is_some_and(|w| w.variable.role(0) == Role::HeadSize);
    let is_latent_key = module.layer.name() == "kv_a_proj_with_mqa";
    let is_whole = module.parameters.iter().all(|parameter| parameter.split_dimension().is_none());
    let too_large =
        || Some((format!("sums equal gradients, which makes them {} times too large", plan.size), "replicate"));
    let too_small = |style| Some(("gets only the gradient of one device's heads".to_owned(), style));
    let is_shared_by_copies =
        |module: &Module| module.weight().and_then(|w| w.stored).is_some_and(|stored| stored.cut.pieces < plan.size);

    match module.style {
        Some(Style::SumGradient) if is_head_norm && heads_are_split => None,
        Some(Style::LatentKey) if is_latent_key && heads_are_split => None,
        Some(Style::SumGradient | Style::Sequence) if is_trained => too_large(),
        Some(Style::LatentKey) => too_large(),
        Some(Style::PackedColumn) if is_whole => too_large(),
        _ if is_head_norm && heads_are_split && is_trained => too_small("replicated_with_grad_allreduce"),
        _ if is_latent_key && heads_are_split => too_small("mla_kv_a_proj"),
        // `unit_colwise` sums over the devices that share a piece, and `unit_rowwise` scales down to make up for it.
        Some(Style::UnitColumn) if is_shared_by_copies(module) => {
            let output = block
                .filter(|block| block.inputs.iter().any(|(input, _)| input.key == module.key))
                .map(|block| block.output.0);
            output
                .is_none_or(|output| {
                    output.style != Some(Style::UnitRow)
                        && (is_shared_by_copies(output) || output.style != Some(Style::Row))
                })
                .then(|| {
                    (
                        "sums the gradients of its copies, and no `unit_rowwise` makes up for that".to_owned(),
                        "colwise_gather_output",
                    )
                })
        }
        Some(Style::UnitRow) if is_shared_by_copies(module) => {
            let is_summed =
                block.is_some_and(|block| block.inputs.iter().all(|(input, _)| input.style == Some(Style::UnitColumn)));
            (!is_summed).then(|| {
                (
                    "scales its gradient down for `unit_colwise` projections that are not there".to_owned(),
                    "rowwise_split_input",
                )
            })
        }
        _ if matches!(module.layer.job, Job::Key | Job::Value)
            && heads_are_split
            && module.style != Some(Style::UnitColumn) =>
        {
            plan.flow(module).ok().filter(|flow| flow.gives.is_whole()).and_then(|_| too_small("unit_colwise"))
        }
        _ => None,
    }
}
