//! One finding, laid out as rustc lays out its errors.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Patch, Renderer, Snippet};
use anstream::adapter::strip_str;

use super::wrap;
use crate::Report;
use crate::finding::{Finding, Fix, Severity};
use crate::report::excerpt::{self, Excerpt, MOST_SPANS, WIDEST_GAP};
use crate::report::{Locator, Place, escape, wording};
use crate::source::Span;

/// A line number of four digits, and the ` = ` after it.
const GUTTER: usize = 7;

pub(super) fn render(report: &Report, finding: &Finding, locator: &Locator, width: usize) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    // The renderer sets each further line under the start of the first, so `taken` columns are not for the text.
    let wrapped = |text: &str, taken: usize| wrap::lines(text, width.saturating_sub(taken)).join("\n");
    let label = format!("{}[{}]: ", finding.severity.name(), finding.code);
    let title = level.primary_title(wrapped(&escape::line(&finding.message), label.len())).id(finding.code.0);
    let note =
        |name: &'static str, text: &str| Level::NOTE.with_name(name).message(wrapped(text, GUTTER + name.len() + 2));
    let main = Group::with_title(title)
        .elements(snippets(report, finding, locator))
        .elements(wording::affected(finding).map(|variables| note("affects", &variables)))
        .elements(finding.raises.iter().map(|error| note("raises", error)))
        .elements(wording::help(finding).map(|help| note("help", &help)));
    let fixes = finding.fixes.iter().map(|fix| {
        let title = Level::HELP.secondary_title(wrapped(&escape::line(&report.describe_fix(fix)), "help: ".len()));
        Group::with_title(title).elements(patches(report, finding, fix, locator))
    });
    let groups: Vec<_> = [main].into_iter().chain(fixes).collect();
    let rendered = Renderer::styled().term_width(width).render(&groups) + "\n";
    // A snippet whose place is given above it gets a heading with nothing in it.
    let is_bare_heading = |line: &str| line.contains(":::") && strip_str(line).to_string().trim() == ":::";
    rendered.split_inclusive('\n').filter(|line| !is_bare_heading(line)).collect()
}

/// The finding's own place, then the related ones.
fn snippets<'a>(report: &Report, finding: &'a Finding, locator: &Locator<'a>) -> Vec<Element<'a>> {
    let primary = finding.span.map(|span| (span, AnnotationKind::Primary, None));
    let related =
        finding.related.iter().map(|(span, label)| (*span, AnnotationKind::Context, Some(escape::line(label))));
    let places: Vec<_> = primary.into_iter().chain(related).take(MOST_SPANS).collect();
    let spans: Vec<Span> = places.iter().map(|(span, ..)| *span).collect();
    // A snippet folds the lines between its places.
    let mut excerpts = excerpt::cover(report, locator, &spans, WIDEST_GAP);
    let first_mark = |excerpt: &Excerpt| excerpt.marks.iter().map(|(index, _)| *index).min();
    excerpts.sort_by_key(first_mark);

    let mut elements = Vec::new();
    if excerpts.first().and_then(first_mark) != Some(0) {
        elements.extend(locator.place(finding.span).map(|place| origin(&place).into()));
    }
    for excerpt in excerpts {
        let annotations = excerpt.marks.iter().map(|(index, range)| {
            let (_, kind, label) = &places[*index];
            kind.span(range.clone()).label(label.clone())
        });
        let snippet = snippet(&excerpt).annotations(annotations);
        let leading = excerpt.marks.iter().min_by_key(|(index, _)| *index);
        if leading.is_none_or(|(_, range)| excerpt.keeps_column(range.start)) {
            elements.push(snippet.path(escape::line(excerpt.place.file)).section(section(&excerpt.place)).into());
        } else {
            // The line was cut short or blanked, so the snippet's own count of columns would be wrong.
            let place = first_mark(&excerpt).and_then(|index| locator.place(spans[index]));
            elements.extend(place.map(|place| origin(&place).line(place.line).char_column(place.column).into()));
            elements.push(snippet.into());
        }
    }
    elements
}

fn patches<'a>(report: &Report, finding: &Finding, fix: &Fix, locator: &Locator<'a>) -> Vec<Element<'a>> {
    let spans: Vec<_> = fix.edits.iter().map(|edit| edit.span).collect();
    let home = locator.place(finding.span).map(|place| place.origin());
    let mut elements = Vec::new();
    for excerpt in excerpt::cover(report, locator, &spans, 0) {
        let patch = |(index, range): &(usize, std::ops::Range<usize>)| {
            Patch::new(range.clone(), excerpt::visible(&report.previewed(fix, *index)))
        };
        let snippet = snippet(&excerpt).patches(excerpt.marks.iter().map(patch));
        match excerpt.marks.first().filter(|(_, range)| !excerpt.keeps_column(range.start)) {
            None => {
                elements.push(snippet.path(escape::line(excerpt.place.file)).section(section(&excerpt.place)).into())
            }
            Some((index, _)) => {
                let place = locator.place(spans[*index]).filter(|place| Some(place.origin()) != home);
                elements.extend(place.map(|place| origin(&place).line(place.line).char_column(place.column).into()));
                elements.push(snippet.into());
            }
        }
    }
    elements
}

fn snippet<'a, T: Clone>(excerpt: &Excerpt) -> Snippet<'a, T> {
    Snippet::source(excerpt.text.clone()).line_start(excerpt.place.line)
}

fn origin<'a>(place: &Place<'a>) -> Origin<'a> {
    Origin::path(escape::line(place.file)).section(section(place))
}

fn section(place: &Place) -> Option<String> {
    place.cell.map(|cell| format!("cell {cell}"))
}
