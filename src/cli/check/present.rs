//! Writes what `check` found, for one run or for all of a project's.

use serde::Serialize;

use super::next;
use crate::cli::Format;
use crate::cli::output::{self, Stream};
use crate::error::{Error, Result};
use crate::finding::Severity;
use crate::report::ci::{self, Item};
use crate::report::terminal::{BOLD, Detail, GREEN, RED, Text, paint};
use crate::report::{escape, json, markdown};
use crate::{Report, Status, words};

pub(super) struct Checked {
    pub report: Report,
    /// For documentation, a sentence on how many blocks there were.
    pub tally: Option<String>,
    pub is_strict: bool,
    /// Standard output may be taken by a corrected file.
    pub stream: Stream,
}

type Run = (String, Result<Checked>);

impl Checked {
    pub fn fails(&self) -> bool {
        let Self { report, is_strict, .. } = self;
        let has_warning = report.findings.iter().any(|finding| finding.severity == Severity::Warning);
        report.has_errors() || (*is_strict && (has_warning || report.status() != Status::Passed))
    }

    fn to_terminal(&self, detail: Detail) -> String {
        let (steps, width) = (&next::steps(self, detail), output::width());
        self.report.to_terminal(&Text { detail, width, remark: self.tally.as_deref(), steps })
    }
}

pub(super) fn one(checked: &Checked, format: Format, detail: Detail) -> Result<()> {
    let Checked { report, stream, tally, .. } = checked;
    let summary = || words::join([&report.verdict()].into_iter().chain(tally), " ");
    let text = match format {
        Format::Text => return output::write_styled(*stream, &checked.to_terminal(detail)),
        Format::Json => report.to_json(),
        Format::Html => report.to_html(),
        Format::Markdown => report.to_markdown(),
        Format::Notebook => crate::report::notebook::render(report),
        Format::Concise | Format::Github | Format::Sarif => listed(&ci::items(report, None), &[], &summary(), format),
    };
    output::write(*stream, text)
}

fn listed(items: &[Item], refusals: &[String], summary: &str, format: Format) -> String {
    let line = match format {
        Format::Sarif => return ci::sarif(items, refusals, &std::env::current_dir().unwrap_or_default()),
        Format::Github => ci::github,
        _ => ci::concise,
    };
    items.iter().map(line).chain([escape::line(summary).into_owned()]).map(|line| line + "\n").collect()
}

pub(super) fn refusal(name: &str, error: &Error) -> String {
    format!("the run {} could not be checked: {error}", words::code(name))
}

/// Asked before any file is fixed.
pub(super) fn allow_all(format: Format) -> Result<()> {
    let refusal = || Error::new("`--format html` shows one run: choose it with `--run`");
    if matches!(format, Format::Html | Format::Notebook) { Err(refusal()) } else { Ok(()) }
}

pub(super) fn all(runs: &[Run], format: Format, detail: Detail) -> Result<()> {
    let checked = || runs.iter().filter_map(|(name, checked)| Some((name.as_str(), checked.as_ref().ok()?)));
    let text = match format {
        Format::Text => {
            let detail = if detail == Detail::Usual { Detail::Brief } else { detail };
            let each = checked()
                .map(|(name, it)| format!("{}\n{}\n", paint(BOLD, &format!("[{name}]")), it.to_terminal(detail)));
            let has_failed = runs.iter().any(|(_, checked)| checked.as_ref().map_or(true, Checked::fails));
            let end =
                crate::report::terminal::paragraph(if has_failed { RED } else { GREEN }, &tally(runs), output::width());
            return output::write_styled(Stream::Output, &each.chain([end]).collect::<String>());
        }
        Format::Json => json::write(&Document::new(runs)),
        Format::Markdown | Format::Html | Format::Notebook => {
            let each = checked().map(|(name, checked)| markdown::of_run(name, &checked.report));
            words::join(each, "\n")
        }
        Format::Concise | Format::Github | Format::Sarif => {
            let items: Vec<_> = checked().flat_map(|(name, checked)| ci::items(&checked.report, Some(name))).collect();
            let refusals = runs.iter().filter_map(|(name, checked)| Some(refusal(name, checked.as_ref().err()?)));
            listed(&items, &refusals.collect::<Vec<_>>(), &tally(runs), format)
        }
    };
    output::write(Stream::Output, text)
}

/// "Checked 3 runs: 2 passed and 1 failed (`big`)."
fn tally(runs: &[Run]) -> String {
    const OUTCOMES: [&str; 4] = ["passed", "incomplete", "failed", "could not be checked"];
    let outcome = |checked: &Result<Checked>| match checked {
        Err(_) => 3,
        Ok(checked) if checked.report.status() == Status::Incomplete => 1,
        Ok(checked) if checked.fails() => 2,
        Ok(_) => 0,
    };
    let groups = OUTCOMES.iter().enumerate().filter_map(|(index, said)| {
        let names: Vec<_> =
            runs.iter().filter(|(_, it)| outcome(it) == index).map(|(name, _)| words::code(name)).collect();
        let which = if index == 0 { String::new() } else { format!(" ({})", names.join(", ")) };
        (!names.is_empty()).then(|| format!("{} {said}{which}", names.len()))
    });
    format!("Checked {}: {}.", words::count(runs.len() as u64, "run"), words::list(groups, "and"))
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    /// The worst of the runs.
    status: Status,
    verdict: String,
    runs: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    /// Why it could not be checked.
    error: Option<String>,
    #[serde(flatten)]
    report: Option<json::Document<'a>>,
}

impl<'a> Document<'a> {
    fn new(runs: &'a [Run]) -> Self {
        let statuses = || runs.iter().map(|(_, it)| it.as_ref().map_or(Status::Incomplete, |it| it.report.status()));
        let worst = [Status::Failed, Status::Incomplete].into_iter().find(|worst| statuses().any(|it| it == *worst));
        let entry = |(name, checked): &'a Run| Entry {
            name,
            error: checked.as_ref().err().map(Error::to_string),
            report: checked.as_ref().ok().map(|checked| json::Document::new(&checked.report)),
        };
        let (status, verdict) = (worst.unwrap_or(Status::Passed), tally(runs));
        Self { schema: json::SCHEMA, status, verdict, runs: runs.iter().map(entry).collect() }
    }
}
