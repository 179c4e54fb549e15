//! When two checks say the same.

use std::sync::Arc;

use super::{BLANK, unnumbered};
use crate::Report;
use crate::Status;
use crate::basis::Assumption;
use crate::cost::Cost;
use crate::error::Error;
use crate::finding::{Code, Severity};
use crate::help::Help;
use crate::model::Model;
use crate::placement::{Mesh, Placed};

/// A report, or a refusal, without its places in the text, which move as lines go.
pub(crate) struct Verdict {
    /// `None` for a refusal.
    outcome: Option<Outcome>,
    model: Option<Arc<Model>>,
    wording: Vec<String>,
}

/// All that must be equal. Whatever a report gains that users act on belongs here.
#[derive(PartialEq)]
struct Outcome {
    status: Status,
    /// With the variables of each, and the number of cures that it proposes.
    findings: Vec<(Code, Severity, Vec<String>, usize)>,
    ignored: Vec<Code>,
    assumptions: Vec<(String, String)>,
    rules: Vec<(String, String)>,
    placement: Option<(Mesh, Vec<Placed>)>,
    cost: Option<Cost>,
}

impl Verdict {
    pub fn of(checked: Result<&Report, &Error>) -> Self {
        let report = match checked {
            Ok(report) => report,
            Err(refusal) => return Self { outcome: None, model: None, wording: vec![refusal.to_string()] },
        };
        let (placement, findings) = (report.placement.as_ref(), report.findings.iter());
        let rules = placement.iter().flat_map(|placement| &placement.rules);
        let assumptions = report.assumptions.iter().filter(|assumed| !is_setting(assumed));
        let outcome = Outcome {
            status: report.status(),
            findings: findings.map(|f| (f.code, f.severity, f.variables.clone(), f.proposals.len())).collect(),
            ignored: report.ignored.iter().map(|finding| finding.code).collect(),
            assumptions: assumptions.map(|assumed| (assumed.name.clone(), assumed.value.clone())).collect(),
            rules: rules.map(|rule| (rule.key.clone(), rule.value.clone())).collect(),
            placement: placement.map(|placement| (placement.mesh.clone(), placement.placed.clone())),
            cost: report.cost.clone(),
        };
        let model = placement.map(|placement| placement.model.clone());
        Self { outcome: Some(outcome), model, wording: wording(report).collect() }
    }

    /// Whether `blanked`, the verdict on less of the text, is this one. Its messages may quote blanks.
    pub fn survives_in(&self, blanked: &Self) -> bool {
        self.outcome == blanked.outcome
            && self.model.as_ref().map(|model| &model.variables) == blanked.model.as_ref().map(|model| &model.variables)
            && self.wording.len() == blanked.wording.len()
            && self.wording.iter().zip(&blanked.wording).all(|(whole, blanked)| reads_alike(whole, blanked))
    }
}

/// An environment variable or argument, which a report lists because it was read, whether or not it matters.
pub(super) fn is_setting(assumed: &Assumption) -> bool {
    assumed.name.starts_with(['$', '-'])
}

/// Every sentence of a report that may quote the user's text.
pub(super) fn wording(report: &Report) -> impl Iterator<Item = String> {
    let findings = report.findings.iter().flat_map(|finding| {
        let labels = finding.related.iter().map(|(_, label)| label);
        let said = [&finding.message].into_iter().chain(&finding.raises).chain(labels).cloned();
        said.chain(finding.help.iter().map(Help::with_flags))
    });
    findings.chain(report.unchecked.iter().map(|item| item.what.clone()))
}

fn reads_alike(whole: &str, blanked: &str) -> bool {
    if whole == blanked {
        return true;
    }
    let (whole, blanked) = (without_places(whole), without_places(&unnumbered(blanked)));
    let Some((opening, others)) = blanked.split_once(BLANK) else { return whole == blanked };
    // A quotation that was cut short ends elsewhere once its length has changed.
    if whole.contains('…') || blanked.contains('…') {
        return whole.starts_with(opening);
    }
    let after = |rest: &str, part: &str| rest.find(part).map(|at| at + part.len());
    whole.starts_with(opening)
        && others.split(BLANK).try_fold(opening.len(), |at, part| Some(at + after(&whole[at..], part)?)).is_some()
}

/// A sentence without the numbers in "line 7" and "column 3".
fn without_places(sentence: &str) -> String {
    let mut last = "";
    let word = |word| match std::mem::replace(&mut last, word).trim_start_matches('(') {
        "line " | "column " => str::trim_start_matches(word, |c: char| c.is_ascii_digit()),
        _ => word,
    };
    sentence.split_inclusive(' ').map(word).collect()
}
