//! Reads a `<shard-lens>` element as a marked block, so that an embedded example is checked as it is shown.

use super::block::{Block, Code};
use super::scan::Flaw;
use crate::cli::shared;
use crate::input::Piece;
use crate::versions::Library;

const OPENING: &str = "<shard-lens";
const CLOSING: &str = "</shard-lens>";
/// Tags that only make the plan show as code where scripts are off.
const WRAPPERS: [&str; 3] = ["pre", "code", "script"];
const ENTITIES: [(&str, &str); 7] =
    [("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&"), ("&quot;", "\""), ("&apos;", "'"), ("&#39;", "'"), ("&#x27;", "'")];

/// The element that opens this line, which has no indentation, if one does, and the offset where it ends.
pub(super) fn read(page: &str, line: Piece) -> Result<Option<(Block, usize)>, Flaw> {
    let after_name = line.text.strip_prefix(OPENING);
    if !after_name.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '>'])) {
        return Ok(None);
    }
    let (start, unclosed) = (line.start + OPENING.len(), (line.start, "this element is never closed"));
    let end = start + page[start..].find(CLOSING).ok_or(unclosed)?;
    let (arguments, body) = attributes(&page[start..end]).ok_or(unclosed)?;
    Ok(Some((Block { marker: line.start..line.end(), arguments, files: files(body, end - body.len()) }, end)))
}

/// Each `<pre>` is a file; without one, the element's own text is. `body` starts at `start` in the page.
fn files(body: &str, start: usize) -> Vec<Code> {
    let (mut files, mut done) = (Vec::new(), 0);
    for part in body.split_inclusive("</pre>") {
        files.extend(part.find("<pre").map(|opening| text(&part[opening..], start + done + opening)));
        done += part.len();
    }
    if files.is_empty() { vec![text(body, start)] } else { files }
}

/// The attributes as arguments for `check`, and what follows the tag.
fn attributes(mut rest: &str) -> Option<(Vec<String>, &str)> {
    let mut arguments = Vec::new();
    let ends_word = |c: char| c.is_whitespace() || c == '>';
    loop {
        rest = rest.trim_start();
        if let Some(body) = rest.strip_prefix('>') {
            return Some((arguments, body));
        }
        let (name, after) = rest.split_at(rest.find(|c| ends_word(c) || c == '=')?);
        let value;
        (value, rest) = match after.trim_start().strip_prefix('=').map(str::trim_start) {
            Some(quoted) if quoted.starts_with(['"', '\'']) => quoted[1..].split_once(&quoted[..1])?,
            Some(bare) => bare.split_at(bare.find(ends_word)?),
            None => ("", after),
        };
        arguments.extend(to_arguments(&name.to_lowercase().replace('_', "-"), value));
    }
}

/// Nothing for an attribute that is about looks.
fn to_arguments(name: &str, value: &str) -> Vec<String> {
    let each = |flag: &str, separators: &[char]| {
        let values = value.split(separators).map(str::trim).filter(|value| !value.is_empty());
        values.map(|value| format!("--{flag}={value}")).collect()
    };
    match name {
        "data-expect" => each("expect", &[' ', ',']),
        "pin" => each(name, &[' ', ',', '\n']),
        "value" => each(name, &[';']),
        library if Library::parse(library).is_ok() => vec![format!("--pin={library}=={value}")],
        option if shared::is_override(option) => each(option, &[]),
        _ => Vec::new(),
    }
}

/// The text of `html`, which starts at `start` in the page.
fn text(mut html: &str, start: usize) -> Code {
    let (mut code, end) = (Code::default(), start + html.len());
    while let Some(first) = html.chars().next() {
        let offset = end - html.len();
        let length = if let Some(length) = wrapper(html) {
            length
        } else if let Some((entity, text)) = ENTITIES.iter().find(|(entity, _)| html.starts_with(entity)) {
            code.push(offset, text);
            entity.len()
        } else {
            let next = html[first.len_utf8()..].find(['<', '&']);
            let length = next.map_or(html.len(), |next| first.len_utf8() + next);
            code.push(offset, &html[..length]);
            length
        };
        html = &html[length..];
    }
    code
}

/// The length of the wrapping tag that `html` starts with.
fn wrapper(html: &str) -> Option<usize> {
    let tag = html.strip_prefix('<')?.trim_start_matches('/');
    let after_name = WRAPPERS.iter().find_map(|name| tag.strip_prefix(name))?;
    after_name.starts_with([' ', '>']).then(|| html.find('>').map_or(html.len(), |end| end + 1))
}
