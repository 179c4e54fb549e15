//! What a script does with its model, in the order in which it does it.

use super::Site;
use crate::python::Value;
use crate::run::Fact;
use crate::source::Span;

/// One call of the script's.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    /// The function or method, for messages.
    pub name: String,
    pub site: Site,
    /// Its place in the order of the calls. `None` in a function that the script never calls.
    pub time: Option<usize>,
    /// How many branches and loops that we cannot decide lie around it.
    pub depth: usize,
    /// The condition that lets only some ranks make it.
    pub guard: Option<Span>,
}

impl Event {
    /// `None` when their order is not known.
    pub fn is_before(&self, other: &Self) -> Option<bool> {
        Some(self.time? < other.time?)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Load {
    pub event: Event,
    /// Unknown where it may be `None`.
    pub device_map: Fact<Value>,
    /// Whether the weights are partitioned or quantized as they are read, whatever is set up before.
    pub needs_no_setup: bool,
}

/// PEFT puts its wrapper around a model.
#[derive(Clone, Debug)]
pub(crate) struct Wrap {
    pub event: Event,
    /// The `zero.Init` that it stands in.
    pub init: Option<Span>,
    /// Whether it stands in a hook that Lightning runs inside `zero.Init`.
    pub is_in_hook: bool,
    /// Whether the same statement loads the model.
    pub loads: bool,
}

/// The model's parameters are written as they stand, with nothing gathering them.
#[derive(Clone, Debug)]
pub(crate) struct Save {
    pub event: Event,
    /// Whether it is `save_pretrained` or its kin, which writes an adapter without its base.
    pub is_pretrained: bool,
    pub is_merged: bool,
    pub has_keywords: bool,
    /// False when the script has nothing that is known to be a model, so that this may be one.
    pub is_of_model: bool,
}

/// A call that waits for all ranks.
#[derive(Clone, Debug)]
pub(crate) struct Gather {
    pub event: Event,
    pub kind: Gathering,
    /// Whether the other ranks make the same call in the other branch.
    pub is_answered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gathering {
    /// The trainer's `save_model`.
    ByTrainer,
    /// accelerate's `get_state_dict` or `save_model`.
    ByAccelerator,
    /// DeepSpeed's `save_16bit_model`.
    ByEngine,
    /// `GatheredParameters`, and whether it is given all of the model.
    Parameters { are_all: bool },
    /// FSDP's `summon_full_params`.
    Summon,
    /// A `DTensor`'s `full_tensor`.
    Tensor,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Events {
    pub load: Option<Load>,
    /// What the script sets `use_mamba_kernels` to.
    pub mamba_kernels: Fact<bool>,
    /// The first call that lets Transformers see a DeepSpeed config.
    pub setup: Option<Event>,
    /// `deepspeed.initialize`.
    pub engine: Option<Event>,
    pub wraps: Vec<Wrap>,
    /// The first call after which the model is partitioned, however it was loaded.
    pub start: Option<Event>,
    pub saves: Vec<Save>,
    pub gathers: Vec<Gather>,
    /// The script's name for its trainer, for a fix to use.
    pub trainer: Option<String>,
}

impl Events {
    /// Whether the call may find the model partitioned.
    pub fn is_after_start(&self, event: &Event) -> bool {
        self.start.as_ref().is_none_or(|start| start.is_before(event) != Some(false))
    }

    /// The load and the call that sets ZeRO-3 up, unless the load surely sees ZeRO-3 or has no need to.
    pub fn late_setup(&self) -> Option<(&Event, &Event)> {
        let load = self.load.as_ref().filter(|load| !load.needs_no_setup)?;
        let later = self.setup.as_ref().or(self.engine.as_ref())?;
        (!self.is_set_up_at_load()).then_some((&load.event, later))
    }

    pub fn is_set_up_at_load(&self) -> bool {
        self.load
            .as_ref()
            .zip(self.setup.as_ref())
            .is_some_and(|(load, setup)| setup.is_before(&load.event) == Some(true))
    }

    /// Whether every process surely builds the whole model before ZeRO-3 cuts it.
    pub fn loads_whole(&self) -> bool {
        self.late_setup().is_some_and(|(load, later)| load.is_before(later) == Some(true))
    }
}
