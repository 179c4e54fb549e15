//! Checks of PyTorch plans.

pub(crate) mod conflicting_setup;
pub(crate) mod device_map_conflict;
pub(crate) mod empty_shard;
pub(crate) mod fsdp_wrap;
pub(crate) mod fused_split;
pub(crate) mod head_split;
pub(crate) mod invalid_config;
pub(crate) mod leaf_module;
mod load_before_zero;
pub(crate) mod lone_gather;
pub(crate) mod misplaced_style;
mod neuron;
pub(crate) mod tied_conflict;
pub(crate) mod tp_call;
mod tp_rules;
pub(crate) mod ungathered_head;
mod ungathered_save;
pub(crate) mod unpaired_styles;
pub(crate) mod unsplittable_attention;
pub(crate) mod unsupported_lora;
pub(crate) mod wrong_gradient;
mod zero_batch;
mod zero_fetch_order;
pub(crate) mod zero_init_recursion;
mod zero_trainer;

use crate::finding::{Code, Finding, Fix, Safety};
use crate::placement::Placement;
use crate::read::torch::devices::Devices;
use crate::read::torch::run::Run;
use crate::read::torch::tp::{Plan, Route};
use crate::read::torch::zero::Zero;

use crate::setup::Setup;
use crate::versions::{self, Change};

/// What is wrong with a `tp_plan`, in the order that a run would meet it: loading, then the forward pass.
pub(crate) fn tensor_parallel(plan: &Plan, run: &Run, setup: &mut Setup) -> Vec<Finding> {
    let mut findings = Vec::new();
    head_split::list_unknown(plan, setup);
    if plan.request.route == Route::Neuron {
        findings.extend(head_split::check(plan, run));
        findings.extend(neuron::check(plan, setup));
        return findings;
    }
    findings.extend(tp_rules::check(plan, setup));
    findings.extend(misplaced_style::at_load(plan, setup));
    let loads = !findings.iter().any(Finding::is_error);
    if findings.iter().any(|finding| finding.code == Code::RANK_MISMATCH) {
        return findings;
    }
    findings.extend(head_split::check(plan, run));
    if !loads {
        return findings;
    }
    findings.extend(unsupported_lora::check(plan, setup));
    let (blocks, loose) = plan.blocks();
    // The styles before 5.1 hook in other ways, and the models' own plans were written to suit them.
    if !setup.has(&versions::TP_STYLES_RENAMED) {
        findings.extend(blocks.iter().filter_map(|block| tp_rules::uneven_width(plan, block)));
        if plan.rules.values().any(|entry| entry.written.is_some()) {
            setup.skip("whether the styles pair up, in this version of transformers", Some(plan.request.span));
        }
        return findings;
    }
    for module in plan.modules.values() {
        if let Err(misfit) = plan.flow(module) {
            findings.push(
                tied_conflict::check(plan, module, misfit)
                    .unwrap_or_else(|| misplaced_style::in_forward(plan, module, misfit)),
            );
        }
    }
    for block in blocks.iter().filter(|block| !head_split::is_in(plan, block)) {
        let fault = fused_split::check(plan, block).or_else(|| unsplittable_attention::check(plan, block));
        findings.extend(fault.or_else(|| unpaired_styles::in_block(plan, block)));
    }
    for (module, flow) in &loose {
        findings.extend(
            ungathered_head::check(plan, module, *flow).or_else(|| unpaired_styles::alone(plan, module, *flow, setup)),
        );
    }
    if !findings.iter().any(Finding::is_error) {
        findings.extend(wrong_gradient::check(plan, &blocks));
    }
    findings
}

/// What is wrong with a DeepSpeed set-up. Without a model, what the config and the script show by themselves.
pub(crate) fn zero(zero: &Zero, run: &Run, devices: Devices, placement: Option<&Placement>, setup: &mut Setup) {
    invalid_config::deepspeed(zero, setup);
    invalid_config::sections(zero, run, setup);
    zero_batch::check(zero, run, devices, setup);
    zero_trainer::check(zero, run, setup);
    conflicting_setup::with_accelerate(zero, run, setup);
    if zero.stage < 3 {
        return;
    }
    load_before_zero::check(run, placement, setup);
    ungathered_save::check(zero, run, devices, placement, setup);
    if let Some(model) = placement.map(|placement| &placement.model) {
        zero_fetch_order::check(zero, run, model, setup);
        leaf_module::check(zero, run, model, setup);
    }
}

/// Raises the pip line's pin to the release that has `change`.
fn upgrade(change: &Change, setup: &Setup) -> Option<Fix> {
    let name = change.library.name();
    let span = setup.pin(change.library)?.1.span()?;
    let written = setup.text(span);
    let package =
        &written[..written.find(['=', '<', '>', '~', '!']).filter(|_| written.to_lowercase().starts_with(name))?];
    let requirement = format!("{package}=={}", change.since);
    Some(Fix::replace(format!("install {name} {}", change.since), Safety::Unsafe, span, requirement))
}
