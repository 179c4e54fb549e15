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
