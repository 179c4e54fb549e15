//! A finding's page of the manual.

use yew::prelude::*;

use super::widgets::{listing, prose, tag};
use crate::checks::MANUAL;
use crate::web::fields;

/// Pages use little of Markdown: paragraphs, headings, lists, tables and fenced code.
pub(super) fn page(code: &str) -> Html {
    let Some((_, page)) = MANUAL.iter().find(|(known, _)| *known == code) else {
        return tag("p", "muted", "This finding has no page in the manual.");
    };
    let part = |(index, part): (usize, &str)| match part.split_once('\n') {
        Some((_language, code)) if index % 2 == 1 => listing(&fields::reword_command(code.trim_end())),
        _ => part.split("\n\n").map(str::trim).filter(|text| !text.is_empty()).map(block).collect(),
    };
    page.split("```").enumerate().map(part).collect()
}

fn block(text: &str) -> Html {
    let flowing =
        |text: &str| prose(&fields::reword(&text.replace("**", "").split_whitespace().collect::<Vec<_>>().join(" ")));
    if let Some(items) = text.strip_prefix("- ") {
        html! { <ul>for item in items.split("\n- ") { <li>{ flowing(item) }</li> }</ul> }
    } else if text.starts_with('#') {
        tag("h3", "", text.trim_start_matches(['#', ' ']))
    } else if text.starts_with('|') {
        listing(text)
    } else {
        html! { <p>{ flowing(text) }</p> }
    }
}
