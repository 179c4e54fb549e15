//! The report as one static page, with no script and no outside request.

use super::charts::{self, Chart};
use super::escape;
use super::excerpt::{self, Excerpt};
use super::secrets::redact;
use super::sections::{self, Column, Section, Table, Tone};
use super::{Locator, Report, wording};
use crate::Status;
use crate::finding::{Finding, Fix};
use crate::words;

const STYLES: &str = include_str!("html.css");

pub(super) fn render(report: &Report) -> String {
    page(&report.verdict(), tone(report), &body(report))
}

/// The class that colours the verdict.
pub(super) fn tone(report: &Report) -> &'static str {
    match report.status() {
        Status::Passed => "clean",
        Status::Failed => "error",
        Status::Incomplete => "warning",
    }
}

pub(crate) fn body(report: &Report) -> String {
    let locator = Locator::new(&report.sources);
    let findings: String = report.findings.iter().map(|found| finding(report, found, &locator, "h2")).collect();
    let sections: String = sections::all(report, &locator).iter().map(section).collect();
    findings + &figures(report) + &sections
}

/// A plan from the planner, with its reasons.
#[cfg_attr(not(command_line), expect(dead_code))]
pub(crate) fn suggestion(source: &str, reasons: &[String]) -> String {
    page("Suggested plan", "note", &format!("<pre>{}</pre>\n{}", text(source), list(reasons)))
}

pub(crate) fn page(title: &str, class: &str, body: &str) -> String {
    let title = text(title);
    let version = env!("CARGO_PKG_VERSION");
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>shardlens: {title}</title>
<style>
{STYLES}</style>
</head>
<body>
<main>
<h1 class="{class}">{title}</h1>
{body}</main>
<footer>Made by shardlens {version}.</footer>
</body>
</html>
"#
    )
}

/// `heading` is the element that holds its severity and code.
pub(super) fn finding(report: &Report, finding: &Finding, locator: &Locator, heading: &str) -> String {
    let severity = finding.severity.name();
    let mut parts = vec![
        format!("<{heading}>{severity} <code>{}</code></{heading}>", finding.code),
        format!("<p>{}</p>", prose(&finding.message)),
    ];
    parts.extend(
        locator.place(finding.span).map(|place| format!("<p class=\"place\">{}</p>", text(&place.to_string()))),
    );
    parts.extend(excerpt::cover(report, locator, finding.span.as_slice(), 0).iter().map(marked));

    let related = finding.related.iter().take(excerpt::MOST_SPANS);
    let mut notes: Vec<_> =
        related.filter_map(|(span, label)| Some((text(&locator.place(*span)?.to_string()), prose(label)))).collect();
    notes.extend(wording::affected(finding).map(|variables| ("Affects".to_owned(), prose(&variables))));
    notes.extend(finding.raises.iter().map(|error| ("Raises".to_owned(), code(error))));
    notes.extend(finding.help.iter().map(|help| ("Help".to_owned(), prose(&help.with_flags()))));
    notes.extend(
        finding
            .fixes
            .iter()
            .map(|fix| ("Fix".to_owned(), prose(&report.describe_fix(fix)) + &diff(report, fix, locator))),
    );
    if !notes.is_empty() {
        let notes = notes.iter().map(|(name, note)| format!("<dt>{name}</dt><dd>{note}</dd>"));
        parts.push(format!("<dl>\n{}\n</dl>", words::join(notes, "\n")));
    }
    format!("<article class=\"{severity}\">\n{}\n</article>\n", parts.join("\n"))
}

fn marked(excerpt: &Excerpt) -> String {
    let range = excerpt.marks.first().map_or(0..0, |(_, range)| range.clone());
    let [before, marked, after] =
        [0..range.start, range.clone(), range.end..excerpt.text.len()].map(|part| text(&excerpt.text[part]));
    format!("<pre>{before}<mark>{marked}</mark>{after}</pre>")
}

fn diff(report: &Report, fix: &Fix, locator: &Locator) -> String {
    let lines = excerpt::diff(report, locator, fix).into_iter().map(|(sign, line)| match sign {
        '-' => format!("<del>- {}</del>", text(&line)),
        '+' => format!("<ins>+ {}</ins>", text(&line)),
        _ => format!("  {}", text(&line)),
    });
    format!("<pre>{}</pre>", words::join(lines, "\n"))
}

pub(crate) fn figure(chart: &Chart) -> String {
    format!("<figure><figcaption>{}</figcaption>\n{}</figure>\n", chart.title, chart.svg)
}

fn figures(report: &Report) -> String {
    format!(
        "<div class=\"figures\">\n{}</div>\n",
        charts::all(report, &report.traffic()).iter().map(figure).collect::<String>()
    )
}

fn section(section: &Section) -> String {
    let title = section.topic.title();
    format!("<section>\n<h2>{title}</h2>\n{}</section>\n", content(section))
}

/// A section without its title.
pub(super) fn content(section: &Section) -> String {
    match &section.table {
        Some(rows) => table(rows, section.topic.title()) + &each("p", &section.remarks),
        None => list(&section.remarks),
    }
}

fn table(table: &Table, title: &str) -> String {
    let class = |column: &Column| if matches!(column, Column::Right(_)) { " class=\"number\"" } else { "" };
    let head: String = table
        .columns
        .iter()
        .map(|column| format!("<th scope=\"col\"{}>{}</th>", class(column), column.title()))
        .collect();
    let rows = table.rows.iter().map(|row| {
        let cells = row.iter().zip(table.columns).map(|(cell, column)| {
            let content = match cell.tone {
                Tone::Plain => text(&cell.text),
                Tone::Code => code(&cell.text),
                Tone::Estimate => format!("<em>{}</em>", text(&cell.text)),
                Tone::Fault => format!("<strong>{}</strong>", text(&cell.text)),
            };
            format!("<td{}>{content}</td>", class(column))
        });
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    });
    format!(
        "<div class=\"scroll\" role=\"region\" aria-label=\"{title}\" tabindex=\"0\"><table>\n\
         <thead><tr>{head}</tr></thead>\n<tbody>\n{}</tbody>\n</table></div>\n",
        rows.collect::<String>()
    )
}

pub(crate) fn list(sentences: &[String]) -> String {
    format!("<ul>\n{}</ul>\n", each("li", sentences))
}

fn each(tag: &str, sentences: &[String]) -> String {
    sentences.iter().map(|sentence| format!("<{tag}>{}</{tag}>\n", prose(sentence))).collect()
}

pub(crate) fn text(content: &str) -> String {
    escape::html(&redact(content))
}

fn prose(message: &str) -> String {
    escape::prose(message, text, code)
}

fn code(content: &str) -> String {
    format!("<code>{}</code>", text(content))
}
