//! What a run showed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Method;
use super::precision::Precision;
use crate::cost::communication::Collective;
use crate::words::code;

/// A tensor of the sharded run, held against the unsharded one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Compared {
    /// The path of a module or a parameter.
    pub layer: String,
    pub kind: Kind,
    pub shape: [usize; 2],
    /// On device 0.
    pub shard_shape: [usize; 2],
    /// The largest difference on any device, as a share of the largest value. It is infinite for another shape.
    pub error: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Output,
    Gradient,
    InputGradient,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["output", "gradient", "input gradient"][self as usize]
    }
}

/// All that one module's collectives of one kind send in a pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sent {
    pub layer: String,
    pub collective: Collective,
    pub axis: String,
    /// What is moved: `x`, `y`, `dx`, `dy`, `weight` or `d_weight`.
    pub tensor: String,
    pub backward: bool,
    /// By the busiest device.
    pub bytes: u64,
}

/// The loss before each optimizer step, and what the steps did to copies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Curves {
    pub sharded: Vec<f32>,
    pub unsharded: Vec<f32>,
    /// Each trained parameter that several devices hold, with the largest difference between its copies at the end,
    /// as a share of its largest value.
    pub copies: Vec<(String, f32)>,
}

/// Copies that get the same gradients stay equal to the last bit.
const DRIFT: f32 = 1e-5;
/// An optimizer lets a difference grow from step to step, so the loss gets at least this much room.
const LOSS_TOLERANCE: f32 = 1e-3;

impl Curves {
    /// The parameters whose copies have come apart, the farthest first.
    pub fn drifted(&self) -> Vec<&(String, f32)> {
        let mut drifted: Vec<_> = self.copies.iter().filter(|(_, drift)| *drift > DRIFT).collect();
        drifted.sort_by(|a, b| b.1.total_cmp(&a.1));
        drifted
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub method: Method,
    pub precision: Precision,
    pub tolerance: f32,
    /// The module at which the framework would raise, with the error.
    pub raised: Option<(String, String)>,
    /// Of the first step: outputs in the order of the forward pass, then gradients in that of the backward one.
    pub tensors: Vec<Compared>,
    /// Of the first step.
    pub collectives: Vec<Sent>,
    /// Empty for a block, which is not trained.
    pub curves: Curves,
    /// What the sharded passes took, and two for each multiplication of the unsharded ones.
    pub time: Duration,
    pub operations: f64,
}

fn share(error: f32) -> String {
    if error < 0.01 { format!("{error:.1e}") } else { format!("{:.0}%", error * 100.0) }
}

impl Outcome {
    pub fn first_difference(&self) -> Option<&Compared> {
        self.tensors.iter().find(|tensor| tensor.error > self.tolerance)
    }

    pub fn worst_error(&self) -> f32 {
        self.tensors.iter().map(|tensor| tensor.error).fold(0.0, f32::max)
    }

    /// What went wrong, the cause first, as whole sentences. There are none for a run that passed.
    pub fn faults(&self) -> Vec<String> {
        let raised = self.raised.iter().map(|(layer, error)| format!("The run fails in {}: {error}.", code(layer)));
        let differs = self.first_difference().map(|tensor| {
            let subject =
                format!("The first tensor that differs is the {} of {}", tensor.kind.name(), code(&tensor.layer));
            let ([_, whole], [_, held]) = (tensor.shape, tensor.shard_shape);
            match tensor.kind {
                Kind::Output if held != whole => format!("{subject}: a device has {held} of its {whole} columns."),
                _ if tensor.error.is_finite() => {
                    format!("{subject}: it is off by {} of its largest value.", share(tensor.error))
                }
                _ => format!("{subject}: it is not finite."),
            }
        });
        let Curves { sharded, unsharded, .. } = &self.curves;
        let is_close =
            |ours: f32, theirs: f32| (ours - theirs).abs() <= self.tolerance.max(LOSS_TOLERANCE) * unsharded[0];
        let parted = (1..).zip(sharded.iter().zip(unsharded)).find(|(_, (ours, theirs))| !is_close(**ours, **theirs));
        let parted = parted.map(|(step, (ours, theirs))| {
            format!("At step {step} the loss is {ours:.4}, and that of the unsharded model is {theirs:.4}.")
        });
        let drifted = self.curves.drifted().first().map(|(path, drift)| {
            let steps = sharded.len();
            format!(
                "After {steps} steps, the copies of {} have drifted apart by {} of its largest value.",
                code(path),
                share(*drift)
            )
        });
        raised.chain(differs).chain(parted).chain(drifted).collect()
    }
}
