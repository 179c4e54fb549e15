//! The evaluator's state, and its budget.

use std::rc::Rc;

use ruff_text_size::Ranged;

use super::branches::Branch;
use super::scope::{Function, Scope};
use super::{Broken, Doubt, Host, Kind, Program, SourceMap, Surroundings, Trace, Value};
use crate::error::Error;
use crate::input::Span;
use crate::limits;
use crate::maps::HashMap;

/// How deep expressions, blocks and calls may go together. It bounds our own stack.
const DEEPEST: usize = 500;

/// Why evaluation of something ended early.
pub(super) enum Stop {
    Refused(Error),
    /// An exception of this class, on its way to a handler or out of a doubtful branch.
    Raised(Rc<str>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

pub(super) type Outcome<T = Value> = Result<T, Stop>;

/// How a statement ended.
pub(super) enum Flow {
    Next,
    Break,
    Continue,
    Return(Value),
}

/// The function being evaluated.
#[derive(Default)]
pub(super) struct Frame {
    pub receiver: Option<Value>,
    /// What it returns if a branch that we cannot decide is taken, with the side that it is on.
    pub doubtful_returns: Vec<(Value, Doubt)>,
    pub yielded: Option<Value>,
    /// The condition of a `break` that may have ended the innermost loop.
    pub doubtful_break: Option<Value>,
}

pub(super) struct Machine<'a> {
    pub host: &'a mut dyn Host,
    pub trace: Trace,
    pub map: Rc<SourceMap>,
    pub scope: Rc<Scope>,
    pub frame: Frame,
    pub at: Surroundings,
    pub branches: Vec<Branch>,
    /// Lists that may hold more than we know, by address, with the reason.
    pub open_lists: HashMap<usize, Value>,
    /// The exception classes that enclosing `try` statements catch.
    pub handlers: Vec<Rc<str>>,
    /// The values of absl's flags.
    pub flags: Rc<Scope>,
    /// Every function defined outside another.
    pub functions: Vec<Rc<Function>>,
    /// The functions being evaluated, outermost first.
    pub active: Vec<Rc<Function>>,
    /// Statements that are not Python and have not been reached, by file and start.
    pub broken: HashMap<(u32, u64), Broken>,
    pub steps: u64,
    pub depth: usize,
}

/// Evaluates `programs` in order, as cells of one notebook. Fails only past a limit.
pub(crate) fn evaluate(programs: &[Program], host: &mut dyn Host) -> Result<Trace, Error> {
    let trace = Trace::default();
    let (scope, flags) = (trace.heap.scope(None), trace.heap.scope(None));
    let mut machine = Machine {
        host,
        trace,
        map: Rc::default(),
        scope,
        frame: Frame::default(),
        at: Surroundings::default(),
        branches: Vec::new(),
        open_lists: HashMap::default(),
        handlers: Vec::new(),
        flags,
        functions: Vec::new(),
        active: Vec::new(),
        broken: programs
            .iter()
            .flat_map(|program| &program.broken)
            .map(|b| ((b.span.file, b.span.start.into()), b.clone()))
            .collect(),
        steps: 0,
        depth: 0,
    };
    for program in programs {
        machine.map = program.map.clone();
        if let Err(Stop::Refused(error)) = machine.block(&program.body) {
            return Err(error);
        }
    }
    machine.trace.globals =
        machine.scope.names.borrow().iter().map(|(name, value)| (name.clone(), value.clone())).collect();
    machine.call_uncalled();
    machine.trace.broken.extend(machine.broken.drain().map(|(_, broken)| (broken, None)));
    machine.trace.broken.sort_by_key(|(broken, _)| broken.span);
    machine.trace.steps = machine.steps;
    Ok(std::mem::take(&mut machine.trace))
}

impl Machine<'_> {
    pub fn span(&self, node: &impl Ranged) -> Span {
        self.map.span(node.range())
    }

    /// Takes `steps` from the budget. Making or scanning a container costs a step for each item.
    pub fn spend(&mut self, steps: usize) -> Outcome<()> {
        self.steps = self.steps.saturating_add(steps as u64);
        Ok(limits::STEPS.check(self.steps, "evaluating the script")?)
    }

    /// Runs one level deeper.
    pub fn nested<T>(&mut self, run: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.spend(1)?;
        if self.depth >= DEEPEST {
            return Err(Error::past(&limits::NESTING, "the depth of expressions and calls").into());
        }
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        result
    }

    /// Runs in `scope`, and comes back to the present one.
    pub fn inside<T>(&mut self, scope: Rc<Scope>, run: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let outer = std::mem::replace(&mut self.scope, scope);
        let result = run(self);
        self.scope = outer;
        result
    }

    /// Python raises `class` here. Unless the script catches it, we go on with an unknown value.
    pub fn fail(&self, class: &str, span: Span) -> Outcome {
        if catches(&self.handlers, class) {
            return Err(Stop::Raised(class.into()));
        }
        Ok(Value::unknown(format!("an expression that raises {class}"), span))
    }

    /// An unknown value that has the cause of the first opaque one among `values`.
    pub fn blame<'v>(&self, values: impl IntoIterator<Item = &'v Value>, span: Span) -> Value {
        let culprit = |value: &Value| {
            if value.is_opaque() { Some(value.clone()) } else { value.items()?.into_iter().find(Value::is_opaque) }
        };
        match values.into_iter().find_map(culprit) {
            Some(value) if value.is_unknown() && value.on_ranks().is_none() => value,
            Some(value) => Value::unknown(self.trace.cause(&value), value.span),
            None => Value::unknown("an operation that shardlens does not evaluate", span),
        }
    }

    pub fn string(&mut self, text: String, span: Span) -> Outcome {
        self.reserve_string(text.len() as u64)?;
        Ok(Value::str(text, span))
    }

    /// Pays for a string of `length` bytes before it is made.
    pub fn reserve_string(&mut self, length: u64) -> Outcome<()> {
        limits::STRING_LENGTH.check(length, "a string")?;
        self.spend(length as usize / 16)
    }

    /// Pays for a list of `length` items before it is made.
    pub fn reserve_list(&mut self, length: u64) -> Outcome<()> {
        limits::LIST_LENGTH.check(length, "a list")?;
        self.spend(length as usize)
    }

    pub fn skip(&mut self, what: &str, span: Span) {
        if self.trace.skipped.len() < 100 && !self.trace.skipped.iter().any(|(_, known)| *known == span) {
            self.trace.skipped.push((what.to_owned(), span));
        }
    }
}

pub(super) fn catches(handlers: &[Rc<str>], class: &str) -> bool {
    handlers.iter().any(|handler| **handler == *class || matches!(&**handler, "Exception" | "BaseException"))
}

pub(super) fn none(span: Span) -> Value {
    Value::new(Kind::None, span)
}

pub(super) fn boolean(flag: bool, span: Span) -> Value {
    Value::new(Kind::Bool(flag), span)
}
