//! The peak of a training step on the fullest device.

use super::Share;
use super::activations::Activations;
use super::state::State;
use super::step::Step;
use crate::placement::Placement;

/// The share of an estimate that is taken as certain.
const SURE: f64 = 0.75;

/// A sequence that no fine-tuning run stays under.
const SHORTEST_SEQUENCE: u64 = 32;

/// Everything that the peak depends on. Changing a field shows what that change would save.
#[derive(Clone, Debug)]
pub(super) struct Memory {
    pub step: Step,
    pub state: State,
    /// `None` for a model whose activations cannot be estimated.
    pub activations: Option<Activations>,
}

impl Memory {
    pub fn of(placement: &Placement, step: Step) -> Self {
        Self { state: State::of(placement, &step), activations: Activations::of(placement, &step), step }
    }

    pub fn weights(&self) -> u64 {
        self.state.base + self.state.adapters
    }

    pub fn shares(&self) -> Vec<Share> {
        let (state, share) = (&self.state, |name, bytes, exact| Share { name, bytes, exact });
        let mut shares = vec![
            share("base", state.base, true),
            share("adapters", state.adapters, true),
            share("gradients", state.gradients, true),
            share("optimizer", state.optimizer, self.step.given.slots),
        ];
        if let Some((activations, logits)) = self.activations.map(|activations| activations.bytes(&self.step)) {
            shares.extend([share("activations", activations, false), share("logits", logits, false)]);
        }
        let gathered = if self.step.tokens() >= state.gathers_from { state.gathered } else { 0 };
        shares.push(share("buffers", state.buffers.saturating_add(gathered), false));
        shares
    }

    pub fn peak(&self) -> u64 {
        self.shares().iter().fold(0, |sum, share| sum.saturating_add(share.bytes))
    }

    /// What the step needs even if the estimate is too high, attention is fused and no buffer outlives its use.
    pub fn least(&self) -> u64 {
        let (kept, logits) = self.activations.map_or((0, 0), |known| known.without_scores().bytes(&self.step));
        // Gradients grow as activations are freed, so only the larger is sure to be there.
        let passing = (kept.saturating_add(logits).max(self.state.gradients) as f64 * SURE) as u64;
        let optimizer = if self.step.given.slots { self.state.optimizer } else { 0 };
        (self.weights() + optimizer).saturating_add(passing)
    }

    /// [`Self::least`], resting on nothing that the user did not say. The default batch is already the smallest.
    pub fn certain(&self) -> u64 {
        match self.step.given {
            given if !given.training && (self.step.trains || !given.sequence) => self.weights(),
            given if !given.sequence => self.with(|step| step.sequence = SHORTEST_SEQUENCE.min(step.sequence)).least(),
            _ => self.least(),
        }
    }

    /// The same model in another step.
    pub fn with(&self, change: impl FnOnce(&mut Step)) -> Self {
        let mut changed = self.clone();
        change(&mut changed.step);
        changed
    }
}
