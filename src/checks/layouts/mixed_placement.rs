//! # mixed-placement
//!
//! Variables are created while the distribution is not active.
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
//! A notebook's cells are read from top to bottom. It is a warning when no error is raised and the variables just stay
//! on one device: when `fit` also runs outside the distribution, or when the model only generates. For a distribution
//! that never applies to the model, see `unused-plan`.

use super::faults::qualified;
use super::{keras, margin, subject};
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Edit, Finding, Fix, Safety, Severity};
use crate::run::layouts::Strays;
use crate::source::{Source, Span};
use crate::words;

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Some(keras) = keras(analysis) else { return };
    for strays in &keras.strays {
        let finding = finding(strays, analysis);
        findings.report(match strays.meet_the_mesh {
            true => qualified(finding, keras.caveat),
            false => Finding { severity: Severity::Warning, raises: None, ..finding }
                .help("no error is raised until `fit`, `evaluate` or `predict` runs under the distribution"),
        });
    }
}

fn finding(strays: &Strays, analysis: &Analysis) -> Finding {
    let (activation, scoped) = (strays.activation, strays.activation.is_scope);
    let when = match (scoped, strays.is_early) {
        (true, _) => "outside the distribution's `scope()`",
        (false, true) => "before `set_distribution`",
        (false, false) => "when the distribution is no longer set",
    };
    let what = if strays.name.is_empty() { "this call".to_owned() } else { words::code(&strays.name) };
    let subject =
        if strays.paths.is_empty() { "the optimizer's step counter".to_owned() } else { subject(&strays.paths) };
    let message = format!("{what} runs {when}, which leaves {subject} on the first device only");
    let line = |span: Span| {
        let place = span.source(analysis.sources).map(|source| source.locate(span.start));
        place.map_or(String::new(), |place| {
            place.cell.map_or(format!("line {}", place.line), |cell| format!("line {} of cell {cell}", place.line))
        })
    };
    let target = format!("{} {}", if scoped { "into the `with` block at" } else { "below" }, line(activation.span));
    let finding = Finding::error(Code::MIXED_PLACEMENT, message)
        .at(strays.statement)
        .see(activation.span, "the distribution is active from here on")
        .raises(errors::INCOMPATIBLE_DEVICES)
        .help(format!("move {} {target}", line(strays.statement)))
        .about(&strays.paths);
    let source = strays.span.source(analysis.sources).filter(|_| strays.span.file == activation.span.file);
    finding.propose(
        source.and_then(
            |source| {
                if scoped && !strays.is_early { into_scope(strays, source) } else { below(strays, source) }
            },
        ),
    )
}

/// Enters the scope again around the statement, which then need not move past anything.
fn into_scope(strays: &Strays, source: &Source) -> Option<Fix> {
    let (statement, newline) = (strays.statement, source.newline());
    let (margin, manager) = (margin(source, statement)?, source.text.get(strays.activation.span.range())?);
    let step = if margin.contains('\t') { "\t" } else { "    " };
    let text = format!("with {manager}:{newline}{margin}{step}");
    Some(Fix::replace("run this line inside the distribution's scope", Safety::Safe, statement.start(), text))
}

/// Moves the statement to just after the activation, unless the lines between need what it makes.
fn below(strays: &Strays, source: &Source) -> Option<Fix> {
    let (statement, after, newline) = (strays.statement, strays.activation.statement, source.newline());
    let mut edits = Vec::new();
    for user in &strays.users {
        // `model.backbone.get_layout_map` is a static method, so the class can stand in for the model.
        let (module, _) = source.text.get(strays.span.range())?.split_once(&strays.class)?;
        let class =
            format!("{}Backbone", strays.class.strip_suffix("CausalLM").or(strays.class.strip_suffix("Backbone"))?);
        let length = source.text.get(user.range())?.find(".get_layout_map").filter(|_| !module.is_empty())?;
        edits.push(Edit { span: Span { end: user.start + length as u32, ..*user }, text: format!("{module}{class}") });
    }
    let lines = source.lines(statement);
    let moved = source.text.get(statement.start as usize..lines.end as usize)?;
    margin(source, statement).filter(|_| !strays.activation.is_scope && statement.end <= after.start)?;
    let ending = if source.text.get(lines.end as usize..)?.starts_with(newline) { newline.len() as u32 } else { 0 };
    edits.push(Edit { span: Span { end: lines.end + ending, ..lines }, text: String::new() });
    edits.push(Edit { span: source.lines(after).end(), text: format!("{newline}{}{moved}", margin(source, after)?) });
    Some(Fix::new("move this line below `set_distribution`", Safety::Unsafe, edits))
}
