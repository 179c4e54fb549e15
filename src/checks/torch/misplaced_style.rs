//! # misplaced-style
//!
//! A `tp_plan` style is given to a module or a parameter that it cannot work on.
//!
//! A style does two things: it stores the module's parameters across the devices, and it hooks the module's forward to
//! move the activations. `colwise` and `rowwise` need an `nn.Linear`, and are refused on an embedding, a norm, a
//! container or GPT-2's `Conv1D`. A key that names a parameter shards it without adding a hook, so the model loads and
//! the forward pass fails:
//!
//! ```python
//! tp_plan = {"model.layers.*.mlp.experts.gate_up_proj": "packed_colwise"}
//! ```
//!
//! Name the module. For stacked experts, name both parameters and the module that runs them:
//!
//! ```python
//! tp_plan = {
//!     "model.layers.*.mlp.experts.gate_up_proj": "packed_colwise",
//!     "model.layers.*.mlp.experts.down_proj": "rowwise",
//!     "model.layers.*.mlp.experts": "moe_tp_experts",
//! }
//! ```

use super::restyle::WrittenPlan;
use crate::checks::Analysis;
use crate::checks::errors;
use crate::finding::{Code, Finding, Fix, Safety};
use crate::model::LayerKind;
use crate::place::torch::tp::style::Style;
use crate::place::torch::tp::{Misfit, Module};
use crate::{versions, words};

pub(crate) const CODE: Code = Code("misplaced-style");

fn finding(plan: &WrittenPlan, module: &Module, message: String) -> Finding {
    let own = module.own().flat_map(|parameter| &parameter.variables);
    let rule = plan.rule_of(module);
    let finding = Finding { rule, ..Finding::error(CODE, message).at(plan.span(rule)).about(plan.paths(own)) };
    finding.propose(experts(plan, module)).propose(plan.isolate(module)).propose(plan.replicate(module))
}

fn experts(plan: &WrittenPlan, module: &Module) -> Option<Fix> {
    let [gate_up, down] = module.parameters.as_slice() else { return None };
    let styles = [(&*gate_up.key, "packed_colwise"), (&*down.key, "rowwise"), (&*module.key, "moe_tp_experts")];
    plan.restyle("split each expert's MLP", Safety::Unsafe, &styles).filter(|_| module.layer.kind == LayerKind::Experts)
}

pub(super) fn at_load(plan: &WrittenPlan, analysis: &Analysis) -> Vec<Finding> {
    let is_current = analysis.has(&versions::TP_STYLES_RENAMED);
    plan.modules.values().filter(|_| is_current).filter_map(|module| refused(plan, module)).collect()
}

fn refused(plan: &WrittenPlan, module: &Module) -> Option<Finding> {
    let own = module.own().map(|parameter| parameter.rule);
    let styles: Vec<_> = own.chain([module.rule]).filter_map(|rule| plan.entry(rule)?.style).collect();
    let class = if module.layer.class.is_empty() { "The module" } else { &module.layer.class };
    let needs_linear = module.style.filter(|style| (style.is_column() || style.is_row()) && !module.is_linear());
    let (problem, raises) = if styles.contains(&Style::ExpertParallel) {
        ("belongs in an `ep_plan`".to_owned(), errors::UNEXPECTED_KEYWORD.with(&[&"…", &"config"]))
    } else if let Some(style) = needs_linear {
        let (attribute, name) =
            if style.is_column() { ("out_features", "colwise") } else { ("in_features", "rowwise") };
        let is = if module.layer.class.is_empty() {
            "this module is not one".to_owned()
        } else {
            format!("this is {}", words::code(class))
        };
        (
            format!("needs an `nn.Linear`, but {is}"),
            errors::NOT_LINEAR.with(&[&class, &attribute.trim_end_matches("_features"), &name]),
        )
    } else if styles.iter().any(|style| matches!(style, Style::UnitColumn | Style::UnitRow))
        && plan.model.family.is_some()
    {
        if plan.unit_width().is_some() && module.weight().is_some() {
            return None;
        }
        ("is meant for attention heads, but this module has none".to_owned(), errors::NO_HEADS.into())
    } else {
        return None;
    };
    Some(finding(plan, module, format!("the style of {} {problem}", plan.describe(module))).raises(raises))
}

pub(super) fn in_forward(plan: &WrittenPlan, module: &Module, misfit: Misfit) -> Finding {
    let size = plan.size;
    let (problem, raises) = match misfit {
        Misfit::Unhooked => (
            "has a sharded parameter, but the module has no style that adapts its forward pass".to_owned(),
            Some(errors::MIXED_TENSORS),
        ),
        Misfit::Unsharded => {
            ("passes a sharded input to parameters that are not sharded".to_owned(), Some(errors::MIXED_TENSORS))
        }
        Misfit::WrongCut => ("has parameters that are not split the way its forward pass expects".to_owned(), None),
        Misfit::SummedCopies => {
            (format!("adds up what all {size} devices hold in full, so its result is {size} times too large"), None)
        }
        Misfit::NeverSummed => {
            ("leaves each device with a part of its result, and nothing adds them up".to_owned(), None)
        }
        Misfit::Bypassed => (
            "cannot be sharded: the model's code uses its weight directly, bypassing the style's hook".to_owned(),
            Some(errors::MIXED_TENSORS),
        ),
        Misfit::ChangedInPlace => (
            "returns a view that the model then modifies in place, so it cannot be trained".to_owned(),
            Some(errors::CHANGED_VIEW),
        ),
        Misfit::NoInput => (
            "gets its input as a keyword argument, which the style's hook does not see".to_owned(),
            Some(errors::NO_INPUT),
        ),
        Misfit::NoLatentKey => {
            ("has a style for latent attention, which this model does not have".to_owned(), Some(errors::NO_LATENT_KEY))
        }
    };
    let finding = finding(plan, module, format!("{} {problem}", plan.describe(module)));
    Finding { raises: raises.map(String::from), ..finding }
}
