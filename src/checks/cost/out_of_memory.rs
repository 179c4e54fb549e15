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
//! The finding names the cheapest change that would fit: a plan that spreads the weights, a smaller
//! batch with accumulation, checkpointing, a narrower dtype.
//!
//! ```text
//! shardlens check --model gemma_2b_en --lora-rank 8 --accelerator L4 --dtype bfloat16
//! ```
//!
//! It is an error only when it is certain: when the step overflows the whole device even with
//! fused attention and a quarter off the estimated parts, whatever values you left unsaid.
//! Otherwise it is a warning, which `--batch-size` and `--sequence-length` may settle.

use crate::cost::{Accelerator, Fit, Share, Step};
use crate::finding::{Code, Finding, Severity};
use crate::words;

/// A step that leaves its accelerator little room, or none.
pub(crate) struct Shortage<'a> {
    pub accelerator: &'a Accelerator,
    pub fit: &'a Fit,
    pub step: &'a Step,
    pub shares: &'a [Share],
}

impl Shortage<'_> {
    /// "about 21 GiB on each device, of the 15.48 GiB that …".
    pub fn need(&self) -> String {
        let Accelerator { label, nominal, usable, .. } = self.accelerator;
        let peak = self.shares.iter().fold(0, |sum: u64, share| sum.saturating_add(share.bytes));
        let (peak, limit) = (words::bytes(peak), words::bytes(self.fit.limit));
        let room = match self.fit.limit {
            limit_bytes if limit_bytes < *usable => format!("JAX takes {limit} of one {label}"),
            limit_bytes if limit_bytes < *nominal => format!("one {label} has {limit} usable"),
            _ => format!("one {label} device has {limit}"),
        };
        let Step { batch, sequence, .. } = self.step;
        format!("a batch of {batch} with {} needs about {peak} a device, and {room}", words::count(*sequence, "token"))
    }

    /// Adds where the memory goes, and what to do.
    pub fn advise(&self, finding: Finding) -> Finding {
        let mut shares: Vec<_> = self.shares.iter().filter(|share| share.bytes > 0).collect();
        shares.sort_by_key(|share| std::cmp::Reverse(share.bytes));
        let largest = shares.iter().take(3).map(|share| {
            let name = if share.name == "base" { "weights" } else { share.name };
            format!("{name} ({}{})", if share.exact { "" } else { "about " }, words::bytes(share.bytes))
        });
        finding.help(format!("most of it is {}", words::list(largest, "and"))).help(match &self.fit.remedy {
            Some(remedy) => format!("to make it fit, {remedy}"),
            None => "it needs more or larger devices: `shardlens suggest` says how many".to_owned(),
        })
    }
}

pub(crate) fn finding(shortage: &Shortage, is_certain: bool) -> Finding {
    let (severity, verdict) =
        if is_certain { (Severity::Error, "does not") } else { (Severity::Warning, "is unlikely to") };
    let message = format!("the training step {verdict} fit: {}", shortage.need());
    shortage.advise(Finding::new(severity, Code::OUT_OF_MEMORY, message))
}
