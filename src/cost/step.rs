//! The training step that memory is estimated for: options, else the text, else a default that is shown.

use super::optimizer::Slots;
use crate::basis::{Aspects, Basis, Origin};
use crate::model::{DType, Framework, Model, Part, Role};
use crate::placement::{Partitioned, Placement};
use crate::run::{Fact, Purpose, Run, Setting, Unknown};
use crate::words;

/// What KerasHub's causal preprocessors and TRL's trainers cut text to.
const DEFAULT_SEQUENCE: u64 = 1024;

/// What runs the step, which decides what is kept for the backward pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Runtime {
    Xla,
    Eager,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub(super) runtime: Runtime,
    /// Whether there is a backward pass.
    pub trains: bool,
    /// As the framework counts it: the whole batch under XLA, one device's in PyTorch.
    pub batch: u64,
    pub sequence: u64,
    /// How many groups of devices see different data.
    pub replicas: u64,
    pub(super) accumulation: u64,
    pub(super) checkpointing: bool,
    pub(super) slots: Slots,
    pub(super) compute_dtype: DType,
    pub(super) offload_optimizer: bool,
    pub offload_parameters: bool,
    pub(super) given: Given,
}

/// Which values the user gave. An error rests on no others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Given {
    pub sequence: bool,
    /// Whether the optimizer's slots are known.
    pub slots: bool,
    /// Whether anything shows that the model is trained at all.
    pub training: bool,
}

impl Step {
    /// A setting that is unknown has opened a gap. Its default then only keeps the figures in sight.
    pub fn settle(placement: &Placement, run: &Run) -> Self {
        let (given, basis, model) = (&run.step, &run.basis, &placement.model);
        let runtime = if placement.engine.is_compiled { Runtime::Xla } else { Runtime::Eager };
        let trains = given.purpose != Purpose::Inference;
        let sequence_given = !given.sequence_length.fact().is_absent();
        let training = given.purpose == Purpose::Training
            || !given.batch_size.fact().is_absent()
            || !given.optimizer.fact().is_absent()
            || sequence_given
            || placement.partitioned != Partitioned::Nothing
            || model.variables.iter().any(|variable| variable.part.is_adapter());

        let replicas = placement.mesh.extent(&placement.batch_axes);
        let least_batch = if runtime == Runtime::Xla { replicas } else { 1 };
        let usual_sequence = positions(model).map_or(DEFAULT_SEQUENCE, |most| most.min(DEFAULT_SEQUENCE));
        let batch = settle(&given.batch_size, least_batch, basis);
        let sequence = settle(&given.sequence_length, usual_sequence, basis);
        let (accumulation, checkpointing, slots) = match trains {
            true => {
                (settle(&given.accumulation, 1, basis), settle(&given.checkpointing, false, basis), slots(run, model))
            }
            false => (1, false, Some(Slots::ADAM)),
        };
        if let Fact::Unknown(Unknown { cause, span }) = &given.compute_dtype {
            basis.doubt(Aspects::STEP, format!("the dtype of the activations, which depends on {cause}"), *span);
        }
        Self {
            runtime,
            trains,
            batch: batch.max(1),
            sequence: sequence.max(1),
            replicas,
            accumulation,
            checkpointing,
            slots: slots.unwrap_or(Slots::ADAM),
            compute_dtype: given.compute_dtype.value().copied().unwrap_or_else(|| float_dtype(model)),
            offload_optimizer: given.offload_optimizer,
            offload_parameters: given.offload_parameters,
            given: Given { sequence: sequence_given, slots: slots.is_some(), training: training && trains },
        }
    }

    /// The smallest batch that gives every device a sequence.
    pub(super) fn batch_unit(&self) -> u64 {
        if self.runtime == Runtime::Xla { self.replicas } else { 1 }
    }

    /// Sequences on one device.
    pub(super) fn local_batch(&self) -> u64 {
        self.batch.div_ceil(self.batch_unit())
    }

    /// Tokens on all devices together.
    pub fn tokens(&self) -> u64 {
        self.local_batch().saturating_mul(self.replicas).saturating_mul(self.sequence)
    }

    pub fn activation_bytes(&self) -> u64 {
        self.compute_dtype.bytes(1)
    }
}

fn settle<T: Clone + std::fmt::Display>(setting: &Setting<T>, default: T, basis: &Basis) -> T {
    setting.resolve_or(default.clone(), Origin::Assumed, basis).unwrap_or(default)
}

/// The optimizer's state for each parameter, if it is known.
fn slots(run: &Run, model: &Model) -> Option<Slots> {
    let name = run.step.optimizer.resolve_or("adamw".to_owned(), Origin::Assumed, &run.basis)?;
    let slots = Slots::of(&name, model.framework == Framework::Keras);
    if slots.is_none() {
        let what = format!("the state of the optimizer {}, which is counted as Adam's", words::code(&name));
        run.basis.doubt(Aspects::MEMORY, what, run.step.optimizer.fact().span());
    }
    slots
}

/// The longest sequence that a table of learned positions allows.
pub(super) fn positions(model: &Model) -> Option<u64> {
    let tables = model.variables.iter().filter(|variable| variable.part == Part::Weight);
    let sizes =
        tables.filter_map(|table| table.shape.get(table.roles.iter().position(|role| *role == Role::Position)?));
    // An image encoder's table says nothing of the text beside it.
    sizes.copied().max().filter(|_| !model.layers.iter().any(|layer| layer.path.contains("image_encoder")))
}

/// The dtype of the largest weight that is not quantized.
fn float_dtype(model: &Model) -> DType {
    let floats = model.variables.iter().filter(|variable| variable.part == Part::Weight && variable.dtype.is_float());
    floats.max_by_key(|variable| variable.elements()).map_or(DType::Float32, |variable| variable.dtype)
}
