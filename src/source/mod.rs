//! Files, their text, and places in it.

mod encoding;
mod file;
pub(crate) mod statements;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use encoding::{NOT_UTF8, decode, splice};
pub(crate) use file::FIRST_READ;
pub use file::Input;

/// A run of bytes in the text of one [`Source`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Span {
    /// Index of the input, and of its source.
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// Offsets fit, since no text is longer than the file size limit allows.
    pub fn new(file: u32, range: Range<usize>) -> Self {
        Self { file, start: range.start as u32, end: range.end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The empty span where this one starts.
    pub fn start(self) -> Self {
        Self { end: self.start, ..self }
    }

    /// The empty span where this one ends.
    pub fn end(self) -> Self {
        Self { start: self.end, ..self }
    }

    pub fn contains(self, other: Self) -> bool {
        self.file == other.file && self.start <= other.start && other.end <= self.end
    }

    pub fn source(self, sources: &[Source]) -> Option<&Source> {
        sources.get(self.file as usize)
    }

    pub fn text(self, sources: &[Source]) -> &str {
        self.source(sources).and_then(|source| source.text.get(self.range())).unwrap_or_default()
    }

    /// Whether it lies in what a notebook's cell printed or raised.
    pub fn is_saved_output(self, sources: &[Source]) -> bool {
        self.source(sources).and_then(|source| source.cell(self.start as usize)).is_some_and(|cell| cell.json.is_none())
    }
}

/// One cell of an `.ipynb` file.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cell {
    /// Counted from 1 over all cells, as they stand in the notebook.
    pub number: u32,
    /// Where its source lies in [`Source::text`].
    pub text: Range<usize>,
    /// Where its `source` value lies in the notebook's JSON; `None` for an error output, which is not editable.
    pub json: Option<Range<usize>>,
}

/// A place for people. All count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Location {
    pub cell: Option<u32>,
    /// Within the cell, if there is one.
    pub line: u32,
    pub column: u32,
}

/// The text of one input. A checkpoint's is empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub name: String,
    /// As the user wrote it, line endings and all, without a byte-order mark. For a notebook, its code cells in a row.
    pub text: Arc<str>,
    /// Empty unless it is a notebook.
    pub cells: Vec<Cell>,
}

impl Source {
    /// The cell that holds an offset.
    pub fn cell(&self, offset: usize) -> Option<&Cell> {
        self.cells[..self.cells.partition_point(|cell| cell.text.start <= offset)].last()
    }

    pub fn locate(&self, offset: u32) -> Location {
        let cell = self.cell(offset as usize);
        let before = self.text.get(cell.map_or(0, |cell| cell.text.start)..offset as usize).unwrap_or_default();
        Location {
            cell: cell.map(|cell| cell.number),
            line: before.bytes().filter(|byte| *byte == b'\n').count() as u32 + 1,
            column: before.chars().rev().take_while(|c| *c != '\n').count() as u32 + 1,
        }
    }

    /// The whole lines that a span touches, without the last line's ending.
    pub fn lines(&self, span: Span) -> Span {
        let before = self.text.get(..span.start as usize).unwrap_or_default();
        let after = self.text.get(span.end as usize..).unwrap_or_default();
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Span::new(span.file, start..span.end as usize + after.find(['\r', '\n']).unwrap_or(after.len()))
    }

    /// The line ending that the text uses.
    pub fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }
}

/// Where `part`, a slice of `whole`, lies in it.
pub(crate) fn place_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
