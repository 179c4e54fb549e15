//! The free text of a statement, in which a secret may stand. Only what Python's parser shows to be code is none.

use ruff_python_ast::PySourceType;
use ruff_python_ast::token::{Token, TokenKind};
use ruff_python_parser::parse_unchecked_source;
use ruff_text_size::Ranged;

use super::statements::Statement;
use super::{is_in_name, words};
use crate::python;

const QUOTES: [char; 2] = ['"', '\''];
const OPENING_KEYWORDS: &str =
    "assert async await class def del elif for from global if import nonlocal raise return while with yield";

/// Slices of the statement, in order. None has a line break, so blanking them moves no line.
pub(super) fn of<'a>(statement: &Statement<'a>) -> Vec<&'a str> {
    in_python(statement).unwrap_or_else(|| statement.text.split(['\n', '\r']).flat_map(words::of).collect())
}

/// The contents of its strings and comments, if it is Python. It may be mistyped, as long as its quotes pair up.
pub(super) fn in_python<'a>(statement: &Statement<'a>) -> Option<Vec<&'a str>> {
    let text = statement.text.trim_start();
    let code = [">>> ", "... "].iter().find_map(|prompt| text.strip_prefix(prompt)).unwrap_or(text).trim();
    // The check refuses code that is too deep to be parsed.
    if statement.in_doubt || !opens_as_code(code) || python::is_valid(code).is_err() {
        return None;
    }
    let parsed = parse_unchecked_source(code, PySourceType::Python);
    let (mut contents, mut last, mut end) = (Vec::new(), None, 0);
    for token in parsed.tokens().iter() {
        let (kind, written) = (token.kind(), code.get(token.start().into()..token.end().into())?);
        // Text that the parser passed over or could not make out may be the inside of a string.
        let skipped = code.get(end..token.start().into()).unwrap_or_default();
        if kind == TokenKind::Unknown || skipped.contains(|c: char| !c.is_whitespace() && c != '\\') {
            return None;
        }
        end = end.max(token.end().into());
        match kind {
            TokenKind::Comment => contents.push(written.trim_start_matches('#')),
            TokenKind::String => contents.push(inside(written)?),
            TokenKind::FStringMiddle | TokenKind::TStringMiddle => contents.push(written),
            _ => {}
        }
        if !matches!(kind, TokenKind::Comment | TokenKind::NonLogicalNewline) {
            if last.is_some_and(|last| is_prose(last, token)) {
                return None;
            }
            last = Some(token);
        }
    }
    // A backslash that continues a string stays.
    let line = |line: &'a str| line.strip_suffix('\n').map_or(line, |line| line.trim_end().trim_end_matches('\\'));
    let lines = contents.into_iter().flat_map(|content| content.split_inclusive('\n')).map(line).map(str::trim);
    (end == code.len()).then(|| lines.filter(|line| !line.is_empty()).collect())
}

/// A string literal without its prefix and quotes, if it is closed.
fn inside(literal: &str) -> Option<&str> {
    let quoted = literal.trim_start_matches(char::is_alphabetic);
    let quotes = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quotes| quoted.starts_with(quotes))?;
    quoted.strip_prefix(quotes)?.strip_suffix(quotes)
}

/// Python never has two values in a row, unless both are strings.
fn is_prose(first: &Token, second: &Token) -> bool {
    let is_word = |token: &Token| matches!(token.kind(), TokenKind::Name | TokenKind::Int | TokenKind::Float);
    let ends_string = matches!(first.kind(), TokenKind::String | TokenKind::FStringEnd);
    let starts_string = matches!(second.kind(), TokenKind::String | TokenKind::FStringStart);
    (is_word(second) && (is_word(first) || ends_string)) || (is_word(first) && starts_string)
}

/// `token: abc`, `TOKEN=abc` and `Arguments(token=abc)` parse too, but are YAML, shell and a printed object.
fn opens_as_code(code: &str) -> bool {
    let line = code.lines().next().unwrap_or_default();
    let (name, rest) = line.split_at(line.find(|c| !is_in_name(c) && c != '.').unwrap_or(line.len()));
    match rest.chars().next() {
        _ if matches!(name, "else" | "try" | "except" | "finally") => true,
        Some('"' | '\'') => name.len() <= 2 && (code.ends_with(QUOTES) || code.contains('\n')),
        first if name.is_empty() => first == Some('@'),
        Some('(' | '[') => name.contains('.') || !name.starts_with(char::is_uppercase) || rest.contains(" = "),
        Some('=') => rest.contains(['(', '[', '{']) || rest.starts_with("= "),
        Some(' ') if OPENING_KEYWORDS.split(' ').any(|keyword| keyword == name) => true,
        _ => [" = ", " += ", " |= "].iter().any(|sign| rest.contains(sign)) || rest.starts_with(" ="),
    }
}
