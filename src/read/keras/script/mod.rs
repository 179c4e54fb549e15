//! Models that a script builds by hand.
//!
//! A layer's name and path depend on what was made and called before it, so `replay` goes through
//! the script's calls in order, building each layer when Keras would. The model's layers are then
//! gathered in the order of `model.weights`.

mod arguments;
mod graph;
mod hub;
mod models;
mod replay;
mod tensors;

use std::ops::Range;

use crate::basis::Basis;
use crate::error::{Error, Result};
use crate::limits;
use crate::maps::{HashMap, IndexSet};
use crate::model::Model;
use crate::model::keras::assembly::Assembly;
use crate::python::{CallId, Trace};
pub(super) use arguments::samples;
use graph::{Graph, Kind};
pub(super) use hub::preset_handle;

/// A model that a script builds by hand.
#[derive(Clone, Debug)]
pub(super) struct HandBuilt {
    pub model: Model,
    /// For each layer, the call that constructed it.
    pub constructed: Vec<Option<CallId>>,
    /// For each variable, the call during which Keras creates it; `None` if only `fit` would.
    pub created: Vec<Option<CallId>>,
    /// For each variable as it is built, whether `trainable = True` would train it. A moving mean never is.
    pub can_train: Vec<bool>,
    /// The layers of each model inside it, and of each layer that the script constructs, by the call that does.
    pub members: HashMap<CallId, Range<usize>>,
}

impl HandBuilt {
    /// A model whose variables are all created by one call.
    pub fn whole(model: Model, made: Option<CallId>) -> Self {
        let can_train = model.variables.iter().map(|variable| variable.trainable).collect();
        let created = vec![made; model.variables.len()];
        Self { model, constructed: Vec::new(), created, can_train, members: HashMap::default() }
    }

    pub fn is_partly_frozen(&self) -> bool {
        self.model.variables.iter().zip(&self.can_train).any(|(variable, can_train)| *can_train && !variable.trainable)
    }
}

/// The model made by `call`: `from_preset`, a backbone's constructor, `keras.Sequential` or `keras.Model`.
pub(super) fn build(trace: &Trace, call: CallId, basis: &Basis) -> Result<HandBuilt> {
    let graph = replay::replay(trace, call, basis)?;
    let root = graph.nodes.get(&call).ok_or_else(|| Error::new("this call makes no model that shardlens can read"))?;
    let assembly = Assembly::new(&root.name);
    let (constructed, created, frozen, members) = Default::default();
    let mut gathered = Gathered { graph, assembly, constructed, created, frozen, members };
    gathered.add(call, false, 0)?;
    let Gathered { assembly, constructed, created, frozen, members, .. } = gathered;
    let mut built = HandBuilt { constructed, members, ..HandBuilt::whole(assembly.finish(basis)?, None) };
    for (variable, time) in built.model.variables.iter_mut().zip(&mut built.created) {
        *time = created.get(variable.layer).copied().flatten();
        variable.trainable &= frozen.get(variable.layer) != Some(&true);
    }
    Ok(built)
}

/// What `layers` gives for the model that `call` makes: the call that makes each layer, and its name.
pub(super) fn layers(trace: &Trace, call: CallId) -> Option<Vec<(CallId, String)>> {
    let graph = replay::replay(trace, call, &Basis::default()).ok()?;
    let (input, layers) = match &graph.nodes.get(&call).filter(|model| model.problem.is_none())?.kind {
        Kind::Sequential(layers) => (None, layers),
        // It lists its inputs too, and only a lone one is sure to come first.
        Kind::Functional(layers) => (Some(trace.calls[call].argument(0, "inputs")?.result_of()?), layers),
        Kind::Layer { .. } | Kind::Backbone => return None,
    };
    let given = |input: CallId| trace.calls[input].keyword("name").and_then(|name| name.as_str());
    let input = input.map(|input| Some((input, given(input).unwrap_or("input_layer").to_owned())));
    let distinct: IndexSet<_> = layers.iter().collect();
    input.into_iter().chain(distinct.into_iter().map(|id| Some((*id, graph.nodes.get(id)?.name.clone())))).collect()
}

struct Gathered {
    graph: Graph,
    assembly: Assembly,
    constructed: Vec<Option<CallId>>,
    /// For each layer.
    created: Vec<Option<CallId>>,
    frozen: Vec<bool>,
    members: HashMap<CallId, Range<usize>>,
}

impl Gathered {
    fn add(&mut self, id: CallId, frozen: bool, depth: u64) -> Result<()> {
        limits::NESTING.check(depth, "a model inside other models")?;
        // A layer that is used twice is gone the second time.
        let Some(node) = self.graph.nodes.remove(&id) else { return Ok(()) };
        let frozen = frozen || node.frozen;
        if let Some(problem) = node.problem {
            return Err(problem);
        }
        let first = self.frozen.len();
        if let Some(part) = node.part {
            let layers = 0..part.model.layers.len();
            let is_layer = matches!(node.kind, Kind::Layer { .. });
            self.constructed.extend(layers.clone().map(|layer| (layer == 0 && is_layer).then_some(id)));
            self.frozen.extend(layers.clone().map(|_| frozen));
            self.created.extend(layers.map(|_| node.created));
            self.assembly.append(part);
            limits::VARIABLES.check(self.assembly.model.variables.len() as u64, "the model")?;
        }
        if let Kind::Sequential(layers) | Kind::Functional(layers) = node.kind {
            layers.into_iter().try_for_each(|layer| self.add(layer, frozen, depth + 1))?;
        }
        self.members.insert(id, first..self.frozen.len());
        Ok(())
    }
}
