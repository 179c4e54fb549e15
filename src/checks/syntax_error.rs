//! # syntax-error
//!
//! A statement is not valid Python, or a plan written as JSON is not valid JSON.
//!
//! Everything around it is still checked. It is an error when the statement may affect the plan, since shardlens never
//! passes a plan with a rule that it could not read:
//!
//! ```python
//! layout_map["token_embedding/embeddings"] = ("model",
//! ```
//!
//! Elsewhere it is a warning. Magics, shell lines, prompts, prose and printed output are ignored.

use super::{Analysis, Findings};
use crate::finding::{Code, Finding, Severity};

/// How many are shown. A text with more is hardly Python at all.
const MOST: usize = 50;

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    for problem in analysis.documents.malformed.iter().filter(|_| analysis.is_main) {
        let message = format!("this mapping cannot be read to its end: {}", problem.value);
        findings.report(Finding::error(Code::SYNTAX_ERROR, message).at(problem.span));
    }
    let mut invalid: Vec<_> = analysis.run.invalid_code.iter().collect();
    invalid.sort_by_key(|code| !code.bears_on_plan);
    for code in invalid.into_iter().take(MOST) {
        let (severity, effect) = match code.bears_on_plan {
            true => (Severity::Error, "so the plan may be incomplete"),
            false => (Severity::Warning, "and was left out"),
        };
        let mut letters = code.reason.chars();
        let reason: String =
            letters.next().map(|first| first.to_ascii_lowercase()).into_iter().chain(letters).collect();
        let message = format!("this is not valid Python, {effect}: {reason}");
        findings.report(Finding::new(severity, Code::SYNTAX_ERROR, message).at(code.span));
    }
}
