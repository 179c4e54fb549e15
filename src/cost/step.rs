//! The training step that memory is estimated for: options, else the text, else a default that is shown.

use super::optimizer::Slots;
use crate::model::{DType, Framework, Model, Part, Role};
use crate::placement::{Dialect, Placement};
use crate::setup::Setup;
use crate::words;

/// What KerasHub's causal preprocessors and TRL's trainers cut text to.
const DEFAULT_SEQUENCE: u64 = 1024;

/// What runs the step, which decides what is kept for the backward pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Runtime {
    Xla,
    Eager,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(super) runtime: Runtime,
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
    pub(super) offload_parameters: bool,
    pub(super) given: Given,
}

/// Which values the user gave. An error rests on no others.
#[derive(Clone, Copy, Debug)]
pub(super) struct Given {
    pub sequence: bool,
    /// Whether the optimizer's slots are known.
    pub slots: bool,
    /// Whether anything shows that the model is trained at all.
    pub training: bool,
}

impl Step {
    pub fn settle(placement: &Placement, setup: &mut Setup) -> Self {
        let (options, text, model) = (setup.options, setup.training.clone(), &placement.model);
        let runtime = match placement.dialect {
            Dialect::LayoutMap | Dialect::JaxRules => Runtime::Xla,
            Dialect::Replicated if model.framework != Framework::Torch => Runtime::Xla,
            _ => Runtime::Eager,
        };
        let sequence_given = options.sequence_length.is_some() || text.sequence_length.is_some();
        let training = options.batch_size.is_some()
            || options.optimizer.is_some()
            || text.batch_size.is_some()
            || text.optimizer.is_some()
            || sequence_given
            || matches!(placement.dialect, Dialect::Zero(_) | Dialect::Fsdp)
            || model.variables.iter().any(|variable| variable.part.is_adapter());

        let replicas = placement.mesh.extent(&placement.batch_axes);
        let least_batch = if runtime == Runtime::Xla { replicas } else { 1 };
        let batch = setup.settle("batch_size", options.batch_size, text.batch_size, least_batch);
        let usual_sequence = positions(model).map_or(DEFAULT_SEQUENCE, |most| most.min(DEFAULT_SEQUENCE));
        let sequence = setup.settle("sequence_length", options.sequence_length, text.sequence_length, usual_sequence);
        let accumulation = setup.settle("accumulation", options.accumulation, text.accumulation, 1);
        let checkpointing = setup.settle("checkpointing", options.checkpointing, text.checkpointing, false);

        let optimizer_span = text.optimizer.as_ref().map(|found| found.span);
        let optimizer = setup.settle("optimizer", options.optimizer.clone(), text.optimizer, "adamw".to_owned());
        let slots = Slots::of(&optimizer, model.framework == Framework::Keras);
        if slots.is_none() {
            let what = format!("the state of the optimizer {}, which is counted as Adam's", words::code(&optimizer));
            setup.skip(what, optimizer_span);
        }

        Self {
            runtime,
            batch: batch.max(1),
            sequence: sequence.max(1),
            replicas,
            accumulation,
            checkpointing,
            slots: slots.unwrap_or(Slots::ADAM),
            compute_dtype: text.compute_dtype.map_or_else(|| float_dtype(model), |found| found.value),
            offload_optimizer: text.offload_optimizer,
            offload_parameters: text.offload_parameters,
            given: Given { sequence: sequence_given, slots: slots.is_some(), training },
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
