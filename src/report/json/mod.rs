//! The report as JSON. Scripts are written against it: fields may be added, but never changed.

mod cost;
mod finding;
mod placement;

use std::fmt::Write;

use serde::Serialize;

use super::{Locator, Place, Report};
use crate::Status;
use crate::basis::Origin;
use crate::help::Help;
use crate::words;

pub(crate) const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub(crate) struct Document<'a> {
    schema: u32,
    status: Status,
    verdict: String,
    assumptions: Vec<Assumption<'a>>,
    plan: Option<placement::Plan<'a>>,
    mesh: Vec<placement::Axis<'a>>,
    rules: Vec<placement::Rule<'a>>,
    parameters: Option<placement::Parameters>,
    variables: Vec<placement::Variable<'a>>,
    findings: Vec<finding::Finding<'a>>,
    ignored: Vec<finding::Finding<'a>>,
    unchecked: Vec<Unchecked<'a>>,
    memory: cost::Memory<'a>,
    communication: cost::Communication,
}

#[derive(Serialize)]
struct Assumption<'a> {
    name: &'a str,
    value: &'a str,
    source: String,
    location: Option<Place<'a>>,
}

#[derive(Serialize)]
struct Unchecked<'a> {
    what: &'a str,
    location: Option<Place<'a>>,
    /// The parts of the verdict that it leaves open.
    affects: Vec<&'static str>,
    help: Vec<String>,
}

impl<'a> Document<'a> {
    pub fn new(report: &'a Report) -> Self {
        let locator = Locator::new(&report.sources);
        let (placement, cost) = (report.placement.as_ref(), report.cost.as_ref());
        let assumptions = report.assumptions.iter().map(|assumption| Assumption {
            name: &assumption.name,
            value: &assumption.value,
            source: locator.origin(assumption.origin),
            location: match assumption.origin {
                Origin::Text(span) => locator.place(span),
                _ => None,
            },
        });
        let unchecked = report.unchecked.iter().map(|item| Unchecked {
            what: &item.what,
            location: locator.place(item.span),
            affects: report.left_open(item).names().collect(),
            help: item.help.iter().map(Help::with_flags).collect(),
        });
        Self {
            schema: SCHEMA,
            status: report.status(),
            verdict: report.verdict(),
            assumptions: assumptions.collect(),
            plan: placement.map(placement::plan),
            mesh: placement.map(placement::mesh).unwrap_or_default(),
            rules: placement.map(|placement| placement::rules(placement, &locator)).unwrap_or_default(),
            parameters: placement.map(placement::parameters),
            variables: placement.map(placement::variables).unwrap_or_default(),
            findings: report.findings.iter().map(|found| finding::Finding::of(found, &locator)).collect(),
            ignored: report.ignored.iter().map(|found| finding::Finding::of(found, &locator)).collect(),
            unchecked: unchecked.collect(),
            memory: cost.map(cost::memory).unwrap_or_default(),
            communication: cost::communication(report.traffic()),
        }
    }
}

/// JSON with a final line feed. The control codes that JSON allows in a string are escaped too, for terminals.
pub(crate) fn write(value: &impl Serialize) -> String {
    // Only a map whose keys are not strings can fail, and there is none.
    let json = serde_json::to_string_pretty(value).unwrap_or_default() + "\n";
    if json.is_ascii() && !json.contains('\u{7f}') {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && words::is_hidden(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
