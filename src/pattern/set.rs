//! Sets of characters: `.`, `[...]`, `\w` and letters that ignore case.

use std::fmt::Write;
use std::ops::RangeInclusive;

/// What `\d`, `\s` and `\w` stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Category {
    Digit,
    Space,
    Word,
}

impl Category {
    /// Its members, as the inside of a Rust character class. Python's differ from Rust's `\s` and `\w`.
    pub fn class(self, ascii: bool) -> &'static str {
        match (self, ascii) {
            (Self::Digit, true) => "0-9",
            (Self::Digit, false) => r"\d",
            (Self::Space, true) => r"\x09-\x0D\x20",
            (Self::Space, false) => r"\s\x1C-\x1F",
            (Self::Word, true) => "0-9A-Za-z_",
            (Self::Word, false) => r"\p{L}\p{N}_",
        }
    }

    fn holds(self, byte: u8, ascii: bool) -> bool {
        match self {
            Self::Digit => byte.is_ascii_digit(),
            Self::Space => matches!(byte, 0x09..=0x0D | b' ') || (!ascii && matches!(byte, 0x1C..=0x1F)),
            Self::Word => byte.is_ascii_alphanumeric() || byte == b'_',
        }
    }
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

#[derive(Clone, Debug, Default)]
pub(super) struct Set {
    members: Vec<Member>,
    negated: bool,
    /// Whether letters beyond ASCII stand for their other cases too.
    folds_unicode: bool,
}

/// Letters beyond ASCII that Python takes for an ASCII letter when it ignores case.
const ASCII_LOOKALIKES: [(char, &[char]); 3] = [('i', &['İ', 'ı']), ('k', &['\u{212A}']), ('s', &['ſ'])];

impl Set {
    pub fn new(members: Vec<Member>, negated: bool) -> Self {
        Self { members, negated, folds_unicode: false }
    }

    pub fn ignoring_case(mut self, ascii: bool) -> Self {
        for letter in 'a'..='z' {
            let mut cases = vec![letter, letter.to_ascii_uppercase()];
            if let Some((_, others)) = ASCII_LOOKALIKES.iter().find(|(plain, _)| !ascii && *plain == letter) {
                cases.extend_from_slice(others);
            }
            if cases.iter().any(|case| self.lists(u32::from(*case))) {
                self.members.extend(cases.into_iter().map(Member::single));
            }
        }
        Self { folds_unicode: !ascii, ..self }
    }

    fn lists(&self, code: u32) -> bool {
        self.members.iter().any(|member| matches!(member, Member::Range(range) if range.contains(&code)))
    }

    fn holds(&self, byte: u8) -> bool {
        let listed = self.members.iter().any(|member| match member {
            Member::Range(range) => range.contains(&byte.into()),
            Member::Category { category, negated, ascii } => category.holds(byte, *ascii) != *negated,
        });
        listed != self.negated
    }

    /// A Rust class that is right for ASCII text, and needs no Unicode table.
    pub fn ascii_class(&self) -> String {
        let held: Vec<u8> = (0..128).filter(|byte| self.holds(*byte)).collect();
        let mut ranges = String::new();
        for run in held.chunk_by(|a, b| a + 1 == *b) {
            let _ = write!(ranges, r"\x{:02X}-\x{:02X}", run[0], run[run.len() - 1]);
        }
        // Rust has no empty class, but ASCII text has no such character either.
        format!("[{}]", if ranges.is_empty() { r"\x80" } else { &ranges })
    }

    /// A Rust class that is right for any text.
    pub fn unicode_class(&self) -> String {
        let mut inside = String::new();
        for member in &self.members {
            match member {
                Member::Range(range) => {
                    let mut characters = range.clone().filter_map(char::from_u32).map(u32::from);
                    if let Some(first) = characters.next() {
                        let _ = write!(inside, r"\x{{{first:X}}}-\x{{{:X}}}", characters.next_back().unwrap_or(first));
                    }
                }
                Member::Category { category, negated, ascii } => {
                    let _ = write!(inside, "[{}{}]", if *negated { "^" } else { "" }, category.class(*ascii));
                }
            }
        }
        let (inside, negated) = if inside.is_empty() { (r"\s\S", !self.negated) } else { (&*inside, self.negated) };
        let class = format!("[{}{inside}]", if negated { "^" } else { "" });
        if self.folds_unicode { format!("(?i:{class})") } else { class }
    }
}
