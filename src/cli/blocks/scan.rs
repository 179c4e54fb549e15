//! Finds the marked blocks of a page.
//!
//! A marker inside a code block only shows how to mark one, and is passed over.

use std::iter::Peekable;
use std::vec;

use super::block::{Block, Code, Flaw, content, indent};
use super::element;
use super::html::{self, Tag};
use super::marker::{self, Marker};
use crate::input::{Piece, markdown};
use crate::words;

const CODE_DIRECTIVES: [&str; 6] = ["code-block", "code", "sourcecode", "testcode", "doctest", "jupyter-execute"];

/// The tags whose body is no part of the page's markup.
const OPAQUE: [&str; 4] = ["pre", "script", "style", "textarea"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Markdown,
    Mdx,
    Rst,
    Html,
}

impl Syntax {
    /// How a marker is written, for a message.
    pub fn example(self) -> &'static str {
        match self {
            Self::Markdown | Self::Html => "`<!-- shardlens: OPTIONS -->`",
            Self::Mdx => "`{/* shardlens: OPTIONS */}`",
            Self::Rst => "`.. shardlens: OPTIONS`",
        }
    }
}

enum Item<'a> {
    /// A line outside the code blocks, without its indentation.
    Line(Piece<'a>),
    /// A block, with the offset at which it opens.
    Code(usize, Code),
}

struct Scanner<'a> {
    page: Piece<'a>,
    syntax: Syntax,
    items: Peekable<vec::IntoIter<Item<'a>>>,
    /// The offset up to which the page has been read. A comment or an element may run past its line.
    done: usize,
    /// The marker that waits for its block.
    waiting: Option<Marker>,
    /// The comment signs and tag names that nothing closes any more, so that each is looked for in vain only once.
    unclosed: Vec<&'a str>,
    found: Vec<Result<Block, Flaw>>,
}

/// The blocks and the faulty markers, in order.
pub(super) fn blocks(page: &str, syntax: Syntax) -> Vec<Result<Block, Flaw>> {
    let page = Piece::whole(page);
    let items = match syntax {
        Syntax::Rst => rst_items(page),
        Syntax::Html => page.lines().map(|line| Item::Line(content(line))).collect(),
        Syntax::Markdown | Syntax::Mdx => markdown_items(page),
    };
    let items = items.into_iter().peekable();
    let mut scanner = Scanner { page, syntax, items, done: 0, waiting: None, unclosed: Vec::new(), found: Vec::new() };
    while let Some(item) = scanner.items.next() {
        match item {
            Item::Line(line) => scanner.line(line),
            Item::Code(start, code) if start >= scanner.done => scanner.code(|| Ok(code)),
            Item::Code(..) => {}
        }
    }
    scanner.interrupt();
    scanner.found
}

impl<'a> Scanner<'a> {
    /// In HTML all of a line is read; elsewhere only up to its first words, after which markup may be quoted.
    fn line(&mut self, line: Piece<'a>) {
        loop {
            let rest = line.between(self.done.max(line.start), line.end()).trim_start();
            let Some(first) = rest.text.chars().next() else { return };
            if self.comment(rest) || self.tag(rest) {
                continue;
            }
            self.interrupt();
            self.waiting = marker::misshapen(rest, self.syntax);
            let next = rest.text[first.len_utf8()..].find('<').filter(|_| self.syntax == Syntax::Html);
            self.done = next.map_or(line.end(), |next| rest.start + first.len_utf8() + next);
        }
    }

    /// Reads the comment that the rest of a line starts with, and says whether there is one.
    fn comment(&mut self, line: Piece<'a>) -> bool {
        let own = match self.syntax {
            Syntax::Rst => line.text.strip_prefix(".. "),
            Syntax::Markdown => line.text.strip_prefix('%'),
            Syntax::Mdx | Syntax::Html => None,
        };
        let Some((comment, inside)) = own.map(|inside| (line, inside)).or_else(|| self.enclosed(line.start)) else {
            return false;
        };
        let marker = marker::read(comment, inside, self.syntax);
        // One whose end is mistyped runs on to the end of the next comment.
        if marker.is_some()
            && ["```", "<!--", "/*", "<pre"].iter().any(|sign| inside.contains(sign))
            && comment.end() > line.end()
        {
            return false;
        }
        if marker.is_some() || own.is_some() {
            self.interrupt();
            self.waiting = marker;
        }
        self.done = comment.end();
        true
    }

    /// The comment of HTML or JSX that starts at an offset, and its inside.
    fn enclosed(&mut self, start: usize) -> Option<(Piece<'a>, &'a str)> {
        let rest = self.page.between(start, self.page.end());
        let in_jsx = || rest.text.strip_prefix('{')?.trim_start().strip_prefix("/*").map(|text| (text, "*/", "}"));
        let (text, closing, last) = rest.text.strip_prefix("<!--").map(|text| (text, "-->", "")).or_else(in_jsx)?;
        let (inside, after) = self.closed(closing, || text.split_once(closing))?;
        let after = if last.is_empty() { after } else { after.trim_start().strip_prefix(last)? };
        Some((rest.between(start, rest.tail(after).start), inside))
    }

    fn closed<T>(&mut self, sign: &'a str, find: impl FnOnce() -> Option<T>) -> Option<T> {
        if self.unclosed.contains(&sign) {
            return None;
        }
        let found = find();
        self.unclosed.extend(found.is_none().then_some(sign));
        found
    }

    /// Reads the tag that the rest of a line starts with, and says whether there is one. Tags may stand between a marker
    /// and its block, since highlighters wrap a `<pre>`.
    fn tag(&mut self, line: Piece<'a>) -> bool {
        let (page, is_jsx) = (self.page, self.syntax == Syntax::Mdx);
        let Some(tag) = Tag::read(page.between(line.start, page.end())) else {
            if line.text.strip_prefix('<').is_some_and(|rest| rest.starts_with(element::NAME)) {
                self.found.push(Err(Flaw::new(
                    line.start..line.end(),
                    "this tag is never closed: it lacks a `>` or a quote",
                )));
            }
            return false;
        };
        let (place, is_element) = (tag.whole.start..tag.whole.end(), tag.is(element::NAME));
        let is_misspelt = !is_element && element::is_misspelt(&tag, is_jsx);
        let has_body = is_element || is_misspelt || OPAQUE.iter().any(|name| tag.is(name));
        let body = has_body.then(|| self.closed(tag.name, || tag.body(page))).flatten();
        self.done = body.map_or(place.end, |(_, end)| end);
        let found = match body {
            Some((body, _)) if is_element => element::read(&tag, body, self.fences(), is_jsx),
            None if is_element => Err(Flaw::new(place, "this element is never closed")),
            Some(_) if is_misspelt => {
                let name = words::code(format_args!("<{}>", tag.name));
                Err(Flaw::new(place, format!("{name} is misspelt: the element is `<{}>`", element::NAME)))
            }
            Some((body, _)) if tag.is("pre") => {
                self.code(|| html::text(body, is_jsx));
                return true;
            }
            Some(_) => {
                self.interrupt();
                return true;
            }
            None => return true,
        };
        self.interrupt();
        self.found.push(found);
        true
    }

    /// Takes the fenced blocks that lie in the element which was just passed.
    fn fences(&mut self) -> Vec<Code> {
        let (mut fences, done) = (Vec::new(), self.done);
        let is_within = |item: &Item| match item {
            Item::Line(line) => line.end() <= done,
            Item::Code(start, _) => *start < done,
        };
        while let Some(item) = self.items.next_if(is_within) {
            fences.extend(if let Item::Code(_, code) = item { Some(code) } else { None });
        }
        fences
    }

    /// Gives a block to the marker that waits for one.
    fn code(&mut self, code: impl FnOnce() -> Result<Code, Flaw>) {
        let block = |marker: Marker| {
            Ok(Block { arguments: marker.arguments?, files: vec![code()?], marker: marker.place, is_element: false })
        };
        self.found.extend(self.waiting.take().map(block));
    }

    /// Something stands here that is no block.
    fn interrupt(&mut self) {
        if let Some(marker) = self.waiting.take().filter(|marker| !marker.is_tentative) {
            let lone = Flaw::new(marker.place, "no code block follows this marker");
            self.found.push(Err(marker.arguments.err().unwrap_or(lone)));
        }
    }
}

fn markdown_items(page: Piece) -> Vec<Item> {
    let item = |item| match item {
        markdown::Item::Line(line) => Item::Line(content(line)),
        markdown::Item::Block(block) => {
            let code = block.code.tail(block.code.text.trim_start_matches(['\r', '\n']));
            Item::Code(block.whole.start, Code::under(code, &block.whole.text[..indent(block.whole.text)]))
        }
    };
    markdown::items(page, false).map(item).collect()
}

fn rst_items(page: Piece) -> Vec<Item> {
    let (lines, mut items): (Vec<_>, _) = (page.lines().collect(), Vec::new());
    let mut rest = &lines[..];
    while let [line, after @ ..] = rest {
        let (code, unread) = indented(page, *line, after).unzip();
        items.push(code.map_or(Item::Line(content(*line)), |code| Item::Code(line.start, code)));
        rest = unread.unwrap_or(after);
    }
    items
}

/// The block that a code directive opens, or a line that ends in `::`; and the lines after it.
fn indented<'a, 'p>(page: Piece, opening: Piece, after: &'a [Piece<'p>]) -> Option<(Code, &'a [Piece<'p>])> {
    let text = content(opening).text;
    let is_literal = text.ends_with("::") && !text.starts_with("..");
    let directive = text.strip_prefix(".. ").and_then(|rest| rest.split_once("::"));
    if !is_literal && !directive.is_some_and(|(name, _)| CODE_DIRECTIVES.contains(&name.trim())) {
        return None;
    }
    let margin = |line: &Piece<'p>| {
        (!line.text.trim().is_empty()).then(|| &line.text[..line.text.len() - line.text.trim_start().len()])
    };
    let depth = opening.text.len() - opening.text.trim_start().len();
    let end = after.iter().position(|line| margin(line).is_some_and(|it| it.len() <= depth)).unwrap_or(after.len());
    let options = after[..end].iter().take_while(|line| content(**line).text.starts_with(':')).count();
    let lines = &after[options..end];
    let code = page.between(lines.first()?.start, after.get(end).map_or(page.end(), |next| next.start));
    Some((Code::under(code, lines.iter().filter_map(margin).min_by_key(|it| it.len())?), &after[end..]))
}
