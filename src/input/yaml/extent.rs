//! Where a YAML mapping starts and ends among other lines. A mistyped entry is part of it, so that it is refused.

use crate::input::lines::{Piece, is_blank};
use crate::input::statements;
use crate::model::listing;

/// The key of a line that starts with one and a colon, and what follows. A word with a capital is a title or a message.
fn entry(line: &str) -> Option<(&str, &str)> {
    let quote = line.chars().next().filter(|c| matches!(c, '"' | '\''));
    let length = match quote {
        Some(quote) => line[1..].find(quote)? + 2,
        None => line.find(|c: char| !c.is_alphanumeric() && !"_-.*/<|()$?+".contains(c))?,
    };
    let (key, rest) = line.split_at(length);
    let is_title = key.starts_with(char::is_uppercase) && key.contains(char::is_lowercase);
    let is_key =
        !is_title && !key.is_empty() && !key.starts_with(['(', '$', '|']) && key.contains(|c: char| !c.is_numeric());
    is_key.then_some((key, rest.trim_start_matches(' ').strip_prefix(':')?))
}

fn is_setting(name: &str) -> bool {
    name.starts_with(char::is_lowercase) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The key of `num_processes:4`, which lacks the space that would make it one.
pub(super) fn glued_key(line: &str) -> Option<&str> {
    let (key, value) = entry(line)?;
    (is_setting(key) && value.starts_with(|c: char| !is_blank(c) && !"/\\~:".contains(c))).then_some(key)
}

fn is_entry(line: &str) -> bool {
    let is_spaced = entry(line).is_some_and(|(_, value)| value.is_empty() || value.starts_with(is_blank));
    (is_spaced || glued_key(line).is_some()) && !statements::starts_statement(line) && !listing::recognise(line)
}

/// The mapping that starts on the first line, if one does.
pub(in crate::input) fn extent(piece: Piece) -> Option<Piece> {
    let first = piece.lines().next()?;
    let (text, margin) = (first.trim_start().text, first.trim_start().start - first.start);
    // `accelerate env` prints the config as a list.
    if !is_entry(text.strip_prefix("- ").filter(|entry| entry.starts_with("compute_")).unwrap_or(text)) {
        return None;
    }
    let is_nested = |line: &Piece| {
        let text = line.trim_start().text;
        line.text.len() - text.len() > margin || line.text.starts_with('\t') || text.starts_with(['-', ']', '}'])
    };
    let (mut end, mut lines) = (None, piece.lines().peekable());
    while let Some(line) = lines.next() {
        let text = line.trim_start().text.trim_end();
        if text.is_empty() || text.starts_with('#') || text == "---" {
            continue;
        }
        let next = lines.peek().filter(|next| !next.text.trim().is_empty());
        let goes_on =
            next.is_some_and(|next| is_nested(next) || is_entry(next.trim_start().text) || next.text.starts_with('#'));
        // `num_processes 4` or `num_processes=4`, directly below an entry.
        let is_mistyped = || {
            let (name, value) = text.split_once([' ', '=']).unwrap_or((text, ""));
            let is_adjacent =
                end.is_some_and(|end| line.start <= end + 2 && piece.between(end, line.start).lines().count() == 1);
            is_adjacent && is_setting(name) && (goes_on || (name.contains('_') && !value.contains([' ', '=', '('])))
        };
        // A title may end in a colon too, but then other things stand under it.
        let is_title = text.ends_with(':') && next.is_some() && !goes_on;
        let is_part = is_nested(&line) || (is_entry(text) && !is_title) || is_mistyped();
        if !is_part || listing::recognise(text) {
            break;
        }
        end = Some(line.end());
    }
    Some(piece.between(piece.start, end?))
}
