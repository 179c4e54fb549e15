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

/// What is wrong with a marker or an element, and where in the page.
#[derive(Clone, Debug)]
pub(in crate::cli) struct Flaw {
    pub place: Range<usize>,
    pub message: String,
}

impl Flaw {
    pub(super) fn new(place: Range<usize>, message: impl Into<String>) -> Self {
        Self { place, message: message.into() }
    }
}

#[derive(Debug)]
pub(super) struct Block {
    /// Where its marker stands in the page.
    pub marker: Range<usize>,
    /// What the marker says, as arguments for `check`.
    pub arguments: Vec<String>,
    /// One, unless it is an element that shows several files.
    pub files: Vec<Code>,
    pub is_element: bool,
}

/// A part of a [`Code`] that stands unbroken in the page, or that one escape stands for.
#[derive(Clone, Debug)]
struct Run {
    /// Where it starts in the code.
    start: usize,
    in_page: Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub(in crate::cli) struct Code {
    pub text: String,
    /// The file name that an element gives it.
    pub(super) name: Option<String>,
    /// What the page puts before each line. `None` in HTML, where some characters are written as escapes.
    margin: Option<String>,
    runs: Vec<Run>,
}

impl Code {
    /// The lines of `piece`, less as much of their indentation as `margin` is long.
    pub(super) fn under(piece: Piece, margin: &str) -> Self {
        let (mut code, mut start) = (Self { margin: Some(margin.to_owned()), ..Self::default() }, piece.start);
        for line in piece.text.split_inclusive('\n') {
            let cut = margin.len().min(indent(line));
            code.push(start + cut..start + line.len(), &line[cut..]);
            start += line.len();
        }
        code
    }

    /// Adds text, which is written at `in_page`.
    pub(super) fn push(&mut self, in_page: Range<usize>, text: &str) {
        self.runs.push(Run { start: self.text.len(), in_page });
        self.text.push_str(text);
    }

    /// Adds a range of another's text.
    fn push_from(&mut self, other: &Self, range: Range<usize>) {
        let later = &other.runs[other.runs.partition_point(|run| run.start <= range.start)..];
        let mut start = range.start;
        for end in later.iter().map(|run| run.start).take_while(|end| *end < range.end).chain([range.end]) {
            if let Some(in_page) = other.in_page(start..end) {
                self.push(in_page, &other.text[start..end]);
            }
            start = end;
        }
    }

    /// Without the indentation that all its lines share, which the element takes off too.
    pub(super) fn dedented(&self) -> Self {
        let depth = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let least = self.text.lines().filter(|line| !line.trim().is_empty()).map(depth).min().unwrap_or(0);
        let (mut code, mut start) = (Self { name: self.name.clone(), ..Self::default() }, 0);
        for line in self.text.split_inclusive('\n') {
            code.push_from(self, start + least.min(depth(line))..start + line.len());
            start += line.len();
        }
        code
    }

    /// Adds the text of a block that continues it, on a new line.
    pub(super) fn continue_with(&mut self, next: &Self) {
        if let Some(end) = self.runs.last().map(|run| run.in_page.end).filter(|_| !self.text.ends_with('\n')) {
            self.push(end..end, "\n");
        }
        self.push_from(next, 0..next.text.len());
        self.margin = self.margin.take().filter(|margin| Some(margin) == next.margin.as_ref());
    }

    /// Where a range of `text` lies in the page.
    pub fn in_page(&self, range: Range<usize>) -> Option<Range<usize>> {
        let from_run = |runs_before: usize, offset: usize| {
            let run = self.runs[..runs_before].last()?;
            let end = self.runs.get(runs_before).map_or(self.text.len(), |next| next.start);
            Some(if offset < end {
                (run.in_page.start + offset - run.start).min(run.in_page.end)
            } else {
                run.in_page.end
            })
        };
        let start = from_run(self.runs.partition_point(|run| run.start <= range.start), range.start)?;
        let end = from_run(self.runs.partition_point(|run| run.start < range.end), range.end);
        Some(start..end.unwrap_or(start).max(start))
    }

    /// The edit of `page` that replaces a range of `text` with `new`. `None` if it would take escapes, or if the range
    /// has some of the page's own text in it.
    pub fn edit(&self, page: &str, range: Range<usize>, new: &str) -> Option<(Range<usize>, String)> {
        let written = |text: &str| match &self.margin {
            Some(margin) => Some(text.replace('\n', &format!("\n{margin}"))),
            None => (!text.contains(['\n', '<', '&', '\\', '`', '{', '}', '$'])).then(|| text.to_owned()),
        };
        let (old, mut place) = (written(self.text.get(range.clone())?)?, self.in_page(range)?);
        place.end = place.start + old.len();
        (page.get(place.clone())? == old).then_some((place, written(new)?))
    }
}
