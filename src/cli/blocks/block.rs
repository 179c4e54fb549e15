//! A piece of code cut out of a page, and the way back from one to the other.

use std::ops::Range;

/// One line of a page, with its ending.
#[derive(Clone, Copy, Debug)]
pub(super) struct Line<'a> {
    pub start: usize,
    pub text: &'a str,
}

impl<'a> Line<'a> {
    pub fn all(page: &'a str) -> Vec<Self> {
        let line = |next: &mut usize, text: &'a str| {
            *next += text.len();
            Some(Self { start: *next - text.len(), text })
        };
        page.split_inclusive('\n').scan(0, line).collect()
    }

    /// Bytes of indentation. The `>` of a block quote counts.
    pub fn indent(self) -> usize {
        self.text.len() - self.text.trim_start_matches([' ', '\t', '>']).len()
    }

    pub fn content(self) -> &'a str {
        self.text[self.indent()..].trim_end()
    }

    pub fn is_blank(self) -> bool {
        self.text.trim().is_empty()
    }

    pub fn range(self) -> Range<usize> {
        let start = self.start + self.indent();
        start..start + self.content().len()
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
}

#[derive(Debug, Default)]
pub(super) struct Code {
    pub text: String,
    /// Where each unbroken run starts: in `text`, and in the page.
    runs: Vec<(usize, usize)>,
}

impl Code {
    /// These lines, less up to `indent` bytes of their indentation.
    pub fn from_lines(lines: &[Line], indent: usize) -> Self {
        let mut code = Self::default();
        for line in lines {
            let cut = indent.min(line.indent());
            code.push(line.start + cut, &line.text[cut..]);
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
