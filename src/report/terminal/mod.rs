//! The report for a terminal. Its colour codes are the only ones in it, and are stripped on the way to a pipe.

mod finding;
mod table;
mod wrap;

use clap::builder::styling::{AnsiColor, Style};

use super::sections::{self, Table};
use super::{Locator, Report, escape};
use crate::Status;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::BrightRed.on_default().bold();
pub(crate) const YELLOW: Style = AnsiColor::BrightYellow.on_default().bold();
pub(crate) const GREEN: Style = AnsiColor::BrightGreen.on_default().bold();

/// How much is said beside the verdict, the fit, the findings and what was not checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    Brief,
    /// What was checked, in a few sentences.
    Usual,
    /// The tables.
    Everything,
}

/// How to write a report.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub detail: Detail,
    /// The columns that sentences are wrapped to. Tables keep their own width.
    pub width: usize,
    /// A sentence to stand under the verdict.
    pub remark: Option<&'a str>,
    /// What to do next.
    pub steps: &'a [String],
}

impl Text<'_> {
    /// For a command that goes on to say more.
    #[cfg(feature = "native")]
    pub fn brief(width: usize) -> Self {
        Self { detail: Detail::Brief, width, remark: None, steps: &[] }
    }
}

/// `text` on one line, in a style.
pub(crate) fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", escape::line(text))
}

/// `text` in a style, on as many lines as it needs.
pub(crate) fn paragraph(style: Style, text: &str, width: usize) -> String {
    wrap::lines(&escape::line(text), width).iter().map(|line| paint(style, line) + "\n").collect()
}

impl Report {
    pub(crate) fn to_terminal(&self, text: &Text) -> String {
        let (Text { detail, width, remark, steps }, locator) = (*text, Locator::new(&self.sources));
        let style = match self.status() {
            Status::Passed => GREEN,
            Status::Failed => RED,
            Status::Incomplete => YELLOW,
        };
        let plain = |sentence: String| paragraph(Style::new(), &sentence, width);
        let opening = remark.map(str::to_owned).into_iter().chain(self.cost.as_ref().map(sections::fit)).map(plain);
        let mut blocks = vec![paragraph(style, &self.verdict(), width) + &opening.collect::<String>()];
        if detail == Detail::Usual {
            blocks.push(sections::overview(self).into_iter().map(plain).collect());
        }
        blocks.extend(self.findings.iter().map(|found| finding::render(self, found, &locator, width)));
        let sections = match detail {
            Detail::Everything => sections::all(self, &locator),
            Detail::Brief | Detail::Usual => vec![sections::unchecked(self, &locator)],
        };
        blocks.extend(sections.iter().map(|it| section(it.topic.title(), it.table.as_ref(), &it.remarks, width)));
        // The tables have pushed the verdict off the screen.
        if detail == Detail::Everything && self.placement.is_some() {
            blocks.push(paragraph(style, &self.verdict(), width));
        }
        blocks.push(section("Next", None, steps, width));
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n")
    }
}

/// Empty if it has nothing to say.
fn section(title: &str, table: Option<&Table>, remarks: &[String], width: usize) -> String {
    let (bullet, indent) = if table.is_some() { ("", "") } else { ("- ", "  ") };
    let remarks = remarks.iter().flat_map(|remark| {
        let lines = wrap::lines(&escape::line(remark), width.saturating_sub(2 + indent.len()));
        lines.into_iter().enumerate().map(|(index, line)| format!("{}{line}", if index == 0 { bullet } else { indent }))
    });
    let body: String =
        table.into_iter().flat_map(table::lines).chain(remarks).map(|line| format!("  {line}\n")).collect();
    if body.is_empty() { body } else { paint(BOLD, title) + "\n" + &body }
}
