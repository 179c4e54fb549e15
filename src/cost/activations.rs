//! What a step keeps for its backward pass, as bytes for each token.
//!
//! PyTorch's figures count the tensors that autograd saves. XLA decides for itself what to keep, so
//! its figures are fitted to the recordings in `tests/truth/memory`.

use serde_json::Value;

use super::step::{Runtime, Step};
use super::widths::Widths;
use crate::model::{Job, Model};
use crate::placement::Placement;
use crate::run::{Fact, Loss};

const FLOAT32: f64 = 4.0;

/// The logits in one tile of TRL's loss (`trl/kernels/chunked_logprob.py`). Its earlier chunks of 256 tokens are smaller.
const TRL_TILE: f64 = 4096.0 * 32768.0;

/// What Unsloth's loss budgets for a logit, and at most for a chunk (`unsloth_zoo/fused_losses/cross_entropy_loss.py`).
const UNSLOTH_LOGIT: f64 = 16.0;
const UNSLOTH_CHUNK: f64 = (4u64 << 30) as f64;

/// Bytes on one device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Activations {
    blocks: f64,
    /// For each token: the input of one block, which is all that checkpointing keeps of it.
    block_input: f64,
    /// For each token: what all blocks keep.
    kept: f64,
    /// For each pair of tokens in a sequence: the attention scores or masks of all blocks.
    scores: f64,
    /// For each token: the gradients within the block that the backward pass has reached.
    working: f64,
    /// For each token: the logits, their softmax and their gradient.
    logits: f64,
    /// Logits for each token.
    vocabulary: f64,
    hidden: f64,
    /// Whether the logits are freed before the blocks' gradients are made.
    frees_logits: bool,
    /// For each token: the keys and values of all blocks, which is all that a step without a backward pass keeps.
    cached: f64,
}

impl Activations {
    pub fn of(placement: &Placement, step: &Step) -> Option<Self> {
        let element = step.activation_bytes() as f64;
        Some(match step.runtime {
            // KerasHub multiplies every token by every expert.
            Runtime::Xla => Self::compiled(&Widths::of(placement, true)?, &placement.model, element),
            Runtime::Eager => Self::eager(&Widths::of(placement, false)?, &placement.model, step),
        })
    }

    fn compiled(widths: &Widths, model: &Model, element: f64) -> Self {
        let has_dropout = model.config.get("dropout").and_then(Value::as_f64).is_some_and(|rate| rate > 0.0);
        let score_copies = if has_dropout { 6.0 } else { 2.9 } + soft_caps(model);
        Self {
            blocks: widths.blocks,
            block_input: element * widths.hidden,
            kept: element * (2.7 * widths.norms + 3.7 * widths.mlp + widths.other),
            scores: FLOAT32 * score_copies * widths.heads,
            working: element * 10.0 * widths.mlp / widths.blocks,
            logits: FLOAT32 * (2.2 + soft_caps(model)) * widths.logits,
            vocabulary: widths.logits,
            hidden: widths.hidden,
            frees_logits: false,
            cached: element * widths.cached,
        }
    }

    fn eager(widths: &Widths, model: &Model, step: &Step) -> Self {
        let element = step.activation_bytes() as f64;
        // The gate, its activation and the up projection; or the steps of a GELU written out in Python; or one input.
        let mlp_copies = match widths.is_gated {
            true => 3.0,
            false if model.config.get("activation_function").is_some_and(|name| name == "gelu_new") => 4.0,
            false => 1.0,
        };
        // The gated families use an RMS norm, which works in float32.
        let norm_element = if widths.is_gated { FLOAT32 } else { element };
        let adapter = model.variables.iter().find(|variable| variable.part.is_adapter());
        let adapter_element = adapter.map_or(0.0, |variable| variable.dtype.bytes(1) as f64);
        // Fused attention keeps its query, key, value and output, and a mask in place of scores.
        let kept = 4.0 * widths.attention + mlp_copies * widths.mlp + 2.0 * widths.other + widths.trained;
        // Eager attention keeps a softmax in float32 and its cast, and the block at work has their gradients too.
        let score = FLOAT32 + element * (1.0 + soft_caps(model));
        let copies = if step.checkpointing { 2.0 } else { 1.0 + 1.0 / widths.blocks };
        let scores = if may_keep_scores(model, step) { copies * score * widths.heads } else { 0.0 };
        let masks = if step.kernels.is_unsloth { 0.0 } else { element * widths.blocks };
        // Under autocast the blocks pass on the dtype of the embedding.
        let is_table = |layer: usize| model.layers.get(layer).is_some_and(|layer| layer.job == Job::TokenEmbedding);
        let table = model.variables.iter().find(|variable| is_table(variable.layer));
        Self {
            blocks: widths.blocks,
            block_input: table.map_or(element, |table| element.max(table.dtype.bytes(1) as f64)) * widths.hidden,
            kept: element * kept + norm_element * widths.norms + adapter_element * widths.adapted,
            scores: masks + scores,
            working: element * 2.0 * widths.mlp / widths.blocks,
            logits: (FLOAT32 * 3.0 + element * soft_caps(model)) * widths.logits,
            vocabulary: widths.logits,
            hidden: widths.hidden,
            frees_logits: true,
            cached: element * widths.cached,
        }
    }

    /// The same with a fused attention kernel, which accelerators often have and which keeps no scores.
    pub fn without_scores(self) -> Self {
        Self { scores: 0.0, ..self }
    }

    /// The same in a dtype of half the width. Scores and logits stay in float32.
    pub fn halved(self) -> Self {
        Self {
            block_input: self.block_input / 2.0,
            kept: self.kept / 2.0,
            working: self.working / 2.0,
            cached: self.cached / 2.0,
            ..self
        }
    }

    /// Bytes of the keys and values that generation keeps.
    pub fn cache(&self, step: &Step) -> u64 {
        if step.trains { 0 } else { (step.local_batch() as f64 * step.sequence as f64 * self.cached) as u64 }
    }

    /// Bytes of activations and of logits at the step's peak. `free` is what the weights leave of the device.
    pub fn bytes(&self, step: &Step, free: u64) -> (u64, u64) {
        let tokens = step.local_batch() as f64 * step.sequence as f64;
        if !step.trains {
            // One block works at a time, and only the last token of each sequence gets logits.
            let one_block = (self.kept + self.scores * step.sequence as f64) / self.blocks;
            return ((tokens * one_block) as u64, (step.local_batch() as f64 * self.logits) as u64);
        }
        let all_blocks = self.kept + self.scores * step.sequence as f64;
        let (kept, working) = match step.checkpointing {
            true if step.kernels.offloads_inputs => (self.block_input, self.working + all_blocks / self.blocks),
            true => (self.block_input * self.blocks, self.working + all_blocks / self.blocks),
            false => (all_blocks, self.working),
        };
        let logits = self.held_logits(tokens, step.kernels.loss, free);
        let working = if self.frees_logits { (tokens * working - logits).max(0.0) } else { tokens * working };
        ((tokens * kept + working) as u64, logits as u64)
    }

    fn held_logits(&self, tokens: f64, loss: Loss, free: u64) -> f64 {
        let vocabulary = self.vocabulary.max(1.0);
        match loss {
            Loss::Whole => tokens * self.logits,
            Loss::Tiled => tokens.min(TRL_TILE / vocabulary) * self.logits,
            // Liger rounds its chunk up to a power of two, which at most doubles it.
            Loss::Liger => tokens * (2.0 * self.hidden / vocabulary).min(1.0) * self.logits,
            Loss::Unsloth => (tokens * self.vocabulary * UNSLOTH_LOGIT).min(UNSLOTH_CHUNK).min(free as f64 / 2.0),
        }
    }
}

/// PyTorch's fused attention lacks gpt-oss's sinks, for which Unsloth has a kernel. Unsloth in turn computes Gemma 2's
/// capped scores in full where FlashAttention is missing.
fn may_keep_scores(model: &Model, step: &Step) -> bool {
    match step.kernels.eager_attention {
        Fact::Known(is_eager, _) => is_eager,
        Fact::Unknown(_) => true,
        Fact::Absent if step.kernels.is_unsloth => soft_caps(model) > 0.0,
        Fact::Absent => model.family == Some("gpt_oss"),
    }
}

/// How many `tanh` results are kept of each logit and score: one in Gemma 2, which caps them.
fn soft_caps(model: &Model) -> f64 {
    let is_gemma2 = match model.family {
        Some("gemma") => model.config.get("use_post_ffw_norm") == Some(&Value::Bool(true)),
        family => family == Some("gemma2"),
    };
    if is_gemma2 { 1.0 } else { 0.0 }
}
