//! The cheapest change that makes a step fit.

use super::fit::{self, is_comfortable};
use super::memory::Memory;
use super::state::MERGED_COPIES;
use super::step::Runtime;
use crate::model::{DType, Job, Variable};
use crate::placement::Placement;
use crate::run::Accelerator;
use crate::run::MEMORY_FRACTION;
use crate::words;

/// A cut to fewer tokens than this is no remedy.
const SHORTEST_USEFUL: u64 = 128;

/// A step and the room that it has.
#[derive(Clone)]
struct Trial<'a> {
    placement: &'a Placement,
    accelerator: &'a Accelerator,
    memory: Memory,
    limit: u64,
}

/// Alters the trial and says how, or returns `None` where it does not apply.
type Change = fn(&mut Trial) -> Option<String>;

/// Those that leave the results of training alone come first.
const CHANGES: [Change; 8] =
    [take_whole_gpu, spread_weights, shrink_batch, checkpoint, use_bfloat16, use_lora, quantize, shorten_sequence];

/// The set of changes that fits with the fewest and cheapest, as an instruction.
pub(super) fn cheapest(
    placement: &Placement,
    memory: &Memory,
    accelerator: &Accelerator,
    limit: u64,
) -> Option<String> {
    memory.activations?;
    let start = Trial { placement, accelerator, memory: memory.clone(), limit };
    let attempt = |chosen: &[Change]| {
        let mut trial = start.clone();
        let steps: Vec<_> = chosen.iter().filter_map(|change| change(&mut trial)).collect();
        is_comfortable(&trial.memory, trial.limit).then(|| words::list(steps, "and"))
    };
    if let Some(single) = CHANGES.iter().find_map(|change| attempt(&[*change])) {
        return Some(single);
    }
    let mut chosen = CHANGES.to_vec();
    let mut remedy = attempt(&chosen)?;
    for index in (0..chosen.len()).rev() {
        let mut fewer = chosen.clone();
        fewer.remove(index);
        if let Some(shorter) = attempt(&fewer) {
            (chosen, remedy) = (fewer, shorter);
        }
    }
    Some(remedy)
}

fn scale(bytes: &mut u64, factor: f64) {
    *bytes = (*bytes as f64 * factor) as u64;
}

fn take_whole_gpu(trial: &mut Trial) -> Option<String> {
    let most = (trial.accelerator.usable as f64 * 0.95) as u64;
    (trial.limit < most).then(|| {
        trial.limit = most;
        format!("set `{MEMORY_FRACTION}=0.95`")
    })
}

fn spread_weights(trial: &mut Trial) -> Option<String> {
    let whole: u64 = trial.placement.model.variables.iter().map(Variable::bytes).sum();
    let devices = trial.placement.mesh.devices();
    let factor = whole as f64 / devices as f64 / trial.memory.weights().max(1) as f64;
    (factor < 0.8).then(|| {
        let state = &mut trial.memory.state;
        [&mut state.base, &mut state.gradients, &mut state.optimizer]
            .into_iter()
            .for_each(|bytes| scale(bytes, factor));
        format!("spread the weights over all {devices} devices (`shardlens suggest` writes such a plan)")
    })
}

fn shrink_batch(trial: &mut Trial) -> Option<String> {
    let step = &trial.memory.step;
    let batch = fit::largest_batch(&trial.memory, trial.limit).unwrap_or(step.batch_unit());
    let accumulation = step.batch.div_ceil(batch).saturating_mul(step.accumulation);
    let rest = if step.trains { format!(" with {accumulation} steps of gradient accumulation") } else { String::new() };
    (batch < step.batch).then(|| {
        trial.memory.step.batch = batch;
        format!("use a batch of {batch}{rest}")
    })
}

fn checkpoint(trial: &mut Trial) -> Option<String> {
    let step = &mut trial.memory.step;
    (step.trains && !step.checkpointing).then(|| {
        step.checkpointing = true;
        let name = if step.runtime == Runtime::Xla { "rematerialization" } else { "gradient checkpointing" };
        format!("turn on {name}")
    })
}

fn use_bfloat16(trial: &mut Trial) -> Option<String> {
    let Memory { step, state, activations } = &mut trial.memory;
    (step.compute_dtype.bits() == 32 && weight_bits(trial.placement) == 32).then(|| {
        step.compute_dtype = DType::BFloat16;
        [&mut state.base, &mut state.buffers, &mut state.gathered].into_iter().for_each(|bytes| scale(bytes, 0.5));
        if state.adapters == 0 {
            [&mut state.gradients, &mut state.optimizer].into_iter().for_each(|bytes| scale(bytes, 0.5));
        }
        *activations = activations.map(|known| known.halved());
        "load the model in bfloat16".to_owned()
    })
}

fn use_lora(trial: &mut Trial) -> Option<String> {
    let state = &mut trial.memory.state;
    (state.adapters == 0 && state.gradients > 0).then(|| {
        // Adapters of a usual rank have about a hundredth of the model's parameters.
        [&mut state.gradients, &mut state.optimizer].into_iter().for_each(|bytes| scale(bytes, 0.01));
        if trial.memory.step.runtime == Runtime::Xla {
            let share = default_target_share(trial.placement);
            state.buffers += (MERGED_COPIES * share * state.base as f64) as u64;
        }
        "train LoRA adapters instead of every weight".to_owned()
    })
}

/// The share of the model that is query and value kernels, which Keras adapts by default.
fn default_target_share(placement: &Placement) -> f64 {
    let model = &placement.model;
    let job = |variable: &Variable| model.layers.get(variable.layer).map(|layer| layer.job);
    let targets = model.variables.iter().filter(|variable| matches!(job(variable), Some(Job::Query | Job::Value)));
    targets.map(Variable::elements).sum::<u64>() as f64 / model.parameters().max(1) as f64
}

/// Only frozen weights can be quantized.
fn quantize(trial: &mut Trial) -> Option<String> {
    let Memory { step, state, .. } = &mut trial.memory;
    let bits = weight_bits(trial.placement).min(step.compute_dtype.bits());
    (bits > 8 && state.gradients < state.base / 4).then(|| {
        // bitsandbytes leaves the embeddings alone, and both formats add scales.
        let (name, new_bits) = if step.runtime == Runtime::Xla { ("int8", 8.1) } else { ("4 bits", 6.0) };
        scale(&mut state.base, new_bits / bits as f64);
        format!("quantize the base model to {name}")
    })
}

fn shorten_sequence(trial: &mut Trial) -> Option<String> {
    let longest = fit::longest_sequence(trial.placement, &trial.memory, trial.limit)?;
    let sequence = longest / SHORTEST_USEFUL * SHORTEST_USEFUL;
    (sequence > 0 && sequence < trial.memory.step.sequence).then(|| {
        trial.memory.step.sequence = sequence;
        format!("cut sequences to {sequence} tokens")
    })
}

/// The width of the narrowest large weight, which tells whether the model is quantized.
fn weight_bits(placement: &Placement) -> u64 {
    let matrices = placement.model.variables.iter().filter(|variable| variable.shape.len() > 1);
    matrices.map(|variable| variable.dtype.bits()).min().unwrap_or(32)
}
