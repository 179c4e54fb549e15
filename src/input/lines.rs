//! A part of a source's text that remembers where it lies.

use crate::source::Span;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece<'a> {
    pub text: &'a str,
    /// Its offset in the source.
    pub start: usize,
}

impl<'a> Piece<'a> {
    pub fn whole(text: &'a str) -> Self {
        Self { text, start: 0 }
    }

    pub fn end(self) -> usize {
        self.start + self.text.len()
    }

    pub fn span(self, file: u32) -> Span {
        Span::new(file, self.start..self.end())
    }

    /// What lies between two offsets in the source.
    pub fn between(self, start: usize, end: usize) -> Self {
        let text = self.text.get(start.saturating_sub(self.start)..end.saturating_sub(self.start));
        Self { text: text.unwrap_or_default(), start }
    }

    /// A range of its own text.
    pub fn part(self, range: std::ops::Range<usize>) -> Self {
        self.between(self.start + range.start, self.start + range.end)
    }

    /// The piece that `rest`, an end of this one's text, is.
    pub fn tail(self, rest: &'a str) -> Self {
        Self { text: rest, start: self.end() - rest.len() }
    }

    /// Without blanks at its start, the invisible ones of web pages included.
    pub fn trim_start(self) -> Self {
        self.tail(self.text.trim_start_matches(is_blank))
    }

    /// Its lines, without their endings. A lone carriage return ends one too.
    pub fn lines(self) -> impl Iterator<Item = Self> + Clone {
        let mut rest = self;
        std::iter::from_fn(move || {
            let length = rest.text.find(['\n', '\r']).or((!rest.text.is_empty()).then_some(rest.text.len()))?;
            let (text, after) = rest.text.split_at(length);
            let line = Self { text, start: rest.start };
            rest = rest.tail(after.strip_prefix("\r\n").or(after.get(1..)).unwrap_or_default());
            Some(line)
        })
    }
}

pub(super) fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// The quote that a word processor's curly one stands for.
pub(super) fn straight(c: char) -> Option<char> {
    match c {
        '“' | '”' | '„' | '″' => Some('"'),
        '‘' | '’' | '′' => Some('\''),
        _ => None,
    }
}
