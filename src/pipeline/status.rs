//! Whether a run passed, failed, or could not be judged in full.

use serde::Serialize;

use super::Report;
use crate::basis::{Aspects, Gap};
use crate::finding::{Code, Finding};

/// The outcome of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// All that bears on the plan was understood, and there is no error.
    Passed,
    /// The framework would raise, compute a wrong result or lose data.
    Failed,
    /// An input is needed, or something that bears on the verdict was not understood.
    Incomplete,
}

impl Report {
    pub fn status(&self) -> Status {
        if self.findings.iter().any(|finding| finding.is_error() && finding.code != Code::NEEDS_INPUT) {
            Status::Failed
        } else if !self.is_complete() {
            Status::Incomplete
        } else {
            Status::Passed
        }
    }

    /// Whether every check could run. To silence a request for input does not answer it.
    pub(super) fn is_complete(&self) -> bool {
        let stops = |finding: &Finding| [Code::NEEDS_INPUT, Code::SYNTAX_ERROR].contains(&finding.code);
        !self.all_findings().any(|finding| finding.is_error() && stops(finding)) && self.open_gaps().next().is_none()
    }

    /// The parts of the verdict that a gap leaves open. Memory is a part only beside an accelerator.
    pub(crate) fn left_open(&self, gap: &Gap) -> Aspects {
        let has_accelerator = self.cost.as_ref().is_some_and(|cost| cost.fit.is_some());
        if has_accelerator || gap.affects != Aspects::MEMORY { gap.affects } else { Aspects::NONE }
    }

    /// The gaps that keep the verdict from being complete.
    pub(crate) fn open_gaps(&self) -> impl Iterator<Item = &Gap> {
        self.unchecked.iter().filter(|gap| self.left_open(gap) != Aspects::NONE)
    }
}
