//! # unsupported-lora
//!
//! PEFT cannot put this adapter on a layer with this tensor-parallel style.
//!
//! PEFT splits a LoRA factor along with its layer under `colwise`, `rowwise` and the two
//! `embedding_*` styles. Under any other, both factors stay whole, which works only if the layer's
//! input and output are whole too. So LoRA on `q_proj` fails in the forward pass here:
//!
//! ```python
//! tp_plan = {"model.layers.*.self_attn.q_proj": "unit_colwise", ...}
//! LoraConfig(target_modules=["q_proj"])
//! ```
//!
//! Use a style that PEFT supports, or one that gathers its output:
//!
//! ```python
//! tp_plan = {"model.layers.*.self_attn.q_proj": "colwise_gather_output", ...}
//! ```
//!
//! DoRA fails on any sharded layer, and all of this needs transformers 5.4 or later. Two cases run without an error and
//! get a warning: a `modules_to_save` copy of a module that has a style never trains, and under a style that PEFT does
//! not know, the devices' factors start out equal only if their seeds are.

use super::restyle::{Pairing, WrittenPlan};
use crate::checks::Analysis;
use crate::checks::errors;
use crate::finding::{Code, Finding};
use crate::model::LayerKind;
use crate::place::torch::tp::style::Style;
use crate::place::torch::tp::{Flow, Module};
use crate::versions::{self, Library};
use crate::words;

pub(crate) const CODE: Code = Code("unsupported-lora");
/// The styles that PEFT knows by name.
const KNOWN: [&str; 5] = ["colwise", "rowwise", "colwise_gather_output", "embedding_rowwise", "embedding_colwise"];

pub(super) fn check(plan: &WrittenPlan, analysis: &Analysis) -> Vec<Finding> {
    let adapted: Vec<&Module> =
        plan.modules.values().filter(|m| plan.has_lora(m) && plan.rule_of(m).is_some()).collect();
    let about = |finding: Finding, modules: &[&Module]| {
        let rule = modules.first().and_then(|module| plan.rule_of(module));
        Finding {
            rule,
            ..finding.at(plan.span(rule)).about(plan.paths(modules.iter().flat_map(|module| &module.adapters)))
        }
    };
    let names = |modules: &[&Module]| words::list(modules.iter().map(|module| plan.describe(module)), "and");
    if !adapted.is_empty() && !analysis.has(&versions::LORA_UNDER_TP) {
        let message = format!(
            "with transformers {}, PEFT cannot put LoRA on {}",
            analysis.version(Library::Transformers),
            names(&adapted)
        );
        let finding = Finding::error(CODE, message)
            .help(format!("upgrade to transformers {} or later, or use FSDP or ZeRO-3", versions::LORA_UNDER_TP.since))
            .propose(super::upgrade(&versions::TP_PLAN_MERGES, analysis.sources, analysis));
        return vec![about(finding, &adapted)];
    }
    let those = |test: &dyn Fn(&Module) -> bool| {
        Some(adapted.iter().copied().filter(|m| test(m)).collect::<Vec<_>>()).filter(|all| !all.is_empty())
    };
    let is_sharded = |module: &Module| module.weight().is_some_and(|weight| weight.stored.is_some());
    let is_known = |module: &Module| plan.entry(module.rule).is_some_and(|entry| KNOWN.contains(&entry.name.as_str()));
    let is_table = |module: &Module| module.layer.kind == LayerKind::Embedding;
    let mut findings = Vec::new();

    if let Some(modules) =
        those(&|m| is_sharded(m) && plan.adapters(m).any(|v| v.path.contains("lora_magnitude_vector")))
    {
        let finding = Finding::error(CODE, format!("DoRA cannot be put on the sharded {}", names(&modules)));
        findings.push(about(
            finding.raises(errors::MIXED_TENSORS).help("remove `use_dora`, or use FSDP or ZeRO-3"),
            &modules,
        ));
    }
    for module in
        those(&|m| is_table(m) && m.rule.is_some() && !matches!(m.style, Some(Style::Table(_)))).unwrap_or_default()
    {
        let finding = Finding::error(CODE, format!("PEFT refuses LoRA on the embedding {}", plan.describe(module)))
            .raises(errors::LORA_ON_EMBEDDING);
        findings.push(about(finding.help("use `embedding_rowwise`").propose(plan.isolate(module)), &[module]));
    }
    if let Some(modules) = those(&|m| !is_known(m) && plan.flow(m).is_ok_and(|flow| flow != Flow::WHOLE)) {
        let message =
            format!("PEFT leaves both LoRA factors whole on {}, whose activations are split", names(&modules));
        let mut finding = Finding::error(CODE, message).raises(errors::TENSOR_SIZES);
        for block in
            plan.blocks().0.iter().filter(|block| block.modules().iter().any(|other| other.key == modules[0].key))
        {
            finding = finding.propose(plan.pair(block, Pairing::Split)).propose(plan.pair(block, Pairing::Gathered));
        }
        findings.push(about(finding.help("use `colwise` and `rowwise`, or the gathered styles"), &modules));
    }
    if let Some(modules) = those(&|m| m.layer.kind == LayerKind::Experts && is_sharded(m)) {
        let finding = Finding::error(CODE, format!("PEFT adds an unsplit update to the sharded {}", names(&modules)));
        findings.push(about(
            finding
                .help("leave the experts whole, or leave them out of the targets")
                .propose(plan.replicate(modules[0])),
            &modules,
        ));
    }
    if let Some(modules) = those(&|m| m.rule.is_some() && !is_known(m)).filter(|_| findings.is_empty()) {
        let message = format!("PEFT does not make the devices' LoRA factors equal on {}", names(&modules));
        findings.push(about(Finding::warning(CODE, message).help(SET_SEED), &modules));
    }
    findings.extend(plan.modules.values().filter_map(|module| Some(about(untrained_copy(plan, module)?, &[module]))));
    findings
}

const SET_SEED: &str = "set the same seed on every device before `get_peft_model`";

/// Whether the plan can stay as it is, given a seed.
pub(crate) fn needs_only_seed(finding: &Finding) -> bool {
    finding.help.contains(&SET_SEED.into())
}

/// A hook replaces the module's `forward` with a closure, which a deep copy shares with its original.
fn untrained_copy(plan: &WrittenPlan, module: &Module) -> Option<Finding> {
    let is_copied = plan.adapters(module).any(|variable| variable.path.contains(".modules_to_save."));
    module.style.filter(|style| is_copied && *style != Style::SumGradient)?;
    let message = format!(
        "the `modules_to_save` copy of {} gets no gradient: it still runs the original's forward",
        plan.describe(module)
    );
    Some(Finding::warning(CODE, message).help("put LoRA on it instead, or use FSDP or ZeRO-3"))
}
