//! # syntax-error
//!
//! A statement is not valid Python, or a plan written as JSON is not valid JSON.
//!
//! Everything around it is still checked. It is an error when the statement may bear on the plan,
//! since a plan with a rule that could not be read never passes:
//!
//! ```python
//! layout_map["token_embedding/embeddings"] = ("model",
//! ```
//!
//! Elsewhere it is a warning. Magics, shell lines, prompts, prose and printed output are no fault
//! and are passed over.

use crate::finding::{Code, Finding, Severity};
use crate::input::Documents;
use crate::python::{Kind, Trace, Value};
use crate::setup::Setup;

/// Words that tie a line to the plan, the model or the adapter.
const PLAN_WORDS: [&str; 18] = [
    "layout",
    "mesh",
    "distribut",
    "parallel",
    "lora",
    "preset",
    "pretrained",
    "shard",
    "partition",
    "tp_plan",
    "tp_size",
    "deepspeed",
    "zero",
    "fsdp",
    "peft",
    "kernel",
    "rules",
    "colwise",
];

/// How many are shown. A text with more is hardly Python at all.
const MOST: usize = 50;

pub(crate) fn check(documents: &Documents, trace: &Trace, setup: &mut Setup) {
    for problem in &documents.malformed {
        setup.report(
            Finding::error(Code::SYNTAX_ERROR, format!("this mapping cannot be read to its end: {}", problem.value))
                .at(problem.span),
        );
    }
    let holds_rules = |value: &Value| {
        matches!(value.kind, Kind::Dict(_))
            || trace.call_of(value).is_some_and(|call| matches!(call.name(), "LayoutMap" | "get_layout_map"))
    };
    let lines = trace
        .broken
        .iter()
        .map(|(broken, subject)| (broken.span, &broken.message, subject.as_ref().is_some_and(holds_rules)));
    let rest = documents
        .programs
        .iter()
        .filter_map(|program| program.error.as_ref())
        .map(|(span, message)| (*span, message, false));
    let finding = |(span, message, holds_rules): (crate::input::Span, &String, bool)| {
        let text = span.source(setup.sources).map_or("", |source| setup.text(source.lines(span))).to_lowercase();
        let bears = holds_rules
            || (PLAN_WORDS.iter().any(|word| text.contains(word)) && !text.trim_start().starts_with("print"));
        let (severity, effect) = if bears {
            (Severity::Error, "so the plan may be incomplete")
        } else {
            (Severity::Warning, "and was left out")
        };
        let mut letters = message.chars();
        let reason: String =
            letters.next().map(|first| first.to_ascii_lowercase()).into_iter().chain(letters).collect();
        Finding::new(severity, Code::SYNTAX_ERROR, format!("this is not valid Python, {effect}: {reason}")).at(span)
    };
    let mut findings: Vec<_> = lines.chain(rest).map(finding).collect();
    findings.sort_by_key(|finding| finding.severity);
    setup.findings.extend(findings.into_iter().take(MOST));
}
