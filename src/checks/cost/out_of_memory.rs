//! # out-of-memory
//!
//! A training step needs more memory than one device of the named accelerator has.
//!
//! Weights are only the start. Gradients and optimizer state triple every trained weight,
//! activations grow with the batch and the sequence, and so do the logits, which for a vocabulary
//! of 256,000 take about 2 GiB for each thousand tokens.
//!
//! ```text
//! shardlens check --model gemma_7b_en --lora-rank 8 --accelerator T4
//! ```
//!
//! The finding names the cheapest change that would fit, and what to write for it: a plan that spreads
//! the weights, a smaller batch with accumulation, checkpointing, a narrower dtype.
//!
//! ```text
//! shardlens check --model gemma_2b_en --lora-rank 8 --accelerator L4 --dtype bfloat16
//! ```
//!
//! shardlens estimates memory as a range, and reports this error only when even the low end does not fit. The low end
//! is what the step needs with the most frugal kernels, whatever the settings that you did not give. If it fits the GPU
//! but not the share of it that JAX reserves, the finding is a warning.

use crate::basis::Aspects;
use crate::checks::{Analysis, Findings};
use crate::cost::{Fit, Range, Share, Step, Verdict};
use crate::finding::{Code, Finding, Fix, Severity};
use crate::run::Accelerator;
use crate::words;

/// A step that leaves its accelerator little room, or none.
pub(crate) struct Shortage<'a> {
    pub accelerator: &'a Accelerator,
    pub fit: &'a Fit,
    pub step: &'a Step,
    pub shares: &'a [Share],
    pub range: &'a Range,
    /// The remedy, where the run has a recipe to write it into.
    fix: Option<Fix>,
}

impl<'a> Shortage<'a> {
    pub fn of(analysis: &Analysis<'a>) -> Option<Self> {
        let (cost, accelerator) = (analysis.cost?, analysis.run.accelerator.as_ref()?);
        let (fit, step) = (cost.fit.as_ref()?, &cost.step);
        let fix = crate::checks::recipe::fix(&fit.keys, analysis);
        Some(Self { accelerator, fit, step, shares: &cost.shares, range: &cost.range, fix })
    }

    /// "a batch of 4 with 512 tokens needs 17 GiB to 21 GiB a device, and …".
    pub fn need(&self) -> String {
        let Accelerator { label, nominal, usable, .. } = self.accelerator;
        let (range, limit) = (self.range, words::bytes(self.fit.limit));
        let room = match self.fit.limit {
            limit_bytes if limit_bytes < *usable => format!("JAX reserves only {limit} of one {label}"),
            limit_bytes if limit_bytes < *nominal => format!("one {label} has {limit} usable"),
            _ => format!("one {label} device has {limit}"),
        };
        let Step { batch, sequence, .. } = self.step;
        let bound = if self.step.is_ceiling() { "up to " } else { "" };
        format!(
            "a batch of {batch} with {bound}{} needs {range} per device, and {room}",
            words::count(*sequence, "token")
        )
    }

    /// Adds where the memory goes, and what to do.
    pub fn advise(&self, finding: Finding) -> Finding {
        let mut shares: Vec<_> = self.shares.iter().filter(|share| share.bytes > 0).collect();
        shares.sort_by_key(|share| std::cmp::Reverse(share.bytes));
        let largest = shares.iter().take(3).map(|share| {
            let name = match share.name {
                "base" => "weights",
                "cache" => "the KV cache",
                "others" => "other models",
                name => name,
            };
            format!("{name} ({}{})", if share.exact { "" } else { "about " }, words::bytes(share.bytes))
        });
        let finding = finding.propose(self.fix.clone());
        finding.help(format!("most of the memory goes to {}", words::list(largest, "and"))).help(
            match &self.fit.remedy {
                Some(remedy) => format!("to make it fit, {remedy}"),
                None => "use more or larger devices; `shardlens suggest` says how many".to_owned(),
            },
        )
    }
}

/// Says what keeps the estimate from being judged at all.
pub(super) fn reservations(analysis: &Analysis, findings: &mut Findings) {
    let Some((placement, shortage)) = analysis.placement().zip(Shortage::of(analysis)) else { return };
    // What a plan fails to place counts whole, which says nothing of the mended plan.
    let refusals = [Code::SYNTAX_ERROR, Code::INVALID_LAYOUT, Code::INVALID_CALL, Code::MIXED_PLACEMENT];
    if placement.placed.iter().any(|placed| placed.fault.is_some()) || findings.has_error(&refusals) {
        analysis.doubt(Aspects::PLACEMENT, "whether the step fits, since the plan has errors", None);
    } else if shortage.step.trains && placement.model.trainable_parameters() == 0 {
        analysis.doubt(
            Aspects::MEMORY,
            "whether the training step fits, since shardlens found no trainable parameters",
            None,
        );
    } else if shortage.fit.verdict == Verdict::Unknown {
        analysis.doubt(
            Aspects::MEMORY,
            "whether the activations fit, since shardlens estimates them only for transformer models",
            None,
        );
    }
}

pub(super) fn of_step(analysis: &Analysis, findings: &mut Findings) {
    let Some((cost, shortage)) = analysis.cost.zip(Shortage::of(analysis)) else { return };
    if shortage.fit.verdict != Verdict::OutOfMemory {
        return;
    }
    // JAX's share of a GPU may be raised where we cannot see it.
    let (severity, verdict) = match cost.range.low > shortage.accelerator.usable {
        true => (Severity::Error, "does not"),
        false => (Severity::Warning, "is unlikely to"),
    };
    let subject = if shortage.step.trains { "the training step" } else { "the model" };
    let message = format!("{subject} {verdict} fit: {}", shortage.need());
    findings.report(shortage.advise(Finding::new(severity, Code::OUT_OF_MEMORY, message)));
}

/// Weights that overflow the device do so whatever the step is.
pub(super) fn of_weights(analysis: &Analysis, findings: &mut Findings) {
    let Some((cost, Shortage { accelerator, .. })) = analysis.cost.zip(Shortage::of(analysis)) else { return };
    if cost.resident > accelerator.usable && !findings.has_error(&[Code::OUT_OF_MEMORY]) {
        let (weights, usable) = (words::bytes(cost.resident), words::bytes(accelerator.usable));
        let message =
            format!("the weights alone take {weights} per device, and one {} has {usable}", accelerator.label);
        let help = "use more or larger devices, or smaller weights; `shardlens suggest` says how many devices";
        findings.report(Finding::error(Code::OUT_OF_MEMORY, message).help(help));
    }
}
