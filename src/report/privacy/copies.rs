//! Hidden text that a fix carries along, when it moves or indents the user's lines.

use std::ops::Range;

use super::is_in_name;
use crate::Report;
use crate::finding::{Edit, Fix};
use crate::source::{Source, Span};

/// Bytes before a piece that must be there too, when a fix does not touch it and may have the same word by chance.
const CONTEXT: usize = 12;

/// Where `text` repeats a piece of `source` with the `context` bytes before it: whole, or cut short by `…`.
pub(super) fn find(text: &str, source: &str, piece: Span, context: usize) -> Vec<Range<usize>> {
    let (before, hidden) = (&source[..piece.start as usize], &source[piece.range()]);
    let before = &before[before.floor_char_boundary(before.len().saturating_sub(context))..];
    let before = before.rsplit('\n').next().unwrap_or_default().trim_start();
    // A value is quoted in Python's way, whichever quotes the user typed.
    let (before, is_quoted) = before.strip_suffix(['"', '\'']).map_or((before, false), |before| (before, true));
    let copy = |(start, _): (usize, &str)| {
        let (lead, rest) = text.split_at(start);
        let lead = if is_quoted { lead.strip_suffix(['"', '\''])? } else { lead };
        let length = rest.chars().zip(hidden.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum();
        let is_whole = length == hidden.len() && !rest[length..].starts_with(is_in_name);
        let opens = lead.ends_with(before) && (is_quoted || !before.is_empty() || !lead.ends_with(is_in_name));
        (opens && (is_whole || rest[length..].starts_with('…'))).then_some(start..start + length)
    };
    text.match_indices(&hidden[..hidden.ceil_char_boundary(4.min(hidden.len()))]).filter_map(copy).collect()
}

/// Where a text that belongs to a fix with these `edits` repeats something hidden, rising and apart.
pub(super) fn in_fix(text: &str, edits: &[Edit], hidden: &[Span], sources: &[Source]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (piece, source) in hidden.iter().filter_map(|piece| Some((*piece, piece.source(sources)?))) {
        let is_rewritten = edits.iter().any(|edit| edit.span.contains(piece));
        found.extend(find(text, &source.text, piece, if is_rewritten { 1 } else { CONTEXT }));
    }
    found.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    found.dedup_by(|next, last| next.start < last.end);
    found
}

impl Report {
    /// The text of one of a fix's edits, for a preview.
    pub(in crate::report) fn previewed(&self, fix: &Fix, edit: usize) -> String {
        let text = &fix.edits[edit].text;
        super::blank(text, in_fix(text, &fix.edits, &self.hidden, &self.sources))
    }
}
