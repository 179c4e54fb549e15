//! The `layers` of a model that is built by hand, so that a loop over them is followed layer by layer.

use super::{models, script};
use crate::maps::HashMap;
use crate::python::{CallId, Trace, Value};
use crate::source::Span;

/// How many times a script is replayed for its layers.
const MOST_REPLAYS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Listed {
    /// The name of each layer that has been listed, by the call that made it.
    names: HashMap<CallId, String>,
    replays: usize,
}

impl Listed {
    pub fn attribute(&mut self, id: CallId, name: &str, span: Span, trace: &Trace) -> Option<Value> {
        match name {
            "name" => Some(Value::str(self.names.get(&id)?.as_str(), span)),
            "layers" if self.replays < MOST_REPLAYS && models::builds_by_hand(trace.calls.get(id)?, trace) => {
                self.replays += 1;
                let layers = script::layers(trace, id)?;
                let list = layers.iter().map(|(layer, _)| Value::external(Some(*layer), "", span)).collect();
                self.names.extend(layers);
                Some(Value::list(list, span))
            }
            _ => None,
        }
    }
}
