//! Parses what stands for one character: escapes and `[...]`.

use super::cursor::{Cursor, quoted};
use super::flags::Flags;
use super::set::{Category, Folding, Member, Set};
use super::tree::Node;
use crate::error::Result;

/// The node for a lone character or category.
pub(super) fn node(member: Member, flags: Flags) -> Node {
    match &member {
        Member::Range(range) if !flags.ignore_case && range.start() == range.end() => char::from_u32(*range.start()),
        _ => None,
    }
    .map_or_else(|| set(vec![member], false, flags), Node::Char)
}

fn set(members: Vec<Member>, negated: bool, flags: Flags) -> Node {
    let folding = match (flags.ignore_case, flags.ascii) {
        (false, _) => Folding::None,
        (true, true) => Folding::Ascii,
        (true, false) => Folding::Unicode,
    };
    Node::Set(Set::new(members, negated, folding))
}

/// Reads a class whose `[` stands at `start`. Nothing nests in it, and `&&` and `--` are plain characters.
pub(super) fn class(cursor: &mut Cursor, start: usize, flags: Flags) -> Result<Node> {
    let negated = cursor.eat("^");
    let mut members = Vec::new();
    loop {
        let here = cursor.at;
        let low_token = cursor.take().ok_or_else(|| cursor.error("unterminated character set", start))?;
        if low_token == "]" && !members.is_empty() {
            break;
        }
        let low = member(cursor, low_token, flags)?;
        if !cursor.eat("-") {
            members.push(low);
            continue;
        }
        let high_token = cursor.take().ok_or_else(|| cursor.error("unterminated character set", start))?;
        if high_token == "]" {
            members.extend([low, Member::single('-')]);
            break;
        }
        match (low, member(cursor, high_token, flags)?) {
            (Member::Range(low), Member::Range(high)) if low.start() <= high.start() => {
                members.push(Member::Range(*low.start()..=*high.start()));
            }
            _ => {
                // Python counts back over the two tokens alone, whatever digits followed them.
                let range = format!("{low_token}-{high_token}");
                let back = cursor.since(here).char_indices().rev().nth(range.chars().count() - 1);
                let position = here + back.map_or(0, |(offset, _)| offset);
                return Err(cursor.error(format_args!("bad character range {range}"), position));
            }
        }
    }
    Ok(set(members, negated, flags))
}

/// What the token just taken means, with any digits or name that belong to it. Digits are octal here.
pub(super) fn member(cursor: &mut Cursor, token: &str, flags: Flags) -> Result<Member> {
    let start = cursor.at - token.len();
    let letter = token.chars().next_back().unwrap_or_default();
    if !token.starts_with('\\') {
        return Ok(Member::single(letter));
    }
    let category =
        |category| Ok(Member::Category { category, negated: letter.is_ascii_uppercase(), ascii: flags.ascii });
    let code = match letter {
        'd' | 'D' => return category(Category::Digit),
        's' | 'S' => return category(Category::Space),
        'w' | 'W' => return category(Category::Word),
        'a' => 0x07,
        'b' => 0x08,
        't' => 0x09,
        'n' => 0x0A,
        'v' => 0x0B,
        'f' => 0x0C,
        'r' => 0x0D,
        'x' => hexadecimal(cursor, start, 2)?,
        'u' => hexadecimal(cursor, start, 4)?,
        'U' => hexadecimal(cursor, start, 8)?,
        'N' => named(cursor, start)?,
        '0'..='7' => octal(cursor, start)?,
        _ if letter.is_ascii_alphanumeric() => return Err(cursor.error(format_args!("bad escape {token}"), start)),
        _ => letter.into(),
    };
    Ok(Member::single(code))
}

fn hexadecimal(cursor: &mut Cursor, start: usize, length: usize) -> Result<u32> {
    let digits = cursor.digits(16, length);
    let escape = cursor.since(start);
    if digits.len() < length {
        return Err(cursor.error(format_args!("incomplete escape {escape}"), start));
    }
    let code = u32::from_str_radix(digits, 16).ok().filter(|code| *code <= char::MAX.into());
    code.ok_or_else(|| cursor.error(format_args!("bad escape {escape}"), start))
}

fn octal(cursor: &mut Cursor, start: usize) -> Result<u32> {
    cursor.digits(8, 2);
    let escape = cursor.since(start);
    let code = u8::from_str_radix(escape.trim_start_matches('\\'), 8).map(u32::from);
    code.map_err(|_| cursor.error(format_args!("octal escape value {escape} outside of range 0-0o377"), start))
}

fn named(cursor: &mut Cursor, start: usize) -> Result<u32> {
    if !cursor.eat("{") {
        return Err(cursor.error("missing {", cursor.at));
    }
    let name = cursor.name("}", "character name")?;
    let code = unicode_names2::character(name).map(u32::from);
    code.ok_or_else(|| cursor.error(format_args!("undefined character name {}", quoted(name)), start))
}
