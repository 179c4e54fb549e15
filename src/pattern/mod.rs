//! Python's regular expressions.
//!
//! A pattern is parsed as `re` parses it, then translated for `regex`, or for `fancy-regex` if it
//! looks around or back. Compiling costs more than all the matching of a check, so it waits until
//! a text holds the pattern's literal parts, and its result is kept for the next analysis.

mod characters;
mod cursor;
mod engine;
mod flags;
mod parse;
mod set;
mod translate;
mod tree;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use engine::{Engine, Spent};
use translate::Texts;
use tree::{Anchor, Node};

use crate::error::{Error, Result};
use crate::limits;

/// The cache is emptied when it holds this many patterns, and takes none longer than this.
const CACHED_PATTERNS: usize = 512;
const CACHED_LENGTH: usize = 1024;

thread_local! {
    static CACHE: RefCell<HashMap<(Extent, String), Arc<Program>>> = RefCell::default();
}

/// How much of the text must match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Extent {
    Part,
    Whole,
}

/// A compiled pattern that matches as Python's `re` does.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    program: Arc<Program>,
    spent: Spent,
}

impl Pattern {
    /// Compiles as `re.search` uses it. The error is `re.error`'s text, unless it is a limit.
    pub fn search(source: &str) -> Result<Self> {
        Self::new(source, Extent::Part)
    }

    /// Compiles as `re.fullmatch` uses it.
    pub fn full(source: &str) -> Result<Self> {
        Self::new(source, Extent::Whole)
    }

    fn new(source: &str, extent: Extent) -> Result<Self> {
        let key = (extent, source.to_owned());
        let program = CACHE.with_borrow_mut(|cache| {
            if let Some(program) = cache.get(&key) {
                return Ok(Arc::clone(program));
            }
            let program = Arc::new(Program::new(source, extent)?);
            if cache.len() >= CACHED_PATTERNS {
                cache.clear();
            }
            if source.len() <= CACHED_LENGTH {
                cache.insert(key, Arc::clone(&program));
            }
            Ok::<_, Error>(program)
        })?;
        Ok(Self { program, spent: Spent::default() })
    }

    /// Fails only past a limit. Slow matches add up, so keep one `Pattern` for all the texts of a job.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        let Program { tree, extent, literals, is_literal, shortest, engines } = &*self.program;
        if (text.len() as u64) < *shortest || !literals.iter().all(|literal| text.contains(literal.as_str())) {
            return Ok(false);
        }
        if *is_literal {
            return Ok(*extent == Extent::Part || text.len() == literals.first().map_or(0, String::len));
        }
        let texts = Texts::holding(text);
        let engine = engines[texts as usize].get_or_init(|| Engine::new(tree, texts));
        engine.as_ref().map_err(Error::clone)?.is_match(text, &self.spent)
    }
}

#[derive(Debug)]
struct Program {
    /// With anchors around it, if the whole text must match.
    tree: Node,
    extent: Extent,
    literals: Vec<String>,
    /// Whether the literals are all there is to it.
    is_literal: bool,
    shortest: u64,
    /// One for each kind of [`Texts`].
    engines: [OnceLock<Result<Engine>>; 2],
}

impl Program {
    fn new(source: &str, extent: Extent) -> Result<Self> {
        limits::REGEX_SIZE.check(source.chars().count() as u64, "a regex")?;
        let tree = parse::parse(source)?;
        Ok(Self {
            extent,
            literals: tree.required_literals(),
            is_literal: !tree.any(&|node| !matches!(node, Node::Char(_) | Node::Sequence(_) | Node::Capture(_))),
            shortest: tree.width().least,
            engines: Default::default(),
            tree: match extent {
                Extent::Part => tree,
                Extent::Whole => Node::Sequence(vec![Node::Anchor(Anchor::Start), tree, Node::Anchor(Anchor::End)]),
            },
        })
    }
}

/// A pattern that matches exactly `text`, spelled as `re.escape` spells it.
pub(crate) fn escape(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for c in text.chars() {
        if "()[]{}?*+-|^$\\.&~# \t\n\r\x0B\x0C".contains(c) {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}
