//! What a script asked of its libraries, in the order that it asked.

use std::rc::Rc;

use super::{External, Value};
use crate::input::Span;

/// Index into [`Trace::calls`], and so also a point in time.
pub(crate) type CallId = usize;

/// An enclosing branch or loop that may or may not run.
#[derive(Clone, Debug)]
pub(crate) struct Doubt {
    /// The condition, or what the loop iterates.
    pub span: Span,
    /// Its unknown or external value.
    pub value: Value,
    /// Whether this is the `else` side.
    pub negated: bool,
}

/// Where the evaluator is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Surroundings {
    /// The innermost statement.
    pub statement: Span,
    /// The values of the enclosing `with` items, outermost first, through function calls too.
    pub within: Rc<[Value]>,
    /// Both sides of an unknown `if` are evaluated, and a loop over something unknown once, each under a doubt.
    pub doubts: Rc<[Doubt]>,
    /// Inside a function that the script never calls, evaluated afterwards with unknown arguments.
    pub uncalled: bool,
}

/// A call that leaves the script. Subscripting something external is a call of its `__getitem__`.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub callee: External,
    pub arguments: Vec<Value>,
    pub keywords: Vec<(Rc<str>, Value)>,
    /// Set when `*` or `**` of something unknown may have passed more.
    pub hidden: Option<Value>,
    pub span: Span,
    pub at: Surroundings,
}

impl Call {
    /// The last part of the callee: `from_pretrained`, `LoraConfig`. Empty when a result itself is called.
    pub fn name(&self) -> &str {
        self.callee.path.rsplit('.').next().unwrap_or_default()
    }

    /// The part before the name: the `AutoModel` of `AutoModel.from_pretrained`.
    pub fn owner(&self) -> &str {
        self.callee.path.rsplit('.').nth(1).unwrap_or_default()
    }

    pub fn keyword(&self, name: &str) -> Option<&Value> {
        self.keywords.iter().find(|(key, _)| **key == *name).map(|(_, value)| value)
    }

    /// The argument given at `position` or as `name`.
    pub fn argument(&self, position: usize, name: &str) -> Option<&Value> {
        self.arguments.get(position).or_else(|| self.keyword(name))
    }
}

/// An assignment to an attribute of something external: `model.config.use_cache = False`.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    /// Its path ends in the attribute.
    pub target: External,
    pub value: Value,
    /// The id that the next call will get.
    pub before: CallId,
    pub at: Surroundings,
}

/// The record of evaluating all scripts, one after another.
///
/// A name that was never defined counts as imported, so `LoraConfig(...)` is found without its import.
/// `argparse` yields its defaults, and `os.environ` what the script or the options put there.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trace {
    pub calls: Vec<Call>,
    pub stores: Vec<Store>,
    /// The final value of each top-level name.
    pub globals: Vec<(Rc<str>, Value)>,
    /// Dicts that stand alone as a statement, as when a plan is pasted without a name.
    pub bare: Vec<Value>,
    /// What each function that the script never calls returns.
    pub returned: Vec<(Rc<str>, Value)>,
    /// The full name of each import.
    pub imports: Vec<String>,
}

impl Trace {
    /// The calls with this last name.
    pub fn named<'a>(&'a self, name: &'a str) -> impl DoubleEndedIterator<Item = (CallId, &'a Call)> {
        self.calls.iter().enumerate().filter(move |(_, call)| call.name() == name)
    }

    /// The call that returned `value`.
    pub fn call_of(&self, value: &Value) -> Option<&Call> {
        self.calls.get(value.result_of()?)
    }

    /// `id` and the calls that its receiver came from: for `load().to(x).train()`, `train`, `to`, `load`.
    pub fn lineage(&self, id: Option<CallId>) -> impl Iterator<Item = CallId> {
        std::iter::successors(id, |id| self.calls.get(*id)?.callee.root)
    }

    pub fn global(&self, name: &str) -> Option<&Value> {
        self.globals.iter().find(|(key, _)| **key == *name).map(|(_, value)| value)
    }

    /// Whether anything is imported from this top-level package.
    pub fn imports(&self, package: &str) -> bool {
        self.imports.iter().any(|name| name.split('.').next() == Some(package))
    }

    /// What an opaque value depends on, to complete "it depends on …".
    pub fn cause(&self, value: &Value) -> String {
        let describe = |external: &External| match external.root.and_then(|id| self.calls.get(id)) {
            Some(call) if call.name().is_empty() || call.name().starts_with("__") => {
                "the result of a library call".to_owned()
            }
            Some(call) => format!("the result of {}", crate::words::code(format_args!("{}()", call.name()))),
            None => format!("{}, which is not defined here", crate::words::code(&external.path)),
        };
        match &value.kind {
            super::Kind::Unknown(cause) => cause.to_string(),
            super::Kind::External(external) => describe(external),
            _ => "a value that is not known here".to_owned(),
        }
    }
}
