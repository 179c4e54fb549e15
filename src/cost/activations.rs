//! What a step keeps for its backward pass, as bytes for each token.
//!
//! PyTorch's figures count the tensors that autograd saves. XLA decides for itself what to keep, so
//! its figures are fitted to the recordings in `tests/truth/memory`.

use serde_json::Value;

use super::step::{Runtime, Step};
use super::widths::Widths;
use crate::model::Model;
use crate::placement::Placement;

const FLOAT32: f64 = 4.0;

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
            Runtime::Eager => Self::eager(&Widths::of(placement, false)?, &placement.model, element),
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
            frees_logits: false,
            cached: element * widths.cached,
        }
    }

    fn eager(widths: &Widths, model: &Model, element: f64) -> Self {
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
        Self {
            blocks: widths.blocks,
            block_input: element * widths.hidden,
            kept: element * kept + norm_element * widths.norms + adapter_element * widths.adapted,
            scores: element * widths.blocks,
            working: element * 2.0 * widths.mlp / widths.blocks,
            logits: (FLOAT32 * 3.0 + element * soft_caps(model)) * widths.logits,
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

    /// Bytes of activations and of logits at the step's peak.
    pub fn bytes(&self, step: &Step) -> (u64, u64) {
        let tokens = step.local_batch() as f64 * step.sequence as f64;
        if !step.trains {
            // One block works at a time, and only the last token of each sequence gets logits.
            let one_block = (self.kept + self.scores * step.sequence as f64) / self.blocks;
            return ((tokens * (self.cached + one_block)) as u64, (step.local_batch() as f64 * self.logits) as u64);
        }
        let all_blocks = self.kept + self.scores * step.sequence as f64;
        let (kept, working) = match step.checkpointing {
            true => (self.block_input * self.blocks, self.working + all_blocks / self.blocks),
            false => (all_blocks, self.working),
        };
        let working = if self.frees_logits { (working - self.logits).max(0.0) } else { working };
        ((tokens * (kept + working)) as u64, (tokens * self.logits) as u64)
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
