//! What is made to be passed on holds only the literals and comments that the verdict rests on.
//!
//! 1. `pieces` finds the free text in the user's files: strings, comments, and the bare words of what is not Python.
//! 2. `facts` knows which of them the report states anyway, such as a rule's key.
//! 3. `trial` blanks the others and analyses again. A piece stays only if the [`Verdict`] changes without it.
//!
//! `quoted` does that for what a report quotes, and `reduce` for whole files. [`super::secrets`] is the second net.

mod copies;
mod facts;
mod pieces;
mod quoted;
mod reduce;
mod trial;
mod trim;
mod verdict;
mod words;

use std::ops::Range;

pub(crate) use quoted::conceal;
pub(crate) use reduce::reduce;
pub(crate) use verdict::Verdict;

use crate::source::{Span, place_in, statements};
use crate::words::is_in_name;

/// What stands in place of hidden text.
pub(crate) const BLANK: &str = "REDACTED";

/// `text` with a blank for each of the rising `ranges`. Those that overlap get one between them.
pub(super) fn blank(text: &str, ranges: impl IntoIterator<Item = Range<usize>>) -> String {
    fill(text, ranges.into_iter().map(|range| (range, BLANK.to_owned())))
}

fn fill(text: &str, blanks: impl Iterator<Item = (Range<usize>, String)>) -> String {
    let (mut blanked, mut done) = (String::new(), 0);
    for (range, blank) in blanks {
        if let Some(between) = text.get(done..range.start) {
            blanked.extend([between, &blank]);
        }
        done = done.max(range.end);
    }
    blanked + text.get(done..).unwrap_or_default()
}

/// A different blank for each of the `spans` that lie in `file`. With equal ones, a key would replace another.
fn numbered(spans: &[Span], file: u32) -> impl Iterator<Item = (Range<usize>, String)> {
    let own = (1..).zip(spans).filter(move |(_, span)| span.file == file);
    own.map(|(number, span)| (span.range(), format!("{BLANK}_{number}_")))
}

/// `text` with plain blanks for those of [`numbered`], which a script may have put in lower case.
fn unnumbered(text: &str) -> String {
    let upper = text.to_ascii_uppercase();
    let numbered = upper.match_indices(BLANK).filter_map(|(start, _)| {
        let number = upper[start + BLANK.len()..].strip_prefix('_')?;
        let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
        (rest.len() < number.len() && rest.starts_with('_')).then(|| start..text.len() - rest.len() + 1)
    });
    blank(text, numbered)
}

/// The runs of letters, digits and underscores in a text.
fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_name(c)).filter(|name| !name.is_empty())
}
