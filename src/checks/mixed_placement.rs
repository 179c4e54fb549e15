//! # mixed-placement
//!
//! Variables are created while the distribution is not in force.
//!
//! A variable gets its layout once, when it is created. One made before `set_distribution` or
//! outside `scope()` stays on the first device, and `fit` then fails on a mix of local and
//! distributed arrays, after the weights have been loaded.
//!
//! ```python
//! with distribution.scope():
//!     model = keras_hub.models.GemmaCausalLM.from_preset("gemma_7b_en")
//! model.backbone.enable_lora(rank=4)
//! ```
//!
//! `enable_lora` creates variables too, so it belongs inside:
//!
//! ```python
//! with distribution.scope():
//!     model = keras_hub.models.GemmaCausalLM.from_preset("gemma_7b_en")
//!     model.backbone.enable_lora(rank=4)
//! ```
//!
//! Cells are taken in the order in which they stand. It is a warning where nothing raises and the
//! variables just stay on one device: when the distribution is never set, or is unset again as by
//! `clear_session()`, when `fit` too runs outside it, or when the model only generates.

use super::faults;
use crate::finding::{Code, Edit, Finding, Fix, Safety, Severity};
use crate::input::{Source, Span};
use crate::python::{Call, Trace};
use crate::setup::Setup;
use crate::words;

/// Variables that one call creates outside the distribution.
pub(crate) struct Strays<'a> {
    pub call: &'a Call,
    /// Whether the call comes before the distribution is first in force.
    pub is_early: bool,
    /// None for an optimizer, whose variables are not the model's.
    pub paths: Vec<String>,
}

pub(crate) fn strays(strays: Strays, activation: &Call, trace: &Trace, setup: &Setup) -> Finding {
    let (call, scoped) = (strays.call, activation.name() == "scope");
    let when = match (scoped, strays.is_early) {
        (true, _) => "outside the distribution's `scope()`",
        (false, true) => "before `set_distribution`",
        (false, false) => "when the distribution is no longer set",
    };
    let what = if call.name().is_empty() { "this call".to_owned() } else { words::code(call.name()) };
    let subject = if strays.paths.is_empty() {
        "the optimizer's step counter".to_owned()
    } else {
        faults::subject(&strays.paths)
    };
    let message = format!("{what} runs {when}, which leaves {subject} on the first device alone");
    let line = |span: Span| {
        let place = span.source(setup.sources).map(|source| source.locate(span.start));
        place.map_or(String::new(), |place| {
            place.cell.map_or(format!("line {}", place.line), |cell| format!("line {} of cell {cell}", place.line))
        })
    };
    let target = format!("{} {}", if scoped { "into the `with` block at" } else { "below" }, line(activation.span));
    let finding = Finding::error(Code::MIXED_PLACEMENT, message)
        .at(call.at.statement)
        .see(activation.span, "the distribution is in force from here")
        .raises("ValueError: Received incompatible devices for jitted computation.")
        .help(format!("move {} {target}", line(call.at.statement)))
        .about(strays.paths);
    let source = call.span.source(setup.sources).filter(|_| call.span.file == activation.span.file);
    finding.propose(source.and_then(|source| {
        if scoped && !strays.is_early {
            into_scope(call, activation, source)
        } else {
            below(call, activation, trace, source)
        }
    }))
}

fn margin(source: &Source, statement: Span) -> Option<&str> {
    source
        .text
        .get(source.lines(statement).start as usize..statement.start as usize)
        .filter(|margin| margin.trim().is_empty())
}

/// Enters the scope again around the statement, which then need not move past anything.
fn into_scope(call: &Call, scope: &Call, source: &Source) -> Option<Fix> {
    let (statement, newline) = (call.at.statement, source.newline());
    let (margin, manager) = (margin(source, statement)?, source.text.get(scope.span.range())?);
    let step = if margin.contains('\t') { "\t" } else { "    " };
    let text = format!("with {manager}:{newline}{margin}{step}");
    Some(Fix::replace("run this line inside the distribution's scope", Safety::Safe, statement.start(), text))
}

/// Moves the statement to just after the activation, unless the lines between need what it makes.
fn below(call: &Call, activation: &Call, trace: &Trace, source: &Source) -> Option<Fix> {
    let (statement, after, newline) = (call.at.statement, activation.at.statement, source.newline());
    let made = trace.calls.iter().position(|other| std::ptr::eq(other, call))?;
    let between = trace.calls[made + 1..].iter().take_while(|other| !std::ptr::eq(*other, activation));
    let mut edits = Vec::new();
    for user in between.filter(|other| trace.lineage(other.callee.root).any(|root| root == made)) {
        // `model.backbone.get_layout_map` is a static method, so the class can stand in for the model.
        let (module, _) = source.text.get(call.span.range())?.split_once(call.owner())?;
        let class =
            format!("{}Backbone", call.owner().strip_suffix("CausalLM").or(call.owner().strip_suffix("Backbone"))?);
        let length = source.text.get(user.span.range())?.find(".get_layout_map").filter(|_| !module.is_empty())?;
        edits.push(Edit {
            span: Span { end: user.span.start + length as u32, ..user.span },
            text: format!("{module}{class}"),
        });
    }
    let lines = source.lines(statement);
    let moved = source.text.get(statement.start as usize..lines.end as usize)?;
    margin(source, statement).filter(|_| activation.name() != "scope" && statement.end <= after.start)?;
    let ending = if source.text.get(lines.end as usize..)?.starts_with(newline) { newline.len() as u32 } else { 0 };
    edits.push(Edit { span: Span { end: lines.end + ending, ..lines }, text: String::new() });
    edits.push(Edit { span: source.lines(after).end(), text: format!("{newline}{}{moved}", margin(source, after)?) });
    Some(Fix::new("move this line below `set_distribution`", Safety::Unsafe, edits))
}

/// A model is loaded, and a distribution is built, but nothing puts it in force.
pub(crate) fn never_set(distribution: &Call) -> Finding {
    Finding::warning(
        Code::MIXED_PLACEMENT,
        "this distribution is never set, so as written the model stays on one device; it was checked as if it were set",
    )
    .at(distribution.span)
    .help("pass it to `keras.distribution.set_distribution` before the model is made")
}

/// The distribution is no longer in force when the only model is made.
pub(crate) fn ended(model: &Call, switch: &Call) -> Finding {
    let message = "the distribution is no longer in force here, so as written the model stays on one device; \
                   it was checked as if it were";
    let cause = if switch.name() == "scope" { "it holds only inside this block" } else { "this unsets it" };
    Finding::warning(Code::MIXED_PLACEMENT, message)
        .at(model.span)
        .see(switch.span, cause)
        .help("call `set_distribution` just before the model is made")
}

/// Strays that no step on the mesh meets.
pub(crate) fn in_silence(strays: Finding) -> Finding {
    Finding { severity: Severity::Warning, raises: None, ..strays }
        .help("nothing raises until `fit`, `evaluate` or `predict` runs under the distribution")
}
