//! How a script compares its rules with paths, which every JAX library does in its own way.

use super::rules::Pair;
use crate::error::{Error, Result};
use crate::pattern::{Pattern, escape};
use crate::placement::Matching;
use crate::python::{Call, Trace, Value};
use crate::setup::Setup;
use crate::words;

/// How the parts of a path are put together.
#[derive(Clone, Debug, PartialEq)]
enum Spelling {
    Joined(String),
    /// `['layers']['0']['kernel']`, as `jax.tree_util.keystr` gives.
    Subscripts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    Search,
    Match,
    FullMatch,
    Glob,
}

/// What the script's own matcher does. Without one, `re.search` on paths with slashes.
pub(super) struct Habit {
    function: Function,
    spelling: Spelling,
}

impl Habit {
    pub fn of(list: &Value, trace: &Trace, setup: &Setup) -> Self {
        // A call with a pattern of its own, written outside the list, is about something else.
        let takes_rule =
            |pattern: Option<&Value>| pattern.is_some_and(|it| it.as_str().is_none() || list.span.contains(it.span));
        let function = |call: &Call| match call.callee.path.as_str() {
            "fnmatch.fnmatch" | "fnmatch.fnmatchcase" => takes_rule(call.arguments.get(1)).then_some(Function::Glob),
            _ if !takes_rule(call.arguments.first()) => None,
            "re.search" => Some(Function::Search),
            "re.match" => Some(Function::Match),
            "re.fullmatch" => Some(Function::FullMatch),
            _ => None,
        };
        let used: Vec<_> = trace.calls.iter().filter_map(function).collect();
        let function = used.first().copied().filter(|_| !used.contains(&Function::Search));
        let separator = |value: &Value| value.as_str().map(|text| Spelling::Joined(text.to_owned()));
        let spelling = |call: &Call| match call.name() {
            "keystr" if call.keyword("simple").and_then(Value::truth) != Some(true) => Some(Spelling::Subscripts),
            "keystr" => call.keyword("separator").and_then(separator),
            "flatten_dict" | "named_tree_map" => call.keyword("sep").and_then(separator),
            _ => None,
        };
        let joins = |separator: &str| {
            let forms = [format!("'{separator}'.join("), format!("\"{separator}\".join(")];
            setup.sources.iter().any(|source| forms.iter().any(|form| source.text.contains(form)))
        };
        let joined =
            || Spelling::Joined(if used.is_empty() || joins("/") || !joins(".") { "/" } else { "." }.to_owned());
        Self {
            function: function.unwrap_or(Function::Search),
            spelling: trace.calls.iter().find_map(spelling).unwrap_or_else(joined),
        }
    }

    pub fn matching(&self) -> Matching {
        if matches!(self.function, Function::FullMatch | Function::Glob) { Matching::Full } else { Matching::Search }
    }

    /// A path with slashes, as the rules see it.
    pub fn spell(&self, path: &str) -> String {
        match &self.spelling {
            Spelling::Joined(separator) => path.replace('/', separator),
            Spelling::Subscripts => words::join(path.split('/').map(|part| format!("['{part}']")), ""),
        }
    }
}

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
        let compile = |source: &String| match (pair.matching, habit.function) {
            (Matching::Search, Function::Match) => {
                Pattern::search(source).and_then(|_| Pattern::search(&format!("^(?:{source})")))
            }
            (Matching::Search, _) => Pattern::search(source),
            (_, Function::Glob) => Pattern::full(&glob(source)),
            _ => Pattern::full(source),
        };
        Ok(Self(pair.patterns.iter().map(compile).collect::<Result<_>>()?, pair.matching))
    }

    /// `spelled` is the path as [`Habit::spell`] gives it.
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
