//! Joins two rounds of edits into one, on the original text.

use crate::finding::Edit;
use crate::source::{Source, Span};

/// The edits that do what `first` and then `second` do. `between` is the text after `first`.
pub(super) fn edits(first: &[Edit], second: &[Edit], between: &[Source]) -> Option<Vec<Edit>> {
    let mut joined = Vec::new();
    for (file, source) in (0..).zip(between) {
        let in_file = |edits: &'_ [Edit]| {
            let mut edits: Vec<Edit> = edits.iter().filter(|edit| edit.span.file == file).cloned().collect();
            edits.sort_by_key(|edit| edit.span);
            edits.dedup();
            edits
        };
        // Each edit as a stretch of the text between: how much `first` grew it, and what `second` puts there.
        let mut grown = 0i64;
        let mut stretches = Vec::new();
        for edit in in_file(first) {
            let (start, growth) =
                (i64::from(edit.span.start) + grown, edit.text.len() as i64 - edit.span.range().len() as i64);
            stretches.push((start, start + edit.text.len() as i64, growth, None));
            grown += growth;
        }
        stretches.extend(
            in_file(second).into_iter().map(|edit| (edit.span.start.into(), edit.span.end.into(), 0, Some(edit.text))),
        );
        stretches.sort_by_key(|(start, end, ..)| (*start, *end));

        let slice = |start: i64, end: i64| source.text.get(usize::try_from(start).ok()?..usize::try_from(end).ok()?);
        let (mut stretches, mut grown) = (stretches.into_iter().peekable(), 0);
        while let Some(&(start, ..)) = stretches.peek() {
            let (original_start, mut end, mut copied, mut text) = (start - grown, start, start, String::new());
            while let Some((from, to, growth, replacement)) = stretches.next_if(|(from, ..)| *from <= end) {
                (end, grown) = (end.max(to), grown + growth);
                if let Some(replacement) = replacement {
                    text.extend([slice(copied, from)?, &replacement]);
                    copied = to;
                }
            }
            text.push_str(slice(copied, end)?);
            joined.push(Edit {
                span: Span { file, start: original_start.try_into().ok()?, end: (end - grown).try_into().ok()? },
                text,
            });
        }
    }
    Some(joined)
}
