//! A validation as one static page.

use super::entry::Entry;
use super::{ALARM, Summary};
use crate::Report;
use crate::report::curves;
use crate::report::html::{body, figure, list, page, text};

pub(super) fn write(summary: &Summary, report: &Report) -> String {
    let listed =
        |title: &str, items: Vec<String>| if items.is_empty() { String::new() } else { section(title, &list(&items)) };
    let mut parts =
        vec![listed(ALARM, summary.disagreements.clone()), listed("Cannot be split", summary.uncut().collect())];
    if !summary.layers.is_empty() {
        parts.push(format!("<p>{}. {}</p>\n", text(&summary.heading()), summary.method.meaning()));
    }
    // The small model comes first, with its curves.
    parts.extend(summary.layers.iter().rev().map(run));
    parts.push(listed("Split, but not run", summary.left_out()));
    parts.push(section(&format!("The check: {}", report.verdict()), "") + &body(report));
    page(&summary.verdict(report), if summary.passed { "clean" } else { "error" }, &parts.concat())
}

fn section(title: &str, content: &str) -> String {
    format!("<section>\n<h2>{}</h2>\n{content}</section>\n", text(title))
}

fn run(run: &Entry) -> String {
    let chart = run.curves.and_then(curves::losses).map(|chart| figure(&chart)).unwrap_or_default();
    let traffic: Vec<_> = run.traffic().collect();
    let traffic = match traffic.len() {
        0 => String::new(),
        count => format!("<details><summary>Collectives: {count}</summary>\n{}</details>\n", list(&traffic)),
    };
    section(
        &format!("{}: {}{}", run.status.word(), run.path, run.like_it()),
        &(list(&run.findings()) + &chart + &traffic),
    )
}
