//! A Keras model under a distribution, or under none.

use super::{Backend, Refusal, Strays, Unused};
use crate::basis::Found;
use crate::model::keras::MissedTargets;
use crate::placement::spec::{Spec, Written};
use crate::placement::{Layout, Mesh};
use crate::source::Span;

/// A point in the order of the script's library calls. `Moment::MAX` comes after them all.
pub(crate) type Moment = usize;

#[derive(Clone, Debug, Default)]
pub(crate) struct KerasRun {
    /// `None` when everything stays on one device.
    pub mesh: Option<Mesh>,
    /// Every rule that the layout map ever holds. `None` without a map, or without the mesh that its rules name.
    pub rules: Option<Vec<Entry>>,
    /// When each variable asks the map for its layout; `None` if it never does.
    pub times: Vec<Option<Moment>>,
    /// The moments that may never come, since they lie under a condition that the text does not decide.
    pub conditional: Vec<Moment>,
    /// Why the plan may not be applied as it was checked.
    pub caveat: Option<&'static str>,
    /// As the script names it. Without one, it is the mesh's first.
    pub batch_axis: Option<Found<String>>,
    /// What is fed to the model under the distribution. `None` when no batch is known to be split.
    pub batches: Option<Vec<Batch>>,
    /// How many hosts each feed a batch of their own. Zero or one when the batches are whole.
    pub feeders: u64,
    /// Whether the script calls `fit`.
    pub fits: bool,
    pub optimizer: Optimizer,
    pub strays: Vec<Strays>,
    /// Set for a spare plan that the script seems to count on.
    pub unused: Option<Unused>,
    /// How many devices are known to be there, for a script that makes no plan at all.
    pub unplanned_devices: Option<u64>,
    /// With the call of `enable_lora`, unless only the options ask for LoRA.
    pub missed_targets: Vec<(MissedTargets, Option<Span>)>,
    pub ignoring_backend: Option<Backend>,
    /// Where the script first imports KerasHub.
    pub hub_import: Option<Span>,
    pub refusals: Vec<Refusal>,
}

/// One rule of a layout map, for as long as it is in the map.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// A regex. A compiled key's flags are written into it.
    pub key: String,
    /// False for a compiled key, which no path equals.
    pub is_text: bool,
    pub spec: Spec,
    /// The mesh that its `TensorLayout` brought.
    pub mesh: Option<Mesh>,
    pub span: Span,
    pub written: Written,
    pub added: Moment,
    pub removed: Option<Moment>,
}

impl Entry {
    pub fn is_live_at(&self, time: Moment) -> bool {
        self.added <= time && self.removed.is_none_or(|removed| time < removed)
    }

    /// What it asks for in a map of this mesh.
    pub fn layout(&self, mesh: &Mesh) -> Layout {
        Layout::tiled(self.mesh.as_ref().unwrap_or(mesh), self.spec.clone())
    }
}

/// The optimizer, as far as the map is concerned.
#[derive(Clone, Debug, Default)]
pub(crate) struct Optimizer {
    /// The start of its variables' paths.
    pub name: String,
    /// Whether the text makes one, or only leads us to expect one.
    pub is_certain: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Batch {
    /// A size that the script asks for.
    Asked(Found<u64>),
    /// One that follows from the data given to a call.
    Samples(Samples, Found<u64>),
}

/// Where a batch gets a size that the script does not write down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Samples {
    /// All the data of a call.
    All,
    /// The prompts of `generate`.
    Prompts,
    /// Keras's default size.
    Default,
    /// What is left at the end of an epoch.
    Last,
}
