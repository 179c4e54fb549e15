//! Replays a script while it is evaluated: tells it its tensors' shapes, and has its own `build` and `call` run.

use std::rc::Rc;

use super::graph::{Graph, Kind};
use super::own::{FIRST_STEP, Turn};
use super::replay::Replay;
use crate::basis::Basis;
use crate::error::Result;
use crate::model::keras::assembly::Shape;
use crate::python::{self, Call, CallId, Callback, External, Reply, Trace, Value};
use crate::read::keras::{models, names};
use crate::source::Span;

/// What a size that is not fixed depends on.
pub(super) const OPEN_SIZE: &str = "a size that depends on the data";
/// How many of a script's last models are built for it.
const MOST_BUILT: usize = 16;

#[derive(Default)]
pub(in crate::read) struct Live {
    graph: Graph,
    /// How many calls have been replayed. None is until the script has a layer of its own, or asks for a shape.
    replayed: usize,
    /// The models of which it has been asked whether they still await their data.
    concluded: Vec<CallId>,
}

impl std::fmt::Debug for Live {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Live")
    }
}

fn sizes(shape: &Shape, open: &Value) -> Value {
    let size = |size: &Option<u64>| size.and_then(|size| Some(Value::int(size.try_into().ok()?, open.span)));
    Value::tuple(shape.iter().map(|it| size(it).unwrap_or_else(|| open.clone())).collect(), open.span)
}

impl Live {
    /// Catches up with the trace, and then looks.
    fn with<T>(&mut self, trace: &Trace, look: impl FnOnce(&mut Replay) -> Result<T>) -> Result<T> {
        let mut replay = Replay { trace, basis: &Basis::default(), graph: std::mem::take(&mut self.graph) };
        let from = std::mem::replace(&mut self.replayed, trace.calls.len());
        let seen = (from..trace.calls.len()).try_for_each(|id| replay.step(id)).and_then(|()| look(&mut replay));
        self.graph = replay.graph;
        seen
    }

    /// What the call comes to, if it turns back to the script or asks for a shape.
    pub fn call(&mut self, id: CallId, trace: &Trace) -> Result<Option<Reply>> {
        let call = &trace.calls[id];
        if let ("shape" | "int_shape", [tensor], None) = (call.name(), &call.arguments[..], call.callee.root) {
            return Ok(tensor
                .result_of()
                .and_then(|tensor| self.attribute(tensor, "shape", call.span, trace))
                .map(Reply::Value));
        }
        if self.replayed == 0 && !models::is_own(call, trace) {
            return Ok(None);
        }
        self.with(trace, |_| Ok(()))?;
        self.graph.frames.contains_key(&id).then(|| self.resume(id, None, trace)).transpose()
    }

    /// The next turn of a frame. `last` is what the one before gave.
    pub fn resume(&mut self, id: CallId, last: Option<Value>, trace: &Trace) -> Result<Reply> {
        let call = &trace.calls[id];
        let (span, turn) = (call.span, self.graph.frames.get_mut(&id).and_then(|frame| frame.turns.pop_front()));
        let own = |layer, name| Callback {
            keywords: call.keywords.clone(),
            ..Callback::method(layer, name, call.arguments.clone(), span)
        };
        let plain = |callee, arguments, keywords| Callback { callee, method: None, arguments, keywords };
        Ok(Reply::Call(match turn {
            Some(Turn::Build(layer)) if call.name() == "build" => own(layer, "build"),
            Some(Turn::Build(layer)) => {
                Callback::method(layer, "build", self.build_arguments(layer, call, trace), span)
            }
            Some(Turn::Call(layer)) => own(layer, "call"),
            Some(Turn::Input(shape)) => {
                let shape =
                    shape.map(|shape| (Rc::from("batch_shape"), sizes(&shape, &Value::new(python::Kind::None, span))));
                plain(Value::external(None, "keras.Input", span), Vec::new(), Vec::from_iter(shape))
            }
            Some(Turn::Feed(layer)) => plain(Value::external(Some(layer), "", span), Vec::from_iter(last), Vec::new()),
            None => {
                self.with(trace, |replay| replay.close_frames(call.at.caller))?;
                // Several results are told apart only by the tensors that they were inside.
                let is_inner = |value: &Value| {
                    value.is_none()
                        || value.result_of().is_some_and(|inner| inner > id && self.graph.tensors.contains_key(&inner))
                };
                let several = last
                    .filter(|last| !last.is_opaque() && call.name().is_empty() && last.leaves().iter().all(is_inner));
                return Ok(several.map_or(Reply::Opaque, Reply::Value));
            }
        }))
    }

    /// A lone parameter of `build` gets the first input's shape, and each of several that of the input which it is named after.
    fn build_arguments(&self, layer: CallId, call: &Call, trace: &Trace) -> Vec<Value> {
        let parameters = |method| trace.derived.get(&layer).and_then(|own| own.parameters(method)).unwrap_or_default();
        let (wanted, inputs) = (parameters("build"), parameters("call"));
        let shape = |name: &String| {
            let name = if wanted.len() == 1 {
                inputs.first().map_or("inputs", String::as_str)
            } else {
                name.trim_end_matches("_shape")
            };
            let position = if wanted.len() == 1 { Some(0) } else { inputs.iter().position(|input| input == name) };
            let given = call.argument(position.unwrap_or(usize::MAX), name);
            given.map_or(Value::new(python::Kind::None, call.span), |given| self.shape_of(given, true, trace))
        };
        wanted.iter().map(shape).collect()
    }

    fn shape_of(&self, given: &Value, may_nest: bool, trace: &Trace) -> Value {
        let (span, inner) = (given.span, |value: &Value| self.shape_of(value, false, trace));
        let value = match (given.items().filter(|_| may_nest), given.entries().filter(|_| may_nest)) {
            (Some(items), _) => Value::list(items.iter().map(inner).collect(), span),
            (_, Some(entries)) => Value::dict(entries.into_iter().map(|(key, value)| (key, inner(&value))), span),
            _ if given.is_none() => given.clone(),
            _ => match given.result_of().and_then(|id| self.graph.tensors.get(&id)?.shape.as_ref()) {
                Some(shape) => sizes(shape, &Value::unknown(OPEN_SIZE, span)),
                None => Value::unknown("the shape of the layer's input, which is not known", span),
            },
        };
        trace.heap.keep(&value);
        value
    }

    /// Builds a model that the script has left unbuilt.
    pub fn conclude(&mut self, trace: &Trace) -> Option<Callback> {
        if self.replayed == 0 {
            return None;
        }
        let mut models = models::outermost(trace).into_iter().rev().take(MOST_BUILT);
        let model = models.find(|model| {
            !self.concluded.contains(model) && self.with(trace, |replay| Ok(replay.awaits_data(*model))) == Ok(true)
        })?;
        self.concluded.push(model);
        Some(Callback::method(model, FIRST_STEP, Vec::new(), trace.calls[model].span))
    }

    pub fn is_tensor(&self, id: CallId) -> bool {
        self.graph.tensors.contains_key(&id)
    }

    /// An attribute of a tensor, a weight or a layer.
    pub fn attribute(&mut self, id: CallId, name: &str, span: Span, trace: &Trace) -> Option<Value> {
        if self.replayed == 0
            && !(name == "shape"
                && trace.imports.iter().any(|import| import.name.contains("keras") || import.package() == "tensorflow"))
        {
            return None;
        }
        self.with(trace, |_| Ok(())).ok()?;
        if let Some(tensor) = self.graph.tensors.get(&id) {
            let shape = tensor.shape.as_ref()?;
            return match name {
                "shape" => Some(sizes(shape, &Value::unknown(OPEN_SIZE, span))),
                "ndim" if !tensor.is_loose => Some(Value::int(shape.len() as i64, span)),
                _ => None,
            };
        }
        match (name, self.graph.nodes.get(&id)?) {
            (_, node) if matches!(node.kind, Kind::Backbone) => None,
            ("name", node) => Some(Value::str(node.name.as_str(), span)),
            (_, node) if let Kind::Layer { config, .. } = &node.kind => {
                Some(Value::int(config.get(name)?.as_i64()?, span))
            }
            _ => None,
        }
    }
}

/// What `isinstance` says of a layer and one of Keras's classes, where their names settle it.
pub(in crate::read) fn is_instance(value: &External, class: &External, trace: &Trace) -> Option<bool> {
    let maker =
        trace.calls.get(value.root.filter(|_| value.path.is_empty())?).filter(|maker| names::is_named_keras(maker))?;
    let (own, wanted) = (models::class_of(maker), Some(class.name()).filter(|_| names::is_keras_name(class))?);
    let is_plain =
        |class| crate::read::harmless::lists("Dense EinsumDense Dropout LayerNormalization BatchNormalization", class);
    let is_layer = crate::model::keras::layers::arguments(own).is_some()
        || matches!(own, "Input" | "Layer" | "Model" | "Sequential");
    match wanted {
        _ if !is_layer => None,
        _ if own == wanted || wanted == "Layer" => Some(true),
        // These have no built-in subclass but the spatial dropouts, and extend nothing but `Layer`.
        _ => (is_plain(own) || (is_plain(wanted) && !own.contains("Dropout"))).then_some(false),
    }
}
