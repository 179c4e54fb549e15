//! Reads a pattern token by token, and words errors as `re.error` does.

use std::fmt::Display;

use crate::error::{Error, Result};

/// A token is one character, or a backslash with the character after it.
pub(super) struct Cursor<'a> {
    source: &'a str,
    /// Where the tokens end: before a lone final backslash, if there is one.
    end: usize,
    /// The byte offset of the next token.
    pub at: usize,
    furthest: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a str) -> Self {
        let backslashes = source.len() - source.trim_end_matches('\\').len();
        Self { source, end: source.len() - backslashes % 2, at: 0, furthest: 0 }
    }

    pub fn peek(&self) -> Option<&'a str> {
        let rest = self.source.get(self.at..self.end)?;
        let characters = if rest.starts_with('\\') { 2 } else { 1 };
        let length = rest.char_indices().nth(characters).map_or(rest.len(), |(offset, _)| offset);
        rest.get(..length).filter(|token| !token.is_empty())
    }

    pub fn take(&mut self) -> Option<&'a str> {
        let token = self.peek()?;
        self.at += token.len();
        self.furthest = self.furthest.max(self.at);
        Some(token)
    }

    /// The next token; its absence is the error `message`.
    pub fn demand(&mut self, message: &str) -> Result<&'a str> {
        self.take().ok_or_else(|| self.error(message, self.at))
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek() == Some(token) && self.take().is_some()
    }

    /// Up to `most` digits in this radix.
    pub fn digits(&mut self, radix: u32, most: usize) -> &'a str {
        let start = self.at;
        while self.at - start < most && self.peek().is_some_and(|token| token.starts_with(|c: char| c.is_digit(radix)))
        {
            self.take();
        }
        self.since(start)
    }

    /// The name that runs up to `terminator`, which is consumed too.
    pub fn name(&mut self, terminator: &str, what: &str) -> Result<&'a str> {
        let start = self.at;
        while self.peek().is_some_and(|token| token != terminator) {
            self.take();
        }
        let name = self.since(start);
        match (self.take(), name) {
            (_, "") => Err(self.error(format_args!("missing {what}"), start)),
            (None, _) => Err(self.error(format_args!("missing {terminator}, unterminated name"), start)),
            _ => Ok(name),
        }
    }

    pub fn since(&self, start: usize) -> &'a str {
        self.source.get(start..self.at).unwrap_or_default()
    }

    /// Python reads one token ahead, so a lone final backslash outranks any error found just before it.
    pub fn dangling_escape(&self) -> Option<Error> {
        (self.end < self.source.len() && self.furthest == self.end)
            .then(|| self.error("bad escape (end of pattern)", self.end))
    }

    pub fn error(&self, message: impl Display, offset: usize) -> Error {
        let before = self.source.get(..offset).unwrap_or_default();
        let mut text = format!("{message} at position {}", before.chars().count());
        if self.source.contains('\n') {
            let line = before.matches('\n').count() + 1;
            let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
            text += &format!(" (line {line}, column {column})");
        }
        Error::new(text)
    }
}

/// A name as Python's `repr` shows it.
pub(super) fn quoted(name: &str) -> String {
    crate::words::python_string(name, if name.contains('\'') && !name.contains('"') { '"' } else { '\'' })
}
