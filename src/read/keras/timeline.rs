//! Which distribution is in force when.

use super::names;
use super::objects::Objects;
use crate::python::{Call, CallId, Trace, Value};

/// What is in force at some point of the script.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Active {
    Nothing,
    /// A distribution, by the call that made it.
    Known(CallId),
    /// Something that we could not follow.
    Unknown,
}

/// The calls of `set_distribution`, `scope` and `clear_session`, in order.
pub(super) struct Timeline<'a> {
    trace: &'a Trace,
    pub switches: Vec<(CallId, Active)>,
}

impl<'a> Timeline<'a> {
    pub fn new(trace: &'a Trace, objects: &Objects) -> Self {
        let known = |id: Option<CallId>| id.filter(|id| objects.distributions.contains_key(id)).map(Active::Known);
        let switch = |(id, call): (CallId, &Call)| match call.callee.path.as_str() {
            "scope" => Some((id, known(call.callee.root)?)),
            "?.scope" if !objects.distributions.is_empty() => Some((id, Active::Unknown)),
            _ if names::calls(call, &["clear_session"], trace) => Some((id, Active::Nothing)),
            _ if names::calls(call, &["set_distribution"], trace) => {
                let value = value_of(call)?;
                Some((
                    id,
                    if value.is_none() { Active::Nothing } else { known(value.result_of()).unwrap_or(Active::Unknown) },
                ))
            }
            // A function that we cannot see into is likeliest to set it.
            _ => objects.handovers.get(&id).map(|distribution| (id, Active::Known(*distribution))),
        };
        let switches = trace.calls.iter().enumerate().filter_map(switch);
        Self { trace, switches: switches.skip_while(|(id, _)| trace.calls[*id].name() == "clear_session").collect() }
    }

    /// What is in force during the call `id`, and the call that put it there.
    pub fn at(&self, id: CallId) -> (Active, Option<CallId>) {
        let Some(call) = self.trace.calls.get(id) else { return (Active::Nothing, None) };
        let applies = |(switch, _): &&(CallId, Active)| {
            let other = &self.trace.calls[*switch];
            match other.name() {
                "scope" => call.at.within.iter().any(|manager| {
                    manager.result_of() == Some(*switch) || (manager.is_unknown() && other.callee.root.is_none())
                }),
                "clear_session" => other.at.entry == call.at.entry && other.at.doubt_beyond(&call.at).is_none(),
                _ => !other.at.excludes(&call.at),
            }
        };
        let before = &self.switches[..self.switches.partition_point(|(switch, _)| *switch < id)];
        before.iter().rfind(applies).map_or((Active::Nothing, None), |(switch, active)| (*active, Some(*switch)))
    }

    /// Whether something is ever set that we could not follow.
    pub fn is_undecided(&self) -> bool {
        self.switches.iter().any(|(_, active)| *active == Active::Unknown)
    }

    /// The first call of `set_distribution` with such a thing, and the thing.
    pub fn unknown(&self) -> Option<(&'a Call, &'a Value)> {
        let unknown = self.switches.iter().filter(|(_, active)| *active == Active::Unknown);
        unknown.map(|(id, _)| &self.trace.calls[*id]).find_map(|call| Some((call, value_of(call)?)))
    }

    /// The first call that puts this distribution in force.
    pub fn activation(&self, distribution: CallId) -> Option<CallId> {
        self.switches.iter().find(|(_, active)| *active == Active::Known(distribution)).map(|(id, _)| *id)
    }
}

fn value_of(call: &Call) -> Option<&Value> {
    call.argument(0, "value").or(call.hidden.as_ref())
}
