//! The verdict, and all else that changes with every keystroke.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Session;
use super::refusals::Refusal;
use super::seam::Owner;
use crate::Status;
use crate::basis::{Aspects, Gap, Origin, Want};
use crate::cost::{self, Cost};
use crate::finding::{self, Code, Severity};
use crate::help;
use crate::model::torch;
use crate::placement::Placement;
use crate::report::Locator;
use crate::source::Span;
use crate::web::notebook;
use crate::words;

/// More findings than this are counted, and not listed.
pub(super) const MOST_FINDINGS: usize = 100;

/// How good the news is, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::web) enum Tone {
    Error,
    Warning,
    Note,
    Good,
}

impl Tone {
    pub fn name(self) -> &'static str {
        ["error", "warning", "note", "good"][self as usize]
    }
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::Error,
            Severity::Warning => Self::Warning,
            Severity::Note => Self::Note,
        }
    }
}

/// A run of text in the editor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Place {
    /// `None` in an earlier element, which this one continues.
    pub file: Option<usize>,
    pub range: Range<usize>,
    /// `line 7`, with the cell and the file where they are needed.
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Finding {
    pub tone: Tone,
    pub code: String,
    pub message: String,
    pub place: Option<Place>,
    pub related: Vec<(Option<Place>, String)>,
    pub variables: u64,
    pub raises: Option<String>,
    pub help: Vec<Help>,
    pub owner: Owner,
}

/// What to do about a finding, in the words of the page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Help {
    pub text: String,
    /// The option that it asks for.
    pub option: Option<String>,
    /// A value of the right form.
    pub example: Option<String>,
}

/// A file that the text names, and that is not open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Wanted {
    pub path: String,
    pub place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Unchecked {
    pub what: String,
    pub place: Option<Place>,
    /// The questions that it leaves open, if any.
    pub open: String,
    pub help: Vec<Help>,
}

/// The Hub is left out, since the summary offers it once for each model.
fn helps(helps: &[help::Help]) -> Vec<Help> {
    let reworded = helps.iter().filter_map(|help| match help {
        help::Help::Say(advice) => Some(Help { text: advice.clone(), option: None, example: None }),
        help::Help::Fetch => None,
        help::Help::Ask(ask) => {
            let example = ask.example.as_ref().map(ToString::to_string);
            let like = example.iter().map(|example| format!(", as in {}", words::code(example)));
            let rest: String = like.chain(ask.forms.map(|forms| format!(": {forms}"))).collect();
            Some(Help { text: format!("give {}{rest}", ask.what), option: Some(ask.option.to_owned()), example })
        }
    });
    reworded.collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Assumption {
    pub name: String,
    pub value: String,
    /// Where the text says so.
    pub place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Rule {
    pub place: Option<Place>,
    pub matches: u64,
}

/// The model under its plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Plan {
    pub model: String,
    pub dialect: String,
    pub devices: u64,
    pub mesh: String,
    pub variables: u64,
    pub parameters: u64,
    pub trainable: u64,
    pub bytes: u64,
    /// On the fullest device.
    pub weights: u64,
}

/// One training step on the fullest device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Step {
    pub low: u64,
    pub high: Option<u64>,
    /// What lies between the two, in words.
    pub between: String,
    pub host: Option<u64>,
    pub fit: Option<Fit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Fit {
    pub tone: Tone,
    pub verdict: String,
    pub accelerator: String,
    pub limit: u64,
    pub largest_batch: Option<u64>,
    pub longest_sequence: Option<u64>,
    pub remedy: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Summary {
    pub tone: Tone,
    pub headline: String,
    pub findings: Vec<Finding>,
    pub unlisted: u64,
    /// The first of the findings that are silenced, and how many there are.
    pub ignored: (Vec<Finding>, u64),
    pub refusals: Vec<Refusal>,
    pub assumptions: Vec<Assumption>,
    pub unchecked: Vec<Unchecked>,
    pub wanted_files: Vec<Wanted>,
    /// The ids of the models that the verdict lacks, and that the Hub may have.
    pub wanted_models: Vec<String>,
    pub rules: Vec<Rule>,
    pub plan: Option<Plan>,
    pub step: Option<Step>,
}

impl Summary {
    /// What the verdict waits for.
    pub fn requests(&self) -> impl Iterator<Item = &Help> {
        let waiting = self.findings.iter().filter(|finding| finding.code == Code::NEEDS_INPUT.to_string());
        waiting.flat_map(|finding| &finding.help).filter(|help| help.option.is_some())
    }

    pub fn assumption(&self, name: &str) -> Option<&Assumption> {
        self.assumptions.iter().find(|assumed| assumed.name.replace('-', "_") == name.replace('-', "_"))
    }
}

pub(super) fn summarise(session: &Session) -> Summary {
    let report = &session.report;
    let places = Places::new(session);
    let (tone, headline) = headline(session);
    let ignored = || report.ignored.iter().filter(|finding| session.seam.owner(report, finding) == Owner::This);
    let assumptions = report.assumptions.iter().map(|assumed| Assumption {
        name: assumed.name.clone(),
        value: assumed.value.clone(),
        place: if let Origin::Text(span) = assumed.origin { places.find(Some(span)) } else { None },
    });
    let unchecked = |gap: &Gap| {
        let open = words::list(report.left_open(gap).questions(), "and");
        let help = if open.is_empty() { Vec::new() } else { helps(&gap.help) };
        Unchecked { what: gap.what.clone(), place: places.find(gap.span), open, help }
    };
    let is_news = |gap: &&Gap| report.left_open(gap) != Aspects::NONE || !session.seam.has_said(report, gap);
    let rules = report.placement.iter().flat_map(|placement| &placement.rules);
    let (mut wanted_files, mut wanted_models) = (Vec::<Wanted>::new(), Vec::new());
    let mut helps =
        report.findings.iter().flat_map(|f| &f.help).chain(report.unchecked.iter().flat_map(|gap| &gap.help));
    let lacks_model = helps.any(|help| *help == help::Help::Fetch);
    for want in &report.wants {
        match want {
            Want::File { path, span } if wanted_files.iter().all(|known| known.path != *path) => {
                wanted_files.push(Wanted { path: path.clone(), place: places.find(Some(*span)) });
            }
            Want::Model { id, .. } if lacks_model && !torch::knows(id) && !wanted_models.contains(id) => {
                wanted_models.push(id.clone());
            }
            _ => {}
        }
    }
    Summary {
        wanted_files,
        wanted_models,
        tone,
        headline,
        findings: report.findings.iter().take(MOST_FINDINGS).map(|finding| places.finding(finding)).collect(),
        unlisted: report.findings.len().saturating_sub(MOST_FINDINGS) as u64,
        ignored: (
            ignored().take(MOST_FINDINGS).map(|finding| places.finding(finding)).collect(),
            ignored().count() as u64,
        ),
        refusals: session.refusals.clone(),
        assumptions: assumptions.collect(),
        unchecked: report.unchecked.iter().filter(is_news).map(unchecked).collect(),
        rules: rules.map(|rule| Rule { place: places.find(rule.span), matches: rule.matches }).collect(),
        plan: report.placement.as_ref().map(|placement| plan(placement, report.cost.as_ref())),
        step: report.cost.as_ref().map(step),
    }
}

fn headline(Session { report, seam, .. }: &Session) -> (Tone, String) {
    let new = || report.findings.iter().filter(|finding| seam.owner(report, finding) == Owner::This);
    let of = |severity| new().filter(move |finding| finding.severity == severity);
    let (errors, warnings) = (of(Severity::Error).count() as u64, of(Severity::Warning).count() as u64);
    // An error that is silenced, or left to an earlier element, is still there.
    let has_error = |owner| report.findings.iter().any(|it| it.is_error() && seam.owner(report, it) == owner);
    let is_unfinished = has_error(Owner::Later);
    let (clean, none) = match (has_error(Owner::Earlier), report.ignored.iter().any(finding::Finding::is_error)) {
        (true, _) => (Tone::Note, "No new errors"),
        (_, true) => (Tone::Note, "No errors except those ignored"),
        _ => (Tone::Good, "No errors found"),
    };
    match (errors, warnings) {
        (0, 0) if is_unfinished => (Tone::Note, "The plan goes on in a later block".to_owned()),
        (0, _) if report.status() == Status::Incomplete => match report.open_questions() {
            none if none.is_empty() => (Tone::Warning, "No verdict yet: something is missing".to_owned()),
            open => (Tone::Warning, format!("Incomplete: shardlens cannot tell {open}")),
        },
        (0, 0) => (clean, none.to_owned()),
        (0, _) => {
            (Tone::Warning, format!("{}, but {}", none.trim_end_matches(" found"), words::count(warnings, "warning")))
        }
        _ if of(Severity::Error).all(|finding| finding.code == Code::NEEDS_INPUT) => {
            (Tone::Error, "No verdict yet: something is missing".to_owned())
        }
        (_, 0) => (Tone::Error, format!("{} to fix", words::count(errors, "error"))),
        _ => (
            Tone::Error,
            format!("{} to fix, and {}", words::count(errors, "error"), words::count(warnings, "warning")),
        ),
    }
}

fn plan(placement: &Placement, cost: Option<&Cost>) -> Plan {
    let model = &placement.model;
    Plan {
        model: model.name.clone(),
        dialect: placement.dialect.name(),
        devices: placement.mesh.devices(),
        mesh: placement.mesh.to_string(),
        variables: model.variables.len() as u64,
        parameters: model.parameters(),
        trainable: model.trainable_parameters(),
        bytes: model.variables.iter().fold(0, |sum, variable| variable.bytes().saturating_add(sum)),
        weights: cost.map_or_else(|| placement.weights(0), |cost| cost.weights),
    }
}

fn step(cost: &Cost) -> Step {
    let Cost { range, host, .. } = cost;
    Step {
        low: range.low,
        high: range.high,
        between: range.explain(usize::MAX),
        host: *host,
        fit: cost.fit.as_ref().map(fit),
    }
}

fn fit(fit: &cost::Fit) -> Fit {
    let (tone, verdict) = match fit.verdict {
        cost::Verdict::Fits => (Tone::Good, "Fits"),
        cost::Verdict::Tight => (Tone::Warning, "May not fit"),
        cost::Verdict::OutOfMemory => (Tone::Error, "Out of memory"),
        cost::Verdict::Unknown => (Tone::Note, "Not known"),
    };
    Fit {
        tone,
        verdict: verdict.to_owned(),
        accelerator: fit.accelerator.clone(),
        limit: fit.limit,
        largest_batch: fit.largest_batch,
        longest_sequence: fit.longest_sequence,
        remedy: fit.remedy.clone(),
    }
}

/// Turns the engine's spans into places in the editor, where a notebook's cells lie differently.
struct Places<'a> {
    session: &'a Session,
    locator: Locator<'a>,
    /// For each input, the cells of its text.
    cells: Vec<Vec<Cell>>,
}

struct Cell {
    /// In the notebook that the engine was given.
    number: usize,
    /// On the line above it.
    marker: Option<usize>,
    range: Range<usize>,
}

impl<'a> Places<'a> {
    fn new(session: &'a Session) -> Self {
        let cells = |file: &usize| {
            let notebook = session.workspace.files.get(*file).filter(|file| file.is_notebook());
            let text = notebook.and_then(|file| file.text()).map_or("", |text| text);
            let cells = notebook::cells(text).into_iter().zip(notebook::sections(text));
            cells.map(|((number, range), (marker, _))| Cell { number, marker, range }).collect()
        };
        Self {
            session,
            locator: Locator::new(&session.report.sources),
            cells: session.files.iter().map(cells).collect(),
        }
    }

    fn find(&self, span: Option<Span>) -> Option<Place> {
        let (span, place) = (span?, self.locator.place(span)?);
        let (input, source) = (span.file as usize, span.source(&self.session.report.sources)?);
        let file = *self.session.files.get(input)?;
        if self.session.workspace.text(file).is_none() {
            return Some(Place {
                file: self.session.seam.own_place(file, 0).map(|(own, _)| own),
                range: 0..0,
                label: source.name.clone(),
            });
        }
        let own = |number: u32| self.cells.get(input)?.iter().find(|cell| cell.number == number as usize);
        let offset = |offset: usize| {
            let Some(cell) = source.cell(offset) else { return Some(offset) };
            let range = &own(cell.number)?.range;
            Some((range.start + offset - cell.text.start).min(range.end))
        };
        let start = offset(span.range().start)?;
        let name = (self.session.files.len() > 1).then(|| source.name.clone());
        let marker = place.cell.and_then(|number| own(number)?.marker);
        let seam = &self.session.seam;
        let line = place.line - if marker.is_some() { 0 } else { seam.lines_before(file, start) };
        let parts = [name, marker.map(|number| format!("cell {number}")), Some(format!("line {line}"))];
        let label = words::join(parts.into_iter().flatten(), ", ");
        let length = offset(span.range().end)?.saturating_sub(start);
        Some(match seam.own_place(file, start) {
            Some((file, start)) => Place { file: Some(file), range: start..start + length, label },
            None => Place { file: None, range: 0..0, label: format!("{label} of an earlier block") },
        })
    }

    fn finding(&self, finding: &finding::Finding) -> Finding {
        Finding {
            tone: finding.severity.into(),
            code: finding.code.to_string(),
            message: finding.message.clone(),
            place: self.find(finding.span),
            related: finding.related.iter().map(|(span, label)| (self.find(Some(*span)), label.clone())).collect(),
            variables: finding.variables.len() as u64,
            raises: finding.raises.clone(),
            help: helps(&finding.help),
            owner: self.session.seam.owner(&self.session.report, finding),
        }
    }
}
