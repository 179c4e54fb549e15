//! A list of JAX partition rules, and the way that a script applies it.

use super::Refusal;
use crate::placement::spec::Spec;
use crate::placement::{Matching, Mesh};
use crate::source::Span;
use crate::words;

#[derive(Clone, Debug, Default)]
pub(crate) struct JaxRun {
    pub mesh: Option<Mesh>,
    /// `None` when they could not be read.
    pub pairs: Option<Vec<Pair>>,
    /// The list of rules.
    pub span: Span,
    pub habit: Habit,
    pub refusals: Vec<Refusal>,
}

#[derive(Clone, Debug)]
pub(crate) struct Pair {
    /// One regex, or one for each of several consecutive parts of the path.
    pub patterns: Vec<String>,
    pub is_by_parts: bool,
    pub spec: Spec,
    pub key: Span,
    pub value: Span,
}

impl Pair {
    pub fn key_text(&self) -> String {
        words::join(&self.patterns, "/")
    }
}

/// What the script's own matcher does. Without one, `re.search` on paths with slashes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Habit {
    pub comparison: Comparison,
    pub spelling: Spelling,
    /// Whether it may let a parameter pass that no rule matches.
    pub is_lenient: bool,
}

impl Habit {
    pub fn matching(&self, pair: &Pair) -> Matching {
        match self.comparison {
            _ if pair.is_by_parts => Matching::Parts,
            Comparison::FullMatch | Comparison::Glob => Matching::Full,
            Comparison::Search | Comparison::Match => Matching::Search,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Comparison {
    #[default]
    Search,
    Match,
    FullMatch,
    Glob,
}

/// How the parts of a path are put together.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Spelling {
    #[default]
    Slashes,
    Joined(String),
    /// `['layers']['0']['kernel']`, as `jax.tree_util.keystr` gives.
    Subscripts,
}

impl Spelling {
    /// A path with slashes, as the rules see it.
    pub fn of(&self, path: &str) -> String {
        match self {
            Self::Slashes => path.to_owned(),
            Self::Joined(separator) => path.replace('/', separator),
            Self::Subscripts => words::join(path.split('/').map(|part| format!("['{part}']")), ""),
        }
    }
}
