//! Memory that does not grow with the batch: weights, gradients, optimizer state, and copies of weights.

use super::step::{Runtime, Step};
use super::storage::Storage;
use crate::maps::HashMap;
use crate::model::{DType, Framework, LayerKind, Variable};
use crate::placement::{Layout, Partitioned, Placed, Placement, fold};

/// Keras forms `W + sAB` for each adapted kernel, and XLA keeps it, with its gradient. Fitted to recordings.
pub(super) const MERGED_COPIES: f64 = 2.4;

/// A machine seldom has more devices, and PyTorch starts a process for each.
const DEVICES_PER_HOST: u64 = 8;

/// Bytes on the fullest device.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct State {
    pub base: u64,
    pub adapters: u64,
    pub storage: Storage,
    /// The weights of the other models that take part in the step.
    pub others: u64,
    pub gradients: u64,
    pub optimizer: u64,
    /// Weights that are gathered, cast or merged for use.
    pub buffers: u64,
    /// The part of the buffers that no release or kernel does without.
    pub held: u64,
    /// What XLA adds to the buffers in a step for which it gathers the weights that the batch axes store.
    pub gathered: u64,
    /// The tokens from which it does so. Below that it moves the activations instead, which are then the smaller.
    pub gathers_from: u64,
    /// What one device has moved to its host instead.
    pub offloaded: u64,
}

impl State {
    pub fn of(placement: &Placement, step: &Step) -> Self {
        let mut state = Self { storage: Storage::of(placement, step), ..Self::default() };
        for (index, (variable, placed)) in placement.iter().enumerate() {
            let bytes = placed.bytes(variable, 0);
            let home = match variable.part.is_adapter() {
                _ if step.offload_parameters => &mut state.offloaded,
                true => &mut state.adapters,
                false => &mut state.base,
            };
            *home += bytes;
            if variable.trainable && step.trains {
                let (gradients, optimizer) = training_bytes(placement, index, step);
                if step.offload_optimizer && placement.partitioned >= Partitioned::Gradients {
                    state.offloaded += gradients + optimizer;
                } else if step.offload_optimizer {
                    state.gradients += gradients;
                    state.offloaded += optimizer;
                } else {
                    state.gradients += gradients;
                    state.optimizer += optimizer;
                }
            }
        }
        if placement.engine.keeps_gathered && placement.mesh.devices() > 1 {
            let gathered = |variable: &Variable| variable.bytes().min(step.compute_dtype.bytes(variable.elements()));
            let split = placement.iter().filter(|(_, placed)| placed.layout.pieces() > 1);
            state.held = split.map(|(variable, _)| gathered(variable)).sum();
            state.buffers = state.held.max(gathered_units(placement));
        } else if placement.partitioned == Partitioned::Parameters {
            state.buffers = gathered_units(placement);
        } else {
            (state.buffers, state.gathered) = working_copies(placement, step);
            state.gathers_from = placement.model.architecture.hidden.unwrap_or(0);
        }
        state.buffers += state.storage.unpacked;
        state
    }

    /// Host RAM while loading.
    pub fn host(&self, placement: &Placement, step: &Step) -> u64 {
        let whole: u64 = placement.model.variables.iter().map(Variable::bytes).sum();
        let processes = placement.mesh.devices().min(DEVICES_PER_HOST);

        let copies = if step.runtime == Runtime::Xla || placement.engine.loads_shards { 1 } else { processes };
        (whole * copies).max(self.offloaded.saturating_mul(processes))
    }
}

/// Bytes of the gradient and of the optimizer state of one trainable variable.
fn training_bytes(placement: &Placement, index: usize, step: &Step) -> (u64, u64) {
    let (variable, placed) = (&placement.model.variables[index], &placement.placed[index]);
    let held = |layout: &Layout| match placed.fault {
        None => layout.shard_elements(&variable.shape, 0),
        Some(_) => variable.elements(),
    };
    let mut gradients = held(&placed.layout);
    let mut slots = placement.slots.get(&index).map_or(gradients, held);
    if matches!(placement.partitioned, Partitioned::OptimizerState | Partitioned::Gradients) {
        slots = slots.div_ceil(step.replicas);
    }
    if placement.partitioned == Partitioned::Gradients {
        gradients = gradients.div_ceil(step.replicas);
    }

    // DeepSpeed steps a float32 copy of 16-bit weights, and from stage 2 on gathers float32 gradients for it.
    let has_master = placement.engine.keeps_master_weights && variable.dtype.bits() < 32;
    let state_dtype = if has_master { DType::Float32 } else { variable.dtype };
    let gradient_dtype = if placement.partitioned >= Partitioned::Gradients { state_dtype } else { variable.dtype };
    let slot = (slots * step.slots.bits.unwrap_or(state_dtype.bits())).div_ceil(8);
    // PyTorch accumulates in the gradient itself.
    let accumulator = step.runtime == Runtime::Xla && step.accumulation > 1;
    let extras = u64::from(has_master) + u64::from(accumulator);
    (gradient_dtype.bytes(gradients), slot * step.slots.count + state_dtype.bytes(slots) * extras)
}

/// How many ways a variable is split over the batch axes, which store it but do not compute on the pieces.
fn stored_pieces(placement: &Placement, placed: &Placed) -> u64 {
    let stores = |axes: &[String]| axes.iter().any(|axis| placement.batch_axes.contains(axis));
    placed.layout.splits().iter().filter(|split| stores(&split.axes)).fold(1, |n, split| n.saturating_mul(split.pieces))
}

/// Copies of kernels that the forward pass makes and the backward pass needs, and what gathering them would add.
fn working_copies(placement: &Placement, step: &Step) -> (u64, u64) {
    let model = &placement.model;
    let (mut local, mut gathered) = (0.0, 0.0);
    for (variable, placed) in placement.iter().filter(|(variable, _)| variable.is_weight()) {
        let Some(layer) = model.layers.get(variable.layer).filter(|layer| layer.kind != LayerKind::Norm) else {
            continue;
        };
        let narrowing = (step.compute_dtype.bits() as f64 / variable.dtype.bits() as f64).min(1.0);
        let shard = placed.bytes(variable, 0) as f64 * narrowing;
        let is_merged = layer.lora_scale.is_some() && model.framework == Framework::Keras && variable.dtype.is_float();
        let is_cast = narrowing < 1.0 && layer.kind != LayerKind::Embedding;
        let pieces = stored_pieces(placement, placed) as f64;
        if is_merged {
            local += MERGED_COPIES * shard;
            gathered += MERGED_COPIES * shard * (pieces - 1.0);
        } else if !step.checkpointing {
            local += if is_cast { shard } else { 0.0 };
            gathered += if pieces > 1.0 { shard * pieces } else { 0.0 };
        }
    }
    (local as u64, gathered as u64)
}

/// What ZeRO-3 and FSDP hold whole at a time.
pub(super) fn gathered_units(placement: &Placement) -> u64 {
    #[derive(Clone, Copy, Default)]
    struct Unit {
        bytes: u64,
        trainable: u64,
    }
    let (mut blocks, mut root) = (HashMap::<&str, Unit>::default(), Unit::default());
    let (mut largest, mut persistent) = (0, 0);
    for (variable, placed) in placement.iter().filter(|(_, placed)| placed.layout.pieces() > 1) {
        let unit = fold::block(&variable.path).map_or(&mut root, |block| blocks.entry(block).or_default());
        unit.bytes += variable.bytes();
        unit.trainable += if variable.trainable { variable.bytes() } else { 0 };
        largest = largest.max(variable.bytes());
        persistent += if placed.persistent == Some(true) { variable.bytes() } else { 0 };
    }
    let block = blocks.into_values().max_by_key(|unit| unit.bytes).unwrap_or_default();
    match placement.engine.gathers_by_module {
        // The module in use with its gradient, and what is prefetched.
        true => 2 * largest + block.bytes + persistent,
        // What lies outside the blocks stays gathered, beside the block in use, the next, and a whole gradient.
        false => root.bytes + 2 * block.bytes + root.trainable.max(block.trainable),
    }
}
