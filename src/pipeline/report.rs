//! The result of a check.

use crate::basis::{Assumption, Gap, Want};
use crate::cost::Cost;
use crate::cost::communication::Traffic;
use crate::finding::Finding;
use crate::placement::Placement;
use crate::source::{Source, Span};

/// Everything that a check found.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// One for each input, in order.
    pub(crate) sources: Vec<Source>,
    /// `None` when there is no model: a log or checkpoint alone, or a plan that names none.
    pub(crate) placement: Option<Placement>,
    pub(crate) cost: Option<Cost>,

    /// The worst first, then in the order of the text.
    pub(crate) findings: Vec<Finding>,
    /// Those that a comment or an option silences.
    pub(crate) ignored: Vec<Finding>,
    pub(crate) assumptions: Vec<Assumption>,
    pub(crate) unchecked: Vec<Gap>,
    /// What a front end could get to make the verdict better.
    pub(crate) wants: Vec<Want>,
    /// For each rule of a Keras or JAX placement, where its parts are written.
    pub(crate) written: Vec<crate::placement::spec::Written>,
    /// The steps that evaluating the scripts took, which tells what checking them again would cost.
    pub(crate) steps: u64,
    /// The text that excerpts blank, rising. `privacy::conceal` fills it in, before a report is shown.
    pub(crate) hidden: Vec<Span>,
}

impl Report {
    /// Whether any finding is an error.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }

    /// With those that are silenced.
    pub(crate) fn all_findings(&self) -> impl Iterator<Item = &Finding> + Clone {
        self.findings.iter().chain(&self.ignored)
    }

    pub(super) fn sort_findings(&mut self) {
        self.findings.sort_by_key(|finding| (finding.severity, finding.span.is_none(), finding.span));
    }

    /// The communication of one step.
    pub(crate) fn traffic(&self) -> Vec<Traffic> {
        self.cost.iter().zip(&self.placement).flat_map(|(cost, placement)| cost.traffic(placement)).collect()
    }
}
