//! One finding, laid out as rustc lays out its errors.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Patch, Renderer, Snippet};

use crate::finding::{Finding, Fix, Severity};
use crate::input::Span;
use crate::report::excerpt::{self, Excerpt, MOST_SPANS};
use crate::report::{Locator, Place, Report, escape, wording};

/// Places this many bytes apart still share a snippet, which folds the lines between them.
const GAP: u32 = 4000;

pub(super) fn render(report: &Report, finding: &Finding, locator: &Locator) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let title = level.primary_title(escape::line(&finding.message)).id(finding.code.0);
    let note = |name: &'static str, text: &str| Level::NOTE.with_name(name).message(escape::lines(text).into_owned());
    let main = Group::with_title(title)
        .elements(snippets(finding, locator))
        .elements(wording::affected(finding).map(|variables| note("affects", &variables)))
        .elements(finding.raises.iter().map(|error| note("raises", error)))
        .elements(finding.help.iter().map(|help| note("help", &help.with_flags())));
    let fixes = finding.fixes.iter().map(|fix| {
        let title = Level::HELP.secondary_title(escape::line(&report.describe_fix(fix)).into_owned());
        Group::with_title(title).elements(patches(fix, locator))
    });
    Renderer::styled().render(&[main].into_iter().chain(fixes).collect::<Vec<_>>()) + "\n"
}

/// The finding's own place, then the related ones.
fn snippets<'a>(finding: &'a Finding, locator: &Locator<'a>) -> Vec<Element<'a>> {
    let primary = finding.span.map(|span| (span, AnnotationKind::Primary, None));
    let related =
        finding.related.iter().map(|(span, label)| (*span, AnnotationKind::Context, Some(escape::line(label))));
    let places: Vec<_> = primary.into_iter().chain(related).take(MOST_SPANS).collect();
    let spans: Vec<Span> = places.iter().map(|(span, ..)| *span).collect();
    let mut excerpts = excerpt::cover(locator, &spans, GAP);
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
        if excerpt.place.column == 1 {
            elements.push(snippet.path(escape::line(excerpt.place.file)).section(section(&excerpt.place)).into());
        } else {
            // The line was cut short, so the snippet's own count of columns would be wrong.
            let place = first_mark(&excerpt).and_then(|index| locator.place(spans[index]));
            elements.extend(place.map(|place| origin(&place).line(place.line).char_column(place.column).into()));
            elements.push(snippet.into());
        }
    }
    elements
}

fn patches<'a>(fix: &Fix, locator: &Locator<'a>) -> Vec<Snippet<'a, Patch<'a>>> {
    let spans: Vec<_> = fix.edits.iter().map(|edit| edit.span).collect();
    let patched = excerpt::cover(locator, &spans, 0).into_iter().map(|excerpt| {
        let patch = |(index, range): &(usize, std::ops::Range<usize>)| {
            Patch::new(range.clone(), excerpt::visible(&fix.edits[*index].text))
        };
        let snippet = snippet(&excerpt).path(escape::line(excerpt.place.file)).section(section(&excerpt.place));
        snippet.patches(excerpt.marks.iter().map(patch))
    });
    patched.collect()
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
