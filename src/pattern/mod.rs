//! Python's regular expressions.
//!
//! A pattern is parsed as `re` parses it, and kept for the next analysis. Most texts lack its literal parts. The
//! others are matched by backtracking, or by the `regex` crate once the pattern has had enough work to repay compiling.

mod automaton;
mod backtrack;
mod characters;
mod cursor;
mod engine;
mod flags;
mod list;
mod parse;
mod program;
mod set;
mod tree;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use engine::{Engine, Spent};
pub(crate) use list::PatternList;
use memchr::memmem::Finder;
use tree::{Anchor, Node};

use crate::error::{Error, Result};
use crate::limits;
use crate::maps::HashMap;

/// The cache is emptied when it holds this many patterns, and takes none longer than this.
const CACHED_PATTERNS: usize = 512;
const CACHED_LENGTH: usize = 1024;

thread_local! {
    static CACHE: RefCell<HashMap<(Extent, String), Rc<Parsed>>> = RefCell::default();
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
    parsed: Rc<Parsed>,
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
        let parsed = CACHE.with_borrow_mut(|cache| {
            if let Some(parsed) = cache.get(&key) {
                return Ok(Rc::clone(parsed));
            }
            let parsed = Rc::new(Parsed::new(source, extent)?);
            if cache.len() >= CACHED_PATTERNS {
                cache.clear();
            }
            if source.len() <= CACHED_LENGTH {
                cache.insert(key, Rc::clone(&parsed));
            }
            Ok::<_, Error>(parsed)
        })?;
        Ok(Self { parsed, spent: Spent::default() })
    }

    /// Fails only past a limit. Slow matches add up, so keep one `Pattern` for all the texts of a job.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        let Parsed { tree, extent, literals, is_literal, shortest, engine } = &*self.parsed;
        if (text.len() as u64) < *shortest || !literals.iter().all(|literal| literal.find(text.as_bytes()).is_some()) {
            return Ok(false);
        }
        if *is_literal {
            return Ok(
                *extent == Extent::Part || text.len() == literals.first().map_or(0, |literal| literal.needle().len())
            );
        }
        engine.get_or_init(|| Engine::new(tree)).as_ref().map_err(Error::clone)?.is_match(tree, text, &self.spent)
    }

    /// Leaves every later match that it can to the `regex` crate.
    #[cfg(test)]
    #[allow(dead_code, reason = "tests/pattern uses it")]
    pub fn stop_backtracking(&self) {
        self.parsed.engine.get().into_iter().flatten().for_each(|engine| engine.patience.set(0));
    }

    /// Whether two texts may fare differently though they differ only in which ASCII digits they have.
    fn tells_digits_apart(&self) -> bool {
        self.parsed.tree.any(&|node| match node {
            Node::Char(c) => c.is_ascii_digit(),
            Node::Set(set) => set.tells_digits_apart(),
            node => matches!(node, Node::Reference { .. }),
        })
    }
}

#[derive(Debug)]
struct Parsed {
    /// With anchors around it, if the whole text must match.
    tree: Node,
    extent: Extent,
    literals: Vec<Finder<'static>>,
    /// Whether the literals are all there is to it.
    is_literal: bool,
    shortest: u64,
    engine: OnceCell<Result<Engine>>,
}

impl Parsed {
    fn new(source: &str, extent: Extent) -> Result<Self> {
        limits::REGEX_SIZE.check(source.chars().count() as u64, "a regex")?;
        let tree = parse::parse(source)?;
        Ok(Self {
            extent,
            literals: tree.required_literals().iter().map(|literal| Finder::new(literal).into_owned()).collect(),
            is_literal: !tree.any(&|node| !matches!(node, Node::Char(_) | Node::Sequence(_) | Node::Capture(_))),
            shortest: tree.width().least,
            engine: OnceCell::new(),
            tree: match extent {
                Extent::Part => tree.without_lead_in(),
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
