//! Reads a `<shard-lens>` element as a marked block, so that an embedded example is checked as it is shown.

use super::block::{Block, Code, Flaw};
use super::html::{self, Tag};
use super::marker;
use crate::cli::shared;
use crate::input::Piece;
use crate::versions::Library;
use crate::words;

pub(super) const NAME: &str = "shard-lens";

/// The element's own attributes that are no options of `check`.
const OWN: [&str; 10] =
    ["compact", "continues", "data-expect", "id", "name", "playground", "readonly", "show", "theme", "variable"];
/// Those that any element may have, in HTML or in JSX.
const GLOBAL: &str = "accesskey autocapitalize autofocus class classname contenteditable dir draggable hidden inert is key \
    lang markdown nonce part popover ref role slot spellcheck style suppresshydrationwarning tabindex title translate";

/// Whether the tag's name is the element's with a slip in it. In JSX a name with a capital is a component.
pub(super) fn is_misspelt(tag: &Tag, is_jsx: bool) -> bool {
    let is_component = is_jsx && tag.name.starts_with(char::is_uppercase);
    !tag.name.starts_with('/') && !is_component && marker::resembles_name(tag.name)
}

/// The element with this tag and this body. `fences` are the fenced blocks in it, which become `<pre>` in the site.
pub(super) fn read(tag: &Tag, body: Piece, fences: Vec<Code>, is_jsx: bool) -> Result<Block, Flaw> {
    let marker = tag.whole.start..tag.whole.lines().next().map_or(tag.whole.start, Piece::end);
    let mut arguments = Vec::new();
    for (name, value) in &tag.attributes {
        let more = to_arguments(&name.to_lowercase().replace('_', "-"), value.as_deref());
        arguments.extend(more.map_err(|message| Flaw::new(marker.clone(), message))?);
    }
    let mut files = if fences.is_empty() { files(body, is_jsx)? } else { fences };
    files.retain(|code| !code.text.trim().is_empty());
    if let Some(first) = files.first_mut() {
        first.name = first.name.take().or_else(|| tag.attribute("name"));
    }
    Ok(Block { marker, arguments, files, is_element: true })
}

/// Each `<pre>` is a file; without one, the element's own text is.
fn files(body: Piece, is_jsx: bool) -> Result<Vec<Code>, Flaw> {
    let (mut files, mut done) = (Vec::new(), body.start);
    for (at, _) in body.text.match_indices('<') {
        let tag = (body.start + at >= done).then(|| Tag::read(body.tail(&body.text[at..]))).flatten();
        let Some(tag) = tag.filter(|tag| tag.is("pre")) else { continue };
        let text;
        (text, done) = tag.body(body).unwrap_or((body.between(tag.whole.end(), body.end()), body.end()));
        let mut code = html::text(text, is_jsx)?;
        code.name = tag.attribute("data-name");
        files.push(code);
    }
    Ok(if files.is_empty() { vec![html::text(body, is_jsx)?] } else { files })
}

/// Nothing for an attribute that is about looks. `value` is `None` if JSX computes it.
fn to_arguments(name: &str, value: Option<&str>) -> Result<Vec<String>, String> {
    let value = value.ok_or_else(|| format!("shardlens cannot tell the value of {}: write it out", words::code(name)));
    let each = |flag: &str, separators: &[char]| {
        let values = value.clone()?.split(separators).map(str::trim).filter(|value| !value.is_empty());
        Ok(values.map(|value| format!("--{flag}={value}")).collect())
    };
    match name {
        "data-expect" => each("expect", &[' ', ',', '\n']),
        "pin" | "ignore" => each(name, &[' ', ',', '\n']),
        "value" => each(name, &[';']),
        "id" => each(name, &[]).or(Ok(Vec::new())),
        "continues" => Ok(vec![match value?.trim() {
            "" | "true" => "--continue".to_owned(),
            id => format!("--continue={id}"),
        }]),
        library if Library::parse(library).is_ok() => Ok(vec![format!("--pin={library}=={}", value?)]),
        option if shared::is_override(option) => each(option, &[]),
        _ if is_of_any_element(name) || OWN.contains(&name) => Ok(Vec::new()),
        _ => {
            let options = shared::override_names();
            let nearest = words::nearest(name, options.iter().map(String::as_str).chain(OWN), 1);
            let meant =
                if name.contains("expect") { "data-expect" } else { nearest.first().copied().unwrap_or_default() };
            Err(format!("`<{NAME}>` has no attribute {}; did you mean {}?", words::code(name), words::code(meant)))
        }
    }
}

/// Whether it is for the browser or the site's framework. A `data-expect` with a slip in it is not.
fn is_of_any_element(name: &str) -> bool {
    let is_free = ["data-", "aria-", "on", "v-", "x-", "@"].iter().any(|start| name.starts_with(start));
    (is_free && strsim::damerau_levenshtein(name, "data-expect") > 2)
        || name.contains(':')
        || GLOBAL.split(' ').any(|known| known == name)
}
