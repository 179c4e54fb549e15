//! Calls that no reader follows, and that are given the model, the trainer or the plan. Each may do anything to it.

use super::harmless;
use crate::basis::{Aspects, Gap};
use crate::maps::HashSet;
use crate::python::{Call, CallId, Trace, Value};
use crate::words;

/// How many values of one call's lists and dicts are looked at.
const MOST_VALUES: usize = 10_000;

/// What a verdict is about. A part of the model, such as a layer, counts as the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Model,
    Trainer,
    Plan,
}

impl Subject {
    /// What a call that is given it may change.
    pub fn aspects(self) -> Aspects {
        match self {
            Self::Model => Aspects::HANDLING,
            Self::Trainer => Aspects::HANDLING.and(Aspects::STEP),
            Self::Plan => Aspects::PLACEMENT.and(Aspects::MEMORY),
        }
    }
}

pub(super) struct Unclaimed<'a> {
    pub id: CallId,
    pub call: &'a Call,
    pub subject: Subject,
}

impl Unclaimed<'_> {
    pub fn gap(&self) -> Gap {
        let subject = match self.subject {
            Subject::Model => "the model",
            Subject::Trainer => "the trainer",
            Subject::Plan => "the plan",
        };
        let name = match (self.call.callee.root, self.call.name()) {
            (_, "") => "this call".to_owned(),
            (_, "__setitem__" | "__delitem__") => "this assignment to an item".to_owned(),
            (None, _) if !self.call.callee.path.starts_with('?') => {
                words::code(format_args!("{}()", self.call.callee.path))
            }
            (_, name) => words::code(format_args!("{name}()")),
        };
        Gap::new(self.subject.aspects(), format!("what {name} does to {subject}"))
            .at(self.call.span)
            .help("give the file that defines it, or check a copy of the script with that function's code pasted in")
    }
}

/// The first call at each place that has a subject as its receiver or among its arguments, and is neither claimed nor
/// harmless. `subject_of` is asked about the receiver, each argument, and what their lists and dicts hold.
pub(super) fn find<'a>(
    trace: &'a Trace,
    subject_of: impl Fn(&Value) -> Option<Subject>,
    is_claimed: impl Fn(CallId, &Call) -> bool,
) -> Vec<Unclaimed<'a>> {
    let mut seen = HashSet::default();
    let unclaimed = |(id, call): (CallId, &'a Call)| {
        if is_claimed(id, call) || harmless::is_function(trace, call) {
            return None;
        }
        let receiver = subject_of(&Value::external(call.callee.root, call.receiver_path(), call.span));
        let subject = match receiver {
            Some(_) if harmless::is_method(call.name()) => return None,
            Some(subject) => subject,
            None => among_arguments(call, &subject_of)?,
        };
        seen.insert(call.span).then_some(Unclaimed { id, call, subject })
    };
    trace.calls.iter().enumerate().filter_map(unclaimed).collect()
}

fn among_arguments(call: &Call, subject_of: impl Fn(&Value) -> Option<Subject>) -> Option<Subject> {
    let keywords = call.keywords.iter().map(|(_, value)| value);
    let mut values: Vec<Value> = call.arguments.iter().chain(keywords).cloned().collect();
    let mut next = 0;
    while let Some(value) = values.get(next).filter(|_| next < MOST_VALUES) {
        if let Some(subject) = subject_of(value) {
            return Some(subject);
        }
        if values.len() < MOST_VALUES {
            let of_dict = value.entries().into_iter().flatten().map(|(_, value)| value);
            values.extend(of_dict.chain(value.items().into_iter().flatten()));
        }
        next += 1;
    }
    None
}
