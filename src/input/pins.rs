//! The library versions that pip lines ask for.

use super::Source;
use super::source::Span;
use crate::basis::Found;
use crate::versions::{Library, Version};

/// A part of a version that stands for "the last one".
const LAST: u32 = 99;

/// The newest release that one clause such as `<3.14` or `==3.13.*` allows, if it caps it at all.
fn cap(clause: &str) -> Option<Version> {
    let number = clause.trim_start_matches(['=', '<', '>', '~', '!']);
    let Version(major, minor, patch) = number.parse().ok()?;
    let parts = number.split('.').filter(|part| *part != "*").count();
    Some(match (&clause[..clause.len() - number.len()], number.ends_with('*'), parts) {
        ("==", true, 1) | ("~=", _, 2) => Version(major, LAST, LAST),
        ("==", true, _) | ("~=", ..) => Version(major, minor, LAST),
        ("==" | "===" | "<=" | "=", ..) => Version(major, minor, patch),
        ("<", ..) if patch > 0 => Version(major, minor, patch - 1),
        ("<", ..) if minor > 0 => Version(major, minor - 1, LAST),
        ("<", ..) => Version(major.checked_sub(1)?, LAST, LAST),
        _ => return None,
    })
}

/// What a requirement installs: pip takes the newest release that it allows.
fn requirement(word: &str) -> Option<(Library, Option<Version>)> {
    let end = word.find(['=', '<', '>', '~', '!']).unwrap_or(word.len());
    let library = Library::parse(word[..end].split('[').next()?).ok()?;
    let capped = word[end..].split(',').filter_map(cap).min();
    let version = capped.map(|cap| if cap.1 == LAST || cap.2 == LAST { cap.min(library.newest()) } else { cap });
    // Every behaviour that we know changes with a minor release, so `3.13.*` may as well be 3.13.0.
    Some((
        library,
        version.map(|Version(major, minor, patch)| Version(major, minor, if patch == LAST { 0 } else { patch })),
    ))
}

/// Each pinned library, in the order of the text. A later upgrade without a version lifts a pin.
pub(crate) fn pins(commands: &[Found<String>], sources: &[Source]) -> Vec<(Library, Found<Version>)> {
    let mut pins: Vec<(Library, Found<Version>)> = Vec::new();
    for Found { value, span } in commands {
        let line = value.split(" #").next().unwrap_or_default();
        for command in
            line.split(['&', ';']).filter(|command| command.contains(" install ") || command.contains("uv add "))
        {
            let tight = ["==", "<=", ">=", "~=", ","].iter().fold(command.to_owned(), |text, sign| {
                text.replace(&format!(" {sign}"), sign).replace(&format!("{sign} "), sign)
            });
            let words = || tight.split_whitespace().map(|word| word.trim_matches(['"', '\'', '“', '”', '‘', '’']));
            let upgrades = words().any(|word| {
                word == "--upgrade" || (word.starts_with('-') && !word.starts_with("--") && word.contains('U'))
            });
            for (word, (library, version)) in words().filter_map(|word| Some((word, requirement(word)?))) {
                if version.is_some() || upgrades {
                    pins.retain(|(pinned, _)| *pinned != library);
                }
                let start = span.text(sources).find(word).map(|at| span.start as usize + at);
                let span = start.map_or(*span, |start| Span::new(span.file, start..start + word.len()));
                pins.extend(version.map(|value| (library, Found { value, span })));
            }
        }
    }
    pins
}
