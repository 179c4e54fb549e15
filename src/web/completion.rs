//! What can be typed at the caret, when it is in a string of a rule.
//!
//! A half-typed rule does not parse, so its place is told from the brackets that are open around it.

use std::ops::Range;

use super::answers::names::Names;
use super::syntax::{Lexer, Token};
use super::text::{self, is_word};

const MOST_CHOICES: usize = 500;

/// What an open bracket holds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Holds {
    /// The key of `layout_map[…]`.
    Subscript,
    Dict,
    /// A dict with a number, a flag or another dict among its values, which no plan has.
    Config,
    List,
    /// An item of a list, which may be a key and its spec.
    Pair,
    Spec,
    Arguments,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Key,
    Axis,
    Style,
}

/// The brackets that are open at some point of the text.
#[derive(Default)]
struct Nesting<'a> {
    /// Each with whether a key has ended in it, so that its value comes now.
    open: Vec<(Holds, bool)>,
    /// The last token, if a bracket after it would call or index it.
    callee: Option<&'a str>,
    /// Whether the statement has been more than a dotted name so far.
    is_expression: bool,
    /// Whether the statement opened with a subscript.
    assigns: bool,
    last_string: &'a str,
}

impl<'a> Nesting<'a> {
    fn is_at_value(&self) -> bool {
        self.open.last().map_or(self.assigns, |(_, is_at_value)| *is_at_value)
    }

    fn holds(&self, bracket: &str) -> Holds {
        match (bracket, self.callee, self.open.last().map(|(holds, _)| *holds)) {
            ("{", ..) => Holds::Dict,
            (_, Some("environ"), _) => Holds::Arguments,
            ("[", Some(_), None) if !self.is_expression => Holds::Subscript,
            ("[", Some(_), _) => Holds::Arguments,
            (_, Some("P" | "PS" | "PartitionSpec" | "TensorLayout"), _) | (_, None, Some(Holds::Spec)) => Holds::Spec,
            (_, None, _) | (_, _, Some(Holds::Pair)) if self.is_at_value() => Holds::Spec,
            (_, Some("append" | "insert"), _) => Holds::List,
            (_, Some(_), _) => Holds::Arguments,
            (_, None, Some(Holds::List)) => Holds::Pair,
            (_, None, _) => Holds::List,
        }
    }

    fn read(&mut self, token: Token, code: &'a str) {
        if token == Token::Comment || code.trim().is_empty() {
            return;
        }
        let is_setting = code == "{" || (token == Token::Constant && !matches!(code, "None" | "null"));
        match (code, self.open.last_mut()) {
            (_, Some(open @ (Holds::Dict, true))) if is_setting => *open = (Holds::Config, false),
            (":" | ",", Some((Holds::Dict, is_at_value))) => *is_at_value = code == ":",
            (",", Some((Holds::Pair, is_at_value))) => *is_at_value = true,
            _ => {}
        }
        match code {
            "(" | "[" | "{" => self.open.push((self.holds(code), false)),
            ")" | "]" | "}" => self.assigns |= matches!(self.open.pop(), Some((Holds::Subscript, _))),
            _ if token == Token::Text => self.last_string = code.trim_matches(['"', '\'']),
            _ => {}
        }
        let is_name = matches!(token, Token::Plain | Token::Call) && code.starts_with(is_word);
        self.is_expression |= !is_name && code != ".";
        self.callee = (is_name || matches!(code, ")" | "]")).then_some(code);
    }

    /// The part of a rule that a string here would be, and whether it could hardly be anything else.
    fn part(&self) -> Option<(Part, bool)> {
        match self.open.last() {
            Some((Holds::Subscript, _)) => Some((Part::Key, true)),
            Some((Holds::Spec, _)) => Some((Part::Axis, true)),
            Some((Holds::Dict | Holds::Pair, false)) => Some((Part::Key, false)),
            Some((Holds::Dict, true)) | None if self.is_at_value() => Some((Part::Style, false)),
            _ => None,
        }
    }
}

/// A string of a rule, with the caret in it.
pub(super) struct Slot<'a> {
    part: Part,
    is_certain: bool,
    /// The string before this one, which is a style's key.
    key: &'a str,
    /// What the string holds before the caret.
    typed: &'a str,
    caret: usize,
    /// What it holds after the caret, if it is closed.
    rest: &'a str,
}

/// What to put in place of a run of the text.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Choice {
    pub range: Range<usize>,
    pub text: String,
    /// Shown beside it.
    pub detail: String,
}

impl<'a> Slot<'a> {
    pub fn at(text: &'a str, caret: usize) -> Option<Self> {
        let (mut lexer, mut nesting, start) = (Lexer::default(), Nesting::default(), text::line_start(text, caret));
        for line in text[..start].lines() {
            lexer.line(line, |token, range| nesting.read(token, &line[range]));
            if !lexer.continues() {
                nesting = Nesting::default();
            }
        }
        // Only a string that is still open takes in the space.
        let (line, mut string) = (text.get(start..caret)?, None);
        lexer.line(&format!("{line} "), |token, range| match line.get(range.clone()) {
            Some(code) => nesting.read(token, code),
            None => string = line.get(range.start..).filter(|_| token == Token::Text),
        });
        let (quote, typed) = string?.split_at_checked(1).filter(|(quote, _)| matches!(*quote, "\"" | "'"))?;
        let (part, is_certain) = nesting.part().filter(|_| !typed.starts_with(quote))?;
        // With an even number of quotes ahead, they belong to other strings.
        let ahead = text[caret..].lines().next().filter(|ahead| ahead.matches(quote).count() % 2 == 1);
        let rest = ahead.and_then(|ahead| ahead.split(quote).next()).unwrap_or_default();
        Some(Self { part, is_certain, key: nesting.last_string, typed, caret, rest })
    }

    /// The names that fit what is typed. An empty string that may be no rule's gets them only when `is_asked`.
    pub fn choices(&self, names: &Names, is_asked: bool) -> Vec<Choice> {
        let is_style = self.part == Part::Style && names.keys.iter().any(|(key, _)| key == self.key);
        if self.typed.is_empty() && !(self.is_certain || is_style || is_asked) {
            return Vec::new();
        }
        let whole = self.caret - self.typed.len()..self.caret + self.rest.len();
        let (range, found): (_, Vec<_>) = match self.part {
            Part::Axis => (whole, starting(&names.axes, self.typed)),
            Part::Style => (whole, starting(&names.styles, self.typed)),
            Part::Key if self.rest.is_empty() && !self.typed.contains(['(', '|', '[', '^']) => {
                (whole, self.keys(names))
            }
            // In the middle of a key, or in a pattern that a whole path would undo, only one name is completed.
            Part::Key => {
                let name = &self.typed[self.typed.trim_end_matches(is_word).len()..];
                let after = self.rest.len() - self.rest.trim_start_matches(is_word).len();
                (self.caret - name.len()..self.caret + after, starting(&names.parts, name))
            }
        };
        let written = [self.typed, self.rest].concat();
        let written = &written[range.start + self.typed.len() - self.caret..][..range.len()];
        let fresh = found.into_iter().filter(|(text, _)| text != written).take(MOST_CHOICES);
        fresh.map(|(text, detail)| Choice { range: range.clone(), text, detail }).collect()
    }

    /// The keys that hold the typed names in order, each at the start of a word.
    fn keys(&self, names: &Names) -> Vec<(String, String)> {
        let typed = self.typed.replace("\\d", ".").replace("\\w", ".").to_ascii_lowercase();
        let fits = |key: &str| {
            let key = key.to_ascii_lowercase();
            let mut words = typed.split(|c| !is_word(c)).filter(|word| !word.is_empty());
            let after = |from: usize, word: &str| {
                let mut found = key[from..].match_indices(word).map(|(at, _)| from + at);
                Some(found.find(|at| !key[..*at].ends_with(char::is_alphanumeric))? + word.len())
            };
            words.try_fold(0, after).is_some()
        };
        let keys = names.keys.iter().map(|(key, detail)| (self.in_block(key).unwrap_or_else(|| key.clone()), detail));
        keys.filter(|(key, _)| fits(key)).map(|(key, detail)| (key, detail.clone())).collect()
    }

    /// A key for one block alone, if its number is typed where the key has `.*`.
    fn in_block(&self, key: &str) -> Option<String> {
        let (start, end) = key.split_once(".*").filter(|(_, end)| !end.starts_with('.'))?;
        let (_, rest) = self.typed.split_once(start.trim_end_matches(['/', '_']).rsplit(['/', '_']).next()?)?;
        let number: String = rest.trim_start_matches(['/', '_']).chars().take_while(char::is_ascii_digit).collect();
        (!number.is_empty()).then(|| [start, &number, end].concat())
    }
}

fn starting(names: &[(String, String)], typed: &str) -> Vec<(String, String)> {
    names.iter().filter(|(name, _)| name.starts_with(typed)).cloned().collect()
}
