//! Splits a line of a listing into words, numbers, brackets and separators.

use std::borrow::Cow;

use super::{names, shape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Word,
    /// Its text is what stands between the quotes.
    Quoted,
    /// The keys of a tree, as in `['a']['b']` or `('a', 'b')`. Its text joins them with slashes.
    Keys,
    Number,
    Open,
    Close,
    Separator,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: Cow<'a, str>,
    /// Where it starts and ends in the line.
    pub start: usize,
    pub end: usize,
    /// Whether no space stands before it.
    pub glued: bool,
}

impl Token<'_> {
    pub fn is_name(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Quoted | Kind::Keys)
    }

    pub fn is(&self, text: &str) -> bool {
        self.kind != Kind::Quoted && self.text == text
    }
}

/// The quotes that can close this one, if it is a quote.
fn closing_quotes(opening: char) -> Option<&'static [char]> {
    match opening {
        '\'' | '‘' | '’' => Some(&['\'', '’']),
        '"' | '“' | '”' => Some(&['"', '”']),
        '`' => Some(&['`']),
        _ => None,
    }
}

fn punctuation(c: char) -> Option<Kind> {
    match c {
        '(' | '[' | '{' => Some(Kind::Open),
        ')' | ']' | '}' => Some(Kind::Close),
        ',' | ';' | '|' | ':' | '=' | '\t' | '×' | '→' | '│' | '┃' => Some(Kind::Separator),
        _ => None,
    }
}

pub(super) fn split(line: &str) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut rest = line;
    loop {
        let trimmed = rest.trim_start_matches(|c: char| c != '\t' && (c.is_whitespace() || c == '\u{200b}'));
        let Some((kind, text, length)) = first_token(trimmed) else { return join_keys(tokens) };
        let start = line.len() - trimmed.len();
        tokens.push(Token { kind, text, start, end: start + length, glued: trimmed.len() == rest.len() });
        rest = &trimmed[length..];
    }
}

/// Its kind, its text, and how many bytes it takes.
fn first_token(text: &str) -> Option<(Kind, Cow<'_, str>, usize)> {
    let first = text.chars().next()?;
    let (head, inner) = text.split_at(first.len_utf8());
    if let Some(kind) = punctuation(first) {
        return Some((kind, head.into(), head.len()));
    }
    if let Some(closing) = closing_quotes(first) {
        let mut within = inner.char_indices().take(super::LONGEST_PATH).take_while(|(_, c)| *c != '\n');
        if let Some((end, quote)) = within.find(|(_, c)| closing.contains(c)) {
            return Some((Kind::Quoted, inner[..end].into(), head.len() + end + quote.len_utf8()));
        }
    }
    let mut length = head.len() + word_length(inner);
    while let Some(more) = continuation(&text[..length], &text[length..]) {
        length += more;
    }
    let word = text[..length].trim_matches('*');
    Some(if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit()) {
        (Kind::Number, word.into(), length)
    } else if word == "x" || !word.contains(char::is_alphanumeric) {
        (Kind::Separator, text[..length].into(), length)
    } else if word.contains("\\_") {
        (Kind::Word, word.replace("\\_", "_").into(), length)
    } else {
        (Kind::Word, word.into(), length)
    })
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| c.is_whitespace() || punctuation(c).is_some()).unwrap_or(text.len())
}

/// How much of `rest` still belongs to `word`, as in `block/dim=4/kernel` but not in `path=a/kernel` or `a/kernel=4x4`.
fn continuation(word: &str, rest: &str) -> Option<usize> {
    let is_nested = word.len() <= super::LONGEST_PATH && word.contains('/');
    let rest = rest.strip_prefix('=').or(rest.strip_prefix(':').filter(|_| is_nested))?;
    let (part, after) = rest.split_at(word_length(rest));
    let is_name = part.starts_with(char::is_alphabetic) && !shape::is_label(part) && !after.starts_with(['(', '[']);
    let goes_on = part.contains('/') || (names::is_path(part) && names::is_parameter(part)) || (is_nested && is_name);
    let is_whole = shape::is_label(word) || names::is_parameter(word) || word.len() > super::LONGEST_PATH;
    (goes_on && !is_whole).then_some(1 + part.len())
}

/// Makes one token of each run of bracketed keys.
fn join_keys(tokens: Vec<Token>) -> Vec<Token> {
    let mut joined: Vec<Token> = Vec::with_capacity(tokens.len());
    let mut rest = tokens.as_slice();
    while let [first, after @ ..] = rest {
        let before = joined.last().filter(|_| first.glued).map(|token| token.kind);
        let group = keys(rest)
            .filter(|(_, is_quoted)| before == Some(Kind::Keys) || (*is_quoted && before != Some(Kind::Word)));
        let Some((group @ [.., close], _)) = group else {
            joined.push(first.clone());
            rest = after;
            continue;
        };
        let names = group.iter().filter(|token| matches!(token.kind, Kind::Quoted | Kind::Number));
        let text = crate::words::join(names.map(|token| &token.text), "/");
        match joined.last_mut().filter(|_| before == Some(Kind::Keys)) {
            Some(path) => {
                path.text.to_mut().extend(["/", &text]);
                path.end = close.end;
            }
            None => joined.push(Token { kind: Kind::Keys, text: text.into(), end: close.end, ..first.clone() }),
        }
        rest = &rest[group.len()..];
    }
    joined
}

/// The brackets that start `tokens` with all between them, if that is only keys; and whether the first is quoted.
fn keys<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<(&'t [Token<'a>], bool)> {
    let [open, first, ..] = tokens else { return None };
    let is_key =
        |token: &Token| token.kind == Kind::Number || (token.kind == Kind::Quoted && !token.text.contains([',', '(']));
    if open.kind != Kind::Open || open.is("{") || !is_key(first) {
        return None;
    }
    let end = 1 + tokens[1..].iter().position(|token| !is_key(token) && !token.is(","))?;
    (tokens.get(end)?.kind == Kind::Close).then(|| (&tokens[..=end], first.kind == Kind::Quoted))
}
