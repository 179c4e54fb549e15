//! Checks of PyTorch plans.

mod adapter_resume;
pub(crate) mod conflicting_setup;
pub(crate) mod device_map_conflict;
pub(crate) mod edit;
pub(crate) mod empty_shard;
mod expert_parallel;
mod fsdp_units;
pub(crate) mod fsdp_wrap;
pub(crate) mod fused_split;
mod generation_batch;
pub(crate) mod head_split;
pub(crate) mod invalid_config;
pub(crate) mod leaf_module;
mod load_before_zero;
pub(crate) mod lone_gather;
pub(crate) mod misplaced_style;
mod neuron;
pub(crate) mod nothing_trains;
pub(crate) mod reentrant_checkpointing;
mod restyle;
pub(crate) mod signatures;
pub(crate) mod tied_conflict;
pub(crate) mod tp_call;
mod tp_rules;
pub(crate) mod ungathered_head;
mod ungathered_save;
pub(crate) mod unpaired_styles;
pub(crate) mod unscalable_gradient;
pub(crate) mod unsplittable_attention;
pub(crate) mod unsupported_lora;
mod unused;
pub(crate) mod unused_parameter;
pub(crate) mod wrong_gradient;
mod zero_batch;
mod zero_fetch_order;
pub(crate) mod zero_init_recursion;
mod zero_trainer;

pub(crate) use unsupported_lora::needs_only_seed;

use restyle::WrittenPlan;

use super::{Analysis, Check, Findings};
use crate::basis::{Aspects, Basis};
use crate::finding::{Code, Finding, Fix, Safety};
use crate::place::torch::tp::{Flow, Module};
use crate::run::Parallelism;
use crate::run::torch::tensor::Route;
use crate::run::torch::{Harness, Strategy, Workload};
use crate::source::Source;
use crate::versions::{self, Change};

/// Declares a check that only a PyTorch run meets, so that no other run needs its code.
macro_rules! check {
    ($needs:expr, $function:path) => {
        Check {
            needs: $needs,
            run: |analysis, findings| {
                if workload(analysis).is_some() {
                    crate::parts::pytorch(|| $function(analysis, findings));
                }
                Ok(())
            },
        }
    };
}

pub(super) static CHECKS: &[Check] = &[
    check!(Aspects::NONE, of_settings),
    check!(Aspects::NONE, of_events),
    check!(Aspects::PLACEMENT, of_unused_plans),
    check!(Aspects::MODEL, of_model),
    check!(Aspects::TRAINING.and(Aspects::MODEL), of_what_trains),
    check!(Aspects::TRAINING.and(Aspects::MODEL).and(Aspects::PLACEMENT), of_step),
];

fn workload<'a>(analysis: &Analysis<'a>) -> Option<&'a Workload> {
    if let Parallelism::Torch(work) = &analysis.run.parallelism { Some(work) } else { None }
}

/// What the libraries refuse, whatever the model.
fn of_settings(analysis: &Analysis, findings: &mut Findings) {
    let Some(work @ Workload { plans, harness, processes, .. }) = workload(analysis) else { return };
    work.handling.invocations.iter().for_each(|call| signatures::check(call, analysis, findings));
    generation_batch::check(work, analysis, findings);
    plans.experts.iter().for_each(|experts| expert_parallel::check(experts, analysis, findings));
    findings.extend(plans.bad_stage.as_ref().map(invalid_config::stage));
    let rival_stages = plans.zero.as_ref().and_then(|zero| zero.rival_stages.as_ref());
    findings.extend(rival_stages.map(|(in_file, other)| conflicting_setup::stages(in_file, other)));
    invalid_config::trainer(harness, plans.zero.as_ref(), plans.fsdp.as_ref(), analysis, findings);
    invalid_config::accelerate(harness, analysis, findings);
    conflicting_setup::strategies(work, analysis, findings);
    findings.extend(conflicting_setup::device_counts(work));
    match plans.strategy() {
        Strategy::Tensor(request) => {
            conflicting_setup::mesh_size(request, *processes, analysis, findings);
            tp_call::check(request, analysis, findings);
        }
        Strategy::Zero(zero) => {
            invalid_config::deepspeed(zero, analysis, findings);
            invalid_config::sections(zero, analysis, findings);
            zero_batch::check(zero, harness, *processes, analysis, findings);
            zero_trainer::check(zero, harness, analysis, findings);
            conflicting_setup::with_accelerate(zero, harness, findings);
        }
        Strategy::Fsdp(fsdp) if !fsdp.is_on_xla() => invalid_config::fsdp(fsdp, harness, analysis, findings),
        Strategy::Fsdp(_) | Strategy::Copies => {}
    }
}

/// What goes wrong in how the script loads, wraps and saves its model.
fn of_events(analysis: &Analysis, findings: &mut Findings) {
    let Some(work) = workload(analysis) else { return };
    device_map_conflict::check(work, analysis, findings);
    zero_init_recursion::check(work, analysis, findings);
    match (work.plans.strategy(), analysis.placement()) {
        (Strategy::Zero(zero), _) if zero.stage == 3 => {
            load_before_zero::check(&work.events, analysis, findings);
            ungathered_save::check(zero, work, analysis, findings);
        }
        (_, Some(placement)) => lone_gather::check(work, placement, analysis, findings),
        _ => {}
    }
}

fn of_what_trains(analysis: &Analysis, findings: &mut Findings) {
    workload(analysis).into_iter().for_each(|work| nothing_trains::check(work, analysis, findings));
}

/// What goes wrong in training this model, with its frozen and its trained parameters, under this plan.
fn of_step(analysis: &Analysis, findings: &mut Findings) {
    let Some(work) = workload(analysis) else { return };
    let knows_precision = !analysis.in_doubt().meets(Aspects::PRECISION);
    if let Strategy::Fsdp(fsdp) = work.plans.strategy() {
        if knows_precision {
            fsdp_units::check(fsdp, work, analysis, findings);
        }
        adapter_resume::check(fsdp, work, analysis, findings);
    }
    reentrant_checkpointing::check(work, analysis, findings);
    if knows_precision {
        unscalable_gradient::check(work, analysis, findings);
    }
}

fn of_unused_plans(analysis: &Analysis, findings: &mut Findings) {
    workload(analysis).into_iter().for_each(|work| unused::check(work, findings));
}

/// What goes wrong when the plan meets this model.
fn of_model(analysis: &Analysis, findings: &mut Findings) {
    let Some((work, placement)) = workload(analysis).zip(analysis.placement()) else { return };
    match (work.plans.strategy(), &analysis.placing.styles) {
        (_, Some(plan)) => {
            findings.extend(of_styles(&WrittenPlan { plan, sources: analysis.sources }, &work.harness, analysis));
        }
        (Strategy::Zero(zero), _) if zero.stage == 3 => {
            zero_fetch_order::check(zero, &work.events, &placement.model, analysis, findings);
            leaf_module::check(zero, &placement.model, analysis, findings);
        }
        (Strategy::Fsdp(fsdp), _) if !fsdp.is_on_xla() => {
            fsdp_wrap::check(fsdp, work, &placement.model, analysis, findings);
            empty_shard::check(placement, fsdp.span, findings);
        }
        _ => {}
    }
}

/// What is wrong with a `tp_plan`, in the order that a run would meet it: loading, then the forward pass.
fn of_styles(plan: &WrittenPlan, harness: &Harness, analysis: &Analysis) -> Vec<Finding> {
    let mut findings = Vec::new();
    // The check of its recipe knows vLLM's own rule for heads.
    if plan.request.route == Route::Vllm {
        return findings;
    }
    head_split::list_unknown(plan, analysis);
    if plan.request.route == Route::Neuron {
        findings.extend(head_split::check(plan, harness));
        findings.extend(neuron::check(plan, analysis));
        return findings;
    }
    findings.extend(tp_rules::check(plan, analysis));
    findings.extend(misplaced_style::at_load(plan, analysis));
    let loads = !findings.iter().any(Finding::is_error);
    if findings.iter().any(|finding| finding.code == Code::RANK_MISMATCH) {
        return findings;
    }
    findings.extend(head_split::check(plan, harness));
    if !loads {
        return findings;
    }
    findings.extend(unsupported_lora::check(plan, analysis));
    let (mut blocks, mut loose) = plan.blocks();
    // The styles before 5.1 hook in other ways, and the models' own plans were written to suit them.
    if !analysis.has(&versions::TP_STYLES_RENAMED) {
        findings.extend(blocks.iter().filter_map(|block| tp_rules::uneven_width(plan, block)));
        if plan.rules.values().any(|entry| entry.written.is_some()) {
            analysis.doubt(
                Aspects::ACCEPTANCE,
                "whether the styles of consecutive layers fit together, in this version of transformers",
                plan.request.span,
            );
        }
        return findings;
    }
    let can_judge = |modules: &[&Module]| can_judge(plan, modules, analysis);
    let is_whole = |flow: &Flow| *flow == Flow::WHOLE;
    blocks.retain(|block| {
        block.inputs.iter().chain([&block.output]).all(|(_, flow)| is_whole(flow)) || can_judge(&block.modules())
    });
    loose.retain(|(module, flow)| is_whole(flow) || can_judge(&[module]));
    for module in plan.modules.values() {
        if let Err(misfit) = plan.flow(module)
            && can_judge(&[module])
        {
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
            ungathered_head::check(plan, module, *flow)
                .or_else(|| unpaired_styles::alone(plan, module, *flow, analysis)),
        );
    }
    if !findings.iter().any(Finding::is_error) {
        findings.extend(wrong_gradient::check(plan, &blocks));
    }
    findings
}

/// Whether the modules' `forward` is known. If not, the model's own styles are trusted, and any others are a gap.
fn can_judge(plan: &WrittenPlan, modules: &[&Module], analysis: &Analysis) -> bool {
    if modules.iter().all(|module| plan.is_known(module)) {
        return true;
    }
    if let Some(module) = modules.iter().find(|module| plan.departs(module)) {
        let what = format!("whether the model's forward pass works with {}", plan.describe(module));
        analysis.doubt(Aspects::ACCEPTANCE, what, plan.span(plan.rule_of(module)));
    }
    false
}

/// Raises the pip line's pin to the release that has `change`.
fn upgrade(change: &Change, sources: &[Source], basis: &Basis) -> Option<Fix> {
    let (name, span) = (change.library.name(), basis.pin(change.library)?.1.span()?);
    let written = span.text(sources);
    let package =
        &written[..written.find(['=', '<', '>', '~', '!']).filter(|_| written.to_lowercase().starts_with(name))?];
    let requirement = format!("{package}=={}", change.since);
    Some(Fix::replace(format!("install {name} {}", change.since), Safety::Unsafe, span, requirement))
}

/// Whether a finding that is only a warning says that the sharded model computes something else.
pub(crate) fn tells_of_wrong_run(finding: &crate::finding::Finding) -> bool {
    [wrong_gradient::CODE, unsupported_lora::CODE, unpaired_styles::CODE].contains(&finding.code)
}
