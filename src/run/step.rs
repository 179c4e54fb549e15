//! What the run does with its model in one step.

use super::setting::{ACCUMULATION, BATCH_SIZE, CHECKPOINTING, OPTIMIZER, SEQUENCE_LENGTH};
use super::{Fact, Setting};
use crate::model::DType;
use crate::options::Options;

/// The variable that sets how much of a GPU JAX takes.
pub(crate) const MEMORY_FRACTION: &str = "XLA_PYTHON_CLIENT_MEM_FRACTION";

/// What JAX makes of that variable's text.
pub(crate) fn memory_fraction(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|value| *value > 0.0 && *value <= 1.0)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// There is a plan or a model, and no script that shows what becomes of it. It is costed as training.
    #[default]
    Unstated,
    Training,
    /// The script only loads the model, or also generates or predicts with it.
    Inference,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub purpose: Purpose,
    /// As the framework counts it: the whole batch in Keras and JAX, one device's in PyTorch.
    pub batch_size: Setting<u64>,
    pub sequence_length: Setting<u64>,
    pub accumulation: Setting<u64>,
    pub checkpointing: Setting<bool>,
    /// In lower case, as the framework spells it: `adamw`, `sgd`, `paged_adamw_8bit`.
    pub optimizer: Setting<String>,
    /// The dtype of activations, where it is not that of the weights.
    pub compute_dtype: Fact<DType>,
    pub offload_optimizer: bool,
    pub offload_parameters: bool,
    /// The share of a GPU that JAX may take.
    pub memory_fraction: Fact<f64>,
}

impl Step {
    /// With the claims of the options, and no others yet.
    pub fn new(options: &Options) -> Self {
        Self {
            purpose: Purpose::Unstated,
            batch_size: Setting::new(&BATCH_SIZE, options.batch_size),
            sequence_length: Setting::new(&SEQUENCE_LENGTH, options.sequence_length),
            accumulation: Setting::new(&ACCUMULATION, options.accumulation),
            checkpointing: Setting::new(&CHECKPOINTING, options.checkpointing),
            optimizer: Setting::new(&OPTIMIZER, options.optimizer.clone()),
            compute_dtype: Fact::Absent,
            offload_optimizer: false,
            offload_parameters: false,
            memory_fraction: Fact::Absent,
        }
    }
}
