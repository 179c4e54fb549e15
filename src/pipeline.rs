//! The stages, in order.

use crate::error::Result;
use crate::finding::{Finding, Severity};
use crate::input::Source;
use crate::maps::HashSet;
use crate::setup::Setup;
use crate::{Input, Options, Report, checkpoint, checks, cost, input, log, plan};

/// Everything but fixes, which cost several more analyses and can come later.
pub(crate) fn analyse(inputs: &[Input], options: &Options) -> Result<Report> {
    let (sources, documents) = input::read(inputs, options)?;
    let mut setup = Setup::new(options, &sources);
    setup.pins = input::pins(&documents.commands, &sources);

    let placement = plan::lower(&documents, &mut setup)?;
    if let Some(placement) = &placement {
        checks::large_replica::check(placement, &mut setup);
    }
    checkpoint::inspect(&documents.checkpoints, &documents.data, placement.as_ref().map(|p| &*p.model), &mut setup)?;
    log::diagnose(&documents.logs, placement.as_ref(), &mut setup);
    let cost = placement.as_ref().map(|placement| cost::estimate(placement, &mut setup)).transpose()?;

    let Setup { training, mut findings, assumptions, unchecked, written, steps, .. } = setup;
    if placement.is_some() {
        soften_saved_errors(&mut findings, &sources);
    }
    let mut seen = HashSet::default();
    findings.retain(|finding| {
        seen.insert((finding.code, finding.span, finding.message.clone(), finding.variables.first().cloned()))
    });
    findings.sort_by_key(|finding| (finding.severity, finding.span.is_none(), finding.span));
    Ok(Report { sources, placement, cost, training, findings, assumptions, unchecked, written, steps })
}

/// An error saved in a notebook's output may be older than its code, which we have checked for ourselves.
fn soften_saved_errors(findings: &mut [Finding], sources: &[Source]) {
    for finding in findings.iter_mut().filter(|finding| finding.is_error()) {
        if finding.span.is_some_and(|span| span.is_saved_output(sources)) {
            finding.severity = Severity::Warning;
            finding.help.push("this is the cell's saved output, which may be older than its code".into());
        }
    }
}
