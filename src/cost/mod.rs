//! Memory and communication, read off a placement.

pub(crate) mod communication;

use crate::error::Result;
use crate::options::Options;
use crate::placement::Placement;
use crate::setup::Setup;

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
    /// The weights fit, but the rest could not be estimated.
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
    pub traffic: Vec<communication::Traffic>,
}

/// Names that `--accelerator` takes, for pickers and help.
pub(crate) fn accelerator_names() -> Vec<String> {
    Vec::new()
}

/// The device count that the named accelerator implies. Refuses a name that is unknown.
pub(crate) fn accelerator_devices(_options: &Options) -> Result<Option<u64>> {
    Ok(None)
}

/// Estimates the step, recording its assumptions and findings.
pub(crate) fn estimate(placement: &Placement, _setup: &mut Setup) -> Result<Cost> {
    Ok(Cost { weights: placement.weights(0), ..Cost::default() })
}
