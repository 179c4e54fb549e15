//! The workers' side: runs the engine, and turns its report into just what a component shows.

pub(super) mod compare;
pub(super) mod fixes;
pub(super) mod links;
pub(super) mod names;
pub(super) mod plans;
pub(super) mod proof;
pub(super) mod refusals;
pub(super) mod seam;
pub(super) mod summary;
pub(super) mod table;

use std::cell::Cell;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::share;
use super::workspace::{Content, Workspace};
use crate::checks::{MANUAL, needs_input};
use crate::cost::communication;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::model::{keras, torch};
use crate::report::{charts, privacy};
use crate::{Input, Options, Report, advice, parts, pipeline, words};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Format {
    Json,
    Html,
    Markdown,
}

/// What is shown of a step apart from its memory, which the summary has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Charts {
    /// Bytes that each device sends.
    pub sent: u64,
    /// Titles and SVG.
    pub figures: Vec<(String, String)>,
}

/// Each comment names the type of the answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Question {
    /// [`summary::Summary`]
    Summary,
    /// [`table::Page`]: these rows, and the row to picture.
    Table(table::Query, Range<usize>, Option<usize>),
    /// [`links::Link`]
    Link(links::Subject),
    /// [`names::Names`]
    Names,
    /// [`Charts`]
    Charts,
    /// [`fixes::Offers`]
    Fixes,
    /// [`compare::Comparison`] for the one of these pairs that bears most on the findings.
    Compare(Vec<compare::Pair>),
    /// [`plans::Suggestion`]
    Suggest(plans::Request),
    /// [`plans::Map`], of all hardware or only of the user's own.
    Explore { own: bool },
    /// [`share::Link`]
    Share { trimmed: bool },
    /// `String`
    Export(Format),
    /// `Vec<(String, Option<u64>)>`: KerasHub presets with their parameter counts, then Hub ids.
    Models,
    /// `Option<String>`: the manual's page for this code.
    Manual(String),
    /// `Option<String>`: what the small experiment would do, if there is anything to run.
    Experiment,
    /// [`proof::Proof`]
    Prove,
}

impl Question {
    /// The worker that it goes to. Nothing holds up the verdict, and an experiment holds up nothing.
    pub fn lane(&self) -> usize {
        match self {
            Self::Summary | Self::Table(..) | Self::Link(_) | Self::Charts => 0,
            Self::Prove => 2,
            _ => 1,
        }
    }

    /// The part that is sure to be needed. Loading it first spares the worker a new start.
    pub fn part(&self) -> Option<&'static str> {
        match self {
            Self::Summary | Self::Table(..) | Self::Link(_) | Self::Names | Self::Models => None,
            Self::Manual(_) => Some("manual"),
            Self::Prove => Some("experiment"),
            _ => Some("advice"),
        }
    }

    /// Milliseconds to wait before asking, in case the user types on.
    pub fn delay(&self) -> u32 {
        match self {
            Self::Fixes | Self::Experiment => 350,
            Self::Share { .. } => 150,
            _ => 0,
        }
    }
}

type Stage = fn(&mut Report, &[Input], &Options);

/// A workspace and its report.
pub(super) struct Session {
    workspace: Workspace,
    /// For each input, its file in the workspace.
    files: Vec<usize>,
    inputs: Vec<Input>,
    options: Options,
    pub report: Report,
    /// The values in the form that the report does without.
    refusals: Vec<refusals::Refusal>,
    /// The table's last order, so that scrolling costs nothing.
    order: Option<table::Order>,
    seam: seam::Seam,
}

impl Session {
    pub fn new(workspace: Workspace) -> Result<Self> {
        let whole = workspace.whole();
        Ok(Self { seam: seam::Seam::of(&workspace, &whole), ..Self::alone(whole)? })
    }

    /// Of a workspace that continues no other.
    fn alone(workspace: Workspace) -> Result<Self> {
        refusals::session(workspace)
    }

    /// With every option as it stands.
    fn exact(workspace: Workspace) -> Result<Self> {
        let (files, inputs) = workspace.inputs();
        let (options, absences) = (workspace.parsed_options()?, absences(&workspace));
        let mut report = match absences.first() {
            Some(absence) if inputs.is_empty() && options.model.is_none() => return Err(Error::new(&absence.message)),
            _ => pipeline::analyse(&inputs, &options)?,
        };
        report.findings.splice(0..0, absences);
        Ok(Self {
            workspace,
            files,
            inputs,
            options,
            report,
            refusals: Vec::new(),
            order: None,
            seam: seam::Seam::default(),
        })
    }

    fn with_fixes(&self) -> Report {
        self.finished(&[advice::fixes::attach])
    }

    /// The report after further stages, which see only what the engine itself found.
    fn finished(&self, stages: &[Stage]) -> Report {
        let mut report = self.report.clone();
        let absences: Vec<_> = report.findings.drain(..absences(&self.workspace).len()).collect();
        stages.iter().for_each(|stage| stage(&mut report, &self.inputs, &self.options));
        report.findings.splice(0..0, absences);
        report
    }

    fn charts(&self) -> Charts {
        let traffic = self.report.traffic();
        let figures = charts::all(&self.report, &traffic).into_iter().map(|chart| (chart.title.to_owned(), chart.svg));
        Charts { sent: communication::total(&traffic), figures: figures.collect() }
    }

    fn export(&self, format: Format) -> String {
        let report = self.finished(&[advice::fixes::attach, privacy::conceal]);
        match format {
            Format::Json => report.to_json(),
            Format::Html => report.to_html(),
            Format::Markdown => report.to_markdown(),
        }
    }
}

/// A finding for each file that is not there, since no verdict is whole without it.
fn absences(workspace: &Workspace) -> Vec<Finding> {
    let findings = workspace.files.iter().filter_map(|file| {
        let Content::Absent(reason) = &file.content else { return None };
        let message = format!("{} was not checked: {reason}", words::code(&file.name));
        Some(needs_input::missing(message, "open the file again, or remove its tab"))
    });
    findings.collect()
}

/// What a worker keeps between questions.
#[derive(Default)]
struct Memory {
    workspace: Workspace,
    session: Option<Result<Session>>,
    outdated: Option<Result<Session>>,
}

impl Memory {
    fn session(&mut self) -> Result<&mut Session> {
        let session = self.session.get_or_insert_with(|| Session::new(self.workspace.clone()));
        session.as_mut().map_err(|error| error.clone())
    }

    fn answer(&mut self, question: Question, progress: &mut dyn FnMut(usize, usize)) -> Result<Vec<u8>> {
        match question {
            Question::Summary => encode(summary::summarise(self.session()?)),
            Question::Table(query, rows, cursor) => encode(table::page(self.session()?, query, rows, cursor)),
            Question::Link(subject) => encode(links::explain(&self.session()?.report, &subject)),
            Question::Names => encode(names::names(&self.session()?.report)),
            Question::Charts => parts::advice(|| encode(self.session()?.charts())),
            Question::Fixes => parts::advice(|| encode(fixes::offers(self.session()?))),
            Question::Compare(pairs) => parts::advice(|| encode(compare::most_telling(self.session()?, pairs)?)),
            Question::Suggest(request) => parts::advice(|| encode(plans::suggest(self.session()?, request)?)),
            Question::Explore { own } => parts::advice(|| encode(plans::explore(self.session()?, own)?)),
            Question::Share { trimmed } => parts::advice(|| encode(share::make(&self.workspace.whole(), trimmed)?)),
            Question::Export(format) => parts::advice(|| encode(self.session()?.export(format))),
            Question::Experiment => parts::advice(|| encode(proof::offer(self.session()?))),
            Question::Prove => parts::experiment(|| encode(proof::prove(self.session()?, progress)?)),
            Question::Manual(code) => encode(MANUAL.iter().find(|(known, _)| *known == code).map(|(_, page)| page)),
            Question::Models => {
                let presets = keras::presets().into_iter().map(|(name, parameters)| (name, Some(parameters)));
                encode(presets.chain(torch::hub_ids().into_iter().map(|id| (id, None))).collect::<Vec<_>>())
            }
        }
    }
}

fn encode(answer: impl Serialize) -> Result<Vec<u8>> {
    postcard::to_extend(&Ok::<_, ()>(answer), Vec::new()).map_err(|error| Error::new(error.to_string()))
}

thread_local! {
    /// Taken out while in use, so that a panic leaves nothing half changed behind.
    static MEMORY: Cell<Option<Memory>> = const { Cell::new(None) };
}

/// Answers a question, which comes with its workspace whenever that has changed.
pub(super) fn respond(request: &[u8], progress: &mut dyn FnMut(usize, usize)) -> Vec<u8> {
    let Ok((workspace, question)) = postcard::from_bytes::<(Option<Workspace>, Question)>(request) else {
        return Vec::new();
    };
    let mut memory = MEMORY.take().unwrap_or_default();
    // Freeing a large report takes a while, so it waits for a question that is not about the verdict.
    memory.outdated = workspace.and_then(|workspace| {
        memory.workspace = workspace;
        memory.session.take()
    });
    let answer = memory.answer(question, progress);
    MEMORY.set(Some(memory));
    answer.unwrap_or_else(|error| postcard::to_extend(&Err::<(), _>(error.to_string()), Vec::new()).unwrap_or_default())
}
