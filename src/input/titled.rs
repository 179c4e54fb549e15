//! Finds a config among the lines that were copied with it: a title or a prompt above, a prompt or a log below.

use super::lines::{Piece, is_blank};
use super::{data, tidy, tracebacks};

/// How many lines may stand above it.
const MOST_TITLES: usize = 6;

/// The JSON, printed dict or YAML that starts near the top of the text, after no code.
pub(super) fn config(piece: Piece) -> Option<Piece> {
    for line in piece.lines().filter(|line| !line.text.trim().is_empty()).take(MOST_TITLES + 1) {
        let (text, rest) = (line.text.trim(), piece.between(line.start, piece.end()));
        let is_printed = text.split_once("Config {").is_some_and(|(before, _)| !before.contains(['"', '\'', '=', '#']));
        if let Some(at) = line.text.find('{').filter(|_| text.starts_with('{') || is_printed) {
            return Some(braced(piece.between(line.start + at, piece.end())));
        }
        // A title may end in a colon too, but then nothing is indented under it.
        let is_heading =
            text.ends_with(':') && !rest.lines().nth(1).is_some_and(|next| next.text.starts_with([' ', '\t']));
        if !is_heading && data::looks_like_yaml(line) {
            return Some(entries(rest));
        }
        if !is_title(text) {
            break;
        }
    }
    // What `accelerate env` prints: versions, then the config as a list.
    let mut lines = piece.lines().take(40).take_while(|line| !tidy::is_code(line.text));
    let first = lines.find(|line| line.text.trim_start().starts_with("- compute_environment:"))?;
    Some(entries(piece.between(first.start, piece.end())))
}

/// Whether the text is a config with nothing around it.
pub(super) fn is_whole(piece: Piece) -> bool {
    config(piece).is_some_and(|config| config.text.trim() == piece.text.trim())
}

/// Where a config may start among sentences, however many stand before it.
pub(super) fn start_in_prose(piece: Piece) -> Option<usize> {
    let opens = |line: &Piece| {
        line.text.starts_with('{') || (data::looks_like_yaml(*line) && data::looks_like_config(line.text))
    };
    Some(piece.lines().take_while(|line| !tracebacks::is_statement(line.text)).find(opens)?.start)
}

fn is_title(line: &str) -> bool {
    let code = line.strip_prefix(">>> ").filter(|code| code.contains('=')).unwrap_or(line);
    !tidy::is_code(code)
        && !line.ends_with(['(', '[', '{', ',', '\\'])
        && !line.contains("\"\"\"")
        && !line.contains("'''")
}

/// As far as the brace that closes the first.
fn braced(piece: Piece) -> Piece {
    let (mut depth, mut quote, mut is_escaped) = (0usize, None, false);
    let closes = |c: char| {
        match (c, quote) {
            _ if is_escaped => {}
            ('\n', _) => quote = None,
            ('"' | '\'', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('{', None) => depth += 1,
            ('}', None) => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_escaped = c == '\\' && !is_escaped;
        depth == 0
    };
    piece.text.find(closes).map_or(piece, |end| piece.between(piece.start, piece.start + end + 1))
}

/// As far as the first line that is no part of a YAML mapping.
fn entries(piece: Piece) -> Piece {
    let is_entry = |line: &str| {
        let is_other = line.starts_with(['[', '$', '>']) || line.starts_with("Traceback") || line.contains("$ ");
        line.split_once(':').is_some_and(|(_, value)| value.is_empty() || value.starts_with(is_blank))
            && !(is_other || tracebacks::names_exception(line) || tidy::is_code(line))
    };
    let is_part = |line: &Piece| {
        line.text.is_empty() || line.text.starts_with(|c| is_blank(c) || "#-]}".contains(c)) || is_entry(line.text)
    };
    piece.between(piece.start, piece.lines().find(|line| !is_part(line)).map_or(piece.end(), |line| line.start))
}
