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

use super::edit;
use crate::basis::Aspects;
use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Edit, Finding, Fix, Safety};
use crate::maps::HashSet;
use crate::run::torch::events::{Event, Events};
use crate::source::{Source, Span};
use crate::words;

pub(super) fn check(events: &Events, analysis: &Analysis, findings: &mut Findings) {
    let Some((load, later)) = events.late_setup() else { return };
    match load.is_before(later) {
        Some(true) => {}
        Some(false) => return,
        None => {
            return analysis.doubt(
                Aspects::MEMORY,
                "whether the model is loaded before ZeRO-3 is set up",
                load.site.span,
            );
        }
    }
    let cost = analysis.placement().map_or(String::new(), |placement| {
        let each = placement.model.variables.iter().fold(0u64, |sum, variable| sum.saturating_add(variable.bytes()));
        format!(": {} of host memory in each of {} processes", words::bytes(each), placement.mesh.devices())
    });
    let finding = Finding::warning(
        Code::LOAD_BEFORE_ZERO,
        format!("the model is loaded before ZeRO-3 is set up, so each process loads all of it{cost}"),
    )
    .at(load.site.span)
    .see(later.site.span, "ZeRO-3 is set up here");
    findings.report(match events.setup {
        Some(_) => finding.help(format!("move {} above `from_pretrained`", words::code(&later.name))).propose(move_up(
            later,
            load,
            analysis.sources,
        )),
        None => finding.help("keep a `HfDeepSpeedConfig(config)` in a variable before `from_pretrained`"),
    });
}

/// Moves the statement of `later` above that of `load`, if it uses nothing that is made in between.
fn move_up(later: &Event, load: &Event, sources: &[Source]) -> Option<Fix> {
    let (from, to) = (later.site.statement, load.site.statement);
    let source = from.source(sources).filter(|_| from.file == to.file && to.end <= from.start)?;
    let is_alike = edit::indentation(from, sources)? == edit::indentation(to, sources)? && later.depth == load.depth;
    let (lines, target) = (source.lines(from), source.lines(to).start());
    let between = Span { end: lines.start, ..target }.text(sources);
    let made: HashSet<&str> = between.lines().flat_map(|line| names(binding_part(line))).collect();
    let used = from.text(sources).split_once('=').map_or(from.text(sources), |(_, right)| right);
    if !is_alike || values(used).any(|name| made.contains(name)) {
        return None;
    }
    let newline = source.newline();
    let has_ending = source.text.get(lines.end as usize..).is_some_and(|rest| rest.starts_with(newline));
    let removed = Span { end: lines.end + if has_ending { newline.len() as u32 } else { 0 }, ..lines };
    let edits = vec![
        Edit { span: target, text: format!("{}{newline}", lines.text(sources)) },
        Edit { span: removed, text: String::new() },
    ];
    Some(Fix::new(format!("move {} above the loading", words::code(&later.name)), Safety::Unsafe, edits))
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
