//! # reentrant-checkpointing
//!
//! Reentrant gradient checkpointing is used with a frozen base model, or with DDP's search for unused parameters.
//!
//! The reentrant kind hides a block's parameters from autograd until the backward pass. It is the default before
//! Transformers 5, except in TRL's trainers from 0.27. It breaks a LoRA run in two ways.
//!
//! On several GPUs, the trainer has DDP look for unused parameters in any `PeftModel`. DDP concludes that the hidden
//! ones are unused, and fails when their gradients arrive:
//!
//! ```python
//! TrainingArguments("out", gradient_checkpointing=True, gradient_checkpointing_kwargs={"use_reentrant": True})
//! ```
//!
//! And a block whose input requires no gradient gets no backward pass at all. The embeddings of a LoRA run are frozen,
//! so before Transformers 5 nothing trains unless `enable_input_require_grads()` is called. One change fixes both:
//!
//! ```python
//! TrainingArguments("out", gradient_checkpointing=True, gradient_checkpointing_kwargs={"use_reentrant": False})
//! ```
//!
//! `ddp_find_unused_parameters=False` fixes only the first.

use super::edit;
use crate::basis::Origin;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Edit, Finding, Fix, Safety, Severity};
use crate::model::{Model, Variable};
use crate::python::Value;
use crate::run::torch::{Site, Strategy, Workload, arguments};
use crate::source::Span;
use crate::versions;

pub(crate) const CODE: Code = Code("reentrant-checkpointing");

/// Checkpointing that is surely reentrant.
struct Reentrant {
    span: Span,
    /// The call that could be given other options.
    call: Option<Site>,
    options: Option<Value>,
}

pub(super) fn check(work: &Workload, analysis: &Analysis, findings: &mut Findings) {
    let handling = &work.handling;
    let Some((start, model)) = handling.start.zip(analysis.run.model.as_ref()) else { return };
    if handling.is_patched
        || analysis.options.checkpointing == Some(false)
        || !model.variables.iter().any(trains_in_block)
    {
        return;
    }
    let Some(reentrant) = reentrant(work, analysis) else { return };
    let severity = start.severity().max(reentrant.call.map_or(Severity::Error, |call| call.severity()));
    let finding = if is_cut_off(work, model, analysis) {
        let message =
            "gradient checkpointing is reentrant and the embeddings are frozen, so no gradient reaches the adapter";
        Finding::new(severity, CODE, message)
            .raises(errors::NO_GRADIENT)
            .help("set `use_reentrant` to `False`, or call `enable_input_require_grads()` on the model")
    } else if let Some(asked) = finds_unused(work) {
        // Devices that only the accelerator's name tells of may be driven by one process.
        let is_launched = matches!(work.processes.origin, Origin::Text(_)) || analysis.options.devices.is_some();
        let severity = if is_launched { severity } else { Severity::Warning };
        Finding::new(
            severity,
            CODE,
            "reentrant gradient checkpointing conflicts with DDP's search for unused parameters",
        )
        .see(asked, "DDP's search for unused parameters is set here")
        .raises(errors::READY_TWICE)
        .help("set `use_reentrant` to `False`, or turn the search off with `ddp_find_unused_parameters=False`")
    } else {
        return;
    };
    // ZeRO-3 may have released frozen weights by the time that the other kind recomputes a block.
    let is_stage_3 = matches!(work.plans.strategy(), Strategy::Zero(zero) if zero.stage == 3);
    let fix = switch_off(&reentrant, analysis)
        .filter(|_| !is_stage_3)
        .map(|edit| Fix::new("turn `use_reentrant` off", Safety::Safe, vec![edit]));
    findings.report(finding.at(reentrant.span).propose(fix));
}

fn trains_in_block(variable: &Variable) -> bool {
    variable.trainable && variable.path.split('.').any(|step| step.parse::<u64>().is_ok())
}

/// Whether all that trains lies in blocks whose input requires no gradient.
fn is_cut_off(work: &Workload, model: &Model, analysis: &Analysis) -> bool {
    work.handling.leaves_inputs_frozen
        && work.handling.is_wrapped
        && !analysis.has(&versions::NON_REENTRANT)
        && model.variables.iter().all(|variable| !variable.trainable || trains_in_block(variable))
}

/// The trainer turns checkpointing on again as training starts, so its options hold over the script's.
fn reentrant(work: &Workload, analysis: &Analysis) -> Option<Reentrant> {
    let trainer = work.harness.trainer.as_ref();
    let switch = trainer.and_then(|trainer| trainer.checkpointing(analysis).or(trainer.given.hidden.clone()));
    let (found, is_trls) = match trainer.zip(switch.filter(|on| arguments::flag(on) != Some(false))) {
        Some((trainer, on)) => {
            arguments::flag(&on)?;
            let names = ["activation_checkpointing_kwargs", "gradient_checkpointing_kwargs"];
            let options = trainer.given.any(&names).or(trainer.given.hidden.as_ref()).cloned();
            // A script that is out of sight may set the options by itself.
            (options.is_some() || trainer.call.is_some() || trainer.has_defaults).then_some(())?;
            (Reentrant { span: on.span, call: trainer.call, options }, trainer.method.is_some())
        }
        None => {
            let own = work.handling.checkpointing.clone()?;
            (Reentrant { span: own.site.span, call: Some(own.site), options: own.options }, false)
        }
    };
    let is_off_in_trl = || is_trls && analysis.has(&versions::TRL_NON_REENTRANT);
    let Some(options) = &found.options else {
        return (!analysis.has(&versions::NON_REENTRANT) && !is_off_in_trl()).then_some(found);
    };
    options.entries().filter(|_| arguments::hidden_entries(options).is_none())?;
    match options.get("use_reentrant") {
        Some(on) => (arguments::flag(&on) == Some(true)).then_some(Reentrant { span: on.span, ..found }),
        // Options that leave it out get torch's default, unless the trainer drops them.
        None => {
            let is_own = trainer.is_none_or(|trainer| trainer.call != found.call);
            (is_own || (!analysis.has(&versions::NON_REENTRANT) && !is_off_in_trl())).then_some(found)
        }
    }
}

/// Where DDP is told to look for unused parameters. The trainer does it unasked for PEFT's wrapper.
fn finds_unused(work: &Workload) -> Option<Option<Span>> {
    let is_spread = work.events.load.as_ref().is_some_and(|load| !load.device_map.is_absent())
        && !matches!(work.processes.origin, Origin::Text(_));
    (matches!(work.plans.strategy(), Strategy::Copies) && work.processes.count > 1 && !is_spread).then_some(())?;
    let Some(trainer) = &work.harness.trainer else { return work.handling.finds_unused.map(Some) };
    let given = &trainer.given;
    given.get("ddp_static_graph").is_none_or(|on| arguments::flag(on) == Some(false)).then_some(())?;
    match given.get("ddp_find_unused_parameters") {
        Some(on) => (arguments::flag(on) == Some(true)).then_some(Some(on.span)),
        None => (work.handling.is_wrapped && given.hidden.is_none()).then_some(None),
    }
}

fn switch_off(reentrant: &Reentrant, analysis: &Analysis) -> Option<Edit> {
    match reentrant.options.as_ref().filter(|options| options.truth() == Some(true)) {
        Some(options) => match options.get("use_reentrant") {
            Some(on) => edit::switch(&on, false, analysis.sources),
            None => edit::insert(options, &["\"use_reentrant\": False".to_owned()], analysis.sources),
        },
        None => {
            let off = "{\"use_reentrant\": False}";
            edit::set_keyword(reentrant.call?.span, "gradient_checkpointing_kwargs", off, analysis.sources)
        }
    }
}
