//! The library versions that pip lines ask for.

use super::{Command, releases};
use crate::basis::Found;
use crate::source::{Source, Span};
use crate::versions::{Library, Version};

/// One condition of a requirement, such as `<3.14` or `==3.13.*`.
struct Clause<'a> {
    operator: &'a str,
    version: Version,
    /// How many leading numbers a release must share with the version to match it.
    shared: usize,
}

impl<'a> Clause<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let number = text.trim_start_matches(['=', '<', '>', '~', '!']);
        let (operator, parts) = (&text[..text.len() - number.len()], number.split('.').count());
        let shared = match operator {
            _ if operator == "~=" || number.ends_with('*') => parts - 1,
            // conda's `=3.13` means `==3.13.*`.
            "=" => parts,
            _ => 3,
        };
        Some(Self { operator, version: number.parse().ok()?, shared: shared.min(3) })
    }

    fn allows(&self, release: Version) -> bool {
        let [own, other] = [self.version, release].map(|Version(major, minor, patch)| [major, minor, patch]);
        let matches = own[..self.shared] == other[..self.shared];
        match self.operator {
            "<" => release < self.version,
            "<=" => release <= self.version,
            ">" => release > self.version,
            ">=" => release >= self.version,
            "~=" => matches && release >= self.version,
            "!=" => !matches,
            _ => matches,
        }
    }
}

struct Requirement<'a> {
    library: Library,
    clauses: Vec<Clause<'a>>,
}

impl<'a> Requirement<'a> {
    fn parse(word: &'a str) -> Option<Self> {
        let (name, clauses) = word.split_at(word.find(['=', '<', '>', '~', '!']).unwrap_or(word.len()));
        let library = Library::parse(name.split('[').next()?).ok()?;
        Some(Self { library, clauses: clauses.split(',').filter_map(Clause::parse).collect() })
    }

    fn allows(&self, release: Version) -> bool {
        self.clauses.iter().all(|clause| clause.allows(release))
    }

    /// The newest release that it allows, as pip takes; `None` if it holds the library to nothing.
    fn pin(&self) -> Option<Version> {
        let named = self.clauses.iter().map(|clause| clause.version);
        let chosen = releases::newest_first(self.library).chain(named).find(|release| self.allows(*release))?;
        let is_held = chosen != self.library.newest() || self.clauses.iter().any(|clause| clause.operator == "==");
        is_held.then_some(chosen)
    }
}

/// Each pinned library, in the order of the text. A later line lifts a pin if it upgrades, or rules that version out.
pub(crate) fn pins(commands: &[Command], sources: &[Source]) -> Vec<(Library, Found<Version>)> {
    let mut pins: Vec<(Library, Found<Version>)> = Vec::new();
    for Command { value, span, .. } in commands.iter().filter(|command| !command.in_comment) {
        for command in
            value.split(['&', ';']).filter(|command| command.contains(" install ") || command.contains("uv add "))
        {
            let tight = ["==", "<=", ">=", "~=", "!=", ","].iter().fold(command.to_owned(), |text, sign| {
                text.replace(&format!(" {sign}"), sign).replace(&format!("{sign} "), sign)
            });
            let words = || tight.split_whitespace().map(|word| word.trim_matches(['"', '\'', '“', '”', '‘', '’']));
            let upgrades = words().any(|word| {
                word == "--upgrade" || (word.starts_with('-') && !word.starts_with("--") && word.contains('U'))
            });
            for (word, requirement) in words().filter_map(|word| Some((word, Requirement::parse(word)?))) {
                let library = requirement.library;
                pins.retain(|(pinned, found)| *pinned != library || (!upgrades && requirement.allows(found.value)));
                if pins.iter().any(|(pinned, _)| *pinned == library) {
                    continue;
                }
                let start = span.text(sources).find(word).map(|at| span.start as usize + at);
                let span = start.map_or(*span, |start| Span::new(span.file, start..start + word.len()));
                pins.extend(requirement.pin().map(|value| (library, Found { value, span })));
            }
        }
    }
    pins
}
