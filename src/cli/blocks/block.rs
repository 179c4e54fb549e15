//! A piece of code cut out of a page, and the way back from one to the other.

use std::ops::Range;

use crate::input::Piece;

/// Bytes of a line's indentation. The `>` of a block quote counts.
pub(super) fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t', '>']).len()
}

/// A line without its indentation and the blanks at its end.
pub(super) fn content(line: Piece) -> Piece {
    let start = indent(line.text);
    line.part(start..line.text.trim_end().len().max(start))
}

#[derive(Debug)]
pub(super) struct Block {
    /// Where its marker stands in the page.
    pub marker: Range<usize>,
    /// What the marker says, as arguments for `check`.
    pub arguments: Vec<String>,
    /// One, unless it is an element that shows several files.
    pub files: Vec<Code>,
}

#[derive(Debug, Default)]
pub(super) struct Code {
    pub text: String,
    /// Where each unbroken run starts: in `text`, and in the page.
    runs: Vec<(usize, usize)>,
}

impl Code {
    /// The lines of `piece`, less up to `most` bytes of their indentation.
    pub fn dedented(piece: Piece, most: usize) -> Self {
        let (mut code, mut start) = (Self::default(), piece.start);
        for line in piece.text.split_inclusive('\n') {
            let cut = most.min(indent(line));
            code.push(start + cut, &line[cut..]);
            start += line.len();
        }
        code
    }

    /// Adds text that stands at `offset` in the page.
    pub fn push(&mut self, offset: usize, text: &str) {
        self.runs.push((self.text.len(), offset));
        self.text.push_str(text);
    }

    /// Where a range of `text` lies in the page.
    pub fn in_page(&self, range: Range<usize>) -> Option<Range<usize>> {
        let from_run = |runs_before: usize, offset: usize| {
            self.runs[..runs_before].last().map(|(in_code, in_page)| in_page + (offset - in_code))
        };
        let start = from_run(self.runs.partition_point(|(start, _)| *start <= range.start), range.start)?;
        let end = from_run(self.runs.partition_point(|(start, _)| *start < range.end), range.end);
        Some(start..end.unwrap_or(start).max(start))
    }
}
