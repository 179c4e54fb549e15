//! Whether a variable lands where its layout says.
//!
//! A placement calls every variable that no rule placed whole. The findings tell which of those never reach the mesh.

use crate::Report;
use crate::finding::{Code, Finding};
use crate::maps::{HashMap, HashSet};
use crate::model::Framework;
use crate::placement::{Dialect, Layout, Placement};

/// The words in which a report owns that its placement is not quite what the text does.
const ADMISSIONS: [&str; 4] = ["checked as if", "shown as", "shown whole", "under a different distribution"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Placed,
    /// The framework raises.
    Failed(Code),
    /// It was made outside the distribution, and stays on the first device.
    Stray,
    /// Some of the plan could not be read, and what could does not reach it.
    Unknown,
}

/// A report that has a placement.
pub(crate) struct Fates<'a> {
    pub report: &'a Report,
    pub placement: &'a Placement,
    /// By path, what the findings say of variables without a rule.
    told: HashMap<&'a str, Fate>,
    lacks_input: bool,
    /// The finding that says why a Keras model meets no distribution at all.
    undistributed: Option<&'a Finding>,
}

impl<'a> Fates<'a> {
    pub fn new(report: &'a Report) -> Option<Self> {
        let placement = report.placement.as_ref()?;
        let fate = |finding: &Finding| match finding.code {
            Code::MIXED_PLACEMENT => Some(Fate::Stray),
            Code::UNMATCHED_VARIABLE if finding.is_error() => Some(Fate::Failed(finding.code)),
            _ => None,
        };
        let (mut told, mut ruled) = (HashMap::default(), None);
        for (finding, fate) in report.all_findings().filter_map(|finding| Some((finding, fate(finding)?))) {
            let ruled: &HashSet<_> = ruled.get_or_insert_with(|| {
                placement
                    .iter()
                    .filter(|(_, placed)| placed.rule.is_some())
                    .map(|(variable, _)| &variable.path)
                    .collect()
            });
            // One that names a variable with a rule is about another plan in the same text.
            if !finding.variables.iter().any(|path| ruled.contains(path)) {
                told.extend(finding.variables.iter().map(|path| (path.as_str(), fate)));
            }
        }
        let lacks_input = report.all_findings().any(|finding| finding.code == Code::NEEDS_INPUT)
            && !matches!(placement.dialect, Dialect::Zero(_) | Dialect::Fsdp);
        let is_alone = placement.model.framework == Framework::Keras && placement.mesh.devices() == 1;
        let says_why = |finding: &&Finding| is_alone && matches!(finding.code, Code::UNUSED_PLAN | Code::IDLE_DEVICES);
        Some(Self { report, placement, told, lacks_input, undistributed: report.all_findings().find(says_why) })
    }

    pub fn of(&self, variable: usize) -> Fate {
        let placed = &self.placement.placed[variable];
        let otherwise = match self.undistributed {
            _ if self.lacks_input => Fate::Unknown,
            Some(_) => Fate::Stray,
            None => Fate::Placed,
        };
        match placed.fault {
            Some(fault) => Fate::Failed(fault.code()),
            None if placed.rule.is_some() || placed.layout != Layout::Whole => Fate::Placed,
            None => *self.told.get(self.placement.model.variables[variable].path.as_str()).unwrap_or(&otherwise),
        }
    }

    /// FSDP1 and XLA flatten many variables together, so that the share of one is only an average.
    pub fn is_averaged(&self, variable: usize) -> bool {
        self.placement.dialect == Dialect::Fsdp && matches!(self.placement.placed[variable].layout, Layout::Flat { .. })
    }

    /// Whether its partitions lie in the host's memory between uses.
    pub fn is_offloaded(&self, variable: usize) -> bool {
        self.report.cost.as_ref().is_some_and(|cost| cost.step.offload_parameters)
            && self.placement.placed[variable].layout != Layout::Whole
    }

    /// Where the placement as a whole is not quite what the text does, in the report's own words.
    pub fn caveats(&self) -> Vec<String> {
        let findings = self.report.all_findings().map(|finding| ("", &finding.message));
        let all = findings.chain(self.report.unchecked.iter().map(|item| ("not checked: ", &item.what)));
        let admitted = all.filter(|(_, text)| ADMISSIONS.iter().any(|words| text.contains(words)));
        let undistributed = self.undistributed.map(|finding| ("", &finding.message));
        admitted.chain(undistributed).map(|(opening, text)| format!("{opening}{text}.")).collect()
    }
}
