//! Turns spans into lines and columns, without reading the text again for each.

use std::cell::OnceCell;
use std::fmt;

use serde::Serialize;

use crate::basis::Origin;
use crate::source::{Source, Span};

/// Lines and columns count from 1, within the cell if there is one. Columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Position {
    pub line: usize,
    pub column: usize,
}

/// Where a span lies, for people and their editors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Place<'a> {
    pub file: &'a str,
    pub cell: Option<u32>,
    pub line: usize,
    pub column: usize,
    /// Just past the last character.
    pub end: Position,
}

impl Place<'_> {
    /// `plan.py`, or `tune.ipynb:cell 4`.
    pub fn origin(&self) -> String {
        match self.cell {
            Some(cell) => format!("{}:cell {cell}", self.file),
            None => self.file.to_owned(),
        }
    }
}

/// `plan.py:7`, or `tune.ipynb:cell 4:7`.
impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.origin(), self.line)
    }
}

/// Sorted offsets into one text.
struct Index {
    line_starts: Vec<usize>,
    /// The bytes that continue a character, and so add no column.
    continuations: Vec<usize>,
}

impl Index {
    fn new(text: &str) -> Self {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { line_starts, continuations: (0..text.len()).filter(|at| !text.is_char_boundary(*at)).collect() }
    }

    /// The position of `offset`, counting from `base`.
    fn position(&self, base: usize, offset: usize) -> Position {
        let line = |offset| self.line_starts.partition_point(|start| *start <= offset) - 1;
        let characters = |offset| offset - self.continuations.partition_point(|at| *at < offset);
        let start = self.line_starts[line(offset)].max(base);
        Position { line: line(offset) - line(base) + 1, column: characters(offset) - characters(start) + 1 }
    }
}

pub(crate) struct Locator<'a> {
    sources: &'a [Source],
    indices: Vec<OnceCell<Index>>,
}

impl<'a> Locator<'a> {
    pub fn new(sources: &'a [Source]) -> Self {
        Self { sources, indices: sources.iter().map(|_| OnceCell::new()).collect() }
    }

    pub fn place(&self, span: impl Into<Option<Span>>) -> Option<Place<'a>> {
        let span = span.into()?;
        let source = span.source(self.sources)?;
        let index = self.indices.get(span.file as usize)?.get_or_init(|| Index::new(&source.text));
        let range = span.range();
        let cell = source.cell(range.start);
        let base = cell.map_or(0, |cell| cell.text.start);
        let Position { line, column } = index.position(base, range.start);
        let end = index.position(base, range.end.max(range.start));
        Some(Place { file: &source.name, cell: cell.map(|cell| cell.number), line, column, end })
    }

    /// Where an assumed value came from: `default`, `option` or a place in the text.
    pub fn origin(&self, origin: Origin) -> String {
        match origin {
            Origin::Assumed | Origin::LibraryDefault(_) => "default".to_owned(),
            Origin::Option => "option".to_owned(),
            Origin::Text(span) => self.place(span).map_or_else(|| "text".to_owned(), |place| place.to_string()),
        }
    }
}
