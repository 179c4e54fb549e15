//! # ungathered-save
//!
//! The model is saved under ZeRO-3 without gathering it, so the file holds empty tensors.
//!
//! Each process has a slice of every parameter, and the parameter itself shows the shape `[0]`. `save_pretrained`
//! writes that, under the right names, and the training is lost. Tensors smaller than
//! `stage3_param_persistence_threshold` are saved in full, so a trial with a small model can look fine.
//!
//! ```python
//! if trainer.is_world_process_zero():
//!     model.save_pretrained("adapter")
//! ```
//!
//! Let the trainer save, **on every rank**, with `stage3_gather_16bit_weights_on_model_save` on:
//!
//! ```python
//! trainer.save_model("adapter")
//! ```
//!
//! Without a trainer, save inside `deepspeed.zero.GatheredParameters`, or pass
//! `state_dict=accelerator.get_state_dict(model)`.
//!
//! The job hangs if only some ranks call a function that gathers, under FSDP too. Examples are `GatheredParameters`,
//! `get_state_dict`, `full_tensor` or `save_model` below an `if rank == 0`.

use super::edit;
use super::lone_gather::on_one_rank;
use crate::basis::{Aspects, Gap};
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Edit, Finding, Fix, Safety, Severity};
use crate::python::Value;
use crate::run::torch::events::{Event, Gather, Gathering, Save};
use crate::run::torch::zero::Zero;
use crate::run::torch::{Workload, arguments};
use crate::source::Source;
use crate::source::Span;
use crate::{versions, words};

const FLAG: &str = "stage3_gather_16bit_weights_on_model_save";

pub(super) fn check(zero: &Zero, work: &Workload, analysis: &Analysis, findings: &mut Findings) {
    let (events, placement) = (&work.events, analysis.placement());
    let is_on = placement.is_some_and(|p| p.model.variables.iter().any(|variable| variable.part.is_adapter()));
    let has_adapter = is_on || analysis.run.adapter.as_ref().is_some_and(|adapter| adapter.is_applied);
    for save in events.saves.iter().filter(|save| events.is_after_start(&save.event)) {
        let only_adapter = has_adapter && save.is_pretrained && !save.is_merged;
        if !save.is_of_model {
            let gap = Gap::new(Aspects::SAVING, "whether this saves the model, which ZeRO-3 has partitioned");
            analysis.open(gap.at(save.event.site.span).help("give the lines that load and train the model too"));
        } else if only_adapter && !is_on {
            let what = "whether this save holds the whole adapter, which depends on its sizes";
            analysis.doubt(Aspects::SAVING, what, save.event.site.span);
        } else {
            let fix = events.trainer.as_deref().and_then(|trainer| save_by_trainer(zero, trainer, save, analysis));
            findings.report(empty_tensors(zero, &save.event, only_adapter, analysis).propose(fix));
        }
    }
    for gather in &events.gathers {
        let lone = |is_certain| {
            on_one_rank(gather, "ZeRO-3", is_certain, analysis.sources).filter(|_| work.processes.count > 1)
        };
        findings.extend(match gather.kind {
            Gathering::ByTrainer | Gathering::ByAccelerator | Gathering::ByEngine => {
                lone(true).or_else(|| switched_off(zero, gather, has_adapter, analysis))
            }
            Gathering::Parameters { are_all } => {
                let is_spread = placement.is_none_or(|p| p.placed.iter().any(|placed| placed.persistent != Some(true)));
                lone(are_all && is_spread && events.is_after_start(&gather.event))
            }
            Gathering::Summon | Gathering::Tensor => None,
        });
    }
}

fn empty_tensors(zero: &Zero, event: &Event, only_adapter: bool, analysis: &Analysis) -> Finding {
    let placement = analysis.placement();
    let saved: Vec<_> = placement
        .iter()
        .flat_map(|p| p.iter())
        .filter(|(variable, _)| !only_adapter || variable.part.is_adapter())
        .collect();
    let lost: Vec<&str> = saved
        .iter()
        .filter(|(_, placed)| placed.persistent != Some(true))
        .map(|(variable, _)| variable.path.as_str())
        .collect();
    let name = words::code(&event.name);
    // What is not known of the model may leave all that is saved below the persistence threshold.
    let needed = if only_adapter { Aspects::PLACEMENT.and(Aspects::MODEL) } else { Aspects::PLACEMENT };
    let is_certain = !analysis.in_doubt().meets(needed);
    let severity = if is_certain { event.site.severity() } else { Severity::Warning };
    let (severity, message) = match (saved.len(), lost.len()) {
        (0, _) => (severity, format!("{name} does not gather the weights under ZeRO-3, so it writes empty tensors")),
        (_, 0) => (
            Severity::Warning,
            format!(
                "{name} does not gather the weights under ZeRO-3; the file is complete only because every tensor in \
                 it is persistent (too small to partition)"
            ),
        ),
        (all, _) => (
            severity,
            format!(
                "{name} does not gather the weights under ZeRO-3, so {} of its {all} tensors are saved empty",
                lost.len()
            ),
        ),
    };
    Finding::new(severity, Code::UNGATHERED_SAVE, message)
        .at(event.site.span)
        .see(zero.span, "ZeRO-3")
        .about(lost)
        .help(format!("call `trainer.save_model()` on every rank with `{FLAG}` on, or save inside `deepspeed.zero.GatheredParameters`"))
}

/// The statement of the call, with the `if` above it when that picks a rank and holds nothing else.
pub(super) fn unguarded(event: &Event, sources: &[Source]) -> Option<Span> {
    let (source, statement) = (event.site.span.source(sources)?, event.site.statement);
    let Some(guard) = event.guard else { return Some(statement) };
    let header = source.lines(guard);
    let written = header.text(sources);
    let outer = written.len() - written.trim_start().len();
    let is_first = header.file == statement.file
        && header.end <= statement.start
        && Span { start: header.end, ..statement.start() }.text(sources).trim().is_empty();
    let next = source.text.get(source.lines(statement).end as usize..)?.lines().find(|line| !line.trim().is_empty());
    let is_last =
        next.is_none_or(|line| line.len() - line.trim_start().len() <= outer && !line.trim_start().starts_with("el"));
    (is_first && is_last && written.trim_start().starts_with("if "))
        .then_some(Span { start: header.start + outer as u32, ..statement })
}

fn save_by_trainer(zero: &Zero, trainer: &str, save: &Save, analysis: &Analysis) -> Option<Fix> {
    let site = save.event.site;
    let is_plain = !save.is_merged && !save.has_keywords && site.statement == site.span;
    let (_, rest) = analysis.text(site.span).split_once(".save_pretrained(").filter(|_| is_plain)?;
    let mut edits =
        vec![Edit { span: unguarded(&save.event, analysis.sources)?, text: format!("{trainer}.save_model({rest}") }];
    edits.extend(switch_on(zero, analysis));
    Some(Fix::new("let the trainer gather and save, on every rank", Safety::Unsafe, edits))
}

fn flag(zero: &Zero) -> Option<Value> {
    zero.stage3("gather_16bit_weights_on_model_save").or_else(|| zero.stage3("gather_fp16_weights_on_model_save"))
}

fn switched_off(zero: &Zero, gather: &Gather, has_adapter: bool, analysis: &Analysis) -> Option<Finding> {
    let event = &gather.event;
    let written = flag(zero);
    let is_off = written
        .as_ref()
        .map_or(arguments::hidden_entries(&zero.config).is_none(), |on| arguments::flag(on) == Some(false));
    let by_trainer = gather.kind == Gathering::ByTrainer;
    if let Some(unknown) = written.as_ref().filter(|on| on.is_opaque()) {
        analysis.doubt(Aspects::SAVING, format!("`{FLAG}`, which is not known here"), unknown.span);
    }
    // From version 5 the trainer gathers an adapter whatever the flag says.
    if !is_off || (by_trainer && has_adapter && analysis.has(&versions::TRANSFORMERS_5)) {
        return None;
    }
    let name = words::code(&event.name);
    let finding = match gather.kind {
        Gathering::ByEngine => Finding::new(
            event.site.severity(),
            Code::UNGATHERED_SAVE,
            format!("{name} writes nothing while `{FLAG}` is off"),
        ),
        _ if by_trainer => Finding::warning(
            Code::UNGATHERED_SAVE,
            format!("with `{FLAG}` off, {name} writes DeepSpeed's shards and no weights that can be loaded"),
        ),
        _ => Finding::new(
            event.site.severity(),
            Code::UNGATHERED_SAVE,
            format!("{name} cannot gather while `{FLAG}` is off"),
        )
        .raises(errors::NO_GATHER.with(&[&FLAG])),
    };
    let fix = switch_on(zero, analysis).map(|edit| Fix::new("gather the weights on saving", Safety::Safe, vec![edit]));
    Some(
        finding
            .at(event.site.span)
            .see(written.map_or(zero.span, |flag| flag.span), "it is off")
            .help(format!("set `{FLAG}` to true"))
            .propose(fix),
    )
}

fn switch_on(zero: &Zero, analysis: &Analysis) -> Option<Edit> {
    let sources = analysis.sources;
    if let Some(written) = flag(zero) {
        return edit::switch(&written, true, sources);
    }
    let section = zero.get("zero_optimization")?;
    let key = words::python_string(FLAG, edit::quote_in(section.span.text(sources)));
    let is_in_file = analysis
        .documents
        .data
        .iter()
        .any(|data| data.span.file == section.span.file && data.span.contains(section.span));
    edit::insert(&section, &[format!("{key}: {}", if is_in_file { "true" } else { "True" })], sources)
}
