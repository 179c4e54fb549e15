//! The literals in braces with which MDX writes an element's attributes and text.

use super::block::{Code, Flaw};
use crate::input::Piece;

const QUOTES: [char; 3] = ['`', '"', '\''];

/// The inside of the string that `text` starts with, and what follows it.
fn string(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|first| QUOTES.contains(first))?;
    let mut is_escaped = false;
    let length = text[1..].find(|c| {
        let is_end = c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    })?;
    Some((&text[1..=length], &text[length + 2..]))
}

/// The value of the expression in braces that `written` starts with, if it is a literal; and what follows it.
pub(super) fn attribute(written: &str) -> Option<(Option<String>, &str)> {
    let mut code = Code::default();
    if let Ok(Some(end)) = child(Piece::whole(written), true, &mut code) {
        return Some((Some(code.text), &written[end..]));
    }
    let mut depth = 0;
    let end = written.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })?;
    let inside = written[1..end].trim();
    let is_literal = matches!(inside, "true" | "false") || inside.parse::<u64>().is_ok();
    Some((is_literal.then(|| inside.to_owned()), &written[end + 1..]))
}

/// If `rest` starts with a string in braces, adds its value to `code` and gives the offset after it. Outside JSX only a
/// template literal counts, since `{"q_proj"}` is Python too.
pub(super) fn child(rest: Piece, is_jsx: bool, code: &mut Code) -> Result<Option<usize>, Flaw> {
    let Some(inner) = rest.text.strip_prefix('{').map(str::trim_start) else { return Ok(None) };
    let literal = inner.strip_prefix("String.raw").unwrap_or(inner);
    let (is_raw, is_template) = (literal.len() < inner.len(), literal.starts_with('`'));
    let Some((inside, after)) = (is_jsx || is_template).then(|| string(literal)).flatten() else { return Ok(None) };
    let Some(after) = after.trim_start().strip_prefix('}') else { return Ok(None) };
    let mut text = Piece { text: inside, start: rest.tail(literal).start + 1 };
    while let Some(at) = text.text.find(['\\', '$']) {
        code.push(text.start..text.start + at, &text.text[..at]);
        text = text.tail(&text.text[at..]);
        if is_template && text.text.starts_with("${") {
            let message =
                "shardlens cannot tell what `${…}` puts into this example: write the text out, or escape the `$`";
            return Err(Flaw::new(text.start..text.start + 2, message));
        }
        let (length, value) = escape(text.text);
        code.push(text.start..text.start + length, if is_raw { &text.text[..length] } else { &value });
        text = text.tail(&text.text[length..]);
    }
    code.push(text.start..text.end(), text.text);
    Ok(Some(rest.tail(after).start))
}

/// The length and the value of the escape that `text` starts with. JavaScript drops a backslash that it does not know.
fn escape(text: &str) -> (usize, String) {
    let Some(letter) = text.strip_prefix('\\').and_then(|rest| rest.chars().next()) else {
        return (1, text[..1].to_owned());
    };
    let coded = |digits: usize| {
        let number = u32::from_str_radix(text.get(2..2 + digits)?, 16).ok()?;
        Some((2 + digits, char::from_u32(number)?.to_string()))
    };
    let special = match letter {
        'x' => coded(2),
        'u' => coded(4),
        '\r' | '\n' => Some((if text[1..].starts_with("\r\n") { 3 } else { 2 }, String::new())),
        _ => "nrtbfv0".find(letter).map(|at| (2, "\n\r\t\x08\x0c\x0b\0"[at..=at].to_owned())),
    };
    special.unwrap_or((1 + letter.len_utf8(), letter.to_string()))
}
