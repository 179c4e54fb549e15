//! Finds the marked blocks of a Markdown or reStructuredText page.
//!
//! Fences count at any depth, since site generators indent them under tabs and admonitions. A marker
//! inside a code block only shows how to mark one, and is passed over.

use super::block::{Block, Code, Line};
use super::element;

const CODE_DIRECTIVES: [&str; 3] = [".. code-block::", ".. code::", ".. sourcecode::"];

/// What is wrong with a marker, and its offset in the page.
pub(super) type Flaw = (usize, &'static str);

/// A code block, and the lines that follow it.
type Cut<'a> = (Code, &'a [Line<'a>]);

pub(super) fn blocks(page: &str, is_rst: bool) -> Result<Vec<Block>, Flaw> {
    let (lines, mut blocks) = (Line::all(page), Vec::new());
    let code_at = |lines| if is_rst { indented(lines) } else { fenced(lines) };
    // The closing fence of each MyST container that we are in.
    let mut containers = Vec::new();
    let mut rest = &lines[..];
    while let [line, after @ ..] = rest {
        rest = if let Some(arguments) = marker(*line, is_rst)? {
            let next = after.iter().position(|line| !line.content().is_empty()).unwrap_or(after.len());
            let (code, rest) = code_at(&after[next..]).ok_or((line.start, "no code block follows this marker"))?;
            blocks.push(Block { marker: line.range(), arguments, files: vec![code] });
            rest
        } else if let Some((block, end)) = element::read(page, *line)? {
            let (inside, rest) = after.split_at(after.partition_point(|line| line.start < end));
            // The site generator turns each fence inside into a `<pre>`.
            let fences = all_fenced(inside);
            blocks.push(if fences.is_empty() { block } else { Block { files: fences, ..block } });
            rest
        } else if let Some(fence) = container(*line) {
            containers.push(fence);
            after
        } else if containers.pop_if(|fence| *fence == line.content()).is_some() {
            after
        } else {
            code_at(rest).map_or(after, |(_, rest)| rest)
        };
    }
    Ok(blocks)
}

/// The fence that opens a MyST directive such as `{tab-item}`, which holds more of the page instead of code.
fn container(line: Line<'_>) -> Option<&str> {
    let (fence, directive) = line.content().split_once('{')?;
    let is_fence = fence.len() >= 3 && fence.chars().all(|c| c == '`');
    (is_fence && !["code", "sourcecode", "."].iter().any(|start| directive.starts_with(start))).then_some(fence)
}

/// The arguments of `<!-- shardlens: … -->` or `.. shardlens: …`.
fn marker(line: Line, is_rst: bool) -> Result<Option<Vec<String>>, Flaw> {
    let (opening, closing) = if is_rst { (".. ", "") } else { ("<!--", "-->") };
    let Some(rest) = line.content().strip_prefix(opening).and_then(|rest| rest.trim_start().strip_prefix("shardlens"))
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

/// The fenced block that opens on the first line. One that is never closed runs to the end.
fn fenced<'a>(lines: &'a [Line<'a>]) -> Option<Cut<'a>> {
    let (opening, after) = lines.split_first()?;
    let sign = opening.content().chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let info = opening.content().trim_start_matches(sign);
    let length = opening.content().len() - info.len();
    if length < 3 || (sign == '`' && info.contains('`')) {
        return None;
    }
    let closes = |line: &Line| line.content().len() >= length && line.content().chars().all(|c| c == sign);
    let end = after.iter().position(closes).unwrap_or(after.len());
    Some((Code::from_lines(&after[..end], opening.indent()), after.get(end + 1..).unwrap_or_default()))
}

fn all_fenced<'a>(mut lines: &'a [Line<'a>]) -> Vec<Code> {
    let mut found = Vec::new();
    while let [_, after @ ..] = lines {
        let (code, rest) = fenced(lines).unzip();
        found.extend(code);
        lines = rest.unwrap_or(after);
    }
    found
}

/// The block that a code directive on the first line opens, or a line that ends in `::`.
fn indented<'a>(lines: &'a [Line<'a>]) -> Option<Cut<'a>> {
    let (opening, after) = lines.split_first()?;
    let content = opening.content();
    let is_literal = content.ends_with("::") && !content.starts_with("..");
    if !is_literal && !CODE_DIRECTIVES.iter().any(|directive| content.starts_with(directive)) {
        return None;
    }
    let depth = |line: &Line| line.text.len() - line.text.trim_start().len();
    let end = after.iter().position(|line| !line.is_blank() && depth(line) <= depth(opening)).unwrap_or(after.len());
    let options = after[..end].iter().take_while(|line| line.content().starts_with(':')).count();
    let lines = &after[options..end];
    let indent = lines.iter().filter(|line| !line.is_blank()).map(depth).min()?;
    Some((Code::from_lines(lines, indent), &after[end..]))
}
