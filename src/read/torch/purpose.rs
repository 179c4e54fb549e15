//! Whether a PyTorch script trains its model, or only runs it.

use super::live::Trained;
use super::script::Script;
use crate::python::Call;
use crate::run::Options;
use crate::run::torch::Plans;
use crate::run::{Fact, Purpose, Step, Voice};

/// The keywords that say how long a text that is generated may get.
const LENGTHS: [&str; 2] = ["max_new_tokens", "max_length"];

pub(super) fn of(run: &Script, plans: &Plans, trained: &Trained, options: &Options) -> Purpose {
    let asks_for_step = options.lora_rank.is_some()
        || options.optimizer.is_some()
        || options.accumulation.is_some()
        || options.checkpointing.is_some();
    if trained.is_trained
        || asks_for_step
        || run.has_trainer
        || run.trainer.is_some()
        || plans.zero.is_some()
        || plans.fsdp.is_some()
    {
        Purpose::Training
    } else if run.load.is_none()
        || (!run.trace.calls.iter().any(generates) && (plans.tensor.is_some() || trained.is_handed_on))
    {
        Purpose::Unstated
    } else {
        Purpose::Inference
    }
}

/// The longest text that the script generates is a hint of its sequence.
pub(super) fn add_generation(run: &Script, step: &mut Step) {
    if step.purpose != Purpose::Inference {
        return;
    }
    let is_generator = |call: &&Call| generates(call) || matches!(call.name(), "" | "GenerationConfig");
    let lengths = run
        .trace
        .calls
        .iter()
        .filter(is_generator)
        .map(|call| run.count(LENGTHS.iter().find_map(|name| call.keyword(name))));
    let prompt = step.sequence_length.by(Voice::Hint);
    let longest =
        lengths.chain([prompt]).max_by_key(|length| (matches!(length, Fact::Unknown(_)), length.value().copied()));
    step.sequence_length.claim(Voice::Hint, longest.unwrap_or_default());
}

fn generates(call: &Call) -> bool {
    matches!(call.name(), "generate" | "fast_generate" | "pipeline")
}
