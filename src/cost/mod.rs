//! Memory and communication, read off a placement.

mod accelerator;
mod activations;
pub(crate) mod communication;
mod fit;
mod memory;
mod optimizer;
mod remedy;
mod state;
mod step;
mod widths;

pub(crate) use accelerator::Accelerator;
pub(crate) use fit::MEMORY_FRACTION;
use memory::Memory;
pub(crate) use step::Step;

use crate::checks::cost::{device_mismatch, out_of_memory, tight_memory, wasteful_layout};
use crate::error::Result;
use crate::finding::Code;
use crate::options::Options;
use crate::placement::Placement;
use crate::setup::{Origin, Setup, Trained};

/// One kind of memory on the fullest device.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Share {
    /// Its key in JSON: `base`, `adapters`, `gradients`, `optimizer`, `activations`, `logits`, `buffers`.
    pub name: &'static str,
    pub bytes: u64,
    /// Counted from shapes, not estimated.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Fits,
    Tight,
    OutOfMemory,
    /// The weights fit but the rest could not be estimated, or the plan itself fails.
    Unknown,
}

/// How the step compares with a named accelerator.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fit {
    pub accelerator: String,
    /// Usable bytes on one device.
    pub limit: u64,
    pub verdict: Verdict,
    pub largest_batch: Option<u64>,
    pub longest_sequence: Option<u64>,
    /// The cheapest change that would make it fit.
    pub remedy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Cost {
    /// All variables, adapters included: the sum of the `base` and `adapters` shares.
    pub weights: u64,
    /// They add up to the peak of a training step.
    pub shares: Vec<Share>,
    /// Estimated host RAM while loading.
    pub host: Option<u64>,
    pub fit: Option<Fit>,
    /// The tokens of one step on all devices together.
    pub tokens: u64,
    activation_bytes: u64,
}

impl Cost {
    /// The communication of one step of the placement that this is the cost of. It is worked out when asked for,
    /// so that no verdict waits for it.
    pub fn traffic(&self, placement: &Placement) -> Vec<communication::Traffic> {
        communication::step(placement, self.tokens, self.activation_bytes)
    }

    /// The total of its [`Self::traffic`].
    pub fn sent(&self, placement: &Placement) -> u64 {
        communication::sent(placement, self.tokens, self.activation_bytes)
    }

    /// The peak of a training step.
    pub fn peak(&self) -> u64 {
        self.shares.iter().fold(0, |sum, share| sum.saturating_add(share.bytes))
    }
}

/// Names that `--accelerator` takes, for pickers and help.
pub(crate) fn accelerator_names() -> Vec<String> {
    accelerator::NAMES.iter().map(|name| (*name).to_owned()).collect()
}

/// The device count that the named accelerator implies. Refuses a name that is unknown.
pub(crate) fn accelerator_devices(options: &Options) -> Result<Option<u64>> {
    Ok(named_accelerator(options)?.and_then(|accelerator| accelerator.devices))
}

fn named_accelerator(options: &Options) -> Result<Option<Accelerator>> {
    options.accelerator.as_deref().map(Accelerator::parse).transpose()
}

/// Estimates the step, recording its assumptions and findings.
pub(crate) fn estimate(placement: &Placement, setup: &mut Setup) -> Result<Cost> {
    let memory = Memory::of(placement, Step::settle(placement, setup));
    let step = &memory.step;
    let loads_whole = setup.findings.iter().any(|finding| finding.code == Code::LOAD_BEFORE_ZERO);
    let mut cost = Cost {
        weights: memory.weights(),
        shares: memory.shares(),
        host: Some(memory.state.host(placement, step, loads_whole)),
        fit: None,
        tokens: step.tokens(),
        activation_bytes: step.activation_bytes(),
    };
    wasteful_layout::check(placement, step, setup);
    if let Some(accelerator) = named_accelerator(setup.options)? {
        setup.assume("accelerator", setup.options.accelerator.as_deref().unwrap_or_default(), Origin::Option);
        device_mismatch::check(placement, &accelerator, setup);
        cost.fit = Some(compare(placement, &memory, &accelerator, setup));
    }
    Ok(cost)
}

/// Compares the step with the accelerator, and reports a shortage.
fn compare(placement: &Placement, memory: &Memory, accelerator: &Accelerator, setup: &mut Setup) -> Fit {
    let limit = fit::limit(accelerator, memory, setup);
    let fit = fit::judge(placement, memory, accelerator, limit);

    // What a plan fails to place, or was not read, counts whole, which says nothing of the mended plan.
    let unread =
        [Code::NEEDS_INPUT, Code::SYNTAX_ERROR, Code::INVALID_LAYOUT, Code::INVALID_CALL, Code::MIXED_PLACEMENT];
    let has_errors = placement.placed.iter().any(|placed| placed.fault.is_some())
        || setup.findings.iter().any(|finding| finding.is_error() && unread.contains(&finding.code));
    // A model is wholly frozen when its adapter could not be worked out, or reaches nothing.
    let may_need_more = setup.training.trained == Trained::MaybeMore && fit.verdict != Verdict::OutOfMemory;
    if has_errors || may_need_more || placement.model.trainable_parameters() == 0 {
        let reason = match (has_errors, may_need_more) {
            (true, _) => "the plan has errors",
            (_, true) => "more may be trained than is shown",
            _ => "nothing is known to be trained",
        };
        setup.skip(format!("whether the step fits, since {reason}"), None);
        return Fit { verdict: Verdict::Unknown, largest_batch: None, longest_sequence: None, remedy: None, ..fit };
    }

    let shares = memory.shares();
    let shortage = out_of_memory::Shortage { accelerator, fit: &fit, step: &memory.step, shares: &shares };
    match fit.verdict {
        Verdict::Fits => {}
        Verdict::Tight => setup.report(tight_memory::finding(&shortage)),
        // JAX's share of a GPU may be raised where we cannot see it.
        Verdict::OutOfMemory => {
            let least = if setup.training.trained == Trained::MaybeFewer { memory.weights() } else { memory.certain() };
            setup.report(out_of_memory::finding(&shortage, least > accelerator.usable));
        }
        Verdict::Unknown => setup.skip("whether activations fit, which is estimated only for transformers", None),
    }
    fit
}
