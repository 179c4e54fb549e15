//! When work is not worth following. What is passed over becomes unknown, so it never reaches a limit.

use super::machine::{Machine, Outcome, Stop};
use super::{Kind, Value};
use crate::source::Span;

/// The effort that any loop gets before it is judged.
const GLANCE: u64 = 3_000;
/// The most that a loop of known length gets while nothing in it matters. It may be building a table of rules.
const TABLE: u64 = 300_000;
/// The same, for a `while` loop or a recursion.
const OPEN_ENDED: u64 = 100_000;
/// The most steps of a loop that matters, or that goes through a library's objects, such as a model's parameters.
const THOROUGH: u64 = 2_000_000;
/// The steps of a script after which work that does not matter gets a tenth of its effort.
const BUSY: u64 = 1_000_000;
/// Those after which all work gets only a glance.
const SPENT: u64 = 3_000_000;
/// The effort that a library call counts for if it does not matter. A training loop is made of those.
const CHORE: u64 = 200;

const LONGEST_LIST: u64 = 100_000;
const LONGEST_STRING: u64 = 4 << 20;

/// What has been done so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub steps: u64,
    /// Library calls and assignments that may bear on the result.
    pub mattered: u64,
    /// The other library calls.
    pub chores: u64,
}

impl Tally {
    fn effort_since(self, earlier: Self) -> u64 {
        self.steps - earlier.steps + (self.chores - earlier.chores) * CHORE
    }

    fn allows(self, effort: u64) -> u64 {
        match self.steps {
            SPENT.. => GLANCE,
            BUSY.. => effort / 10,
            _ => effort,
        }
    }

    /// Whether a recursion that began at `start` has gone on for long enough.
    pub fn ends_recursion(self, start: Self) -> bool {
        let most = if self.mattered > start.mattered { THOROUGH } else { OPEN_ENDED };
        self.effort_since(start) > self.allows(most)
    }
}

/// Watches a loop to tell when going on would teach us nothing.
pub(super) struct Watch {
    start: Tally,
    /// After the last round that mattered.
    idle_since: Tally,
    idle_rounds: u64,
    /// Whether its items come from a library.
    is_inspection: bool,
}

impl Watch {
    pub fn new(now: Tally, first: Option<&Value>) -> Self {
        let is_made = |value: &Value| value.as_external().is_some_and(|external| external.root.is_some());
        let holds = |value: &Value| matches!(&value.kind, Kind::Tuple(parts) if parts.iter().any(is_made));
        // `enumerate(model.named_parameters())` has them one level down.
        let holds_deeper = |value: &Value| matches!(&value.kind, Kind::Tuple(parts) if parts.iter().any(holds));
        let is_inspection = first.is_some_and(|item| is_made(item) || holds(item) || holds_deeper(item));
        Self { start: now, idle_since: now, idle_rounds: 0, is_inspection }
    }

    /// After a round: whether to pass over the rest, which are `left` rounds if that is known.
    pub fn is_enough(&mut self, now: Tally, left: Option<u64>) -> bool {
        self.idle_rounds += 1;
        if self.is_inspection || now.mattered > self.idle_since.mattered {
            (self.idle_since, self.idle_rounds) = (now, 0);
        }
        let (steps, idle) = (now.steps - self.start.steps, now.effort_since(self.idle_since));
        if steps > if now.steps >= SPENT { GLANCE } else { THOROUGH } {
            return true;
        }
        idle > GLANCE
            && match left {
                Some(left) => (idle / self.idle_rounds).saturating_mul(left).saturating_add(idle) > now.allows(TABLE),
                None => idle > now.allows(OPEN_ENDED),
            }
    }
}

pub(super) fn long_loop(span: Span) -> Value {
    Value::unknown("a long loop, which was skipped", span)
}

pub(super) fn long_list(span: Span) -> Value {
    Value::unknown("a list too long to follow", span)
}

impl Machine<'_> {
    pub fn is_too_long(&self, items: u64) -> bool {
        items > if self.tally.steps >= SPENT { GLANCE } else { LONGEST_LIST }
    }

    /// Pays for a list of `length` items before it is made, or gives up the expression.
    pub fn reserve_list(&mut self, length: u64) -> Outcome<()> {
        if self.is_too_long(length) {
            return Err(Stop::Skipped(long_list(self.at.statement)));
        }
        self.spend(length as usize)
    }

    /// Gives up the expression if it would make a string of `length` bytes.
    pub fn allow_string(&self, length: u64) -> Outcome<()> {
        if length > if self.tally.steps >= SPENT { GLANCE } else { LONGEST_STRING } {
            return Err(Stop::Skipped(Value::unknown("a string too long to follow", self.at.statement)));
        }
        Ok(())
    }

    /// Pays for a string of `length` bytes before it is made, or gives up the expression.
    pub fn reserve_string(&mut self, length: u64) -> Outcome<()> {
        self.allow_string(length)?;
        self.spend(length as usize / 64)
    }

    pub fn string(&mut self, text: String, span: Span) -> Outcome {
        self.reserve_string(text.len() as u64)?;
        Ok(Value::str(text, span))
    }
}

/// The unknown value that stands for work which was given up.
pub(super) fn or_unknown(outcome: Outcome) -> Outcome {
    match outcome {
        Err(Stop::Skipped(unknown)) => Ok(unknown),
        other => other,
    }
}
