//! Fixes, each offered only after it was applied and checked again.
//!
//! A finding's candidates come from its check (`Finding::proposals`) or, for a rule, from `rules`.
//! `verify` keeps the first that works.

mod compose;
mod keys;
mod respec;
mod rules;
mod text;
mod verify;

use verify::Verifier;

use crate::error::Result;
use crate::finding::Safety;
use crate::maps::HashSet;
use crate::{Input, Options, Report, input, pipeline};

/// The most fixes that one `mend` applies.
const MOST_ROUNDS: usize = 200;

/// Fills in the `fixes` of each finding.
pub(crate) fn attach(report: &mut Report, inputs: &[Input], options: &Options) {
    let mut verifier = Verifier::new(report, inputs, options);
    let fixes: Vec<_> =
        report.findings.iter().map(|finding| verifier.cure(report, inputs, finding, Safety::Optional)).collect();
    for (finding, fix) in report.findings.iter_mut().zip(fixes) {
        finding.fixes.extend(fix);
    }
}

/// The inputs once fixing has come to rest.
#[derive(Debug)]
pub(crate) struct Mended {
    /// In the same order; compare `content()` to see which changed.
    pub inputs: Vec<Input>,
    /// The title of each fix that was applied.
    pub applied: Vec<String>,
    /// What remains.
    pub report: Report,
}

/// Applies fixes no riskier than `allowed`, one at a time and errors first, until none is left.
pub(crate) fn mend(inputs: &[Input], options: &Options, allowed: Safety) -> Result<Mended> {
    let (mut inputs, mut applied) = (inputs.to_vec(), Vec::new());
    let mut report = pipeline::analyse(&inputs, options)?;
    let texts = |report: &Report| report.sources.iter().map(|source| source.text.clone()).collect::<Vec<_>>();
    let mut seen = HashSet::from_iter([texts(&report)]);
    while applied.len() < MOST_ROUNDS {
        let mut verifier = Verifier::new(&report, &inputs, options);
        // A finding whose best cure needs consent is left alone, not given a lesser one.
        let best = |finding| verifier.cure(&report, &inputs, finding, allowed);
        let Some(fix) = report.findings.iter().find_map(best) else { break };
        let next = input::apply(&inputs, &report.sources, &fix.edits)?;
        let after = pipeline::analyse(&next, options)?;
        if !seen.insert(texts(&after)) {
            break;
        }
        (inputs, report) = (next, after);
        applied.push(fix.title);
    }
    attach(&mut report, &inputs, options);
    Ok(Mended { inputs, applied, report })
}
