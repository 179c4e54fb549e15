//! Offsets in the editor's text. Ours count UTF-8 bytes, the browser's UTF-16 units.

use std::ops::Range;

/// The one run of text in which two versions differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Change {
    pub start: usize,
    pub old_end: usize,
    pub new_end: usize,
}

impl Change {
    pub fn between(old: &str, new: &str) -> Self {
        let start = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
        let tails = old.bytes().skip(start).rev().zip(new.bytes().skip(start).rev());
        let kept = tails.take_while(|(a, b)| a == b).count();
        Self {
            start: new.floor_char_boundary(start),
            old_end: old.ceil_char_boundary(old.len() - kept),
            new_end: new.ceil_char_boundary(new.len() - kept),
        }
    }

    /// The change that left the caret here. The texts alone do not tell which `l` of `ll` was typed.
    pub fn ending_at(old: &str, new: &str, caret: usize) -> Self {
        match new.get(caret..).and_then(|kept| old.strip_suffix(kept)) {
            Some(head) => Self { start: Self::between(head, &new[..caret]).start, old_end: head.len(), new_end: caret },
            None => Self::between(old, new),
        }
    }

    pub fn inserts(self) -> bool {
        self.new_end > self.start
    }

    /// Where a run of the old text lies in the new.
    pub fn carry(self, range: &Range<usize>) -> Range<usize> {
        let carry = |offset: usize| match offset.checked_sub(self.old_end) {
            Some(after) if offset > self.start => self.new_end + after,
            _ => offset.min(self.new_end),
        };
        carry(range.start)..carry(range.end)
    }
}

fn before(text: &str, offset: usize) -> &str {
    &text[..text.floor_char_boundary(offset)]
}

/// The line that holds an offset, counted from 0.
pub(super) fn line_at(text: &str, offset: usize) -> usize {
    before(text, offset).bytes().filter(|byte| *byte == b'\n').count()
}

/// The offset at which the line that holds an offset starts.
pub(super) fn line_start(text: &str, offset: usize) -> usize {
    before(text, offset).rfind('\n').map_or(0, |at| at + 1)
}

pub(super) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub(super) fn to_units(text: &str, offset: usize) -> u32 {
    before(text, offset).encode_utf16().count() as u32
}

pub(super) fn from_units(text: &str, units: u32) -> usize {
    let mut seen = 0;
    let found = text.char_indices().find(|(_, c)| {
        seen += c.len_utf16();
        seen > units as usize
    });
    found.map_or(text.len(), |(offset, _)| offset)
}

/// At least as many columns as the line takes up.
pub(super) fn columns(line: &str) -> usize {
    line.len() + 3 * line.bytes().filter(|byte| *byte == b'\t').count()
}
