//! The estimate for the peak of a training step on the fullest device.

use super::Share;
use super::activations::Activations;
use super::state::State;
use super::step::Step;
use crate::model::Variable;
use crate::place::Placing;
use crate::placement::{Partitioned, Placement};
use crate::run::{Companion, Run};

/// Everything that the peak depends on. Changing a field shows what that change would save.
#[derive(Clone, Debug)]
pub(super) struct Memory {
    pub step: Step,
    pub state: State,
    /// `None` for a model whose activations cannot be estimated.
    pub activations: Option<Activations>,
    pub devices: u64,
    /// The bytes of one device, if an accelerator is named.
    pub capacity: Option<u64>,
    /// Whether it runs on GPUs, or may.
    pub is_on_gpu: bool,
}

impl Memory {
    pub fn of(placement: &Placement, run: &Run, placings: &[Placing]) -> Self {
        let (step, accelerator) = (Step::settle(placement, run), run.accelerator.as_ref());
        let mut state = State::of(placement, &step);
        let devices = placement.mesh.devices();
        let placed = |bytes: u64| match placement.partitioned {
            _ if step.offload_parameters => 0,
            Partitioned::Parameters => bytes / devices,
            _ => bytes,
        };
        let others = run.step.companions.iter().map(|companion| match *companion {
            // FSDP widens only what it trains.
            Companion::Copy if placement.partitioned == Partitioned::Parameters => {
                let narrow = |variable: &Variable| variable.bytes().min(step.compute_dtype.bytes(variable.elements()));
                placed(placement.model.variables.iter().map(narrow).sum())
            }
            Companion::Copy => placement.weights(0),
            Companion::Sized(bytes) => placed(bytes),
            Companion::Run(index) => {
                placings.get(index).and_then(|it| it.placement.as_ref()).map_or(0, |it| it.weights(0))
            }
        });
        state.others = others.fold(0, u64::saturating_add);
        Self {
            state,
            activations: Activations::of(placement, &step),
            step,
            devices,
            capacity: accelerator.map(|accelerator| accelerator.usable),
            is_on_gpu: accelerator.is_none_or(|accelerator| accelerator.is_gpu),
        }
    }

    pub fn weights(&self) -> u64 {
        self.state.base + self.state.adapters
    }

    /// The weights of all models, with their scales.
    pub fn resident(&self) -> u64 {
        (self.weights() + self.state.storage.scales).saturating_add(self.state.others)
    }

    /// Bytes of activations and of logits.
    pub fn passing(&self) -> Option<(u64, u64)> {
        let taken = self.resident().saturating_add(self.state.storage.widened);
        let free = self.capacity.map_or(u64::MAX, |capacity| capacity.saturating_sub(taken));
        self.activations.map(|activations| activations.bytes(&self.step, free))
    }

    pub fn cache(&self) -> u64 {
        self.activations.map_or(0, |activations| activations.cache(&self.step))
    }

    pub fn shares(&self) -> Vec<Share> {
        let (state, share) = (&self.state, |name, bytes, exact| Share { name, bytes, exact });
        let mut shares = vec![share("base", state.base, true), share("adapters", state.adapters, true)];
        let rare = [share("scales", state.storage.scales, true), share("others", state.others, true)];
        shares.extend(rare.into_iter().filter(|share| share.bytes > 0));
        shares.push(share("gradients", state.gradients, true));
        shares.push(share("optimizer", state.optimizer, self.step.given.slots));
        if let Some((activations, logits)) = self.passing() {
            shares.extend([share("activations", activations, false), share("logits", logits, false)]);
        }
        shares.extend(Some(share("cache", self.cache(), false)).filter(|share| share.bytes > 0));
        let gathered = if self.step.tokens() >= state.gathers_from { state.gathered } else { 0 };
        shares.push(share("buffers", state.buffers.saturating_add(gathered), false));
        shares
    }

    pub fn peak(&self) -> u64 {
        self.shares().iter().fold(0, |sum, share| sum.saturating_add(share.bytes))
    }

    /// The same model in another step.
    pub fn with(&self, change: impl FnOnce(&mut Step)) -> Self {
        let mut changed = self.clone();
        change(&mut changed.step);
        changed
    }
}
