//! The least and the most that a step needs, on either side of the estimate.

use std::fmt;

use super::memory::Memory;
use super::step::Runtime;
use crate::run::Loss;
use crate::words;

/// The driver's reserve, the CUDA context and cuBLAS's workspace; and as much again for NCCL on several devices.
const CONTEXT: u64 = 512 << 20;

/// What PyTorch's allocator loses between the weights, as a share of them.
const ROUNDING: f64 = 0.02;

const SLACK: &str = "a margin for estimation error and allocator overhead";

/// Bytes on the fullest device.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Range {
    /// What no kernel can avoid, resting on nothing that the user did not say.
    pub low: u64,
    /// `None` for a model whose activations cannot be estimated.
    pub high: Option<u64>,
    /// What lies between them, the largest first. It adds up to their difference.
    pub between: Vec<(&'static str, u64)>,
}

/// Takes out of a step something that the estimate counts and that need not be there.
type Relief = fn(&mut Memory);

const RELIEFS: [(&str, Relief); 7] = [
    ("training, if the script trains at all", |memory| {
        if memory.step.trains && !memory.step.given.training {
            (memory.activations, memory.state.gradients, memory.state.optimizer) = (None, 0, 0);
        }
    }),
    ("sequences that may reach the maximum length", |memory| memory.step.sequence = memory.step.filled),
    ("attention scores and masks, unless a fused attention kernel is used", |memory| {
        if memory.step.kernels.eager_attention.value() != Some(&true) {
            memory.activations = memory.activations.map(|known| known.without_scores());
        }
    }),
    ("activations and logits that the libraries may not keep", |memory| {
        if memory.step.kernels.may_save_more {
            memory.activations = None;
        }
    }),
    ("optimizer state that is paged or not known", |memory| {
        if memory.step.slots.is_paged || !memory.step.given.slots {
            memory.state.optimizer = 0;
        }
    }),
    ("temporary copies of weights", |memory| (memory.state.buffers, memory.state.gathered) = (memory.state.held, 0)),
    ("weights that may be compressed or kept off the device", |memory| {
        memory.state.base = memory.state.base.saturating_sub(memory.state.storage.movable);
    }),
];

impl Range {
    pub(super) fn of(memory: &Memory) -> Self {
        let (mut lean, mut left, mut between) = (memory.clone(), memory.peak(), Vec::new());
        for (what, relieve) in RELIEFS {
            relieve(&mut lean);
            let saved = left.saturating_sub(lean.peak());
            between.push((what, saved));
            left -= saved;
        }
        let (low, high) = (floor(&lean).min(left), high(memory));
        between.extend(
            margins(memory)
                .map(|(what, bytes)| (what, if what == SLACK { bytes.saturating_add(left - low) } else { bytes })),
        );
        between.retain(|(_, bytes)| *bytes > 0 && high.is_some());
        between.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        Self { low, high, between }
    }

    /// The largest few of the things between its ends.
    pub fn explain(&self, most: usize) -> String {
        let parts = self.between.iter().take(most).map(|(what, bytes)| format!("{what} ({})", words::bytes(*bytes)));
        words::join(parts, "; ")
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.high {
            Some(high) => write!(f, "{} to {}", words::bytes(self.low), words::bytes(high)),
            None => write!(f, "at least {}", words::bytes(self.low)),
        }
    }
}

pub(super) fn high(memory: &Memory) -> Option<u64> {
    memory.activations?;
    Some(margins(memory).iter().fold(memory.peak(), |sum, (_, bytes)| sum.saturating_add(*bytes)))
}

/// What is left of a step after every relief, if the estimate is too high as well.
fn floor(lean: &Memory) -> u64 {
    let (step, state) = (&lean.step, &lean.state);
    let (kept, logits) = lean.passing().unwrap_or_default();
    // XLA recomputes when memory is short, and Liger's and Unsloth's layers keep less than those that are counted.
    let is_plain = step.runtime == Runtime::Eager && matches!(step.kernels.loss, Loss::Whole | Loss::Tiled);
    let logits = if step.kernels.loss == Loss::Whole { logits } else { 0 };
    let passing = share(kept.saturating_add(logits), if is_plain { 0.75 } else { 0.5 });
    // Without a backward pass only the cache is sure to stay, and sliding windows may shorten it in PyTorch.
    let of_cache = if step.runtime == Runtime::Xla { 1.0 } else { 0.5 };
    let passing = if step.trains { passing } else { share(lean.cache(), of_cache) };
    // Gradients grow as activations and gathered weights are freed, so only the larger is sure to be there.
    let passing = passing.saturating_add(state.held).max(share(state.gradients, 0.75));
    lean.resident().saturating_add(state.optimizer).saturating_add(passing)
}

/// What a step may need beyond the estimate.
fn margins(memory: &Memory) -> [(&'static str, u64); 5] {
    let (step, state) = (&memory.step, &memory.state);
    let estimated = memory.shares().into_iter().filter(|share| !share.exact);
    let estimated = estimated.fold(0, |sum: u64, share| sum.saturating_add(share.bytes)).saturating_sub(state.held);
    let is_eager = step.runtime == Runtime::Eager;
    let slack = match is_eager {
        true => share(estimated, 0.2).saturating_add(share(memory.resident(), ROUNDING)),
        false => share(estimated, 0.45),
    };
    // JAX's context lies outside the share of the GPU that it takes.
    let context = if is_eager && memory.is_on_gpu { CONTEXT * memory.devices.min(2) } else { 0 };
    // The update runs when the activations are gone.
    let has_temporary = is_eager && !step.slots.is_fused && step.slots.count > 0 && step.buckets.is_none();
    let (kept, logits) = memory.passing().unwrap_or_default();
    let temporary = if has_temporary { state.gradients.saturating_sub(kept.saturating_add(logits)) } else { 0 };
    [
        (SLACK, slack),
        ("the CUDA context", context),
        ("the optimizer's temporary tensors", temporary),
        ("DeepSpeed's buckets and the weights that it leaves gathered", state.storage.buckets),
        ("layers that Unsloth may leave in 16 bits", state.storage.widened),
    ]
}

fn share(bytes: u64, factor: f64) -> u64 {
    (bytes as f64 * factor) as u64
}
