//! Runs a translated pattern, compiling it only when a text gets that far, and counts its work.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use super::translate::{Texts, backtracks, translate};
use super::tree::Node;
use crate::error::{Error, Result};
use crate::limits;

/// `fancy-regex` does not say how many steps a match took. A text is therefore tried under rising
/// shares of the backtracking limit, and each share that runs out is known to have been spent.
const SHARES: [u64; 4] = [100, 25, 5, 1];

/// How many times over one pattern may spend the backtracking limit, on all its texts together.
const ALLOWANCES: u64 = 5;

/// A step may scan the whole text, so texts longer than this get fewer steps.
const ORDINARY_LENGTH: u64 = 250;

/// With more optional parts than this, even an automaton is slow enough to be counted.
const FEW_OPTIONAL_PARTS: u64 = 2_000;

/// The most memory that one compiled pattern may take.
const COMPILED_BYTES: usize = 32 << 20;

/// The steps that one use of a pattern has spent on slow matches.
#[derive(Debug, Default)]
pub(super) struct Spent(AtomicU64);

impl Spent {
    fn add(&self, steps: u64) -> Result<()> {
        let total = self.0.fetch_add(steps, Ordering::Relaxed).saturating_add(steps);
        limits::BACKTRACKING.check(total / ALLOWANCES, "a regex")
    }
}

impl Clone for Spent {
    fn clone(&self) -> Self {
        Self(self.0.load(Ordering::Relaxed).into())
    }
}

#[derive(Debug)]
pub(super) enum Engine {
    Automaton { regex: regex::bytes::Regex, optional_parts: u64 },
    Backtracker { source: String, by_share: Box<[OnceLock<Result<fancy_regex::Regex>>; SHARES.len()]> },
}

impl Engine {
    pub fn new(tree: &Node, texts: Texts) -> Result<Self> {
        let length = tree.unrolled(&|node| matches!(node, Node::Char(_) | Node::Set(_)));
        limits::REGEX_SIZE.check(length, "a regex, with its repeats written out,")?;
        let source = translate(tree, texts);
        if backtracks(tree, texts) {
            return Ok(Self::Backtracker { source, by_share: Box::default() });
        }
        let regex = regex::bytes::RegexBuilder::new(&source)
            .unicode(texts == Texts::Any || !source.is_ascii())
            .size_limit(COMPILED_BYTES)
            .nest_limit(6 * limits::NESTING.most as u32)
            .build()
            .map_err(|_| too_large())?;
        let is_optional = |node: &Node| matches!(node, Node::Repeat { least, most, .. } if Some(*least) != *most);
        Ok(Self::Automaton { regex, optional_parts: tree.unrolled(&is_optional) })
    }

    pub fn is_match(&self, text: &str, spent: &Spent) -> Result<bool> {
        let length = text.len() as u64;
        match self {
            Self::Automaton { regex, optional_parts } => {
                if *optional_parts > FEW_OPTIONAL_PARTS {
                    spent.add(optional_parts.saturating_mul(length) / 10)?;
                }
                Ok(regex.is_match(text.as_bytes()))
            }
            Self::Backtracker { source, by_share } => {
                for (share, compiled) in SHARES.iter().zip(by_share.iter()) {
                    if length > ORDINARY_LENGTH * share {
                        break;
                    }
                    let steps = limits::BACKTRACKING.most / share;
                    let regex = compiled.get_or_init(|| backtracker(source, steps)).as_ref().map_err(Error::clone)?;
                    match regex.is_match(text) {
                        Ok(found) => return Ok(found),
                        Err(_) => spent.add(steps)?,
                    }
                }
                Err(Error::past(&limits::BACKTRACKING, "a regex"))
            }
        }
    }
}

fn backtracker(source: &str, steps: u64) -> Result<fancy_regex::Regex> {
    let mut builder = fancy_regex::RegexBuilder::new(source);
    builder.backtrack_limit(steps as usize).delegate_size_limit(COMPILED_BYTES).build().map_err(|error| match error {
        fancy_regex::Error::ParseError(_, fancy_regex::ParseError::RecursionExceeded) => {
            Error::past(&limits::NESTING, "a regex, once translated,")
        }
        _ => too_large(),
    })
}

fn too_large() -> Error {
    Error::past(&limits::REGEX_SIZE, "a regex, once compiled,")
}
