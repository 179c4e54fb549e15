//! Chooses how a pattern is matched, and holds its work to the limits.

use std::cell::{Cell, OnceCell};

use super::automaton;
use super::backtrack::{self, Exhausted};
use super::program::Program;
use super::tree::Node;
use crate::error::{Error, Result};
use crate::limits;

/// Backtracking for this many steps takes about as long as compiling an automaton, so a pattern does that first.
const STEPS_BEFORE_COMPILING: u64 = 50_000;

/// A match of more steps than this is slow, and slow matches add up.
const FEW_STEPS: u64 = 10_000;

/// How many times over one pattern may spend the backtracking limit, on all its texts together.
const ALLOWANCES: u64 = 5;

/// With more optional parts than this, even an automaton is slow enough to be counted.
const FEW_OPTIONAL_PARTS: u64 = 2_000;

/// The steps that one use of a pattern has spent on slow matches.
#[derive(Clone, Debug, Default)]
pub(super) struct Spent(Cell<u64>);

impl Spent {
    fn add(&self, steps: u64) -> Result<()> {
        self.0.set(self.0.get().saturating_add(steps));
        limits::BACKTRACKING.check(self.0.get() / ALLOWANCES, "a regex")
    }
}

#[derive(Debug)]
pub(super) struct Engine {
    program: Program,
    is_regular: bool,
    optional_parts: u64,
    /// What is left of [`STEPS_BEFORE_COMPILING`].
    pub patience: Cell<u64>,
    automaton: OnceCell<Result<regex::bytes::Regex>>,
}

impl Engine {
    pub fn new(tree: &Node) -> Result<Self> {
        let length = tree.unrolled(&|node| matches!(node, Node::Char(_) | Node::Set(_)));
        limits::REGEX_SIZE.check(length, "a regex, with its repeats written out,")?;
        let is_optional = |node: &Node| matches!(node, Node::Repeat { least, most, .. } if Some(*least) != *most);
        Ok(Self {
            program: Program::new(tree),
            is_regular: automaton::takes_pattern(tree),
            optional_parts: tree.unrolled(&is_optional),
            patience: STEPS_BEFORE_COMPILING.into(),
            automaton: OnceCell::new(),
        })
    }

    pub fn is_match(&self, tree: &Node, text: &str, spent: &Spent) -> Result<bool> {
        if !self.is_regular || !automaton::takes_text(text) {
            return self.backtrack(text, spent);
        }
        if self.optional_parts > FEW_OPTIONAL_PARTS {
            spent.add(self.optional_parts.saturating_mul(text.len() as u64) / 10)?;
        }
        let mut steps = self.patience.get();
        let found = backtrack::search(&self.program, text, &mut steps);
        self.patience.set(steps);
        found.or_else(|Exhausted| {
            let regex = self.automaton.get_or_init(|| automaton::compile(tree)).as_ref().map_err(Error::clone)?;
            Ok(regex.is_match(text.as_bytes()))
        })
    }

    fn backtrack(&self, text: &str, spent: &Spent) -> Result<bool> {
        let mut left = limits::BACKTRACKING.most;
        let found = backtrack::search(&self.program, text, &mut left);
        let steps = limits::BACKTRACKING.most - left;
        if steps > FEW_STEPS {
            spent.add(steps)?;
        }
        found.map_err(|Exhausted| Error::past(&limits::BACKTRACKING, "a regex"))
    }
}
