//! Writes a parsed pattern in the syntax that `regex` and `fancy-regex` share.

use super::set::Category;
use super::tree::{Anchor, Node};

/// The texts that a translation is right for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Texts {
    /// ASCII, not empty and with no final newline, as nearly every path is. These need no Unicode
    /// table, and Rust's `\z` and `\b` mean on them what Python's `$` and `\b` do.
    Plain,
    Any,
}

impl Texts {
    pub fn holding(text: &str) -> Self {
        if text.is_ascii() && !text.is_empty() && !text.ends_with('\n') { Self::Plain } else { Self::Any }
    }
}

/// Whether the translation needs more than `regex` offers.
pub(super) fn backtracks(tree: &Node, texts: Texts) -> bool {
    tree.any(&|node| match node {
        Node::Atomic(_) | Node::Look { .. } | Node::Reference { .. } | Node::Condition { .. } => true,
        Node::Anchor(Anchor::LastLineEnd | Anchor::Boundary { .. }) => texts == Texts::Any,
        _ => false,
    })
}

pub(super) fn translate(tree: &Node, texts: Texts) -> String {
    let captures = tree.any(&|node| matches!(node, Node::Reference { .. } | Node::Condition { .. }));
    let mut writer = Writer { text: String::new(), texts, captures };
    writer.node(tree);
    writer.text
}

struct Writer {
    text: String,
    texts: Texts,
    /// Whether anything reads a group. If not, groups are not recorded.
    captures: bool,
}

impl Writer {
    fn node(&mut self, node: &Node) {
        match node {
            Node::Char(c) if c.is_ascii_alphanumeric() || !c.is_ascii() => self.text.push(*c),
            Node::Char(c) => self.text += &format!(r"\x{:02X}", u32::from(*c)),
            Node::Set(set) if self.texts == Texts::Plain => self.text += &set.ascii_class(),
            Node::Set(set) => self.text += &set.unicode_class(),
            Node::Anchor(anchor) => self.anchor(*anchor),
            Node::Sequence(items) => items.iter().for_each(|item| self.node(item)),
            Node::Choice(branches) => {
                for (index, branch) in branches.iter().enumerate() {
                    self.wrap(if index == 0 { "(?:" } else { "|" }, branch, "");
                }
                self.text.push(')');
            }
            // The empty lookahead makes `fancy-regex` backtrack into a group that only a condition reads.
            Node::Capture(body) if self.captures => self.wrap("(", body, "(?=))"),
            Node::Capture(body) => self.node(body),
            Node::Atomic(body) => self.wrap("(?>", body, ")"),
            Node::Look { behind, negated, body } => {
                let opening = format!("(?{}{}", if *behind { "<" } else { "" }, if *negated { "!" } else { "=" });
                self.wrap(&opening, body, ")");
            }
            Node::Repeat { least, most, lazy, body } => self.repeat(body, *least, *most, *lazy),
            Node::Reference { group, ignore_case: true, .. } => self.text += &format!(r"(?i:\k<{group}>)"),
            Node::Reference { group, .. } => self.text += &format!(r"\k<{group}>"),
            Node::Condition { group, yes, no } => {
                // With two empty branches `fancy-regex` would demand that the group has matched.
                self.wrap(&format!("(?({group})"), yes, "(?=)|");
                self.wrap("", no, ")");
            }
        }
    }

    fn wrap(&mut self, before: &str, node: &Node, after: &str) {
        self.text.push_str(before);
        self.node(node);
        self.text.push_str(after);
    }

    fn repeat(&mut self, body: &Node, least: u64, most: Option<u64>, lazy: bool) {
        if body.width().most > 0 {
            let most = most.map(|most| most.to_string()).unwrap_or_default();
            return self.wrap("(?:", body, &format!("){{{least},{most}}}{}", if lazy { "?" } else { "" }));
        }
        // `fancy-regex` refuses to repeat an assertion, and once is as good as many times.
        match (least, most) {
            (1.., _) => self.node(body),
            (_, Some(0)) => self.wrap(r"(?:|\b\B", body, ")"),
            _ if lazy => self.wrap("(?:|", body, ")"),
            _ => self.wrap("(?:", body, "|)"),
        }
    }

    fn anchor(&mut self, anchor: Anchor) {
        self.text.push_str(match (anchor, self.texts) {
            (Anchor::Start, _) => r"\A",
            (Anchor::End, _) | (Anchor::LastLineEnd, Texts::Plain) => r"\z",
            (Anchor::LastLineEnd, Texts::Any) => r"(?=\n?\z)",
            (Anchor::LineStart, _) => "(?m:^)",
            (Anchor::LineEnd, _) => "(?m:$)",
            (Anchor::Boundary { negated: false, .. }, Texts::Plain) => r"\b",
            (Anchor::Boundary { negated: true, .. }, Texts::Plain) => r"\B",
            (Anchor::Boundary { negated, ascii }, Texts::Any) => return self.boundary(negated, ascii),
        });
    }

    fn boundary(&mut self, negated: bool, ascii: bool) {
        let word = format!("[{}]", Category::Word.class(ascii));
        let boundary = format!("(?<={word})(?!{word})|(?<!{word})(?={word})");
        // Python finds neither `\b` nor `\B` in an empty text.
        self.text += &if negated { format!(r"(?!{boundary}|\A\z)") } else { format!("(?:{boundary})") };
    }
}
