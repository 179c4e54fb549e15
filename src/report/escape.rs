//! Keeps the user's text as text, wherever it is shown.

use std::borrow::Cow;

use crate::words::is_hidden;

/// Text on one line, with every control code written as an escape.
pub(crate) fn line(text: &str) -> Cow<'_, str> {
    reveal(text, is_hidden)
}

/// Like [`line`], but line feeds stay.
pub(crate) fn lines(text: &str) -> Cow<'_, str> {
    reveal(text, |c| c != '\n' && is_hidden(c))
}

/// Like [`lines`], but tabs and Windows line endings stay too.
pub(crate) fn source(text: &str) -> String {
    let parts = text.split("\r\n").map(|part| reveal(part, |c| !matches!(c, '\n' | '\t') && is_hidden(c)));
    parts.collect::<Vec<_>>().join("\r\n")
}

fn reveal(text: &str, hidden: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if hidden(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// Text for an HTML or SVG element, or for an attribute in quotes.
pub(crate) fn html(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in source(text).chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\'' => escaped.push_str("&#39;"),
            c => escaped.push(c),
        }
    }
    escaped
}

/// Rewrites a message piece by piece: `code` for what stands in backticks, `plain` for the rest.
///
/// A name with a backtick of its own moves the boundaries, but every piece still passes through one of the two.
pub(crate) fn prose(message: &str, plain: impl Fn(&str) -> String, code: impl Fn(&str) -> String) -> String {
    let (mut written, mut rest) = (String::new(), message);
    while let Some((before, after)) = rest.split_once('`')
        && let Some((inside, after)) = after.split_once('`')
    {
        written += &plain(before);
        written += &if inside.is_empty() { plain("``") } else { code(inside) };
        rest = after;
    }
    written + &plain(rest)
}
