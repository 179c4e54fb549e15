//! A Keras model while its layers are being added.

use std::sync::Arc;

use super::lora;
use super::policy::Policy;
use super::quantize::{self, Scheme};
use crate::basis::{Aspects, Basis};
use crate::error::Result;
use crate::limits;
use crate::model::{Framework, Job, Layer, LayerKind, Model, Part, Role, Transient, Variable};

/// A tensor's shape, with `None` for a size that the data decides.
pub(crate) type Shape = Vec<Option<u64>>;

/// What `quantize`, `enable_lora` and a dtype policy need to know of a layer.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Note {
    /// An EinsumDense's equation, any ellipsis spelled out.
    pub(super) equation: Option<Arc<str>>,
    /// Whether the script gave it a dtype, which no global policy overrides.
    pub(super) own_dtype: bool,
    /// Whether it is part of a KerasHub backbone, all of which `Backbone.enable_lora` freezes.
    pub in_backbone: bool,
    /// The dimensions that its weight had before it was quantized, which its adapter follows.
    pub(super) unpacked: Option<Vec<(u64, Role)>>,
}

/// What the layers added next inherit.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Inherited {
    pub policy: Policy,
    pub own_dtype: bool,
    pub in_backbone: bool,
    pub frozen: bool,
}

impl Inherited {
    /// For a layer that is given this `dtype`.
    pub fn of(dtype: Option<&str>) -> Self {
        let policy = dtype.and_then(|name| Policy::read(&name.into()).ok().flatten());
        Self { policy: policy.unwrap_or_default(), own_dtype: policy.is_some(), ..Self::default() }
    }
}

/// What is done to a layer once all are there, because it depends on the Keras version.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pending {
    pub scheme: Option<Scheme>,
    pub adapter: Option<lora::Adapter>,
}

#[derive(Clone)]
pub(crate) struct Assembly {
    pub model: Model,
    pub inherited: Inherited,
    /// One for each layer.
    pub pending: Vec<Pending>,
    /// Layers that may have weights which we cannot list: their path and class.
    pub unknown: Vec<(String, String)>,
    /// For each seed generator, in the order made, the layer whose `build` makes it; empty if a constructor does.
    pub seeds: Vec<String>,
}

pub(crate) fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { [parent, "/", name].concat() }
}

impl Assembly {
    pub fn new(name: &str) -> Self {
        Self {
            model: Model::new(name, Framework::Keras),
            inherited: Inherited::default(),
            pending: Vec::new(),
            unknown: Vec::new(),
            seeds: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        let Model { layers, variables, transients, .. } = &self.model;
        layers.len() + variables.len() + transients.len() + self.unknown.len() + self.seeds.len() == 0
    }

    /// Adds a layer, which owns the variables added next.
    pub fn layer(&mut self, path: &str, class: &str, kind: LayerKind, job: Job, contracts: Vec<usize>) {
        let Inherited { policy, own_dtype, in_backbone, .. } = self.inherited;
        self.model.layers.push(Layer {
            path: path.to_owned(),
            class: class.into(),
            kind,
            job,
            contracts,
            lora_scale: None,
        });
        self.model.notes.push(Note { own_dtype, in_backbone, ..Note::default() });
        self.pending.push(Pending { scheme: policy.scheme, adapter: None });
    }

    pub fn plain_layer(&mut self, path: &str, class: &str, kind: LayerKind) {
        self.layer(path, class, kind, Job::Other, Vec::new());
    }

    /// Adds an EinsumDense, which contracts the kernel's dimensions that are not in its output.
    pub fn einsum_layer(&mut self, path: &str, equation: &str, job: Job) {
        let (kernel, output) = quantize::kernel_and_output(equation);
        let contracts = kernel.chars().enumerate().filter(|(_, label)| !output.contains(*label));
        self.layer(path, "EinsumDense", LayerKind::Linear, job, contracts.map(|(at, _)| at).collect());
        if let Some(note) = self.model.notes.last_mut() {
            note.equation = Some(equation.into());
        }
    }

    /// Adds a variable to the latest layer. A `name` that starts with a slash is a whole path.
    pub fn variable(&mut self, name: &str, shape: Vec<u64>, mut roles: Vec<Role>, part: Part) -> Result<&mut Variable> {
        limits::VARIABLES.check(self.model.variables.len() as u64 + 1, "the model")?;
        let owner = self.model.layers.last().map_or("", |layer| &layer.path);
        roles.resize(shape.len(), Role::Other);
        Ok(self.model.variables.push_mut(Variable {
            path: name.strip_prefix('/').map_or_else(|| join(owner, name), str::to_owned),
            shape,
            roles,
            dtype: self.inherited.policy.dtype,
            trainable: !self.inherited.frozen,
            part,
            layer: self.model.layers.len().saturating_sub(1),
        }))
    }

    /// Records the result that Keras looks up when the layer at `path` runs.
    pub fn output(&mut self, path: &str, shape: Shape) {
        self.model.transients.push(Transient { path: join(path, "output"), shape });
    }

    /// Adds the layers of `other` after our own.
    pub fn append(&mut self, other: Self) {
        let offset = self.model.layers.len();
        let variables = other.model.variables.into_iter();
        self.model.variables.extend(variables.map(|variable| Variable { layer: variable.layer + offset, ..variable }));
        self.model.layers.extend(other.model.layers);
        self.model.notes.extend(other.model.notes);
        self.model.transients.extend(other.model.transients);
        self.pending.extend(other.pending);
        self.unknown.extend(other.unknown);
        self.seeds.extend(other.seeds);
        if other.model.family.is_some() && self.model.family.is_none() {
            self.model.family = other.model.family;
            self.model.config = other.model.config;
            self.model.architecture = other.model.architecture;
        }
    }

    pub fn finish(self, basis: &Basis) -> Result<Model> {
        let Self { mut model, pending, unknown, seeds, .. } = self;
        model.transients.extend(seeds.iter().enumerate().map(|(number, scope)| {
            let suffix = if number == 0 { String::new() } else { format!("_{number}") };
            let path = join(scope, &format!("seed_generator{suffix}/seed_generator_state"));
            Transient { path, shape: vec![Some(2)] }
        }));
        if let Some((path, class)) = unknown.first() {
            let others = crate::words::count(unknown.len() as u64 - 1, "other layer");
            let others = if unknown.len() > 1 { format!(" and {others}") } else { String::new() };
            let (path, class) = (crate::words::code(path), crate::words::code(class));
            basis.doubt(
                Aspects::MODEL,
                format!(
                    "any variables of {path} ({class}){others}, which shardlens does not know; a listing of \
                     `model.weights` would show them"
                ),
                None,
            );
        }
        if pending.iter().any(|layer| layer.adapter.is_some()) {
            lora::add_adapters(&mut model, |layer| pending.get(layer)?.adapter, basis);
        }
        if pending.iter().any(|layer| layer.scheme.is_some()) {
            quantize::apply(&mut model, |layer| pending.get(layer)?.scheme, basis)?;
        }
        model.checked()
    }
}

/// Lets `change` edit each run of variables that one layer owns.
pub(super) fn edit_layers(model: &mut Model, mut change: impl FnMut(usize, &mut Layer, &mut Note, &mut Vec<Variable>)) {
    let mut rest = std::mem::take(&mut model.variables).into_iter().peekable();
    let mut own = Vec::new();
    while let Some(index) = rest.peek().map(|variable| variable.layer) {
        own.extend(std::iter::from_fn(|| rest.next_if(|variable| variable.layer == index)));
        if let Some(layer) = model.layers.get_mut(index) {
            change(index, layer, model.notes.get_mut(index).unwrap_or(&mut Note::default()), &mut own);
        }
        model.variables.append(&mut own);
    }
}

/// The last part of a variable's path.
pub(super) fn name_of(variable: &Variable) -> &str {
    &variable.path[variable.path.bytes().rposition(|byte| byte == b'/').map_or(0, |at| at + 1)..]
}
