//! As much of HTML and JSX as it takes to see what a browser makes of an element or a `<pre>`.

use std::borrow::Cow;

use super::block::{Code, Flaw};
use super::jsx;
use crate::input::Piece;

/// No tag is longer, which bounds the search for the end of one that is never closed.
const LONGEST_TAG: usize = 16 << 10;
const LONGEST_ENTITY: usize = 40;

pub(super) struct Tag<'a> {
    /// As it is written. That of a closing tag starts with `/`.
    pub name: &'a str,
    /// Each value is `None` if JSX computes it.
    pub attributes: Vec<(&'a str, Option<Cow<'a, str>>)>,
    pub whole: Piece<'a>,
}

impl<'a> Tag<'a> {
    /// The tag that `html` starts with.
    pub fn read(html: Piece<'a>) -> Option<Self> {
        let html = html.part(0..html.text.floor_char_boundary(LONGEST_TAG));
        let inner = html.text.strip_prefix('<')?;
        let bare = inner.strip_prefix('/').unwrap_or(inner);
        let length = bare.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.:".contains(c))?;
        let (name, mut rest) = inner.split_at(inner.len() - bare.len() + length);
        if !bare.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return None;
        }
        let mut attributes = Vec::new();
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '/');
            if let Some(after) = rest.strip_prefix('>') {
                return Some(Self { name, attributes, whole: html.part(0..html.text.len() - after.len()) });
            }
            let length = rest.find(|c: char| c.is_whitespace() || "<>=/".contains(c)).filter(|length| *length > 0)?;
            let (key, after) = rest.split_at(length);
            let text;
            (text, rest) = match after.trim_start().strip_prefix('=') {
                Some(written) => value(written.trim_start())?,
                None => (Some("".into()), after),
            };
            attributes.push((key, text));
        }
    }

    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    pub fn attribute(&self, name: &str) -> Option<String> {
        Some(self.attributes.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_deref()?.to_owned())
    }

    /// What stands between it and its closing tag in `page`, and the offset after that tag.
    pub fn body(&self, page: Piece<'a>) -> Option<(Piece<'a>, usize)> {
        let rest = page.between(self.whole.end(), page.end());
        if self.whole.text.ends_with("/>") {
            return Some((rest.part(0..0), rest.start));
        }
        let closes = |tag: &Self| tag.name[1..].eq_ignore_ascii_case(self.name);
        let mut tags = rest.text.match_indices("</").filter_map(|(at, _)| Self::read(rest.tail(&rest.text[at..])));
        tags.find(closes).map(|tag| (rest.between(rest.start, tag.whole.start), tag.whole.end()))
    }
}

/// The value that `written` starts with, and what follows it.
fn value(written: &str) -> Option<(Option<Cow<'_, str>>, &str)> {
    let (text, rest) = match written.chars().next()? {
        '{' => return jsx::attribute(written).map(|(text, rest)| (text.map(Cow::from), rest)),
        quote @ ('"' | '\'') => written[1..].split_once(quote)?,
        _ => written.split_at(written.find(|c: char| c.is_whitespace() || c == '>')?),
    };
    Some((Some(html_escape::decode_html_entities(text)), rest))
}

/// The text of `html`: tags and comments are left out, and entities and JSX's literals are read.
pub(super) fn text(html: Piece, is_jsx: bool) -> Result<Code, Flaw> {
    let (mut code, mut rest) = (Code::default(), html);
    while let Some(first) = rest.text.chars().next() {
        let end = if let Some(tag) = Tag::read(rest) {
            let script = tag.is("script").then(|| tag.body(html)).flatten();
            match script {
                Some((body, _)) => code.push(body.start..body.end(), body.text),
                None if tag.is("br") => code.push(rest.start..tag.whole.end(), "\n"),
                None => {}
            }
            script.map_or(tag.whole.end(), |(_, end)| end)
        } else if rest.text.starts_with("<!--") {
            rest.text.find("-->").map_or(rest.end(), |at| rest.start + at + "-->".len())
        } else if let Some((length, text)) = entity(rest.text) {
            code.push(rest.start..rest.start + length, &text);
            rest.start + length
        } else if let Some(end) = jsx::child(rest, is_jsx, &mut code)? {
            end
        } else {
            let next = rest.text[first.len_utf8()..].find(['<', '&', '{']);
            let plain = rest.part(0..next.map_or(rest.text.len(), |next| first.len_utf8() + next));
            code.push(plain.start..plain.end(), plain.text);
            plain.end()
        };
        rest = rest.between(end, rest.end());
    }
    Ok(code.dedented())
}

/// The length of the entity that `html` starts with, and what it stands for.
fn entity(html: &str) -> Option<(usize, Cow<'_, str>)> {
    let name = html.strip_prefix('&')?;
    let length = name.bytes().take(LONGEST_ENTITY).position(|byte| !byte.is_ascii_alphanumeric() && byte != b'#')? + 2;
    let written = html.get(..length).filter(|written| written.ends_with(';'))?;
    Some((length, html_escape::decode_html_entities(written)))
}
