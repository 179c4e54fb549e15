//! The lines of the user's text around some spans, bounded in size and safe to show.

use std::ops::Range;

use super::privacy::{BLANK, blank};
use super::{Locator, Place, Report};
use crate::finding::Fix;
use crate::source::{Source, Span};
use crate::words;

/// The most bytes shown of a line on either side of a span, as minified JSON is one long line.
const MARGIN: usize = 240;
/// The most bytes shown of a span.
const LONGEST: usize = 2000;
/// The most spans shown of one finding or fix.
pub(super) const MOST_SPANS: usize = 12;
/// The most bytes between two places that share an excerpt.
pub(super) const WIDEST_GAP: u32 = 4000;

pub(super) struct Excerpt<'a> {
    /// Where `text` starts.
    pub place: Place<'a>,
    pub text: String,
    /// The index of each span that lies here, and where it lies in `text`, in the order of the text.
    pub marks: Vec<(usize, Range<usize>)>,
}

/// Excerpts in the order of the text. Spans share one when at most `gap` bytes lie between their lines.
pub(super) fn cover<'a>(report: &Report, locator: &Locator<'a>, spans: &[Span], gap: u32) -> Vec<Excerpt<'a>> {
    let windows = windows(&report.sources, spans, gap).into_iter();
    windows.filter_map(|(window, marks)| Excerpt::new(report, locator, window, &marks)).collect()
}

/// The text of each excerpt, with the spans that lie in it and their indices.
pub(super) fn windows(sources: &[Source], spans: &[Span], gap: u32) -> Vec<(Span, Vec<(usize, Span)>)> {
    let mut spans: Vec<_> = spans.iter().copied().enumerate().take(MOST_SPANS).collect();
    spans.sort_by_key(|(_, span)| *span);
    let mut windows: Vec<(Span, Vec<(usize, Span)>)> = Vec::new();
    for (index, span) in spans {
        let Some(source) = span.source(sources) else { continue };
        let Some(lines) = window(source, span) else { continue };
        let cell = |span: Span| source.cell(span.start as usize).map(|cell| cell.number);
        match windows.last_mut() {
            Some((last, marks))
                if last.file == lines.file && cell(*last) == cell(lines) && lines.start <= last.end + gap =>
            {
                last.end = last.end.max(lines.end);
                marks.push((index, span));
            }
            _ => windows.push((lines, vec![(index, span)])),
        }
    }
    windows
}

/// The lines that a span touches, within its cell and the bounds above. A checkpoint has none.
fn window(source: &Source, span: Span) -> Option<Span> {
    let (text, span_start) = (&*source.text, span.start as usize);
    let cell = source.cell(span_start).map_or(0..text.len(), |cell| cell.text.clone());
    let span_end = text.floor_char_boundary((span.end as usize).min(span_start + LONGEST).min(cell.end));
    let marked = text.get(span_start..span_end).filter(|_| !text.is_empty())?;
    let before = text.get(text.ceil_char_boundary(span_start.saturating_sub(MARGIN).max(cell.start))..span_start)?;
    let after = text.get(span_end..text.floor_char_boundary((span_end + MARGIN).min(cell.end)))?;
    let head = before.rsplit('\n').next().unwrap_or_default();
    let tail = if marked.ends_with('\n') { "" } else { after.split(['\r', '\n']).next().unwrap_or_default() };
    Some(Span::new(span.file, span_start - head.len()..span_end + tail.len()))
}

impl<'a> Excerpt<'a> {
    fn new(report: &Report, locator: &Locator<'a>, window: Span, marks: &[(usize, Span)]) -> Option<Self> {
        let original = window.text(&report.sources);
        let within = |at: u32| original.floor_char_boundary(at.saturating_sub(window.start) as usize);
        let hidden = report.hidden.iter().filter(|span| span.file == window.file);
        let mut hidden: Vec<_> = hidden.map(|span| within(span.start)..within(span.end)).collect();
        hidden.retain(|range| !range.is_empty());
        // A row of hidden words reads better as one blank.
        hidden.dedup_by(|next, last| {
            let is_next_word = original.get(last.end..next.start) == Some(" ");
            last.end = if is_next_word { next.end } else { last.end };
            is_next_word
        });
        let shown = |end: usize| {
            let ranges = hidden.iter().filter(|range| range.start < end).map(|range| range.start..range.end.min(end));
            visible(&blank(&original[..end], ranges))
        };
        let offset = |at: u32| shown(within(at)).len();
        let marks = marks.iter().map(|(index, span)| (*index, offset(span.start)..offset(span.end.max(span.start))));
        Some(Self { place: locator.place(window)?, text: shown(original.len()), marks: marks.collect() })
    }

    /// Whether a column counted in `text` at `offset` is the column in the file.
    #[cfg_attr(not(command_line), expect(dead_code))]
    pub fn keeps_column(&self, offset: usize) -> bool {
        let line = self.text[..offset].rsplit('\n').next().unwrap_or_default();
        self.place.column == 1 && !line.contains(BLANK)
    }

    /// The text once the edits of `fix`, whose spans it was made from, are applied.
    fn edited(&self, report: &Report, fix: &Fix) -> String {
        let (mut text, mut done) = (String::new(), 0);
        for (index, range) in &self.marks {
            text += self.text.get(done..range.start).unwrap_or_default();
            text += &visible(&report.previewed(fix, *index));
            done = done.max(range.end);
        }
        text + &self.text[done..]
    }
}

/// What a fix changes, as the lines of a diff.
pub(super) fn diff(report: &Report, locator: &Locator, fix: &Fix) -> Vec<(char, String)> {
    let spans: Vec<_> = fix.edits.iter().map(|edit| edit.span).collect();
    let mut lines = Vec::new();
    for excerpt in cover(report, locator, &spans, 0) {
        let edited = excerpt.edited(report, fix);
        let (old, new): (Vec<_>, Vec<_>) = (excerpt.text.lines().collect(), edited.lines().collect());
        let head = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
        let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(old, new)| old == new).count();
        let parts = [
            (' ', &old[..head]),
            ('-', &old[head..old.len() - tail]),
            ('+', &new[head..new.len() - tail]),
            (' ', &old[old.len() - tail..]),
        ];
        lines.extend(parts.iter().flat_map(|(sign, part)| part.iter().map(|line| (*sign, (*line).to_owned()))));
    }
    lines
}

/// Source text with one symbol for each control code, so that columns stay right.
pub(super) fn visible(text: &str) -> String {
    const CONTROL_PICTURES: u32 = 0x2400;
    let symbol = |c: char| match c {
        '\r' => None,
        '\n' | '\t' => Some(c),
        '\0'..' ' => char::from_u32(CONTROL_PICTURES + u32::from(c)),
        c if words::is_hidden(c) => Some(char::REPLACEMENT_CHARACTER),
        c => Some(c),
    };
    text.chars().filter_map(symbol).collect()
}
