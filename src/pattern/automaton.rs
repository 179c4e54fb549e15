//! Hands a pattern to the `regex` crate, which takes long to compile it and then matches in linear time.

use std::fmt::Write;

use regex::bytes::{Regex, RegexBuilder};

use super::set::Set;
use super::tree::{Anchor, Node};
use crate::error::{Error, Result};
use crate::limits;

/// The most memory that one compiled pattern may take.
const COMPILED_BYTES: usize = 32 << 20;

/// Whether the text is ASCII, not empty and has no final newline, as nearly every path. Such texts need no Unicode
/// table, and Rust's `\z` and `\b` mean on them what Python's `$` and `\b` do.
pub(super) fn takes_text(text: &str) -> bool {
    text.is_ascii() && !text.is_empty() && !text.ends_with('\n')
}

pub(super) fn takes_pattern(tree: &Node) -> bool {
    !tree.reads_groups() && !tree.any(&|node| matches!(node, Node::Atomic(_) | Node::Look { .. }))
}

pub(super) fn compile(tree: &Node) -> Result<Regex> {
    let mut source = String::new();
    write(tree, &mut source);
    let mut builder = RegexBuilder::new(&source);
    builder.unicode(false).size_limit(COMPILED_BYTES).nest_limit(6 * limits::NESTING.most as u32);
    builder.build().map_err(|_| Error::past(&limits::REGEX_SIZE, "a regex, once compiled,"))
}

/// Rust has no empty class, but ASCII text has no such byte either.
const NOTHING: &str = r"\x80";

fn write(node: &Node, source: &mut String) {
    match node {
        Node::Char(c) if c.is_ascii() => _ = write!(source, r"\x{:02X}", u32::from(*c)),
        Node::Set(set) => class(set, source),
        Node::Anchor(anchor) => source.push_str(match anchor {
            Anchor::Start => r"\A",
            Anchor::End | Anchor::LastLineEnd => r"\z",
            Anchor::LineStart => "(?m:^)",
            Anchor::LineEnd => "(?m:$)",
            Anchor::Boundary { negated: false, .. } => r"\b",
            Anchor::Boundary { negated: true, .. } => r"\B",
        }),
        Node::Sequence(items) => items.iter().for_each(|item| write(item, source)),
        Node::Choice(branches) => {
            for (index, branch) in branches.iter().enumerate() {
                source.push_str(if index == 0 { "(?:" } else { "|" });
                write(branch, source);
            }
            source.push(')');
        }
        Node::Capture(body) => write(body, source),
        Node::Repeat { least, most, body, .. } => {
            source.push_str("(?:");
            write(body, source);
            _ = write!(source, "){{{least},{}}}", most.map(|most| most.to_string()).unwrap_or_default());
        }
        Node::Char(_) | Node::Atomic(_) | Node::Look { .. } | Node::Reference { .. } | Node::Condition { .. } => {
            source.push_str(NOTHING);
        }
    }
}

fn class(set: &Set, source: &mut String) {
    let held: Vec<u8> = (0..128).filter(|byte| set.holds(char::from(*byte))).collect();
    source.push('[');
    for run in held.chunk_by(|a, b| a + 1 == *b) {
        _ = write!(source, r"\x{:02X}-\x{:02X}", run[0], run[run.len() - 1]);
    }
    source.push_str(if held.is_empty() { NOTHING } else { "" });
    source.push(']');
}
