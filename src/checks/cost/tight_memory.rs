//! # tight-memory
//!
//! A training step may or may not fit in the accelerator's memory.
//!
//! shardlens estimates memory as a range, and the device's memory falls inside it. The low end is what the step needs
//! with the most frugal kernels. The high end assumes that every sequence has the maximum length, and adds a margin for
//! estimation error and for the runtime. The finding lists what makes up the difference.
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
        let finding = Finding::warning(CODE, format!("the step may not fit: {}", shortage.need()));
        let between = format!("the gap between the low and the high estimate comes from {}", shortage.range.explain(3));
        findings.report(shortage.advise(finding.help(between)));
    }
}
