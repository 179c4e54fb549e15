//! Edits to literals in the user's text, in the user's own quotes. A value that is computed cannot be edited.

use crate::finding::Edit;
use crate::python::Value;
use crate::source::{Source, Span};
use crate::words;

/// The quote that a plain string literal, or the first one in a longer text, is written in.
pub(crate) fn quote_in(written: &str) -> char {
    written.chars().find(|c| matches!(c, '"' | '\'')).unwrap_or('"')
}

/// Gives a string another content.
pub(crate) fn text(value: &Value, content: &str, sources: &[Source]) -> Option<Edit> {
    let (old, written) = (value.as_str()?, value.span.text(sources));
    let quote = quote_in(written);
    let text = match written.strip_prefix('r').unwrap_or(written) {
        _ if written == old => content.to_owned(),
        quoted if quoted.trim_matches(quote) == old => words::python_string(content, quote),
        _ => return None,
    };
    Some(Edit { span: value.span, text })
}

/// Replaces a number that is written out.
pub(crate) fn number(span: Span, text: impl ToString, sources: &[Source]) -> Option<Edit> {
    span.text(sources).replace('_', "").parse::<f64>().ok().map(|_| Edit { span, text: text.to_string() })
}

/// Turns a `false` into a `true`, in the same spelling.
pub(crate) fn switch_on(value: &Value, sources: &[Source]) -> Option<Edit> {
    let text = match value.span.text(sources) {
        "False" => "True",
        "false" => "true",
        _ => return None,
    };
    Some(Edit { span: value.span, text: text.to_owned() })
}

/// Adds entries, each written as `key: value`, at the start of a dict in braces, laid out like its first.
pub(crate) fn insert(dict: &Value, entries: &[String], sources: &[Source]) -> Option<Edit> {
    let inside = dict.span.text(sources).strip_prefix('{')?;
    let gap = &inside[..inside.len() - inside.trim_start().len()];
    let separator = if gap.is_empty() { ", ".to_owned() } else { format!(",{gap}") };
    let after = match (inside.trim_start().starts_with('}'), gap) {
        (true, _) => "",
        (false, "") => ", ",
        (false, _) => ",",
    };
    let start = dict.span.start + 1;
    Some(Edit {
        span: Span { start, end: start, ..dict.span },
        text: format!("{gap}{}{after}", entries.join(&separator)),
    })
}

/// Takes `name=value` out of a call, with its comma.
pub(crate) fn remove_keyword(call: Span, name: &str, sources: &[Source]) -> Option<Edit> {
    let written = call.text(sources);
    let is_keyword = |start: &usize| {
        written[..*start].trim_end().ends_with(',') && written[start + name.len()..].trim_start().starts_with('=')
    };
    let start = written.match_indices(name).map(|(start, _)| start).find(is_keyword)?;
    let mut depth = 0;
    let length = written[start..].find(|c: char| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        depth < 0 || (depth == 0 && matches!(c, ',' | '#'))
    })?;
    let (comma, end) = (written[..start].rfind(',')?, written[..start + length].trim_end().len());
    let offset = call.start as usize;
    Some(Edit { span: Span::new(call.file, offset + comma..offset + end), text: String::new() })
}

/// The blanks before a statement, if nothing else is on its line before it.
pub(crate) fn indentation(statement: Span, sources: &[Source]) -> Option<&str> {
    let line = statement.source(sources)?.lines(statement);
    Some(Span { end: statement.start, ..line }.text(sources)).filter(|before| before.trim().is_empty())
}
