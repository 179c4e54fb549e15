//! Checks of Keras distributions, JAX partition rules and Flax's annotations.

mod ambiguous_rule;
mod annotations;
mod batch_mismatch;
mod dead_rule;
mod duplicate_axis;
mod faults;
mod idle_devices;
mod incompatible_versions;
mod indivisible;
mod invalid_call;
mod invalid_layout;
mod mixed_placement;
mod rank_mismatch;
mod unknown_axis;
mod unmatched_variable;
mod unused_plan;
mod version_dependent;
mod wrong_backend;

use super::lora::no_lora_target;
use super::{Analysis, Check, Findings, check};
use crate::basis::Aspects;
use crate::finding::{Finding, Severity};
use crate::maps::IndexSet;
use crate::placement::fold;
use crate::run::Parallelism;
use crate::run::layouts::{Certainty, KerasRun, Reason, Refusal};
use crate::source::{Source, Span};
use crate::words;

/// A variable meets its rule as it is made, so what fails then fails whatever else is unknown.
pub(super) static CHECKS: &[Check] = &[
    check!(Aspects::NONE, incompatible_versions::check),
    check!(Aspects::NONE, wrong_backend::check),
    check!(Aspects::NONE, refusals),
    check!(Aspects::NONE, unused_plan::check),
    check!(Aspects::PLACEMENT, idle_devices::check),
    check!(Aspects::NONE, no_lora_target::check),
    check!(Aspects::NONE, invalid_call::batch_axis),
    check!(Aspects::NONE, batch_mismatch::check),
    check!(Aspects::NONE, mixed_placement::check),
    check!(Aspects::NONE, invalid_layout::bad_regexes),
    check!(Aspects::NONE, annotations::check),
    check!(Aspects::NONE, faults::of_weights),
    check!(Aspects::NONE, faults::of_idle_rules),
    check!(Aspects::NONE, faults::of_other_tensors),
    check!(Aspects::NONE, unmatched_variable::check),
    check!(Aspects::MODEL, dead_rule::in_layout_map),
    check!(Aspects::MODEL, dead_rule::in_jax_rules),
    check!(Aspects::NONE, version_dependent::check),
];

fn keras<'a>(analysis: &Analysis<'a>) -> Option<&'a KerasRun> {
    if let Parallelism::Keras(keras) = &analysis.run.parallelism { Some(keras) } else { None }
}

fn refusals(analysis: &Analysis, findings: &mut Findings) {
    let refusals = match &analysis.run.parallelism {
        Parallelism::Keras(keras) => &keras.refusals,
        Parallelism::Jax(jax) => &jax.refusals,
        Parallelism::Flax(flax) => &flax.refusals,
        _ => return,
    };
    for Refusal { span, reason, certainty } in refusals {
        let finding = match reason {
            Reason::Call(call) => invalid_call::explain(call, *span, analysis),
            Reason::Rule(rule) => invalid_layout::explain(rule, *span, analysis),
            Reason::Outdated(call) => version_dependent::positional_call(call, *span, analysis),
        };
        findings.report(match certainty {
            Certainty::Certain => finding,
            Certainty::Uncalled => Finding { severity: Severity::Warning, ..finding },
            Certainty::Avoidable => faults::qualified(
                finding,
                Some("this matters only if this branch runs, and shardlens cannot tell whether it does"),
            ),
        });
    }
}

/// "`a/*/query` and others (56 variables in 28 blocks)", or just the path of one variable. Reports list the others.
pub(super) fn subject<S: AsRef<str>>(paths: &[S]) -> String {
    if let [only] = paths {
        return words::code(only.as_ref());
    }
    let templates: IndexSet<_> = paths.iter().map(|path| fold::Template::of_variable(path.as_ref())).collect();
    let names = templates.first().map(words::code).into_iter();
    let others = (templates.len() > 1).then(|| "others".to_owned());
    format!("{} ({})", words::list(names.chain(others), "and"), fold::count_in_blocks(paths))
}

/// The indentation of a statement that starts its line.
fn margin(source: &Source, statement: Span) -> Option<&str> {
    let before = source.text.get(source.lines(statement).start as usize..statement.start as usize);
    before.filter(|margin| margin.trim().is_empty())
}
