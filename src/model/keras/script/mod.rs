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

use super::assembly::Assembly;
use crate::error::{Error, Result};
use crate::limits;
use crate::model::Model;
use crate::python::{CallId, Trace};
use crate::setup::Setup;
pub(crate) use arguments::samples;
use graph::{Graph, Kind};
pub(crate) use hub::preset_handle;

/// A model that a script builds by hand.
#[derive(Clone, Debug)]
pub(crate) struct HandBuilt {
    pub model: Model,
    /// For each layer, the call that constructed it.
    pub constructed: Vec<Option<CallId>>,
    /// For each variable, the call during which Keras creates it; `None` if only `fit` would.
    pub created: Vec<Option<CallId>>,
}

/// The model made by `call`: `from_preset`, a backbone's constructor, `keras.Sequential` or `keras.Model`.
pub(crate) fn from_script(trace: &Trace, call: CallId, setup: &mut Setup) -> Result<HandBuilt> {
    let graph = replay::replay(trace, call, setup)?;
    let root = graph.nodes.get(&call).ok_or_else(|| Error::new("this call makes no model that shardlens can read"))?;
    let mut gathered =
        Gathered { assembly: Assembly::new(&root.name), constructed: Vec::new(), created: Vec::new(), graph };
    gathered.add(call, false, 0)?;
    let Gathered { assembly, constructed, created, .. } = gathered;
    let model = assembly.finish(setup)?;
    let created = model.variables.iter().map(|variable| created.get(variable.layer).copied().flatten()).collect();
    Ok(HandBuilt { model, constructed, created })
}

struct Gathered {
    graph: Graph,
    assembly: Assembly,
    constructed: Vec<Option<CallId>>,
    /// For each layer.
    created: Vec<Option<CallId>>,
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
        if let Some(mut part) = node.part {
            part.model.variables.iter_mut().for_each(|variable| variable.trainable &= !frozen);
            let layers = 0..part.model.layers.len();
            let is_layer = matches!(node.kind, Kind::Layer { .. });
            self.constructed.extend(layers.clone().map(|layer| (layer == 0 && is_layer).then_some(id)));
            self.created.extend(layers.map(|_| node.created));
            self.assembly.append(part);
            limits::VARIABLES.check(self.assembly.model.variables.len() as u64, "the model")?;
        }
        match node.kind {
            Kind::Sequential(layers) | Kind::Functional(layers) => {
                layers.into_iter().try_for_each(|layer| self.add(layer, frozen, depth + 1))
            }
            Kind::Layer { .. } | Kind::Backbone => Ok(()),
        }
    }
}
