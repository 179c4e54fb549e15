//! The report as GitHub-flavoured Markdown.

use super::secrets::redact;
use super::sections::{self, Column, Section, Table, Tone};
use super::{Locator, Report, escape, excerpt, wording};
use crate::finding::Finding;
use crate::words;

pub(super) fn render(report: &Report) -> String {
    titled("shardlens report", report)
}

/// The report on one of a project's runs.
#[cfg(command_line)]
pub(crate) fn of_run(name: &str, report: &Report) -> String {
    titled(&format!("shardlens report on {}", code(name)), report)
}

fn titled(title: &str, report: &Report) -> String {
    let locator = Locator::new(&report.sources);
    let mut blocks = vec![format!("## {title}"), format!("**{}**", report.verdict())];
    blocks.extend(report.findings.iter().flat_map(|found| finding(report, found, &locator)));
    blocks.extend(sections::all(report, &locator).iter().flat_map(section));
    blocks.push(format!("Checked by shardlens {}.", env!("CARGO_PKG_VERSION")));
    blocks.join("\n\n") + "\n"
}

/// A plan from the planner, with its reasons.
#[cfg_attr(not(command_line), expect(dead_code))]
pub(crate) fn suggestion(source: &str, reasons: &[String]) -> String {
    let plan = fenced(if source.starts_with('{') { "json" } else { "python" }, &escape::source(source));
    let reasons = list(reasons.iter().map(|reason| prose(reason)).collect());
    words::join(["## Suggested plan".to_owned(), plan].into_iter().chain(reasons), "\n\n") + "\n"
}

fn finding(report: &Report, finding: &Finding, locator: &Locator) -> Vec<String> {
    let mut blocks = vec![format!("### {}: `{}`", finding.severity.name(), finding.code)];
    blocks.push(match locator.place(finding.span) {
        Some(place) => format!("{}: {}", code(&place.to_string()), prose(&finding.message)),
        None => prose(&finding.message),
    });
    blocks.extend(
        excerpt::cover(report, locator, finding.span.as_slice(), 0).iter().map(|lines| fenced("text", &lines.text)),
    );

    let related = finding.related.iter().take(excerpt::MOST_SPANS);
    let mut notes: Vec<_> = related
        .filter_map(|(span, label)| Some(format!("{}: {}", code(&locator.place(*span)?.to_string()), prose(label))))
        .collect();
    notes.extend(wording::affected(finding).map(|variables| format!("Affects: {}", prose(&variables))));
    notes.extend(finding.raises.iter().map(|error| format!("Raises: {}", code(error))));
    notes.extend(wording::help(finding).map(|help| format!("Help: {}", prose(&help))));
    blocks.extend(list(notes));

    for fix in &finding.fixes {
        blocks.push(format!("Fix: {}", prose(&report.describe_fix(fix))));
        let lines = excerpt::diff(report, locator, fix).into_iter().map(|(sign, line)| format!("{sign}{line}"));
        blocks.push(fenced("diff", &words::join(lines, "\n")));
    }
    blocks
}

fn section(section: &Section) -> Vec<String> {
    let mut blocks = vec![format!("### {}", section.topic.title())];
    let remarks = section.remarks.iter().map(|remark| prose(remark));
    match &section.table {
        Some(rows) => blocks.extend([table(rows)].into_iter().chain(remarks)),
        None => blocks.extend(list(remarks.collect())),
    }
    blocks
}

fn table(table: &Table) -> String {
    let titles = table.columns.iter().map(|column| column.title().to_owned());
    let rules = table.columns.iter().map(|column| if matches!(column, Column::Right(_)) { "--:" } else { "---" });
    let rows = table.rows.iter().map(|cells| {
        row(cells.iter().map(|cell| match cell.tone {
            Tone::Plain => plain(&cell.text),
            // Renderers disagree on whether the bar of `\|` in a code span ends the cell.
            Tone::Code if cell.text.contains("\\|") => plain(&cell.text),
            Tone::Code => code(&cell.text).replace('|', "\\|"),
            Tone::Estimate => format!("*{}*", plain(&cell.text)),
            Tone::Fault => format!("**{}**", plain(&cell.text)),
        }))
    });
    words::join([row(titles), row(rules)].into_iter().chain(rows), "\n")
}

pub(crate) fn row<T: std::fmt::Display>(cells: impl IntoIterator<Item = T>) -> String {
    format!("| {} |", words::join(cells, " | "))
}

fn list(items: Vec<String>) -> Option<String> {
    (!items.is_empty()).then(|| words::join(items.iter().map(|item| format!("- {item}")), "\n"))
}

pub(crate) fn prose(message: &str) -> String {
    escape::prose(message, plain, code)
}

/// Text that no renderer takes for markup.
fn plain(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in escape::line(&redact(text)).chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '\\' | '`' | '|' | '~' | '$' | '@' => escaped.push_str(&format!("&#{};", u32::from(c))),
            '*' | '_' | '[' | ']' | '#' => escaped.extend(['\\', c]),
            c => escaped.push(c),
        }
    }
    escaped
}

/// A run of at least `least` backticks that `text` cannot close.
fn delimiter(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let (ticks, padding) = (delimiter(text, 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{padding}{}{padding}{ticks}", escape::line(&redact(text)))
}

pub(crate) fn fenced(language: &str, text: &str) -> String {
    let fence = delimiter(text, 3);
    format!("{fence}{language}\n{}\n{fence}", redact(text).trim_end_matches('\n'))
}
