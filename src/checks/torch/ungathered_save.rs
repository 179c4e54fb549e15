//! # ungathered-save
//!
//! The model is saved under ZeRO-3 without gathering it, so the file holds empty tensors.
//!
//! Each process has a slice of every parameter, and the parameter itself shows the shape `[0]`.
//! `save_pretrained` writes that, under the right names, and the training is lost. Tensors below
//! the persistence threshold come out whole, so a small trial can look healthy.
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
//! A gather that only some ranks enter hangs, under FSDP too: `GatheredParameters`, `get_state_dict`,
//! `full_tensor` or `save_model` below an `if rank == 0`.

use super::lone_gather::{on_one_rank, takes_all};
use crate::checks::torch::edit;
use crate::finding::{Code, Edit, Finding, Fix, Safety, Severity};
use crate::input::Span;
use crate::maps::HashSet;
use crate::placement::Placement;
use crate::python::{Call, Value};
use crate::read::torch::adapter;
use crate::read::torch::loading;
use crate::read::torch::run::Run;
use crate::run::torch::Processes;
use crate::run::torch::arguments;
use crate::run::torch::zero::Zero;
use crate::setup::Setup;
use crate::{versions, words};

const FLAG: &str = "stage3_gather_16bit_weights_on_model_save";
/// The calls after which the model is partitioned, however it was loaded.
const STARTS: [&str; 4] = ["train", "initialize", "prepare", "fit"];

pub(super) fn check(zero: &Zero, run: &Run, devices: Processes, placement: Option<&Placement>, setup: &mut Setup) {
    let is_adapter_unknown =
        placement.is_some_and(|placement| adapter::is_unknown(&placement.model)) && adapter::is_wanted(run);
    let has_adapter = is_adapter_unknown || placement.is_some_and(|placement| adapter::is_on(&placement.model));
    let starts = |call: &Call| STARTS.contains(&call.name()) && (call.name() != "train" || is_on_trainer(run, call));
    let started = run.trace.calls.iter().position(starts);
    let lone = |call, is_certain| on_one_rank(run, call, "ZeRO-3", is_certain).filter(|_| devices.count > 1);
    let mut seen = HashSet::default();
    for (id, call) in run.trace.calls.iter().enumerate() {
        let is_partitioned = started.is_none_or(|started| started < id) || call.at.uncalled;
        let finding = match call.name() {
            _ if seen.contains(&call.span) => None,
            "save_pretrained" | "push_to_hub" | "save" | "save_file" if is_partitioned && saves_as_it_is(run, call) => {
                let only_adapter = has_adapter && leaves_out_base(run, call);
                if only_adapter && is_adapter_unknown {
                    setup
                        .skip("whether this save holds the whole adapter, which depends on its sizes", Some(call.span));
                    continue;
                }
                Some(empty_tensors(zero, run, call, placement, only_adapter))
            }
            "save_model" | "get_state_dict" | "save_16bit_model" if !is_own_call(call) => {
                lone(call, true).or_else(|| switched_off(zero, run, call, has_adapter, setup))
            }
            "GatheredParameters" if call.argument(3, "enabled").is_none_or(|on| on.truth() != Some(false)) => {
                let is_spread = placement.is_none_or(|p| p.placed.iter().any(|placed| placed.persistent != Some(true)));
                lone(call, is_partitioned && is_spread && takes_all(run, id))
            }
            _ => None,
        };
        if let Some(finding) = finding {
            seen.insert(call.span);
            setup.report(finding);
        }
    }
}

/// A bare `save_model(...)` is the user's own function, defined elsewhere.
fn is_own_call(call: &Call) -> bool {
    call.callee.root.is_none() && call.owner().is_empty()
}

fn is_on_trainer(run: &Run, call: &Call) -> bool {
    is_on(run, call, "trainer")
}

/// Whether the name or the class of the call's receiver ends in `kind`.
pub(super) fn is_on(run: &Run, call: &Call, kind: &str) -> bool {
    let maker = call.callee.root.and_then(|id| run.trace.calls.get(id)).filter(|_| call.owner().is_empty());
    maker.map_or(call.owner(), Call::name).to_lowercase().ends_with(kind)
}

/// Whether the call writes the model's parameters as they stand, with nothing gathering them.
fn saves_as_it_is(run: &Run, call: &Call) -> bool {
    let is_raw = |state: &Value| {
        run.trace.call_of(state).is_some_and(|made| {
            made.name() == "state_dict"
                && loading::is_on_model(run, made)
                && run.within(made, "GatheredParameters").is_none()
        })
    };
    // Some libraries wrap `GatheredParameters` in a context of their own.
    let may_be_gathered = call.at.within.iter().any(|item| {
        run.trace.call_of(item).is_none_or(|context| {
            ["gather", "unwrap", "summon"].iter().any(|word| context.name().to_lowercase().contains(word))
        })
    });
    match (call.name(), call.keyword("state_dict").filter(|state| !state.is_none())) {
        ("save" | "save_file", _) => call.arguments.first().is_some_and(is_raw),
        (_, Some(state)) => is_raw(state),
        (_, None) => loading::is_on_model(run, call) && !is_on_trainer(run, call) && !may_be_gathered,
    }
}

fn is_merged(run: &Run, call: &Call) -> bool {
    run.trace.lineage(call.callee.root).any(|id| run.trace.calls[id].name() == "merge_and_unload")
}

/// Whether the call, on a model with an adapter, writes the adapter alone.
fn leaves_out_base(run: &Run, call: &Call) -> bool {
    !matches!(call.name(), "save" | "save_file") && !is_merged(run, call)
}

fn empty_tensors(zero: &Zero, run: &Run, call: &Call, placement: Option<&Placement>, only_adapter: bool) -> Finding {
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
    let name = words::code(call.name());
    let (severity, message) = match (saved.len(), lost.len()) {
        (0, _) => (run.severity(call), format!("{name} gathers nothing under ZeRO-3, so it writes empty tensors")),
        (_, 0) => (
            Severity::Warning,
            format!(
                "{name} gathers nothing under ZeRO-3: the file is whole only because every tensor in it is persistent"
            ),
        ),
        (all, _) => (
            run.severity(call),
            format!("{name} gathers nothing under ZeRO-3, so {} of its {all} tensors come out empty", lost.len()),
        ),
    };
    Finding::new(severity, Code::UNGATHERED_SAVE, message)
        .at(call.span)
        .see(zero.span, "ZeRO-3")
        .about(lost)
        .help(format!("call `trainer.save_model()` on every rank with `{FLAG}` on, or save inside `deepspeed.zero.GatheredParameters`"))
        .propose(save_by_trainer(zero, run, call).filter(|_| !is_merged(run, call)))
}

/// The statement of `call`, with the `if` above it when that picks a rank and holds nothing else.
pub(super) fn unguarded(run: &Run, call: &Call) -> Option<Span> {
    let (source, statement) = (call.span.source(run.sources)?, call.at.statement);
    let Some(guard) = call.at.doubts.iter().find(|doubt| run.picks_ranks(doubt)) else { return Some(statement) };
    let header = source.lines(guard.span);
    let written = header.text(run.sources);
    let outer = written.len() - written.trim_start().len();
    let is_first = header.file == statement.file
        && header.end <= statement.start
        && Span { start: header.end, ..statement.start() }.text(run.sources).trim().is_empty();
    let next = source.text.get(source.lines(statement).end as usize..)?.lines().find(|line| !line.trim().is_empty());
    let is_last =
        next.is_none_or(|line| line.len() - line.trim_start().len() <= outer && !line.trim_start().starts_with("el"));
    (is_first && is_last && written.trim_start().starts_with("if "))
        .then_some(Span { start: header.start + outer as u32, ..statement })
}

fn save_by_trainer(zero: &Zero, run: &Run, call: &Call) -> Option<Fix> {
    let is_trainer = |value: &Value| run.trace.call_of(value).is_some_and(|made| made.name().ends_with("Trainer"));
    let (trainer, _) = run.trace.globals.iter().find(|(_, value)| is_trainer(value))?;
    let written = call
        .span
        .text(run.sources)
        .split_once(".save_pretrained(")
        .filter(|_| call.keywords.is_empty() && call.at.statement == call.span)?;
    let mut edits = vec![Edit { span: unguarded(run, call)?, text: format!("{trainer}.save_model({}", written.1) }];
    edits.extend(switch_on(zero, run));
    Some(Fix::new("let the trainer gather and save, on every rank", Safety::Unsafe, edits))
}

fn flag(zero: &Zero) -> Option<Value> {
    zero.stage3("gather_16bit_weights_on_model_save").or_else(|| zero.stage3("gather_fp16_weights_on_model_save"))
}

fn switched_off(zero: &Zero, run: &Run, call: &Call, has_adapter: bool, setup: &mut Setup) -> Option<Finding> {
    let written = flag(zero);
    let is_off = written
        .as_ref()
        .map_or(arguments::hidden_entries(&zero.config).is_none(), |on| arguments::flag(on) == Some(false));
    let by_trainer = is_on_trainer(run, call);
    // From version 5 the trainer gathers an adapter whatever the flag says.
    if !is_off || (by_trainer && has_adapter && setup.has(&versions::TRANSFORMERS_5)) {
        return None;
    }
    let name = words::code(call.name());
    let finding = match call.name() {
        "save_16bit_model" => Finding::new(
            run.severity(call),
            Code::UNGATHERED_SAVE,
            format!("{name} writes nothing while `{FLAG}` is off"),
        ),
        _ if by_trainer => Finding::warning(
            Code::UNGATHERED_SAVE,
            format!("with `{FLAG}` off, {name} writes DeepSpeed's shards and no weights that can be loaded"),
        ),
        _ => Finding::new(
            run.severity(call),
            Code::UNGATHERED_SAVE,
            format!("{name} cannot gather while `{FLAG}` is off"),
        )
        .raises(format!("ValueError: Cannot get 16bit model weights because `{FLAG}` in DeepSpeed config is False.")),
    };
    let fix = switch_on(zero, run).map(|edit| Fix::new("gather the weights on saving", Safety::Safe, vec![edit]));
    Some(
        finding
            .at(call.span)
            .see(written.map_or(zero.span, |flag| flag.span), "it is off")
            .help(format!("set `{FLAG}` to true"))
            .propose(fix),
    )
}

fn switch_on(zero: &Zero, run: &Run) -> Option<Edit> {
    if let Some(written) = flag(zero) {
        return edit::switch_on(&written, run.sources);
    }
    let section = zero.get("zero_optimization")?;
    let key = words::python_string(FLAG, edit::quote_in(section.span.text(run.sources)));
    edit::insert(&section, &[format!("{key}: {}", if run.is_in_file(&section) { "true" } else { "True" })], run.sources)
}
