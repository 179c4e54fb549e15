//! Enough of Python's lexical rules to colour a line and to find where a statement ends.
//!
//! JSON, YAML, logs and half-typed text go through it too, so it accepts anything.

use std::ops::Range;

const KEYWORDS: [&str; 31] = [
    "and", "as", "assert", "break", "class", "continue", "def", "del", "elif", "else", "except", "finally", "for",
    "from", "global", "if", "import", "in", "is", "lambda", "not", "or", "pass", "raise", "return", "try", "while",
    "with", "yield", "async", "await",
];
const CONSTANTS: [&str; 6] = ["None", "True", "False", "null", "true", "false"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token {
    Plain,
    Keyword,
    Constant,
    Call,
    Text,
    Comment,
    /// A notebook's `!` or `%` line.
    Magic,
}

/// What one line leaves open for the next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Lexer {
    /// The quote of an open triple-quoted string.
    string: Option<u8>,
    brackets: usize,
    backslash: bool,
}

impl Lexer {
    /// Whether the next line belongs to the statement before it.
    pub fn continues(self) -> bool {
        self != Self::default()
    }

    /// Reads one line, without its ending. The tokens cover all of it.
    pub fn line(&mut self, line: &str, mut emit: impl FnMut(Token, Range<usize>)) {
        let bytes = line.as_bytes();
        let is_magic = self.string.is_none() && self.brackets == 0 && line.trim_start().starts_with(['!', '%']);
        let (mut at, mut last) = (0, Token::Plain);
        while at < bytes.len() {
            let (token, length) = if is_magic { (Token::Magic, bytes.len()) } else { self.token(&bytes[at..]) };
            emit(token, at..at + length);
            (at, last) = (at + length, token);
        }
        self.backslash = line.ends_with('\\') && last != Token::Comment;
    }

    /// The token that `rest` opens with, and its length, which ends at a character's end.
    fn token(&mut self, rest: &[u8]) -> (Token, usize) {
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
        match (self.string, rest) {
            (Some(quote), _) => (Token::Text, self.long_string(rest, 0, quote)),
            (_, [b'#', ..]) => (Token::Comment, rest.len()),
            (_, [quote @ (b'"' | b'\''), ..]) if rest.starts_with(&[*quote; 3]) => {
                (Token::Text, self.long_string(rest, 3, *quote))
            }
            (_, [quote @ (b'"' | b'\''), ..]) => (Token::Text, closing(rest, 1, &[*quote]).unwrap_or(rest.len())),
            (_, [first, ..]) if is_word(first) => {
                let (word, after) = rest.split_at(rest.iter().take_while(|byte| is_word(byte)).count());
                let among = |words: &[&str]| words.iter().any(|known| known.as_bytes() == word);
                let token = match after {
                    _ if first.is_ascii_digit() || among(&CONSTANTS) => Token::Constant,
                    _ if among(&KEYWORDS) => Token::Keyword,
                    [b'(', ..] => Token::Call,
                    _ => Token::Plain,
                };
                (token, word.len())
            }
            _ => {
                match rest.first() {
                    Some(b'(' | b'[' | b'{') => self.brackets += 1,
                    Some(b')' | b']' | b'}') => self.brackets = self.brackets.saturating_sub(1),
                    _ => {}
                }
                (Token::Plain, 1)
            }
        }
    }

    fn long_string(&mut self, rest: &[u8], from: usize, quote: u8) -> usize {
        let end = closing(rest, from, &[quote; 3]);
        self.string = end.is_none().then_some(quote);
        end.unwrap_or(rest.len())
    }
}

/// Just past the first `quotes` that no backslash escapes.
fn closing(bytes: &[u8], mut at: usize, quotes: &[u8]) -> Option<usize> {
    while !bytes.get(at..)?.starts_with(quotes) {
        at += if bytes.get(at) == Some(&b'\\') { 2 } else { 1 };
    }
    Some(at + quotes.len())
}
