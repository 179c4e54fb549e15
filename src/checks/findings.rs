//! Where the checks put what they find. A finding is graded as it comes in, and not changed afterwards.

use super::Analysis;
use crate::finding::{Code, Finding, Severity};

/// The findings of one run.
pub(crate) struct Findings<'a> {
    analysis: Analysis<'a>,
    /// Which run it is, counted as `Options::plan` counts, unless it is the one shown.
    plan: Option<usize>,
    made: Vec<Finding>,
}

impl<'a> Findings<'a> {
    pub(super) fn new(analysis: Analysis<'a>, plan: usize) -> Self {
        Self { analysis, plan: Some(plan).filter(|_| !analysis.is_main), made: Vec::new() }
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

    pub(super) fn finish(self) -> Vec<Finding> {
        self.made
    }

    /// Why an error may not happen in this run.
    fn why_uncertain(&self, finding: &Finding) -> Option<&'static str> {
        let Analysis { run, sources, .. } = self.analysis;
        if !finding.is_error() {
            None
        } else if run.is_spare && !matches!(finding.code, Code::UNKNOWN_AXIS | Code::NEEDS_INPUT) {
            Some("the script builds this plan but does not use it, so it would fail only if used")
        } else if self.analysis.placement().is_some() && finding.span.is_some_and(|span| span.is_saved_output(sources))
        {
            Some("this is the cell's saved output, which may be older than its code")
        } else {
            None
        }
    }
}
