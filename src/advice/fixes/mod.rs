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

use std::collections::BTreeSet;

use verify::Verifier;

use crate::error::Result;
use crate::finding::{Finding, Fix, Safety};
use crate::maps::HashSet;
use crate::source::Span;

use crate::{Input, Options, Report, input, limits, pipeline};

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
#[cfg_attr(not(command_line), expect(dead_code))]
pub(crate) struct Mended {
    /// In the same order; compare `content()` to see which changed.
    pub inputs: Vec<Input>,
    /// The title of each fix that was applied.
    pub applied: Vec<String>,
    /// False if it stopped at the limit of rounds, with fixes perhaps still to apply.
    pub is_at_rest: bool,
    /// What remains.
    pub report: Report,
}

/// Applies fixes no riskier than `allowed`, errors first, until none is left.
#[cfg_attr(not(command_line), expect(dead_code))]
pub(crate) fn mend(inputs: &[Input], options: &Options, allowed: Safety) -> Result<Mended> {
    let (mut inputs, mut applied) = (inputs.to_vec(), Vec::new());
    let mut report = pipeline::analyse(&inputs, options)?;
    let texts = |report: &Report| report.sources.iter().map(|source| source.text.clone()).collect::<Vec<_>>();
    let mut seen = HashSet::from_iter([texts(&report)]);
    let mut is_at_rest = false;
    for _ in 0..limits::FIX_ROUNDS.most {
        let Some((titles, next, after)) =
            round(&report, &inputs, options, allowed)?.filter(|(.., after)| seen.insert(texts(after)))
        else {
            is_at_rest = true;
            break;
        };
        (inputs, report) = (next, after);
        applied.extend(titles);
    }
    attach(&mut report, &inputs, options);

    Ok(Mended { inputs, applied, is_at_rest, report })
}

/// The titles of the fixes that were applied, the inputs after them, and their report.
type Round = (Vec<String>, Vec<Input>, Report);

/// Applies many fixes that keep out of each other's way, or else the first that works. Gives their titles.
fn round(report: &Report, inputs: &[Input], options: &Options, allowed: Safety) -> Result<Option<Round>> {
    let mut verifier = Verifier::new(report, inputs, options);
    let fixes = apart(report, allowed);
    if let Some((count, outcome)) = verifier.cure_together(report, inputs, &fixes) {
        let titles = fixes.into_iter().take(count).map(|(_, fix)| fix.title).collect();
        return Ok(Some((titles, outcome.inputs, outcome.report)));
    }
    // A finding whose best cure needs consent is left alone, not given a lesser one.
    let Some(fix) = report.findings.iter().find_map(|finding| verifier.cure(report, inputs, finding, allowed)) else {
        return Ok(None);
    };
    let next = input::apply(inputs, &report.sources, &fix.edits)?;
    let after = pipeline::analyse(&next, options)?;
    Ok(Some((vec![fix.title], next, after)))
}

/// The best candidate of each finding, as far as they are allowed and no two touch the same text.
fn apart(report: &Report, allowed: Safety) -> Vec<(&Finding, Fix)> {
    let findings = || report.findings.iter().filter(|finding| finding.plan.is_none() && !verify::is_advice(finding));
    if findings().count() < verify::FEWEST_TOGETHER {
        return Vec::new();
    }
    let mut taken = BTreeSet::<Span>::new();
    let mut fixes = Vec::new();
    for finding in findings() {
        let best = finding.proposals.first().cloned().or_else(|| rules::candidates(report, finding).into_iter().next());
        let Some(fix) = best.filter(|fix| fix.safety <= allowed) else { continue };
        let is_free = |span: Span| {
            let before = taken.range(..=Span { start: span.end, end: u32::MAX, ..span }).next_back();
            before.is_none_or(|other| other.file != span.file || other.end < span.start)
        };
        if fix.edits.iter().all(|edit| is_free(edit.span)) {
            taken.extend(fix.edits.iter().map(|edit| edit.span));
            fixes.push((finding, fix));
        }
    }
    fixes
}
