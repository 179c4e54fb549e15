//! Reads a `<shard-lens>` element as a marked block, so that an embedded example is checked as it is shown.

use super::block::{Block, Line};
use super::scan::Flaw;
use crate::versions::Library;

const OPENING: &str = "<shard-lens";
const CLOSING: &str = "</shard-lens>";
/// Tags that only make the plan show as code where scripts are off.
const WRAPPERS: [&str; 3] = ["pre", "code", "script"];
const ENTITIES: [(&str, &str); 7] =
    [("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&"), ("&quot;", "\""), ("&apos;", "'"), ("&#39;", "'"), ("&#x27;", "'")];

/// The element that opens this line, if one does, and the offset where it ends.
pub(super) fn read(page: &str, line: Line) -> Result<Option<(Block, usize)>, Flaw> {
    let after_name = line.content().strip_prefix(OPENING);
    if !after_name.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '>'])) {
        return Ok(None);
    }
    let (start, unclosed) = (line.range().start + OPENING.len(), (line.start, "this element is never closed"));
    let end = start + page[start..].find(CLOSING).ok_or(unclosed)?;
    let (arguments, body) = attributes(&page[start..end]).ok_or(unclosed)?;
    let mut block = Block::new(line.range(), arguments);
    push_text(&mut block, body, end);
    Ok(Some((block, end)))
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
        arguments.extend(argument(&name.to_lowercase(), value));
    }
}

/// `None` for an attribute that is about looks.
fn argument(name: &str, value: &str) -> Option<String> {
    if Library::parse(name).is_ok() {
        return Some(format!("--pin={name}=={value}"));
    }
    super::takes(name).then(|| format!("--{name}={value}"))
}

/// Adds the text of `html`, which ends at `end` in the page.
fn push_text(block: &mut Block, mut html: &str, end: usize) {
    while let Some(first) = html.chars().next() {
        let offset = end - html.len();
        let length = if let Some(length) = wrapper(html) {
            length
        } else if let Some((entity, text)) = ENTITIES.iter().find(|(entity, _)| html.starts_with(entity)) {
            block.push(offset, text);
            entity.len()
        } else {
            let next = html[first.len_utf8()..].find(['<', '&']);
            let length = next.map_or(html.len(), |next| first.len_utf8() + next);
            block.push(offset, &html[..length]);
            length
        };
        html = &html[length..];
    }
}

/// The length of the wrapping tag that `html` starts with.
fn wrapper(html: &str) -> Option<usize> {
    let tag = html.strip_prefix('<')?.trim_start_matches('/');
    let after_name = WRAPPERS.iter().find_map(|name| tag.strip_prefix(name))?;
    after_name.starts_with([' ', '>']).then(|| html.find('>').map_or(html.len(), |end| end + 1))
}
