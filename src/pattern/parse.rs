//! Parses a pattern as Python 3.11 does, refusing what it refuses in its words.

use super::characters;
use super::cursor::{Cursor, quoted};
use super::flags::{self, Flags};
use super::set::{Folding, Member, Set};
use super::tree::{Anchor, Node, Width};
use crate::error::{Error, Result};
use crate::limits;
use crate::maps::HashMap;

/// Python takes no repeat count or group number from these on.
const MAX_REPEAT: u64 = u32::MAX as u64;
const MAX_GROUPS: usize = (1 << 30) - 1;

pub(super) fn parse(source: &str) -> Result<Node> {
    let mut parser = Parser {
        cursor: Cursor::new(source),
        flags: Flags::default(),
        global_flags: String::new(),
        depth: 0,
        groups: vec![None],
        names: HashMap::default(),
        groups_before_lookbehind: None,
        conditions: Vec::new(),
    };
    let tree = parser.whole();
    parser.cursor.dangling_escape().map_or(tree, Err)
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    flags: Flags,
    global_flags: String,
    depth: u64,
    /// The width of each group by number, once it is closed.
    groups: Vec<Option<Width>>,
    names: HashMap<&'a str, usize>,
    groups_before_lookbehind: Option<usize>,
    /// The group that each condition asks about, and where. It may be opened later.
    conditions: Vec<(usize, usize)>,
}

impl<'a> Parser<'a> {
    fn whole(&mut self) -> Result<Node> {
        let tree = self.choice()?;
        if self.global_flags.contains('a') && self.global_flags.contains('u') {
            return Err(Error::new("ASCII and UNICODE flags are incompatible"));
        }
        if self.cursor.peek().is_some() {
            return Err(self.cursor.error("unbalanced parenthesis", self.cursor.at));
        }
        if let Some((group, at)) = self.conditions.iter().find(|(group, _)| *group >= self.groups.len()) {
            return Err(self.cursor.error(format_args!("invalid group reference {group}"), *at));
        }
        let varies = |width: Width| width.least != width.most;
        if tree.any(&|node| matches!(node, Node::Look { behind: true, body, .. } if varies(body.width()))) {
            return Err(Error::new("look-behind requires fixed-width pattern"));
        }
        Ok(tree)
    }

    fn choice(&mut self) -> Result<Node> {
        let first = self.sequence(self.depth == 0)?;
        if self.cursor.peek() != Some("|") {
            return Ok(first);
        }
        let mut branches = vec![first];
        while self.cursor.eat("|") {
            branches.push(self.sequence(false)?);
        }
        Ok(Node::Choice(branches))
    }

    fn sequence(&mut self, opens_pattern: bool) -> Result<Node> {
        let mut items = Vec::new();
        let mut after_repeat = false;
        while let Some(token) = self.cursor.peek().filter(|token| !matches!(*token, "|" | ")")) {
            let start = self.cursor.at;
            self.cursor.take();
            if self.flags.verbose && self.skip_layout(token) {
                continue;
            }
            if let Some((least, most)) = self.quantifier(token)? {
                let body = match items.pop() {
                    None | Some(Node::Anchor(_)) => return Err(self.cursor.error("nothing to repeat", start)),
                    Some(_) if after_repeat => return Err(self.cursor.error("multiple repeat", start)),
                    Some(body) => Box::new(body),
                };
                let lazy = self.cursor.eat("?");
                let repeat = Node::Repeat { least, most, lazy, body };
                items.push(if !lazy && self.cursor.eat("+") { Node::Atomic(Box::new(repeat)) } else { repeat });
                after_repeat = true;
            } else if let Some(item) = self.item(token, start, opens_pattern && items.is_empty())? {
                items.push(item);
                after_repeat = false;
            }
        }
        Ok(Node::Sequence(items))
    }

    /// Skips the white space or comment that `token` opens in a verbose pattern.
    fn skip_layout(&mut self, token: &str) -> bool {
        while token == "#" && self.cursor.take().is_some_and(|next| next != "\n") {}
        matches!(token, "#" | " " | "\t" | "\n" | "\r" | "\x0B" | "\x0C")
    }

    fn quantifier(&mut self, token: &str) -> Result<Option<(u64, Option<u64>)>> {
        Ok(match token {
            "?" => Some((0, Some(1))),
            "*" => Some((0, None)),
            "+" => Some((1, None)),
            "{" if self.cursor.peek() != Some("}") => self.counts()?,
            _ => None,
        })
    }

    /// Reads the rest of `{m,n}`. Anything else leaves the brace a plain character.
    fn counts(&mut self) -> Result<Option<(u64, Option<u64>)>> {
        let start = self.cursor.at;
        let least = self.cursor.digits(10, usize::MAX);
        let most = if self.cursor.eat(",") { self.cursor.digits(10, usize::MAX) } else { least };
        if !self.cursor.eat("}") {
            self.cursor.at = start;
            return Ok(None);
        }
        let count = |digits: &str| match digits.parse() {
            _ if digits.is_empty() => Ok(None),
            Ok(count) if count < MAX_REPEAT => Ok(Some(count)),
            _ => Err(Error::new("the repetition number is too large")),
        };
        let (least, most) = (count(least)?.unwrap_or(0), count(most)?);
        if most.is_some_and(|most| most < least) {
            return Err(self.cursor.error("min repeat greater than max repeat", start));
        }
        Ok(Some((least, most)))
    }

    /// Comments and global flags give no node.
    fn item(&mut self, token: &'a str, start: usize, opens_pattern: bool) -> Result<Option<Node>> {
        let flags = self.flags;
        Ok(Some(match token {
            "(" => return self.group(start, opens_pattern),
            "[" => characters::class(&mut self.cursor, start, flags)?,
            "." => {
                Node::Set(Set::new(Vec::from_iter((!flags.dot_all).then(|| Member::single('\n'))), true, Folding::None))
            }
            "^" if flags.multiline => Node::Anchor(Anchor::LineStart),
            "$" if flags.multiline => Node::Anchor(Anchor::LineEnd),
            "^" | r"\A" => Node::Anchor(Anchor::Start),
            "$" => Node::Anchor(Anchor::LastLineEnd),
            r"\Z" => Node::Anchor(Anchor::End),
            r"\b" | r"\B" => Node::Anchor(Anchor::Boundary { negated: token == r"\B", ascii: flags.ascii }),
            _ => match self.group_number(token) {
                Some(group) if group >= self.groups.len() => {
                    return Err(self.cursor.error(format_args!("invalid group reference {group}"), start + 1));
                }
                Some(group) => self.reference(group, start)?,
                None => characters::node(characters::member(&mut self.cursor, token, flags)?, flags),
            },
        }))
    }

    /// Reads the number of `\1` to `\99`. Three octal digits are a character instead.
    fn group_number(&mut self, token: &str) -> Option<usize> {
        let first = token.strip_prefix('\\')?.parse::<usize>().ok().filter(|digit| *digit > 0)?;
        let start = self.cursor.at;
        let is_octal = first < 8 && self.cursor.digits(8, 2).len() == 2;
        self.cursor.at = start;
        (!is_octal).then(|| self.cursor.digits(10, 1).parse().map_or(first, |second: usize| first * 10 + second))
    }

    fn reference(&self, group: usize, at: usize) -> Result<Node> {
        let width = self.closed_width(group, at)?;
        self.check_outside_lookbehind(group)?;
        Ok(Node::Reference { group, ignore_case: self.flags.ignore_case, width })
    }

    fn closed_width(&self, group: usize, at: usize) -> Result<Width> {
        self.groups.get(group).copied().flatten().ok_or_else(|| self.cursor.error("cannot refer to an open group", at))
    }

    fn check_outside_lookbehind(&self, group: usize) -> Result<()> {
        let Some(outside) = self.groups_before_lookbehind else { return Ok(()) };
        self.closed_width(group, self.cursor.at)?;
        if group >= outside {
            let message = "cannot refer to group defined in the same lookbehind subpattern";
            return Err(self.cursor.error(message, self.cursor.at));
        }
        Ok(())
    }

    fn group(&mut self, start: usize, opens_pattern: bool) -> Result<Option<Node>> {
        const ENDED: &str = "unexpected end of pattern";
        if !self.cursor.eat("?") {
            return self.capture(start).map(Some);
        }
        let mut kind = self.cursor.demand(ENDED)?;
        if matches!(kind, "P" | "<") {
            self.cursor.demand(ENDED)?;
            kind = self.cursor.since(start + 2);
        }
        let at = self.cursor.at;
        Ok(Some(match kind {
            ":" => self.body(start, Self::choice)?,
            ">" => Node::Atomic(Box::new(self.body(start, Self::choice)?)),
            "=" | "!" | "<=" | "<!" => self.look(start, kind.starts_with('<'), kind.ends_with('!'))?,
            "(" => self.body(start, Self::condition)?,
            "P<" => {
                self.name_next_group()?;
                self.capture(start)?
            }
            "P=" => {
                let name = self.cursor.name(")", "group name")?;
                self.reference(self.named_group(name, at)?, at)?
            }
            "#" => {
                let unterminated = |cursor: &Cursor| cursor.error("missing ), unterminated comment", start);
                while self.cursor.take().ok_or_else(|| unterminated(&self.cursor))? != ")" {}
                return Ok(None);
            }
            _ if kind == "-" || flags::is_flag(kind) => return self.flagged(start, kind, opens_pattern),
            _ => return Err(self.cursor.error(format_args!("unknown extension ?{kind}"), start + 1)),
        }))
    }

    /// Reads what a group holds, and its `)`.
    fn body(&mut self, start: usize, read: fn(&mut Self) -> Result<Node>) -> Result<Node> {
        self.depth += 1;
        limits::NESTING.check(self.depth, "a regex")?;
        let body = read(self)?;
        self.depth -= 1;
        if !self.cursor.eat(")") {
            return Err(self.cursor.error("missing ), unterminated subpattern", start));
        }
        Ok(body)
    }

    fn capture(&mut self, start: usize) -> Result<Node> {
        let number = self.groups.len();
        self.groups.push(None);
        let body = self.body(start, Self::choice)?;
        self.groups[number] = Some(body.width());
        Ok(Node::Capture(Box::new(body)))
    }

    fn look(&mut self, start: usize, behind: bool, negated: bool) -> Result<Node> {
        let outer = self.groups_before_lookbehind;
        self.groups_before_lookbehind = outer.or(behind.then_some(self.groups.len()));
        let body = Box::new(self.body(start, Self::choice)?);
        self.groups_before_lookbehind = outer;
        Ok(Node::Look { behind, negated, body })
    }

    fn flagged(&mut self, start: usize, first: &'a str, opens_pattern: bool) -> Result<Option<Node>> {
        let change = flags::read(&mut self.cursor, first)?;
        let outer = self.flags;
        self.flags = outer.with(&change);
        if !change.global {
            let body = self.body(start, Self::choice)?;
            self.flags = outer;
            return Ok(Some(body));
        }
        if !opens_pattern {
            return Err(self.cursor.error("global flags not at the start of the expression", start));
        }
        self.global_flags.push_str(&change.on);
        Ok(None)
    }

    /// Reads `group)yes|no`.
    fn condition(&mut self) -> Result<Node> {
        let at = self.cursor.at;
        let name = self.cursor.name(")", "group name")?;
        let group = match name.trim().parse::<usize>() {
            Ok(0) => return Err(self.cursor.error("bad group number", at)),
            Ok(group @ MAX_GROUPS..) => {
                return Err(self.cursor.error(format_args!("invalid group reference {group}"), at));
            }
            Ok(group) => group,
            Err(_) => self.named_group(name, at)?,
        };
        self.conditions.push((group, at));
        self.check_outside_lookbehind(group)?;
        let yes = self.sequence(false)?;
        let no = if self.cursor.eat("|") { self.sequence(false)? } else { Node::Sequence(Vec::new()) };
        if self.cursor.peek() == Some("|") {
            return Err(self.cursor.error("conditional backref with more than two branches", self.cursor.at));
        }
        Ok(Node::Condition { group, yes: Box::new(yes), no: Box::new(no) })
    }

    fn name_next_group(&mut self) -> Result<()> {
        let (at, number) = (self.cursor.at, self.groups.len());
        let name = self.cursor.name(">", "group name")?;
        self.check_identifier(name, at)?;
        let Some(earlier) = self.names.insert(name, number) else { return Ok(()) };
        let message = format!("redefinition of group name {} as group {number}; was group {earlier}", quoted(name));
        Err(self.cursor.error(message, at))
    }

    fn named_group(&self, name: &str, at: usize) -> Result<usize> {
        self.check_identifier(name, at)?;
        let group = self.names.get(name).copied();
        group.ok_or_else(|| self.cursor.error(format_args!("unknown group name {}", quoted(name)), at))
    }

    fn check_identifier(&self, name: &str, at: usize) -> Result<()> {
        if name.starts_with(char::is_numeric) || !name.chars().all(|c| c == '_' || c.is_alphanumeric()) {
            return Err(self.cursor.error(format_args!("bad character in group name {}", quoted(name)), at));
        }
        Ok(())
    }
}
