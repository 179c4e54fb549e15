//! The variables of a shell script, where their values are certain.

use crate::limits;
use crate::maps::HashMap;

#[derive(Default)]
pub(super) struct Variables {
    values: HashMap<String, String>,
    /// How many branches, loops and functions are open. What is assigned in one may not hold.
    depth: usize,
    /// Bytes that expanding has added.
    added: u64,
}

/// The name that a line assigns, with its `+` if it appends, and the rest of the line.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    (!name.is_empty() && name.trim_end_matches('+').chars().all(is_in_name)).then_some((name, value))
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The value at the start of `text` without its quotes or brackets, and what follows. `None` if they are not closed.
fn value_in(text: &str) -> Option<(&str, &str)> {
    match text.chars().next() {
        Some('(') => text[1..].rsplit_once(')').filter(|_| text.matches('(').count() <= text.matches(')').count()),
        Some(quote @ ('"' | '\'')) => {
            let (end, _) = text.match_indices(quote).skip(1).find(|(at, _)| !text[..*at].ends_with('\\'))?;
            Some((&text[1..end], &text[end + 1..]))
        }
        _ => Some(text.split_at(text.find([' ', '\t', ';']).unwrap_or(text.len()))),
    }
}

impl Variables {
    /// Whether the line is an assignment that goes on in the next one.
    pub fn is_unfinished(line: &str) -> bool {
        assignment(line).is_some_and(|(_, text)| value_in(text).is_none())
    }

    /// Takes in a line, after [`Self::expand`].
    pub fn note(&mut self, line: &str) {
        let is_last = |rest: &str| rest.trim_matches([' ', '\t', ';']).is_empty() || rest.trim_start().starts_with('#');
        let certain = assignment(line).filter(|_| self.depth == 0).and_then(|(name, text)| {
            let (value, _) = value_in(text).filter(|(_, rest)| is_last(rest))?;
            let (name, joint) = (name.strip_suffix('+').ok_or(name), if text.starts_with('(') { " " } else { "" });
            let value = value.replace("\\\"", "\"");
            Some(match name {
                Ok(name) => (name, [self.values.remove(name)?.as_str(), joint, &value].concat()),
                Err(name) => (name, value),
            })
        });
        if let Some((name, value)) = certain {
            return drop(self.values.insert(name.to_owned(), value));
        }
        for command in line.split([';', '&', '|']) {
            let mut words = command.split_whitespace();
            match words.clone().next().unwrap_or_default() {
                "if" | "case" | "for" | "while" | "until" => self.depth += 1,
                "fi" | "esac" | "done" | "}" => self.depth = self.depth.saturating_sub(1),
                _ => self.depth += usize::from(words.clone().any(|word| word == "{" || word.ends_with("(){"))),
            }
            let counter = words.clone().nth(1).filter(|_| matches!(words.next(), Some("for" | "read" | "unset")));
            let assigned = command.split_whitespace().filter_map(assignment).map(|(name, _)| name);
            assigned.chain(counter).for_each(|name| drop(self.values.remove(name.trim_end_matches('+'))));
        }
    }

    /// The line with `$NAME`, `${NAME}` and `"${NAME[@]}"` replaced where the value is known.
    pub fn expand(&mut self, line: &str) -> String {
        let mut parts = line.split('$');
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = match part.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
                Some(braced) => braced,
                None => part.split_at(part.find(|c| !is_in_name(c)).unwrap_or(part.len())),
            };
            let array = name.strip_suffix("[@]");
            let known = self.values.get(array.unwrap_or(name));
            let Some(value) = known.filter(|value| self.added + (value.len() as u64) < limits::CODE_SIZE.most / 16)
            else {
                expanded.extend(["$", part]);
                continue;
            };
            self.added += value.len() as u64;
            // The items of an array are separate words, even in quotes.
            let unquoted = rest.strip_prefix('"').filter(|_| array.is_some() && expanded.ends_with('"'));
            expanded.truncate(expanded.len() - usize::from(unquoted.is_some()));
            expanded.extend([value, unquoted.unwrap_or(rest)]);
        }
        expanded
    }
}
