//! Compares a JAX rule with a path, in the way that the script does.

use crate::error::{Error, Result};
use crate::pattern::{Pattern, escape};
use crate::placement::Matching;
use crate::run::layouts::{Comparison, Habit, Pair};

/// The regex of a shell pattern, as `fnmatch` reads it.
fn glob(pattern: &str) -> String {
    let (mut regex, mut rest) = (String::new(), pattern);
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        match next {
            '*' => regex.push_str(".*"),
            '?' => regex.push('.'),
            '[' if let Some((set, after)) = rest.split_once(']').filter(|(set, _)| !matches!(*set, "" | "!")) => {
                let (negation, set) = set.strip_prefix('!').map_or(("", set), |set| ("^", set));
                regex.push_str(&format!("[{negation}{}]", set.replace('\\', r"\\").replace('^', r"\^")));
                rest = after;
            }
            _ => regex.push_str(&escape(&next.to_string())),
        }
    }
    regex
}

/// A rule's patterns, compiled.
pub(super) struct Matcher(Vec<Pattern>, Matching);

impl Matcher {
    pub fn new(pair: &Pair, habit: &Habit) -> Result<Self> {
        let matching = habit.matching(pair);
        let compile = |source: &String| match (matching, habit.comparison) {
            (Matching::Search, Comparison::Match) => {
                Pattern::search(source).and_then(|_| Pattern::search(&format!("^(?:{source})")))
            }
            (Matching::Search, _) => Pattern::search(source),
            (_, Comparison::Glob) => Pattern::full(&glob(source)),
            _ => Pattern::full(source),
        };
        Ok(Self(pair.patterns.iter().map(compile).collect::<Result<_>>()?, matching))
    }

    /// `spelled` is the path as the script spells it.
    pub fn matches(&self, path: &str, spelled: &str) -> Result<bool> {
        let parts: Vec<_> = if self.1 == Matching::Parts { path.split('/').collect() } else { vec![spelled] };
        for window in parts.windows(self.0.len().max(1)) {
            let mut pairs = self.0.iter().zip(window);
            if pairs.try_fold(true, |all, (pattern, part)| Ok::<_, Error>(all && pattern.is_match(part)?))? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
