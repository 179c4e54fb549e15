//! # tight-memory
//!
//! The estimate for a training step is too near the accelerator's memory to say whether it fits.
//!
//! Activations are estimated, and the runtime needs room of its own, so a step within about 15% of
//! the limit, on either side, may or may not run.
//!
//! ```text
//! shardlens check --model gemma_2b_en --lora-rank 8 --accelerator v3-8 --sequence-length 512
//! ```
//!
//! Try it, or make the change that the finding names:
//!
//! ```text
//! shardlens check --model gemma_2b_en --lora-rank 8 --accelerator v3-8 --sequence-length 128
//! ```

use super::out_of_memory::Shortage;
use crate::checks::{Analysis, Findings};
use crate::cost::Verdict;
use crate::finding::{Code, Finding};

pub(crate) const CODE: Code = Code("tight-memory");

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    if let Some(shortage) = Shortage::of(analysis).filter(|shortage| shortage.fit.verdict == Verdict::Tight) {
        findings.report(shortage.advise(Finding::warning(CODE, format!("memory is tight: {}", shortage.need()))));
    }
}
