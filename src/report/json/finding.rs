//! Findings and their fixes, as JSON.

use serde::Serialize;

use crate::finding::{self, Code, Safety, Severity};
use crate::help::Help;
use crate::report::{Locator, Place, secrets};

#[derive(Serialize)]
pub(super) struct Finding<'a> {
    code: Code,
    severity: Severity,
    message: &'a str,
    location: Option<Place<'a>>,
    related: Vec<Related<'a>>,
    rule: Option<usize>,
    raises: Option<&'a str>,
    help: Vec<String>,
    variables: &'a [String],
    fixes: Vec<Fix<'a>>,
}

#[derive(Serialize)]
struct Related<'a> {
    label: &'a str,
    location: Option<Place<'a>>,
}

#[derive(Serialize)]
struct Fix<'a> {
    title: &'a str,
    safety: Safety,
    weights: Option<u64>,
    edits: Vec<Edit<'a>>,
    /// Its edits are left out, since they would move what looks like a secret. Like a patch, edits are never blanked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    withheld: bool,
}

#[derive(Serialize)]
struct Edit<'a> {
    location: Option<Place<'a>>,
    text: &'a str,
}

impl<'a> Finding<'a> {
    pub fn of(finding: &'a finding::Finding, locator: &Locator<'a>) -> Self {
        let related = finding.related.iter().map(|(span, label)| Related { label, location: locator.place(*span) });
        Self {
            code: finding.code,
            severity: finding.severity,
            message: &finding.message,
            location: locator.place(finding.span),
            related: related.collect(),
            rule: finding.rule,
            raises: finding.raises.as_deref(),
            help: finding.help.iter().map(Help::with_flags).collect(),
            variables: &finding.variables,
            fixes: finding.fixes.iter().map(|fix| Fix::new(fix, locator)).collect(),
        }
    }
}

impl<'a> Fix<'a> {
    fn new(fix: &'a finding::Fix, locator: &Locator<'a>) -> Self {
        let withheld = secrets::moves_secret(fix);
        let edits = fix
            .edits
            .iter()
            .filter(|_| !withheld)
            .map(|edit| Edit { location: locator.place(edit.span), text: &edit.text });
        Self { title: &fix.title, safety: fix.safety, weights: fix.weights, edits: edits.collect(), withheld }
    }
}
