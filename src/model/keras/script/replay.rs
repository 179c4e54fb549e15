//! Follows a script's calls, making layers and tensors as Keras would.

use serde_json::json;

use super::arguments;
use super::graph::{Graph, Kind, Node, Site, Tensor};
use crate::error::{Error, Result};
use crate::model::family::Config;
use crate::model::keras::assembly::{Assembly, Shape};
use crate::model::keras::{backbone, layers, presets};
use crate::python::{Call, CallId, Trace, Value};
use crate::setup::Setup;
use crate::words;

/// Functions of `keras.layers` that make a layer and call it at once, by that layer's class.
const MERGES: [&str; 7] = ["Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"];

/// Replays every call that can run together with `model`, the call that makes the model of interest.
pub(super) fn replay(trace: &Trace, model: CallId, setup: &Setup) -> Result<Graph> {
    let doubts = trace.calls.get(model).map_or(&[][..], |call| &call.at.doubts);
    let mut replay = Replay { trace, setup, graph: Graph::default() };
    for (id, call) in trace.calls.iter().enumerate() {
        if !call.at.doubts.iter().any(|a| doubts.iter().any(|b| a.span == b.span && a.negated != b.negated)) {
            replay.step(id, call)?;
        }
    }
    replay.build_as_fit_would(model)?;
    for store in trace.stores.iter().filter(|store| store.target.path == "trainable") {
        if let Some(node) = store.target.root.and_then(|id| replay.graph.nodes.get_mut(&id)) {
            node.frozen = store.value.truth() == Some(false);
        }
    }
    Ok(replay.graph)
}

struct Replay<'a> {
    trace: &'a Trace,
    setup: &'a Setup<'a>,
    graph: Graph,
}

fn site(call: Option<CallId>) -> Site<'static> {
    Site { scope: "", call, depth: 0 }
}

/// The values in a list or dict, or the value itself.
fn flatten(value: &Value) -> Vec<Value> {
    let in_dict = || value.entries().map(|entries| entries.into_iter().map(|(_, value)| value).collect());
    value.items().or_else(in_dict).unwrap_or_else(|| vec![value.clone()])
}

impl Replay<'_> {
    fn step(&mut self, id: CallId, call: &Call) -> Result<()> {
        let Some(receiver) = call.callee.root else { return self.function(id, call) };
        if !self.graph.nodes.contains_key(&receiver) {
            self.operation(id, call, Some(receiver));
            return Ok(());
        }
        match (call.callee.path.as_str(), call.arguments.first().or(call.keywords.first().map(|(_, value)| value))) {
            ("", _) => self.apply(id, receiver, call),
            ("add", Some(layer)) => self.add(receiver, layer, id),
            ("build", Some(shape)) => {
                self.graph.call(receiver, arguments::shape(shape).as_slice(), site(Some(id))).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// A call of something imported.
    fn function(&mut self, id: CallId, call: &Call) -> Result<()> {
        let (name, path) = (call.name(), call.callee.path.as_str());
        let in_layers = path.contains("layers.") && path.contains("keras") || path.starts_with("layers.");
        let merge = MERGES.into_iter().find(|class| in_layers && class.to_lowercase() == name);
        match name {
            "clear_session" => self.graph.forget_names(),
            "Input" | "InputLayer" => {
                self.graph.tensors.insert(id, Tensor { shape: arguments::input_shape(call), ..Tensor::default() });
            }
            "Sequential" => {
                self.construct(id, call, "Sequential", Kind::Sequential(Vec::new()));
                let layers = call.argument(0, "layers").filter(|layers| !layers.is_none());
                layers.map(flatten).unwrap_or_default().iter().try_for_each(|layer| self.add(id, layer, id))?;
            }
            "Model" => self.functional(id, call),
            _ if name.ends_with("Backbone") || name == "from_preset" => self.backbone(id, call),
            _ if let Some(class) = merge => {
                self.layer(
                    id,
                    call,
                    class,
                    std::iter::once("inputs").chain(layers::arguments(class).into_iter().flatten()),
                );
                self.apply(id, id, call)?;
            }
            _ => match layers::arguments(name).filter(|_| in_layers || path == name) {
                Some(names) => self.layer(id, call, name, names),
                None if in_layers && name.starts_with(char::is_uppercase) => {
                    self.layer(id, call, name, std::iter::empty())
                }
                None => self.operation(id, call, None),
            },
        }
        Ok(())
    }

    fn construct(&mut self, id: CallId, call: &Call, class: &str, kind: Kind) -> &mut Node {
        let given = call.keyword("name").filter(|name| !name.is_none());
        let name = given.and_then(Value::as_str).map_or_else(|| self.graph.automatic_name(class), str::to_owned);
        let mut node = Node::new(kind, name);
        node.frozen = call.keyword("trainable").is_some_and(|flag| flag.truth() == Some(false));
        node.problem = arguments::all_visible(self.trace, call).err().or_else(|| {
            let cause = self.trace.cause(given.filter(|name| name.as_str().is_none())?);
            Some(Error::new(format!("the `name` of a {} depends on {cause}", words::code(class))))
        });
        self.graph.nodes.entry(id).insert_entry(node).into_mut()
    }

    fn layer(&mut self, id: CallId, call: &Call, class: &str, names: impl Iterator<Item = &'static str>) {
        let mut config = Config::new();
        for (name, value) in arguments::named(call, names.map(|name| name as &str)) {
            let json = match value.result_of().and_then(|inner| self.graph.nodes.get(&inner)) {
                // Only a wrapper's own layer is copied, so that nesting cannot multiply configs.
                Some(Node { kind: Kind::Layer { class, config }, name: inner, .. })
                    if name.ends_with("layer") && !config.contains_key("layer") =>
                {
                    let mut config = config.clone();
                    config.insert("name".into(), inner.as_str().into());
                    json!({"class_name": class, "config": config})
                }
                _ => arguments::to_json(self.trace, name, value),
            };
            config.insert(name.to_owned(), json);
        }
        self.construct(id, call, class, Kind::Layer { class: class.to_owned(), config });
    }

    fn backbone(&mut self, id: CallId, call: &Call) {
        let part = self.assemble_backbone(call);
        let mut node = Node::new(Kind::Backbone, part.as_ref().map_or(call.name(), |part| &part.model.name).to_owned());
        let hidden = part.as_ref().ok().and_then(|part| part.model.architecture.hidden);
        let is_task = call.name() == "from_preset" && !call.owner().ends_with("Backbone");
        node.built = Some((String::new(), Some(vec![None, None, hidden]).filter(|_| !is_task)));
        (node.problem, node.part, node.created) = (part.as_ref().err().cloned(), part.ok(), Some(id));
        self.graph.nodes.insert(id, node);
    }

    fn assemble_backbone(&self, call: &Call) -> Result<Assembly> {
        if call.name() == "from_preset" {
            let handle = call.argument(0, "preset").ok_or_else(|| Error::new("`from_preset` is given no preset"))?;
            let unknown = || Error::new(format!("the preset depends on {}", self.trace.cause(handle)));
            return presets::assemble(handle.as_str().ok_or_else(unknown)?, self.setup).map(|(assembly, _)| assembly);
        }
        let (family, _) = backbone::classify(call.name()).ok_or_else(|| backbone::unknown_family(call.name()))?;
        let config = arguments::backbone(self.trace, call, family)?;
        let mut assembly = Assembly::new(call.name());
        assembly.inherited.own_dtype = config.get("dtype").is_some_and(|dtype| !dtype.is_null());
        backbone::add(&mut assembly, family, config)?;
        Ok(assembly)
    }

    fn functional(&mut self, id: CallId, call: &Call) {
        let outputs = self.joined(call.argument(1, "outputs").into_iter(), "the model's `outputs`");
        let layers = match (&outputs.problem, outputs.inputs.is_empty()) {
            (Some(problem), _) => Err(problem.clone()),
            (None, true) => Err(Error::new("`keras.Model` is given no `outputs`")),
            (None, false) => self.graph.layers_behind(&outputs.inputs),
        };
        let shape = self.shapes(&outputs).pop().filter(|_| outputs.inputs.len() == 1);
        let node = self.construct(id, call, "Functional", Kind::Functional(layers.clone().unwrap_or_default()));
        node.problem = node.problem.take().or(layers.err());
        node.built = Some((String::new(), shape));
    }

    /// Adds a layer, or the input, to a Sequential.
    fn add(&mut self, model: CallId, value: &Value, id: CallId) -> Result<()> {
        let doubts = |id: CallId| self.trace.calls.get(id).map_or(&[][..], |call| &call.at.doubts);
        let layer = value.result_of().filter(|layer| self.graph.nodes.contains_key(layer));
        let input = value.result_of().and_then(|input| self.graph.tensors.get(&input)).map(|input| input.shape.clone());
        let declared = input.or_else(|| self.declared_input(layer?).map(Some));
        let Some(node) = self.graph.nodes.get_mut(&model) else { return Ok(()) };
        let Kind::Sequential(layers) = &mut node.kind else { return Ok(()) };
        let is_first = layers.is_empty() && node.built.is_none();
        layers.extend(layer);

        let unsure = doubts(id).get(doubts(model).len()).map(|doubt| &doubt.value);
        if let Some(value) = unsure.or(Some(value).filter(|_| layer.is_none() && declared.is_none())) {
            node.problem.get_or_insert(unreadable(
                self.trace,
                &format!("the layers of {}", words::code(&node.name)),
                value,
            ));
        }
        if let Some(shape) = declared.filter(|_| is_first) {
            node.built = Some((node.name.clone(), shape));
        }
        layer.map_or(Ok(()), |layer| self.graph.extend(model, layer, site(Some(id))))
    }

    /// The input shape with which a first layer makes its Sequential build at once.
    fn declared_input(&self, layer: CallId) -> Option<Shape> {
        let call = self.trace.calls.get(layer)?;
        let is_embedding = call.name().ends_with("Embedding");
        let sample = call.keyword("input_shape").or(call.keyword("input_dim").filter(|_| !is_embedding));
        let own = sample.and_then(arguments::shape).map(|sample| [vec![None], sample].concat());
        // A model that is built knows its input, which then decides nothing more.
        own.or_else(|| self.graph.nodes.get(&layer)?.built.as_ref().map(|_| Vec::new()))
    }

    /// A tensor made from these arguments.
    fn joined<'v>(&self, values: impl Iterator<Item = &'v Value>, what: &str) -> Tensor {
        let mut tensor = Tensor::default();
        for value in values.flat_map(flatten) {
            let root = value.as_external().and_then(|external| external.root);
            let is_models_input = value.as_external().is_some_and(|external| external.path.starts_with("input"));
            match value.result_of().filter(|id| self.graph.tensors.contains_key(id)) {
                Some(id) => tensor.inputs.push(id),
                None if is_models_input && root.is_some_and(|id| self.graph.nodes.contains_key(&id)) => {}
                None if value.is_opaque() => tensor.problem = Some(unreadable(self.trace, what, &value)),
                None => {}
            }
        }
        tensor
    }

    /// The shapes of a tensor's inputs, or none unless all are known.
    fn shapes(&self, tensor: &Tensor) -> Vec<Shape> {
        let shape = |id| self.graph.tensors.get(id)?.shape.clone();
        tensor.inputs.iter().map(shape).collect::<Option<_>>().unwrap_or_default()
    }

    /// Calls the layer or model `node`.
    fn apply(&mut self, id: CallId, node: CallId, call: &Call) -> Result<()> {
        let mut keywords: Vec<_> =
            call.keywords.iter().filter(|(name, _)| layers::input_position(name).is_some()).collect();
        keywords.sort_by_key(|(name, _)| layers::input_position(name));
        let values = call.arguments.iter().chain(keywords.into_iter().map(|(_, value)| value));
        let name = self.graph.nodes.get(&node).map_or("", |node| &node.name);
        let mut tensor = self.joined(values, &format!("the inputs of {}", words::code(name)));
        let array = || call.arguments.first().and_then(|data| arguments::array_shape(self.trace, data));
        let shapes = if tensor.inputs.is_empty() { array().into_iter().collect() } else { self.shapes(&tensor) };
        (tensor.shape, tensor.from) = (self.graph.call(node, &shapes, site(Some(id)))?, Some(node));
        self.graph.tensors.insert(id, tensor);
        Ok(())
    }

    /// A function or operator, which gives a tensor if it is given one.
    fn operation(&mut self, id: CallId, call: &Call, receiver: Option<CallId>) {
        let is_tensor = |id: &CallId| self.graph.tensors.contains_key(id);
        let values = call.arguments.iter().chain(call.keywords.iter().map(|(_, value)| value)).flat_map(flatten);
        let inputs: Vec<_> =
            receiver.into_iter().chain(values.filter_map(|value| value.result_of())).filter(is_tensor).collect();
        let Some(first) = inputs.first().and_then(|first| self.graph.tensors.get(first)) else { return };
        let mut tensor = Tensor { inputs, ..Tensor::default() };
        tensor.shape = match (call.name().trim_matches('_'), call.arguments.first().and_then(Value::as_str)) {
            ("getitem", Some("sequence_output")) => first.shape.clone(),
            ("getitem", Some("pooled_output")) => {
                first.shape.as_ref().and_then(|shape| Some(vec![None, *shape.last()?]))
            }
            ("add" | "radd" | "sub" | "rsub" | "mul" | "rmul" | "truediv" | "subtract" | "multiply", _) => {
                layers::broadcast(&self.shapes(&tensor))
            }
            ("relu" | "gelu" | "silu" | "tanh" | "sigmoid" | "softmax" | "cast" | "neg", _) => first.shape.clone(),
            _ => None,
        };
        self.graph.tensors.insert(id, tensor);
    }

    /// A Sequential without an input is built from the first data that it sees.
    fn build_as_fit_would(&mut self, model: CallId) -> Result<()> {
        let calls = self.trace.calls.iter().filter(|call| call.callee.root == Some(model));
        let mut data = calls.filter(|call| matches!(call.name(), "fit" | "predict" | "evaluate"));
        let shape = data.find_map(|call| arguments::array_shape(self.trace, call.argument(0, "x")?)).or_else(|| {
            let Kind::Sequential(layers) = &self.graph.nodes.get(&model)?.kind else { return None };
            self.trace.calls.get(*layers.first()?)?.name().ends_with("Embedding").then(|| vec![None, None])
        });
        self.graph.call(model, shape.as_slice(), site(None)).map(drop)
    }
}

fn unreadable(trace: &Trace, what: &str, value: &Value) -> Error {
    let cause = if value.is_opaque() { trace.cause(value) } else { "a class of the script's own".to_owned() };
    Error::new(format!("{what} depend on {cause}"))
}
