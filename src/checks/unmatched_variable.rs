//! # unmatched-variable
//!
//! No JAX partition rule matches a parameter.
//!
//! Unlike Keras, the usual `match_partition_rules` helpers raise when a parameter has no rule.
//! Scalars are exempt.
//!
//! ```python
//! rules = [("attention/.*/kernel", P("fsdp", "tp"))]
//! ```
//!
//! End the list with a rule that keeps the rest whole:
//!
//! ```python
//! rules = [("attention/.*/kernel", P("fsdp", "tp")), (".*", P())]
//! ```
//!
//! It is only a warning when the text holds its own matcher, and that has no `raise`.

use super::faults;
use crate::finding::{Code, Finding, Fix, Safety, Severity};
use crate::input::Span;
use crate::setup::Setup;

/// `list` is the list of rules, and `last` the spec of its last rule.
pub(crate) fn check(paths: Vec<String>, list: Span, last: Option<Span>, setup: &Setup) -> Option<Finding> {
    paths.first()?;
    let text = &list.source(setup.sources)?.text;
    // `next(...)` without a default raises too.
    let has_matcher = ["re.search(", "re.match(", "re.fullmatch("].iter().any(|call| text.contains(call));
    let lenient = has_matcher
        && !text.contains("raise ")
        && !text.contains("assert ")
        && (!text.contains("next(") || text.contains("next(("));
    let severity = if lenient { Severity::Warning } else { Severity::Error };
    let finding =
        Finding::new(severity, Code::UNMATCHED_VARIABLE, format!("no rule matches {}", faults::subject(&paths)));
    let finding = finding
        .at(last.unwrap_or(list))
        .about(paths)
        .help("end the list with a rule for everything else, such as `(\".*\", P())`");
    Some(finding.propose(last.and_then(|last| catch_all(last, setup))))
}

/// Closes the last pair and opens another, so that the brackets around it stay as they are.
fn catch_all(last: Span, setup: &Setup) -> Option<Fix> {
    let source = last.source(setup.sources)?;
    let (constructor, _) = setup.text(last).split_once('(')?;
    let before = source.text.get(source.lines(last).start as usize..last.start as usize)?;
    let margin = &before[..before.len() - before.trim_start().len()];
    let gap = if before.trim_start().starts_with(['(', '"', '\'', 'r']) {
        format!("{}{margin}", source.newline())
    } else {
        " ".to_owned()
    };
    let text = match before.trim_end().ends_with(':') {
        true => format!(",{gap}\".*\": {constructor}()"),
        false => format!("),{gap}(\".*\", {constructor}()"),
    };
    Some(Fix::replace("keep every other parameter whole", Safety::Unsafe, last.end(), text))
}
