//! The flags among a command's words, as values.

use serde_json::Value as Json;

use crate::input::Span;
use crate::input::shell::Word;
use crate::python::{Kind, Value};
use crate::run::torch::arguments::Arguments;

/// `--name value`, `--name=value`, `--name` alone for true, and `--name a b` for a list.
pub(super) fn read(words: &[Word], span: Span) -> Arguments {
    let is_flag = |word: &Word| {
        word.value.strip_prefix('-').is_some_and(|name| name.starts_with(|c: char| c == '-' || c.is_alphabetic()))
    };
    let mut given = Arguments { span, ..Arguments::default() };
    for group in words.chunk_by(|_, next| !is_flag(next)) {
        let Some((first, values)) = group.split_first() else { continue };
        // A variable that is not the value of a flag may hold more flags.
        let taken = usize::from(is_flag(first) && !first.value.contains('='));
        let holds_flags = |(index, word): &(usize, &Word)| {
            word.value.starts_with('$') && (*index > taken || word.value.contains('@') || word.value.contains("ARGS"))
        };
        let more = group.iter().enumerate().find(holds_flags);
        given.hidden = given.hidden.or(more.map(|(_, word)| scalar(&word.value, word.span)));
        if !is_flag(first) {
            continue;
        }
        let values = more.map_or(values, |(index, _)| &group[1..index]);
        let (name, value) = assignment(first).unwrap_or_else(|| {
            let value = match values {
                [] => Value::new(Kind::Bool(true), first.span),
                [only, rest @ ..] if rest.is_empty() || only.value.parse::<f64>().is_ok() => {
                    scalar(&only.value, only.span)
                }
                _ => Value::list(values.iter().map(|word| scalar(&word.value, word.span)).collect(), first.span),
            };
            (first.value.clone(), value)
        });
        given.entries.push((name.trim_start_matches('-').replace('-', "_"), value));
    }
    given
}

pub(super) fn assignment(word: &Word) -> Option<(String, Value)> {
    let (name, text) = word.value.split_once('=')?;
    let is_located = word.span.range().len() == word.value.len();
    let span = if is_located { Span { start: word.span.end - text.len() as u32, ..word.span } } else { word.span };
    Some((name.to_owned(), scalar(text, span)))
}

fn scalar(text: &str, span: Span) -> Value {
    if let Ok(json @ Json::Object(_)) = serde_json::from_str(text) {
        return of_json(json, span.start());
    }
    if text.contains(['$', '{', '`']) {
        return Value::unknown(format!("the shell's {}", crate::words::code(text)), span);
    }
    let number = text.parse().map(Kind::Int).ok().or_else(|| text.parse().ok().map(Kind::Float));
    Value::new(number.unwrap_or_else(|| Kind::Str(text.into())), span)
}

fn of_json(json: Json, span: Span) -> Value {
    match json {
        Json::Null => Value::new(Kind::None, span),
        Json::Bool(flag) => Value::new(Kind::Bool(flag), span),
        Json::Number(number) => scalar(&number.to_string(), span),
        Json::String(text) if text.contains('$') => scalar(&text, span),
        Json::String(text) => Value::str(text, span),
        Json::Array(items) => Value::list(items.into_iter().map(|item| of_json(item, span)).collect(), span),
        Json::Object(entries) => {
            Value::dict(entries.into_iter().map(|(key, value)| (Value::str(key, span), of_json(value, span))), span)
        }
    }
}
