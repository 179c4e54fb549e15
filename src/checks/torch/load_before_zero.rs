//! # load-before-zero
//!
//! The model is loaded before ZeRO-3 is set up, so every process loads all of it.
//!
//! `from_pretrained` partitions the weights as it reads them only if it can see a ZeRO-3 config,
//! which `TrainingArguments`, `Accelerator` or `HfDeepSpeedConfig` registers when it is created.
//! Otherwise eight processes hold eight whole copies in host memory, and a large model is killed
//! before training starts.
//!
//! ```python
//! model = AutoModelForCausalLM.from_pretrained(name)
//! arguments = TrainingArguments("out", deepspeed="zero3.json")
//! ```
//!
//! Create the arguments first:
//!
//! ```python
//! arguments = TrainingArguments("out", deepspeed="zero3.json")
//! model = AutoModelForCausalLM.from_pretrained(name)
//! ```
//!
//! A quantized model is always loaded whole, and is not reported.

use crate::checks::torch::edit;
use crate::finding::{Code, Edit, Finding, Fix, Safety};
use crate::input::Span;
use crate::maps::HashSet;
use crate::placement::Placement;
use crate::python::{Call, CallId};
use crate::read::torch::loading;
use crate::read::torch::run::{Run, is_trainer_arguments};
use crate::setup::Setup;
use crate::words;

const SWITCHES: [&str; 5] = [
    "HfDeepSpeedConfig",
    "HfTrainerDeepSpeedConfig",
    "Accelerator",
    "parse_args_into_dataclasses",
    "parse_args_and_config",
];

/// The first call that lets transformers see the ZeRO-3 config.
pub(super) fn switch(run: &Run) -> Option<CallId> {
    let in_trainer =
        run.trainer.as_ref().is_some_and(|trainer| trainer.call.is_some() && trainer.given.get("deepspeed").is_some());
    let registers = |call: &Call| match is_trainer_arguments(run.trace, call) {
        true => !in_trainer || call.keyword("deepspeed").is_some(),
        false => SWITCHES.contains(&call.name()) || matches!(call.name(), "parse_json_file" | "parse_yaml_file"),
    };
    run.trace.calls.iter().position(registers)
}

pub(super) fn check(run: &Run, placement: Option<&Placement>, setup: &mut Setup) {
    let Some((id, load)) = run.load.zip(run.load()) else { return };
    let switch = switch(run);
    if switch.is_some_and(|switch| switch < id)
        || run.within(load, "Init").is_some()
        || loading::quantization(run).is_some()
    {
        return;
    }
    let engine = || run.trace.named("initialize").find(|(_, call)| call.owner() == "deepspeed").map(|(id, _)| id);
    let Some(later) = switch.or_else(engine).and_then(|id| run.trace.calls.get(id)) else { return };
    // Functions that the script never calls are evaluated in no telling order.
    if load.at.uncalled || later.at.uncalled {
        return setup.skip("whether the model is loaded before ZeRO-3 is set up", Some(load.span));
    }
    let cost = placement.map_or(String::new(), |placement| {
        let each = placement.model.variables.iter().fold(0u64, |sum, variable| sum.saturating_add(variable.bytes()));
        format!(": {} in host memory, {} times over", words::bytes(each), placement.mesh.devices())
    });
    let finding = Finding::warning(
        Code::LOAD_BEFORE_ZERO,
        format!("the model is loaded before ZeRO-3 is set up, so each process loads all of it{cost}"),
    )
    .at(load.span)
    .see(later.span, "ZeRO-3 is set up here");
    setup.report(match switch {
        Some(_) => finding
            .help(format!("move {} above `from_pretrained`", words::code(later.name())))
            .propose(move_up(run, later, load)),
        None => finding.help("keep a `HfDeepSpeedConfig(config)` in a variable before `from_pretrained`"),
    });
}

/// Moves the statement of `later` above that of `load`, if it uses nothing that is made in between.
fn move_up(run: &Run, later: &Call, load: &Call) -> Option<Fix> {
    let (from, to) = (later.at.statement, load.at.statement);
    let source = from.source(run.sources).filter(|_| from.file == to.file && to.end <= from.start)?;
    let is_alike = edit::indentation(from, run.sources)? == edit::indentation(to, run.sources)?
        && later.at.doubts.len() == load.at.doubts.len();
    let (lines, target) = (source.lines(from), source.lines(to).start());
    let between = Span { end: lines.start, ..target }.text(run.sources);
    let made: HashSet<&str> = between.lines().flat_map(|line| names(binding_part(line))).collect();
    let used = from.text(run.sources).split_once('=').map_or(from.text(run.sources), |(_, right)| right);
    if !is_alike || values(used).any(|name| made.contains(name)) {
        return None;
    }
    let newline = source.newline();
    let has_ending = source.text.get(lines.end as usize..).is_some_and(|rest| rest.starts_with(newline));
    let removed = Span { end: lines.end + if has_ending { newline.len() as u32 } else { 0 }, ..lines };
    let edits = vec![
        Edit { span: target, text: format!("{}{newline}", lines.text(run.sources)) },
        Edit { span: removed, text: String::new() },
    ];
    Some(Fix::new(format!("move {} above the loading", words::code(later.name())), Safety::Unsafe, edits))
}

/// The part of a line that may bind or change a name. Erring on the long side only costs a fix.
fn binding_part(line: &str) -> &str {
    let binds_anywhere =
        ["import ", "from ", "def ", "class ", "for ", "with "].iter().any(|word| line.trim_start().starts_with(word));
    if binds_anywhere { line } else { line.split(['=', '(', '#']).next().unwrap_or_default() }
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| !name.is_empty())
}

/// The names in a call that are not those of keywords.
fn values(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '(']).flat_map(|argument| names(argument.split_once('=').map_or(argument, |(_, value)| value)))
}
