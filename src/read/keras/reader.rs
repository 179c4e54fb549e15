//! What the readers of one model's settings share.

use super::{Context, models, pairing};
use crate::basis::Basis;
use crate::python::{Call, CallId, Doubt, Surroundings, Trace};
use crate::run::Options;
use crate::run::{Fact, Unknown};

pub(super) const SAVES: [&str; 3] = ["save", "save_weights", "save_to_preset"];

/// The other methods of a model that bear on a run, besides those that use it.
const CHANGES: [&str; 4] = ["enable_lora", "quantize", "compile", "stateless_call"];

pub(super) struct Reader<'a> {
    pub trace: &'a Trace,
    pub options: &'a Options,
    pub basis: &'a Basis,
    /// The call that makes the model, unless the model is given apart.
    pub made: Option<CallId>,
    /// The calls of the model's methods, in order.
    pub calls: Vec<(CallId, &'a Call)>,
}

impl<'a> Reader<'a> {
    pub fn new(context: &'a Context, made: Option<CallId>, basis: &'a Basis) -> Self {
        let (trace, methods) = (context.trace, [&pairing::USES[..], &SAVES, &CHANGES].concat());
        let calls = models::methods(trace, made, &context.creations, &methods).map(|(id, _)| (id, &trace.calls[id]));
        Self { trace, options: context.options, basis, made, calls: calls.collect() }
    }

    pub fn named(&self, name: &'static str) -> impl DoubleEndedIterator<Item = (CallId, &'a Call)> {
        self.calls.iter().copied().filter(move |(_, call)| call.name() == name)
    }

    /// Why this call may not run although the model is made.
    pub fn condition<'c>(&self, call: &'c Call) -> Option<&'c Doubt> {
        self.doubt(&call.at)
    }

    fn doubt<'c>(&self, at: &'c Surroundings) -> Option<&'c Doubt> {
        self.made.map_or(at.doubts.first(), |made| at.doubt_beyond(&self.trace.calls[made].at))
    }

    /// A value that is set at this place is unknown if the place may not be reached.
    pub fn unless_conditional<T>(&self, fact: Fact<T>, at: &Surroundings) -> Fact<T> {
        match self.doubt(at).filter(|_| fact.value().is_some()) {
            Some(doubt) => Fact::Unknown(Unknown { cause: self.trace.cause(&doubt.value), span: doubt.span }),
            None => fact,
        }
    }
}
