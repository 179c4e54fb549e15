//! Sets of characters: `.`, `[...]`, `\w` and letters that ignore case.

use std::ops::RangeInclusive;

use unicode_ident::{is_xid_continue, is_xid_start};

/// What `\d`, `\s` and `\w` stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Category {
    Digit,
    Space,
    Word,
}

impl Category {
    /// Python goes by Unicode's general categories. They are made here from the tables that the page has anyway, those
    /// of identifiers and of Rust's `char`, and the few characters in which these differ.
    pub fn holds(self, c: char, ascii: bool) -> bool {
        match self {
            _ if ascii && !c.is_ascii() => false,
            Self::Space => c.is_whitespace() || (!ascii && matches!(c, '\x1C'..='\x1F')),
            Self::Digit => c.is_numeric() && is_xid_continue(c) && !is_xid_start(c) && !matches!(c, '፩'..='፱' | '᧚'),
            Self::Word => c == '_' || c.is_numeric() || is_letter(c),
        }
    }
}

fn is_letter(c: char) -> bool {
    match c {
        '\u{1885}' | '\u{1886}' | 'Ⓐ'..='ⓩ' | '🄰'..='🆉' => false,
        '\u{E33}' | '\u{EB3}' | '\u{FF9E}' | '\u{FF9F}' => true,
        _ => c.is_alphabetic() && (is_xid_start(c) || !is_xid_continue(c)),
    }
}

/// The one character that stands for all cases of `c`.
pub(super) fn fold_case(c: char) -> char {
    let mut upper = c.to_uppercase();
    let upper = if upper.len() == 1 { upper.next() } else { None };
    upper.unwrap_or(c).to_lowercase().next().unwrap_or(c)
}

/// Code points are numbers here, since Python's patterns may name surrogates.
#[derive(Clone, Debug)]
pub(super) enum Member {
    Range(RangeInclusive<u32>),
    Category { category: Category, negated: bool, ascii: bool },
}

impl Member {
    pub fn single(code: impl Into<u32>) -> Self {
        let code = code.into();
        Self::Range(code..=code)
    }
}

/// Which letters stand for their other cases too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Folding {
    None,
    Ascii,
    Unicode,
}

/// Letters beyond ASCII that Python takes for an ASCII letter when it ignores case.
const ASCII_LOOKALIKES: [char; 4] = ['İ', 'ı', '\u{212A}', 'ſ'];

#[derive(Clone, Debug)]
pub(super) struct Set {
    members: Vec<Member>,
    negated: bool,
    folding: Folding,
    /// A bit for each ASCII character that it holds.
    ascii: u128,
}

impl Set {
    pub fn new(members: Vec<Member>, negated: bool, folding: Folding) -> Self {
        let mut set = Self { members, negated, folding, ascii: 0 };
        for member in &set.members {
            let bytes = match member {
                Member::Range(range) => *range.start()..=127.min(*range.end()),
                Member::Category { .. } => 0..=127,
            };
            let held = bytes.filter_map(char::from_u32).filter(|c| names(member, *c));
            set.ascii = held.fold(set.ascii, |bits, c| bits | 1 << u32::from(c));
        }
        if folding != Folding::None {
            let others = ASCII_LOOKALIKES.into_iter().filter(|_| folding == Folding::Unicode);
            for letter in ('a'..='z').chain('A'..='Z').chain(others) {
                if set.lists(letter) {
                    set.ascii |= (1 << 32 | 1) << u32::from(fold_case(letter).to_ascii_uppercase());
                }
            }
        }
        set.ascii = if negated { !set.ascii } else { set.ascii };
        set
    }

    pub fn holds(&self, c: char) -> bool {
        if c.is_ascii() {
            return self.ascii >> u32::from(c) & 1 == 1;
        }
        let is_named = self.members.iter().any(|member| names(member, c));
        (is_named || (self.folding == Folding::Unicode && self.lists_other_case(c))) != self.negated
    }

    fn lists(&self, c: char) -> bool {
        self.members.iter().any(|member| matches!(member, Member::Range(_)) && names(member, c))
    }

    fn lists_other_case(&self, c: char) -> bool {
        let folded = fold_case(c);
        let is_alike = |member: &Member| match member {
            Member::Range(range) => char::from_u32(*range.start()).is_some_and(|first| fold_case(first) == folded),
            Member::Category { .. } => false,
        };
        let upper = Some(folded.to_uppercase()).filter(|upper| upper.len() == 1).into_iter().flatten();
        self.members.iter().any(is_alike) || upper.chain([folded]).any(|case| self.lists(case))
    }

    /// Whether it holds some ASCII digits and not others.
    pub fn tells_digits_apart(&self) -> bool {
        ('1'..='9').any(|digit| self.holds(digit) != self.holds('0'))
    }
}

fn names(member: &Member, c: char) -> bool {
    match member {
        Member::Range(range) => range.contains(&c.into()),
        Member::Category { category, negated, ascii } => category.holds(c, *ascii) != *negated,
    }
}
