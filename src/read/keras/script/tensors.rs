//! Symbolic tensors: what calling a layer, a function or an operator gives.

use super::arguments;
use super::graph::Tensor;
use super::replay::{Replay, flatten, site, unreadable};
use crate::error::Result;
use crate::model::keras::assembly::Shape;
use crate::model::keras::layers;
use crate::python::{Call, CallId, Value};
use crate::words;

impl Replay<'_> {
    /// A tensor made from these arguments.
    pub(super) fn joined<'v>(&self, values: impl Iterator<Item = &'v Value>, what: &str) -> Tensor {
        let mut tensor = Tensor::default();
        for value in values.flat_map(flatten) {
            let root = value.as_external().and_then(|external| external.root);
            let is_models_input =
                value.as_external().is_some_and(|external| matches!(&*external.path, "input" | "inputs"));
            match value.result_of().filter(|id| self.graph.tensors.contains_key(id)) {
                Some(id) => tensor.inputs.push(id),
                None if is_models_input && root.is_some_and(|id| self.graph.nodes.contains_key(&id)) => {}
                None if value.is_opaque() => tensor.problem = Some(unreadable(self.trace, what, &value)),
                None => {}
            }
        }
        tensor
    }

    fn is_tensor(&self, value: &Value) -> bool {
        value.result_of().is_some_and(|id| self.graph.tensors.contains_key(&id))
    }

    /// The shapes of a tensor's inputs, or none unless all are known.
    pub(super) fn shapes(&self, tensor: &Tensor) -> Vec<Shape> {
        let shape = |id| self.graph.tensors.get(id)?.shape.clone();
        tensor.inputs.iter().map(shape).collect::<Option<_>>().unwrap_or_default()
    }

    /// Calls the layer or model `node`.
    pub(super) fn apply(&mut self, id: CallId, node: CallId, call: &Call) -> Result<()> {
        let mut keywords: Vec<_> =
            call.keywords.iter().filter(|(name, _)| layers::input_position(name).is_some()).collect();
        keywords.sort_by_key(|(name, _)| layers::input_position(name));
        let values = call.arguments.iter().chain(keywords.into_iter().map(|(_, value)| value));
        let name = self.graph.nodes.get(&node).map_or("", |node| &node.name);
        let what = format!("the inputs of {}", words::code(name));
        let mut tensor = self.joined(values, &what);
        let array = || call.arguments.first().and_then(|data| arguments::array_shape(self.trace, data));
        let shapes = if tensor.inputs.is_empty() { array().into_iter().collect() } else { self.shapes(&tensor) };
        // Masks and states decide no shape, but the layers that made them are part of the model.
        let is_extra = |name: &str| name.ends_with("mask") || name.ends_with("state");
        let extras = call.keywords.iter().filter(|(name, _)| is_extra(name)).map(|(_, value)| value);
        let extras = self.joined(extras.filter(|value| value.items().is_some() || self.is_tensor(value)), &what);
        tensor.inputs.extend(extras.inputs);
        tensor.problem = tensor.problem.or(extras.problem);
        (tensor.shape, tensor.from) = (self.graph.call(node, &shapes, site(Some(id)))?, Some(node));
        self.graph.tensors.insert(id, tensor);
        Ok(())
    }

    /// A function or operator, which gives a tensor if it is given one.
    pub(super) fn operation(&mut self, id: CallId, call: &Call, receiver: Option<CallId>) {
        let is_tensor = |id: &CallId| self.graph.tensors.contains_key(id);
        let values = call.arguments.iter().chain(call.keywords.iter().map(|(_, value)| value)).flat_map(flatten);
        let inputs: Vec<_> =
            receiver.into_iter().chain(values.filter_map(|value| value.result_of())).filter(is_tensor).collect();
        let Some(first) = inputs.first().and_then(|first| self.graph.tensors.get(first)) else { return };
        // An operand that we lost track of may be a tensor, with layers behind it.
        let lost = call.arguments.iter().flat_map(flatten).find(|value| value.is_unknown() && receiver.is_none());
        let problem =
            lost.map(|value| unreadable(self.trace, &format!("the inputs of {}", words::code(call.name())), &value));
        let mut tensor = Tensor { inputs, problem, ..Tensor::default() };
        tensor.shape = match (call.name().trim_matches('_'), call.arguments.first().and_then(Value::as_str)) {
            ("getitem", Some("sequence_output")) => first.shape.clone(),
            ("getitem", Some("pooled_output")) => {
                first.shape.as_ref().and_then(|shape| Some(vec![None, *shape.last()?]))
            }
            ("add" | "radd" | "sub" | "rsub" | "mul" | "rmul" | "truediv" | "subtract" | "multiply", _) => {
                layers::broadcast(&self.shapes(&tensor))
            }
            ("concatenate", _) => concatenated(self.shapes(&tensor), axis(call).unwrap_or(Some(0))),
            ("mean" | "sum" | "max" | "min", _) if call.keyword("keepdims").is_none() && receiver.is_none() => {
                first.shape.clone().zip(axis(call).flatten()).and_then(|(mut shape, axis)| {
                    shape.remove(layers::dimension(axis, &shape)?);
                    Some(shape)
                })
            }
            ("relu" | "gelu" | "silu" | "tanh" | "sigmoid" | "softmax" | "cast" | "neg", _) => first.shape.clone(),
            _ => None,
        };
        self.graph.tensors.insert(id, tensor);
    }
}

/// A function's `axis`, if it is given one, and then if it is a number.
fn axis(call: &Call) -> Option<Option<i64>> {
    call.argument(1, "axis").map(Value::as_int)
}

fn concatenated(shapes: Vec<Shape>, axis: Option<i64>) -> Option<Shape> {
    let mut output = shapes.first()?.clone();
    let at = layers::dimension(axis?, &output)?;
    output[at] = layers::total_size(&shapes, at);
    Some(output)
}
