//! What a report says after its findings, in a form that terminal, HTML and Markdown each lay out.

mod cost;
mod placement;

#[cfg(command_line)]
pub(super) use cost::verdict as fit;

use super::{Locator, Report};
use crate::basis::Gap;
use crate::words;

/// A table stops here. JSON is never cut short.
const MOST_ROWS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Topic {
    Rules,
    Variables,
    Devices,
    Memory,
    Communication,
    Assumptions,
    Unchecked,
}

impl Topic {
    pub fn title(self) -> &'static str {
        match self {
            Self::Rules => "Rules",
            Self::Variables => "Variables",
            Self::Devices => "Weights on each device",
            Self::Memory => "Memory on the fullest device",
            Self::Communication => "Communication in one step",
            Self::Assumptions => "Assumptions",
            Self::Unchecked => "Not checked",
        }
    }
}

pub(super) struct Section {
    pub topic: Topic,
    pub table: Option<Table>,
    /// Sentences below the table, with `backticks` around code.
    pub remarks: Vec<String>,
}

pub(super) struct Table {
    pub columns: &'static [Column],
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Copy)]
pub(super) enum Column {
    Left(&'static str),
    Right(&'static str),
}

impl Column {
    pub fn title(self) -> &'static str {
        match self {
            Self::Left(title) | Self::Right(title) => title,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tone {
    Plain,
    /// Text of the user's or of the framework's.
    Code,
    Estimate,
    Fault,
}

pub(super) struct Cell {
    pub tone: Tone,
    pub text: String,
}

impl Tone {
    /// A cell, cut short since one long name would widen every row.
    fn cell(self, text: impl ToString) -> Cell {
        const WIDEST: usize = 200;
        let mut text = text.to_string();
        if let Some((end, _)) = text.char_indices().nth(WIDEST) {
            text.replace_range(end.., "…");
        }
        Cell { tone: self, text }
    }
}

impl Section {
    fn new(topic: Topic, columns: &'static [Column], rows: impl ExactSizeIterator<Item = Vec<Cell>>) -> Self {
        let hidden = rows.len().saturating_sub(MOST_ROWS) as u64;
        let rows: Vec<_> = rows.take(MOST_ROWS).collect();
        let section = Self { topic, table: (!rows.is_empty()).then_some(Table { columns, rows }), remarks: Vec::new() };
        section.remark((hidden > 0).then(|| format!("Not shown: {}. JSON has all.", words::count(hidden, "more row"))))
    }

    fn remark(mut self, remark: impl Into<Option<String>>) -> Self {
        self.remarks.extend(remark.into());
        self
    }
}

/// The sections that have something to say, in order.
pub(super) fn all(report: &Report, locator: &Locator) -> Vec<Section> {
    let mut sections = Vec::new();
    if let Some(placement) = &report.placement {
        let folds = placement.folds();
        sections.push(placement::rules(placement, locator));
        sections.push(placement::variables(placement, &folds));
        let is_offloaded = report.cost.as_ref().is_some_and(|cost| cost.step.offload_parameters);
        let offload =
            is_offloaded.then(|| "These shards are offloaded: each lies in its device's host RAM.".to_owned());
        sections.push(placement::devices(placement, &folds).remark(offload));
    }
    if let Some(cost) = &report.cost {
        sections.extend([cost::memory(cost), cost::communication(&report.traffic())]);
    }
    sections.extend([assumptions(report, locator), unchecked(report, locator)]);
    sections.retain(|section| section.table.is_some() || !section.remarks.is_empty());
    sections
}

fn assumptions(report: &Report, locator: &Locator) -> Section {
    let rows = report.assumptions.iter().map(|assumption| {
        let source = locator.origin(assumption.origin);
        vec![Tone::Plain.cell(&assumption.name), Tone::Code.cell(&assumption.value), Tone::Plain.cell(source)]
    });
    Section::new(Topic::Assumptions, &[Column::Left("name"), Column::Left("value"), Column::Left("from")], rows)
}

pub(super) fn unchecked(report: &Report, locator: &Locator) -> Section {
    let remarks = report.unchecked.iter().map(|gap| {
        let place = locator.place(gap.span).map(|place| format!(" ({place})")).unwrap_or_default();
        let item = format!("{}{place}", gap.what);
        let more = consequences(report, gap);
        if more.is_empty() { item } else { format!("{item}. {}", more.join(" ")) }
    });
    Section { topic: Topic::Unchecked, table: None, remarks: remarks.collect() }
}

/// Sentences on what a gap keeps from being known, and on what would help. None if the verdict does without it.
pub(super) fn consequences(report: &Report, gap: &Gap) -> Vec<String> {
    let questions = words::list(report.left_open(gap).questions(), "and");
    if questions.is_empty() {
        return Vec::new();
    }
    let help = gap.help.iter().map(|help| format!("To have it checked, {}.", help.with_flags()));
    // A run that fails has its verdict.
    let is_open = report.status() != crate::Status::Failed;
    is_open.then(|| format!("So shardlens cannot tell {questions}.")).into_iter().chain(help).collect()
}

/// What was checked, in the sentences that stand for the tables.
#[cfg(command_line)]
pub(super) fn overview(report: &Report) -> Vec<String> {
    let guesses = report.assumptions.iter().filter(|assumed| assumed.origin == crate::basis::Origin::Assumed);
    let guesses = words::list(guesses.map(|it| words::code(format_args!("{}={}", it.name, it.value))), "and");
    let guesses = (!guesses.is_empty()).then(|| format!("Where the files do not say, shardlens assumed {guesses}."));
    report.placement.iter().map(placement::overview).chain(guesses).collect()
}
