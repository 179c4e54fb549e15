//! Inline flags: `(?i)` and `(?s-x:...)`.

use super::cursor::Cursor;
use crate::error::Result;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flags {
    pub ascii: bool,
    pub ignore_case: bool,
    pub multiline: bool,
    pub dot_all: bool,
    pub verbose: bool,
}

/// The letters that one group turns on and off.
#[derive(Default)]
pub(super) struct Change {
    pub on: String,
    off: String,
    /// Whether it governs the whole pattern instead of its own group.
    pub global: bool,
}

pub(super) fn is_flag(token: &str) -> bool {
    matches!(token, "a" | "i" | "L" | "m" | "s" | "t" | "u" | "x")
}

impl Flags {
    pub fn with(self, change: &Change) -> Self {
        let after = |before: bool, flag: char| (before || change.on.contains(flag)) && !change.off.contains(flag);
        Self {
            ascii: after(self.ascii, 'a') && !change.on.contains('u'),
            ignore_case: after(self.ignore_case, 'i'),
            multiline: after(self.multiline, 'm'),
            dot_all: after(self.dot_all, 's'),
            verbose: after(self.verbose, 'x'),
        }
    }
}

/// Reads from the token after `(?` up to and including the `:` or `)`.
pub(super) fn read<'a>(cursor: &mut Cursor<'a>, mut token: &'a str) -> Result<Change> {
    let bad = |cursor: &Cursor, why: &str, back: usize| {
        Err(cursor.error(format_args!("bad inline flags: {why}"), cursor.at - back))
    };
    let mut change = Change::default();
    while is_flag(token) {
        if token == "L" {
            return bad(cursor, "cannot use 'L' flag with a str pattern", 0);
        }
        change.on.push_str(token);
        if change.on.contains('a') && change.on.contains('u') {
            return bad(cursor, "flags 'a', 'u' and 'L' are incompatible", 0);
        }
        token = flag_or(cursor, &[")", "-", ":"], "missing -, : or )")?;
    }
    if token == ")" {
        return Ok(Change { global: true, ..change });
    }
    if change.on.contains('t') {
        return bad(cursor, "cannot turn on global flag", 1);
    }
    if token == "-" {
        token = flag_or(cursor, &[], "missing flag")?;
    }
    while is_flag(token) {
        if matches!(token, "a" | "u" | "L") {
            return bad(cursor, "cannot turn off flags 'a', 'u' and 'L'", 0);
        }
        change.off.push_str(token);
        token = flag_or(cursor, &[":"], "missing :")?;
    }
    if change.off.contains('t') {
        return bad(cursor, "cannot turn off global flag", 1);
    }
    if change.off.contains(|flag| change.on.contains(flag)) {
        return bad(cursor, "flag turned on and off", 1);
    }
    Ok(change)
}

fn flag_or<'a>(cursor: &mut Cursor<'a>, others: &[&str], missing: &str) -> Result<&'a str> {
    let start = cursor.at;
    match cursor.demand(missing)? {
        token if is_flag(token) || others.contains(&token) => Ok(token),
        token if token.chars().all(char::is_alphabetic) => Err(cursor.error("unknown flag", start)),
        _ => Err(cursor.error(missing, start)),
    }
}
