//! The report as a notebook's output: a small piece of HTML, with no script.
//!
//! Viewers differ in what they let through. Some remove SVG, images or styles, so the picture is made of tables, and
//! everything can be read without the stylesheet. Text keeps the colour of its host, which suits any theme.

mod picture;

use super::secrets::redact;
use super::sections::{self, Section, Topic};
use super::{Locator, Report, escape, html};
use crate::cost::{Cost, Verdict};
use crate::finding::Finding;
use crate::words;

const STYLES: &str = include_str!("notebook.css");

/// A notebook stores every output, so each part of one has a ceiling.
const FINDING_BYTES: usize = 10_000;
const UNCHECKED_BYTES: usize = 3_000;
const TABLE_BYTES: usize = 9_000;
const MOST_ROWS: usize = 24;
const LONGEST_SENTENCE: usize = 400;

pub(crate) fn render(report: &Report) -> String {
    let locator = Locator::new(&report.sources);
    let parts = [
        format!("<p class=\"verdict {}\"><strong>{}</strong></p>\n", html::tone(report), sentence(&report.verdict())),
        report.cost.as_ref().map(fit).unwrap_or_default(),
        sections::overview(report).iter().map(|line| format!("<p>{}</p>\n", sentence(line))).collect(),
        findings(report, &locator),
        unchecked(report, &locator),
        picture::render(report).unwrap_or_default(),
        tables(report, &locator),
    ];
    // The other two classes keep MathJax from taking the dollar signs of regexes for formulas.
    let classes = "shardlens tex2jax_ignore mathjax_ignore";
    format!("<div class=\"{classes}\">\n<style>\n{STYLES}</style>\n{}</div>\n", parts.concat())
}

fn fit(cost: &Cost) -> String {
    let tone = match cost.fit.as_ref().map(|fit| fit.verdict) {
        Some(Verdict::Fits) => "clean",
        Some(Verdict::Tight) => "warning",
        Some(Verdict::OutOfMemory) => "error",
        Some(Verdict::Unknown) | None => "note",
    };
    let remedy = cost.fit.as_ref().and_then(|fit| fit.remedy.as_ref());
    let remedy = remedy.map(|remedy| format!(" To make it fit: {}.", remedy.trim_end_matches('.')));
    let whole = sections::fit(cost) + &remedy.unwrap_or_default();
    format!("<p class=\"verdict {tone}\">{}</p>\n", sentence(&whole))
}

fn findings(report: &Report, locator: &Locator) -> String {
    let show = |finding: &Finding| match html::finding(report, finding, locator, "strong") {
        whole if whole.len() <= FINDING_BYTES / 2 => whole,
        _ => {
            let (severity, code, message) = (finding.severity.name(), finding.code, sentence(&finding.message));
            format!(
                "<article class=\"{severity}\"><strong>{severity} <code>{code}</code></strong><p>{message}</p></article>\n"
            )
        }
    };
    first(report.findings.iter().map(show), FINDING_BYTES, "more finding")
}

fn unchecked(report: &Report, locator: &Locator) -> String {
    let Section { topic, remarks, .. } = sections::unchecked(report, locator);
    if remarks.is_empty() {
        return String::new();
    }
    let items = remarks.iter().map(|remark| format!("<p>{}</p>\n", sentence(remark)));
    let items = first(items, UNCHECKED_BYTES, "more thing");
    format!("<article class=\"note\"><strong>{}</strong>\n{items}</article>\n", topic.title())
}

/// The tables that fit, folded away.
fn tables(report: &Report, locator: &Locator) -> String {
    let (mut sections, mut shown) = (sections::all(report, locator), String::new());
    for topic in [Topic::Memory, Topic::Assumptions, Topic::Variables] {
        let Some(section) = sections.iter_mut().find(|section| section.topic == topic) else { continue };
        if let Some(table) = section.table.as_mut().filter(|table| table.rows.len() > MOST_ROWS) {
            table.rows.truncate(MOST_ROWS);
            section.remarks = vec![format!("These are the first {MOST_ROWS} rows. The report's `text` has the rest.")];
        }
        let folded = format!("<details><summary>{}</summary>\n{}</details>\n", topic.title(), html::content(section));
        if folded.len() <= TABLE_BYTES {
            shown += &folded;
        }
    }
    shown
}

/// As many of the items as fit into `bytes`, and then how many are left out.
fn first(items: impl ExactSizeIterator<Item = String>, bytes: usize, noun: &str) -> String {
    let (count, mut shown) = (items.len(), String::new());
    for (index, item) in items.enumerate() {
        if shown.len() + item.len() > bytes {
            let rest = words::count((count - index) as u64, noun);
            return shown + &format!("<p>The report's <code>text</code> has {rest}.</p>\n");
        }
        shown += &item;
    }
    shown
}

/// A message as HTML, cut short if it is long. Secrets go first, since half of one is no longer recognised.
fn sentence(message: &str) -> String {
    let mut message = redact(message);
    if let Some((end, _)) = message.char_indices().nth(LONGEST_SENTENCE) {
        message.replace_range(end.., "…");
    }
    escape::prose(&message, escape::html, |code| format!("<code>{}</code>", escape::html(code)))
}
