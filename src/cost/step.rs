//! The training step that memory is estimated for: options, else the text, else a default that is shown.

use super::optimizer::Slots;
use crate::basis::{Aspects, Basis, Origin};
use crate::model::{DType, Framework, Model, Part, Role};
use crate::placement::{Partitioned, Placement};
use crate::run::{Buckets, Driver, Fact, Kernels, Loss, Purpose, Run, Setting, Unknown, Voice};
use crate::words;

/// What KerasHub's causal preprocessors and TRL's trainers cut text to.
const DEFAULT_SEQUENCE: u64 = 1024;

/// A sequence that no fine-tuning run stays under.
const SHORTEST_SEQUENCE: u64 = 32;

/// The families whose loss Liger replaces, by the start of their names. It leaves the others as they are.
const LIGER_FAMILIES: [&str; 11] =
    ["llama", "mistral", "mixtral", "gemma", "paligemma", "qwen2", "qwen3", "phi3", "olmo2", "gpt_oss", "smollm3"];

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
    /// The longest that a sequence can be.
    pub sequence: u64,
    /// How long the longest sequence surely is.
    pub(super) filled: u64,
    pub(super) has_pairs: bool,
    /// How many groups of devices see different data.
    pub replicas: u64,
    pub(super) accumulation: u64,
    pub(super) checkpointing: bool,
    pub(super) slots: Slots,
    pub(super) compute_dtype: DType,
    pub(super) offload_optimizer: bool,
    pub offload_parameters: bool,
    pub(super) driver: Driver,
    pub(super) kernels: Kernels,
    pub(super) buckets: Option<Buckets>,
    pub(super) fraction_variable: &'static str,
    pub(super) given: Given,
}

/// Which values the user gave. An error rests on no others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Given {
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
        // XLA compiles for fixed shapes, so its sequences are always padded.
        let padded_to = if runtime == Runtime::Xla && sequence_given { Some(sequence) } else { given.padded_to };
        let mut kernels = given.kernels.clone();
        if kernels.loss == Loss::Liger && !has_liger(model) {
            (kernels.loss, kernels.may_save_more) = (Loss::Whole, true);
        }
        Self {
            runtime,
            trains,
            batch: batch.max(1),
            sequence: sequence.max(1),
            filled: padded_to.unwrap_or(SHORTEST_SEQUENCE).min(sequence).max(1),
            has_pairs: given.has_pairs,
            replicas,
            accumulation,
            checkpointing,
            slots: slots.unwrap_or(Slots::ADAM),
            compute_dtype: given.compute_dtype.value().copied().unwrap_or_else(|| float_dtype(model)),
            offload_optimizer: given.offload_optimizer,
            offload_parameters: given.offload_parameters,
            driver: given.driver,
            kernels,
            buckets: given.buckets,
            fraction_variable: given
                .memory_fraction
                .value()
                .map_or(crate::run::MEMORY_FRACTIONS[0], |set| set.variable),
            given: Given { slots: slots.is_some(), training: training && trains },
        }
    }

    /// Whether the sequences may all be shorter than `sequence`.
    pub fn is_ceiling(&self) -> bool {
        self.filled < self.sequence
    }

    /// The smallest batch that gives every device a sequence.
    pub(super) fn batch_unit(&self) -> u64 {
        if self.runtime == Runtime::Xla { self.replicas } else { 1 }
    }

    /// Sequences on one device.
    pub(super) fn local_batch(&self) -> u64 {
        self.batch.div_ceil(self.batch_unit()).saturating_mul(1 + u64::from(self.has_pairs))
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
    let extra = match &run.step.extra_slots {
        _ if !run.step.optimizer.by(Voice::Option).is_absent() => 0,
        Fact::Unknown(Unknown { cause, span }) => {
            run.basis.doubt(Aspects::MEMORY, format!("the optimizer's state, which depends on {cause}"), *span);
            0
        }
        known => known.value().copied().unwrap_or(0),
    };
    slots.map(|slots| Slots { count: slots.count + extra, ..slots })
}

pub(super) fn has_liger(model: &Model) -> bool {
    model.family.is_some_and(|family| LIGER_FAMILIES.iter().any(|start| family.starts_with(start)))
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
