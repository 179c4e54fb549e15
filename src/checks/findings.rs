//! Where the checks put what they find. A finding is graded as it comes in, and not changed afterwards.

use super::Analysis;
use crate::finding::{Code, Finding, Severity};
use crate::source::Source;

/// The findings of one run.
pub(crate) struct Findings<'a> {
    analysis: Analysis<'a>,
    /// Which run it is, counted as `Options::plan` counts, unless it is the one shown.
    plan: Option<usize>,
    made: Vec<Finding>,
    /// What a log shows of a finding, by its index.
    evidence: Vec<(usize, Finding)>,
}

impl<'a> Findings<'a> {
    pub(super) fn new(analysis: Analysis<'a>, plan: usize) -> Self {
        Self { analysis, plan: Some(plan).filter(|_| !analysis.is_main), made: Vec::new(), evidence: Vec::new() }
    }

    pub fn report(&mut self, finding: Finding) {
        let finding = match self.why_uncertain(&finding) {
            Some(reason) => Finding { severity: Severity::Warning, ..finding }.help(reason),
            None => finding,
        };
        // Its rule is not among those of the placement that is shown.
        let rule = finding.rule.filter(|_| self.plan.is_none());
        self.made.push(Finding { plan: self.plan, rule, ..finding });
    }

    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        findings.into_iter().for_each(|finding| self.report(finding));
    }

    /// What the checks before this one have found in the same run.
    pub fn earlier(&self) -> &[Finding] {
        &self.made
    }

    pub fn has_error(&self, codes: &[Code]) -> bool {
        self.made.iter().any(|finding| finding.is_error() && codes.contains(&finding.code))
    }

    /// Says that a log shows the fault of an earlier finding happening. The two are reported as one.
    pub fn bear_out(&mut self, earlier: usize, seen: Finding) {
        self.evidence.push((earlier, seen));
    }

    pub(super) fn finish(self) -> Vec<Finding> {
        let Self { analysis, made, evidence, .. } = self;
        let joined = |(index, finding)| {
            let seen = evidence.iter().filter(|(earlier, _)| *earlier == index);
            seen.fold(finding, |finding, (_, seen)| join(finding, seen, analysis.sources))
        };
        made.into_iter().enumerate().map(joined).collect()
    }

    /// Why an error may not happen in this run.
    fn why_uncertain(&self, finding: &Finding) -> Option<&'static str> {
        let Analysis { run, sources, .. } = self.analysis;
        if !finding.is_error() {
            None
        } else if run.is_spare && !matches!(finding.code, Code::UNKNOWN_AXIS | Code::NEEDS_INPUT) {
            Some("the script builds this plan but never uses it, so this would fail only if the plan were used")
        } else if run.is_hinted && finding.code != Code::NEEDS_INPUT {
            Some("this happens only if the script is started as its comment says")
        } else if self.analysis.placement().is_some() && finding.span.is_some_and(|span| span.is_saved_output(sources))
        {
            Some("this is the cell's saved output, which may be older than its code")
        } else {
            None
        }
    }
}

/// One finding for a fault that the plan predicts and a log shows.
fn join(predicted: Finding, seen: &Finding, sources: &[Source]) -> Finding {
    // A cell may have been put right since it last ran.
    let is_stale = seen.span.is_some_and(|span| span.is_saved_output(sources));
    let joined = match predicted.span {
        Some(_) => predicted.see(seen.span, "the log shows this error"),
        None => predicted.at(seen.span.filter(|_| !is_stale)),
    };
    if joined.is_error() || is_stale {
        return joined;
    }
    let help = [format!("in the log, {}", seen.message).into()].into_iter().chain(joined.help).collect();
    Finding { severity: Severity::Error, help, ..joined }
}
