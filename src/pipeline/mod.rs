//! The stages, in order.

mod ignoring;
mod report;
mod status;

#[cfg(command_line)]
pub(crate) use ignoring::reconcile;
pub use report::Report;
pub use status::Status;

use crate::basis::{Aspects, Gap};
use crate::checks::Analysis;
use crate::checks::log;
use crate::cost::Verdict;
use crate::error::{Error, Result};
use crate::finding::Code;
use crate::input::Documents;
use crate::maps::HashSet;
use crate::run::Run;
use crate::source::Source;
use crate::{Input, Options, checks, cost, input, place, read};

pub(crate) const SIGNS: input::Signs = input::Signs {
    is_plan: read::recognise_data,
    is_recipe: read::recognise_recipe,
    is_log: log::recognise,
    is_log_in_prose: log::recognise_in_prose,
    has_known_cause: log::has_known_cause,
};

fn first_reading(inputs: &[Input], options: &Options) -> Result<(Vec<Source>, Documents, read::Reading)> {
    let (mut sources, mut documents) = input::read_shelving(inputs, options, &SIGNS, &|_, _| true)?;
    let mut reading = read::runs(&documents, &sources, options, true);
    // Only the reading tells which folders the text names.
    let shelf = &documents.shelf;
    if (0..).zip(inputs).any(|(file, input)| shelf.is_stray(input, file)) {
        let stays = |input: &Input, file| shelf.holds(file) && !shelf.is_stray(input, file);
        (sources, documents) = input::read_shelving(inputs, options, &SIGNS, &stays)?;
        reading = read::runs(&documents, &sources, options, true);
    }
    Ok((sources, documents, reading?))
}

/// The run that is likeliest to be meant, before it is placed.
pub(crate) fn main_run(inputs: &[Input], options: &Options) -> Result<(Run, Vec<Source>)> {
    let (sources, _, reading) = first_reading(inputs, options)?;
    Ok((reading.runs.into_iter().next().ok_or_else(|| Error::new("the inputs hold no run"))?, sources))
}

/// Everything but fixes, which cost several more analyses and can come later.
pub(crate) fn analyse(inputs: &[Input], options: &Options) -> Result<Report> {
    let (sources, documents, reading) = first_reading(inputs, options)?;
    let mut report = judge_fairly(reading, &sources, &documents, options)?;
    ignoring::apply(&mut report, &documents, options);
    Ok(report)
}

/// A launch line in a comment may be out of date, so it does not fail a script that passes without it.
fn judge_fairly(
    reading: read::Reading,
    sources: &[Source],
    documents: &Documents,
    options: &Options,
) -> Result<Report> {
    let read = |heeds_comments| read::runs(documents, sources, options, heeds_comments);
    let judge = |reading| judge(reading, sources.to_vec(), documents, options);
    let (rests_on_comment, report) = (reading.rests_on_comment, judge(reading)?);
    if !rests_on_comment || !report.has_errors() {
        return Ok(report);
    }
    let Some(plain) = read(false).and_then(judge).ok().filter(|plain| !plain.has_errors()) else { return Ok(report) };
    let mut hinted = read(true)?;
    hinted.runs.iter_mut().for_each(|run| run.is_hinted = true);
    Ok(Some(judge(hinted)?).filter(|report| !report.has_errors()).unwrap_or(plain))
}

fn judge(reading: read::Reading, sources: Vec<Source>, documents: &Documents, options: &Options) -> Result<Report> {
    let read::Reading { runs, steps, .. } = reading;
    let shown = options.plan;
    let main = runs.get(shown).ok_or_else(|| Error::new("the inputs no longer hold this plan"))?;

    let mut placings = runs.iter().map(place::place).collect::<Result<Vec<_>>>()?;
    let (mut findings, mut unchecked, mut main_cost) = (Vec::new(), Vec::<Gap>::new(), None);
    for plan in std::iter::once(shown).chain((0..runs.len()).filter(|plan| *plan != shown)) {
        let (run, placing, is_main) = (&runs[plan], &placings[plan], plan == shown);
        let cost = placing.placement.as_ref().map(|placement| cost::estimate(placement, run, &placings[plan..]));
        let (sources, placings) = (&sources[..], &placings[..]);
        let analysis = Analysis { sources, documents, options, run, placing, cost: cost.as_ref(), placings, is_main };
        findings.extend(checks::run(analysis, plan)?);
        for gap in run.basis.gaps().iter().filter(|gap| !gap.is_needed) {
            if !unchecked.iter().any(|known| known.what == gap.what && known.affects.contains(gap.affects)) {
                unchecked.push(gap.clone());
            }
        }
        if is_main {
            main_cost = cost;
        }
    }
    unchecked.extend(input::unused::gaps(&documents.unused, &sources));
    let mut seen = HashSet::default();
    findings.retain(|finding| {
        seen.insert((finding.code, finding.span, finding.message.clone(), finding.variables.first().cloned()))
    });

    let assumptions = main.basis.assumptions().to_vec();
    let mut wants = documents.shelf.wants();
    for run in &runs {
        let new: Vec<_> = run.basis.wants().iter().filter(|want| !wants.contains(*want)).cloned().collect();
        wants.extend(new);
    }
    let place::Placing { placement, written, .. } = placings.swap_remove(shown);
    // What bears on the verdict comes first.
    unchecked.sort_by_key(|gap| gap.affects.without(Aspects::MEMORY) == Aspects::NONE);
    let (cost, ignored, hidden) = (main_cost, Vec::new(), Vec::new());
    let mut report =
        Report { sources, placement, cost, findings, ignored, assumptions, unchecked, wants, written, steps, hidden };
    report.sort_findings();
    withhold_fit(&mut report, main.basis.in_doubt());
    Ok(report)
}

/// A fit is stated only as far as the checks stand behind it.
fn withhold_fit(report: &mut Report, in_doubt: Aspects) {
    let is_incomplete = report.status() == Status::Incomplete;
    let overflows = report.findings.iter().any(|finding| finding.code == Code::OUT_OF_MEMORY && finding.is_error());
    let is_open = report.open_gaps().next().is_some();
    for fit in report.cost.iter_mut().flat_map(|cost| &mut cost.survey) {
        if in_doubt.meets(Aspects::PEAK) || (is_open && fit.verdict == Verdict::Fits) {
            fit.withhold();
        }
    }
    let Some(fit) = report.cost.as_mut().and_then(|cost| cost.fit.as_mut()) else { return };
    let stands = match fit.verdict {
        Verdict::Fits => !is_incomplete && !in_doubt.meets(Aspects::PEAK),
        Verdict::OutOfMemory if overflows => true,
        _ => !in_doubt.meets(Aspects::PEAK),
    };
    if !stands {
        fit.withhold();
    }
}
