//! Finds the marked blocks of a Markdown or reStructuredText page.
//!
//! A marker inside a code block only shows how to mark one, and is passed over.

use super::block::{Block, Code, content, indent};
use super::element;
use crate::input::{Piece, markdown};

const CODE_DIRECTIVES: [&str; 3] = [".. code-block::", ".. code::", ".. sourcecode::"];

/// What is wrong with a marker, and its offset in the page.
pub(super) type Flaw = (usize, &'static str);

enum Item<'a> {
    /// A line outside the code blocks, without its indentation.
    Line(Piece<'a>),
    /// A block, with the offset at which it opens.
    Code(usize, Code),
}

pub(super) fn blocks(page: &str, is_rst: bool) -> Result<Vec<Block>, Flaw> {
    let items = if is_rst { rst_items(Piece::whole(page)) } else { markdown_items(Piece::whole(page)) };
    let is_blank = |item: &Item| matches!(item, Item::Line(line) if line.text.is_empty());
    let (mut items, mut blocks) = (items.into_iter().filter(|item| !is_blank(item)).peekable(), Vec::new());
    while let Some(item) = items.next() {
        let Item::Line(line) = item else { continue };
        if let Some(arguments) = marker(line, is_rst)? {
            let Some(Item::Code(_, code)) = items.next() else {
                return Err((line.start, "no code block follows this marker"));
            };
            blocks.push(Block { marker: line.start..line.end(), arguments, files: vec![code] });
        } else if let Some((block, end)) = element::read(page, line)? {
            // The site generator turns each fence inside into a `<pre>`.
            let mut files = Vec::new();
            while let Some(item) =
                items.next_if(|(Item::Line(Piece { start, .. }) | Item::Code(start, _))| *start < end)
            {
                files.extend(if let Item::Code(_, code) = item { Some(code) } else { None });
            }
            blocks.push(if files.is_empty() { block } else { Block { files, ..block } });
        }
    }
    Ok(blocks)
}

fn markdown_items(page: Piece) -> Vec<Item> {
    let item = |item| match item {
        markdown::Item::Line(line) => Item::Line(content(line)),
        markdown::Item::Block(block) => {
            let code = block.code.tail(block.code.text.trim_start_matches(['\r', '\n']));
            Item::Code(block.whole.start, Code::dedented(code, indent(block.whole.text)))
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

/// The arguments of `<!-- shardlens: … -->` or `.. shardlens: …`.
fn marker(line: Piece, is_rst: bool) -> Result<Option<Vec<String>>, Flaw> {
    let (opening, closing) = if is_rst { (".. ", "") } else { ("<!--", "-->") };
    let Some(rest) = line.text.strip_prefix(opening).and_then(|rest| rest.trim_start().strip_prefix("shardlens"))
    else {
        return Ok(None);
    };
    let arguments = match rest.strip_prefix(':') {
        Some(arguments) => arguments,
        None if rest.trim() == closing || rest.trim_start().starts_with("--") => rest,
        None => return Ok(None),
    };
    let arguments = arguments.strip_suffix(closing).ok_or((line.start, "a marker must end on its own line"))?;
    shlex::split(arguments).map(Some).ok_or((line.start, "this marker has a quote that is never closed"))
}

/// The block that a code directive opens, or a line that ends in `::`; and the lines after it.
fn indented<'a, 'p>(page: Piece, opening: Piece, after: &'a [Piece<'p>]) -> Option<(Code, &'a [Piece<'p>])> {
    let text = content(opening).text;
    let is_literal = text.ends_with("::") && !text.starts_with("..");
    if !is_literal && !CODE_DIRECTIVES.iter().any(|directive| text.starts_with(directive)) {
        return None;
    }
    let depth = |line: &Piece| (!line.text.trim().is_empty()).then(|| line.text.len() - line.text.trim_start().len());
    let end =
        after.iter().position(|line| depth(line).is_some() && depth(line) <= depth(&opening)).unwrap_or(after.len());
    let options = after[..end].iter().take_while(|line| content(**line).text.starts_with(':')).count();
    let lines = &after[options..end];
    let code = page.between(lines.first()?.start, after.get(end).map_or(page.end(), |next| next.start));
    Some((Code::dedented(code, lines.iter().filter_map(depth).min()?), &after[end..]))
}
