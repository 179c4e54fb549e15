//! The free text of a line that is not Python: a command, YAML, JSON, a log, or code whose quotes do not pair up.
//!
//! Any word may be a value here, so all are free text except flags, the names that values are given to, and numbers.

use super::is_in_name;
use super::statements::past_quote;
use crate::checks::log;

const SEPARATORS: &str = "()[]{}<>,;|&\\\"'`“”‘’│";
/// Constants, and the programs that install and launch.
const HARMLESS: &str = "true false null none yes no bash sh env export srun python python3 pip uv install torchrun \
    accelerate launch deepspeed import from as if else for in";

/// Slices of the line, in order.
pub(super) fn of(line: &str) -> Vec<&str> {
    // The sentence of an error is what its finding is about.
    let is_sentence = line.split_whitespace().nth(2).is_some() || line.contains(": '");
    let is_error = is_sentence && log::recognise(line);
    let (mut pieces, mut rest, mut is_value) = (Vec::new(), line, false);
    while let Some(c) = rest.chars().next() {
        let before = &line[..line.len() - rest.len()];
        let stands_apart = before.is_empty() || before.ends_with(char::is_whitespace);
        // Syslog writes the escape of a colour as `#033`.
        let is_in_error = is_error && (before.is_empty() || rest.starts_with("#033"));
        if stands_apart && (c == '#' || rest.starts_with("//")) && !is_in_error {
            pieces.push(rest.trim_start_matches(c).trim());
            break;
        }
        let is_apostrophe = before.chars().rev().take(2).filter(|c| c.is_alphabetic()).count() == 2;
        let opens_string = c == '"' || (c == '\'' && !is_apostrophe);
        let length = match (opens_string && !before.ends_with('\\')).then(|| past_quote(rest.as_bytes())).flatten() {
            Some(length) => {
                let quoted = rest[1..length - 1].trim();
                let is_key = rest[length..].starts_with(':') && is_path(quoted);
                let is_shape = quoted.starts_with(['[', '(']) && !quoted.contains(char::is_alphabetic);
                let is_field = (quoted.len() < 8 || quoted.contains('_'))
                    && quoted.chars().all(|c| c.is_ascii_lowercase() || c == '_');
                pieces.extend((!is_error || !(is_key || is_shape || (is_field && !is_value))).then_some(quoted));
                is_value = false;
                length
            }
            None if ends_word(c) || ":=!%".contains(c) => c.len_utf8(),
            None => {
                let (word, after) = rest.split_at(rest.find(ends_word).unwrap_or(rest.len()));
                let label = label(word, after).filter(|_| !before.ends_with('=') || word.starts_with("--"));
                let is_call = after.starts_with(['(', '[']) && is_path(word) && (is_error || !is_value);
                let is_said = is_error && !is_value && is_plain(word);
                if label.is_none() && !is_call && !is_said && !is_harmless(word, before) {
                    pieces.push(word);
                }
                is_value = label.is_some() && !after.starts_with(" = ") && !(is_error && word.ends_with(':'));
                label.unwrap_or(word.len())
            }
        };
        rest = &rest[length..];
    }
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || SEPARATORS.contains(c)
}

fn is_path(word: &str) -> bool {
    word.starts_with(|c: char| c.is_alphabetic() || c == '_') && word.chars().all(|c| is_in_name(c) || ".-".contains(c))
}

/// The length of the `--flag`, `NAME=` or `key:` that the word starts with.
fn label(word: &str, after: &str) -> Option<usize> {
    let bare = word.strip_prefix("--").unwrap_or(word);
    match bare.split_once('=') {
        // Base64 ends in `=`, and a requirement has two.
        Some((name, value)) => {
            let has_value = !value.starts_with('=') && (!value.is_empty() || after.starts_with(['"', '\'', '(', '[']));
            (is_path(name) && has_value).then_some(word.len() - value.len())
        }
        None => {
            let is_flag = word.starts_with('-') && (word.len() == 2 || is_path(bare));
            let is_key = word.strip_suffix(':').is_some_and(is_path) || (is_path(word) && after.starts_with(" = "));
            (is_flag || is_key).then_some(word.len())
        }
    }
}

/// A word of a sentence, or one as short as `cuda:0` and `1.25GiB`.
fn is_plain(word: &str) -> bool {
    let word = word.trim_end_matches(['.', ':', '?', '!']);
    let word = ["non-", "multi-", "pre-", "sub-"].iter().find_map(|prefix| word.strip_prefix(prefix)).unwrap_or(word);
    word.len() < 8 || word.chars().all(|c| c.is_alphabetic() || "._".contains(c))
}

fn is_harmless(word: &str, before: &str) -> bool {
    // Digits alone may be a PIN, except in JSON, which would have it in quotes.
    let is_pin =
        word.len() > 5 && word.bytes().all(|byte| byte.is_ascii_digit()) && !before.trim_end().ends_with("\":");
    let is_variable = word.strip_prefix('$').is_some_and(|name| name.chars().all(|c| c.is_uppercase() || c == '_'));
    (word.parse::<f64>().is_ok() && !is_pin)
        || is_variable
        || (word.len() <= 3 && !word.contains(is_in_name))
        || HARMLESS.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}
