//! # tight-memory
//!
//! The accelerator's memory lies within the range that a training step may need.
//!
//! The bottom of the range is what no kernel can avoid. The top has sequences as long as their limit,
//! and room for the estimate's error and the runtime. The finding says what lies between them.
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
        let between = format!("between the two lie {}", shortage.range.explain(3));
        findings.report(shortage.advise(finding.help(between)));
    }
}
