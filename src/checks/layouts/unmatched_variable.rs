//! # unmatched-variable
//!
//! No JAX partition rule matches a parameter.
//!
//! Unlike Keras, the usual `match_partition_rules` helpers raise an error when a parameter has no rule. Scalars are
//! exempt.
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
//! It is only a warning when the script has its own matching function and shardlens sees no `raise` in it.

use super::subject;
use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding, Fix, Safety, Severity};
use crate::run::Parallelism;
use crate::source::Span;

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let (Parallelism::Jax(jax), Some(placement)) = (&analysis.run.parallelism, analysis.placement()) else { return };
    let Some(matches) = analysis.placing.matches.as_ref().filter(|matches| !matches.unmatched.is_empty()) else {
        return;
    };
    let paths: Vec<_> = matches.unmatched.iter().map(|index| &placement.model.variables[*index].path).collect();
    let last = jax.pairs.iter().flatten().last().map(|pair| pair.value);
    let severity = if jax.habit.is_lenient { Severity::Warning } else { Severity::Error };
    let finding = Finding::new(severity, Code::UNMATCHED_VARIABLE, format!("no rule matches {}", subject(&paths)));
    let finding = finding
        .at(last.unwrap_or(jax.span))
        .about(paths)
        .help("end the list with a rule for everything else, such as `(\".*\", P())`");
    findings.report(finding.propose(last.and_then(|last| catch_all(last, analysis))));
}

/// Closes the last pair and opens another, so that the brackets around it stay as they are.
fn catch_all(last: Span, analysis: &Analysis) -> Option<Fix> {
    let source = last.source(analysis.sources)?;
    let (constructor, _) = analysis.text(last).split_once('(')?;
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
