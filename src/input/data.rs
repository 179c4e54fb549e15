//! JSON, and the ways in which people's JSON is not JSON: comments, trailing commas, a printed dict.

use super::Span;
use super::lines::{Piece, is_blank, straight};
use crate::basis::Found;
use crate::error::{Error, Result};
use crate::limits;
use crate::python::{Program, SourceMap, Value};

pub(super) enum Data {
    /// A model's config or a checkpoint's index, in which nothing needs a span.
    Config(serde_json::Value),
    Literal(Value),
    Malformed(Found<String>),
}

/// Keys that only a model's config or an index has.
const CONFIG_KEYS: [&str; 5] = ["class_name", "model_type", "architectures", "text_config", "weight_map"];

fn is_config(json: &serde_json::Value) -> bool {
    let has = |key: &&str| json.get(key).is_some();
    (CONFIG_KEYS.iter().any(has) || ["vocab_size", "vocabulary_size"].iter().any(has)) && !has(&"peft_type")
}

/// Whether text that does not parse was meant as a config, of which no part is any use.
pub(super) fn looks_like_config(text: &str) -> bool {
    let others =
        ["\"module\"", "peft_type", "zero_optimization", "compute_environment", "distributed_type", "fsdp_config"];
    CONFIG_KEYS.iter().chain(&others).any(|key| text.contains(key))
}

/// Whether the first line that says anything is `key:`.
pub(super) fn looks_like_yaml(piece: Piece) -> bool {
    let mut lines = piece.lines().map(|line| line.trim_start().text.trim_end());
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#') && *line != "---");
    first
        .and_then(|line| {
            line.strip_prefix("- ").filter(|key| key.starts_with("compute_")).unwrap_or(line).split_once(':')
        })
        .is_some_and(|(key, rest)| {
            let plain = |c: char| c.is_alphanumeric() || "_-.*/\"'".contains(c);
            key.chars().all(plain)
                && !matches!(key, "" | "try" | "else")
                && (rest.is_empty() || rest.starts_with(is_blank))
        })
}

/// Says where in `text`, a whole file, the problem is.
pub(super) fn complaint(text: &str, problem: &Found<String>) -> String {
    let line = text.get(..problem.span.start as usize).unwrap_or(text).matches('\n').count() + 1;
    format!("this is not valid JSON at line {line}: {}", problem.value)
}

/// From the bracket that opens the data, past comments and a title such as `LlamaConfig`.
fn opening(piece: Piece) -> Option<Piece> {
    let mut rest = piece.trim_start();
    loop {
        let after = match rest.text.as_bytes() {
            // `[rank0]:` and `[2025-01-01]` open the lines of a log.
            [b'[', next, ..] if next.is_ascii_alphanumeric() => return None,
            [b'{' | b'[', ..] => return Some(rest),
            [b'#', ..] | [b'/', b'/', ..] => rest.text.split_once('\n')?.1,
            [b'/', b'*', ..] => rest.text.split_once("*/")?.1,
            _ => rest.text.trim_start_matches(char::is_alphanumeric),
        };
        let skipped = &rest.text[..rest.text.len() - after.len()];
        if skipped.is_empty() || (skipped.starts_with(char::is_alphanumeric) && !skipped.ends_with("Config")) {
            return None;
        }
        rest = rest.tail(after).trim_start();
    }
}

/// `None` unless the text is one bracketed literal, or the broken start of one.
pub(super) fn read(piece: Piece, file: u32) -> Result<Option<Data>> {
    let Some(piece) = opening(piece) else { return Ok(None) };
    match serde_json::from_str(piece.text) {
        Ok(json) if is_config(&json) => return Ok(Some(Data::Config(json))),
        Err(error) if error.to_string().starts_with("recursion limit") => {
            return Err(Error::past(&limits::NESTING, "the depth of brackets"));
        }
        _ => {}
    }
    let program = as_python(piece, file, "")?;
    if let Some((span, message)) = program.error {
        let is_object = piece.text.starts_with('{');
        let cut_off = !piece.text.trim_end().ends_with('}');
        let value = if cut_off { "it ends before its brackets are closed".to_owned() } else { message };
        return Ok(is_object.then_some(Data::Malformed(Found { value, span })));
    }
    Ok(program.literal().map(|value| value.to_json().filter(is_config).map_or(Data::Literal(value), Data::Config)))
}

/// The entries of a broken mapping that stand on the lines before its fault.
pub(super) fn salvage(piece: Piece, file: u32, problem: &Found<String>) -> Result<Option<Value>> {
    let Some(piece) = opening(piece) else { return Ok(None) };
    let before = piece.between(piece.start, (problem.span.start as usize).min(piece.end()));
    for (end, _) in before.text.rmatch_indices([',', ']', ')']).take(12) {
        let program = as_python(piece.between(piece.start, piece.start + end + 1), file, "}")?;
        if program.error.is_none() {
            return Ok(program.literal());
        }
    }
    Ok(None)
}

/// Parses JSON as the Python that it nearly is, which gives each value its span.
fn as_python(piece: Piece, file: u32, closing: &str) -> Result<Program> {
    limits::CODE_SIZE.check(piece.text.len() as u64, "this file")?;
    let (mut code, mut map) = (String::with_capacity(piece.text.len()), SourceMap::new(file, piece.start));
    // The open string's quote, and whether it was a curly one.
    let (mut rest, mut quote) = (piece, None::<(char, bool)>);
    while let Some(c) = rest.text.chars().next() {
        let mut after = &rest.text[c.len_utf8()..];
        let plain = straight(c).unwrap_or(c);
        match quote {
            Some(_) if c == '\\' => {
                let escaped = after.chars().next().unwrap_or('\\');
                after = after.get(escaped.len_utf8()..).unwrap_or_default();
                code.extend((escaped != '/').then_some(c).into_iter().chain([escaped]));
            }
            Some((open, curly)) if c == open || (curly && plain == open) || c == '\n' => {
                code.push(plain);
                quote = None;
            }
            Some(_) => code.push(c),
            None if c == '#' || rest.text.starts_with("//") => {
                after = &after[after.find('\n').unwrap_or(after.len())..];
                code.push(' ');
            }
            None if rest.text.starts_with("/*") => {
                after = after.split_once("*/").map_or("", |(_, after)| after);
                code.push(' ');
            }
            None if is_blank(c) && !c.is_ascii() => code.push(' '),
            None => {
                quote = matches!(plain, '"' | '\'').then_some((plain, plain != c));
                code.push(plain);
            }
        }
        rest = rest.tail(after);
        map.anchor(code.len(), rest.start);
    }
    let mut program = Program::parse(&(code.trim_end().to_owned() + closing), map)?;
    if let Some((span, _)) = &mut program.error {
        *span = Span::new(file, (span.start as usize).min(piece.end())..(span.end as usize).min(piece.end()));
    }
    Ok(program)
}
