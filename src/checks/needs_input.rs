//! # needs-input
//!
//! shardlens needs a value that your files do not give.
//!
//! shardlens evaluates your Python but never runs it, so it cannot see environment variables, files, or what a library
//! call returns. Where such a value decides a rule, a mesh, the model or the LoRA rank, it asks instead of guessing,
//! because it never passes a plan that it could not read in full.
//!
//! ```python
//! model.backbone.enable_lora(rank=int(os.environ["RANK"]))
//! ```
//!
//! Give the value as an option (`--lora-rank 8`, `--mesh batch=1,model=8`, `--model NAME`, or `--value RANK=8` for an
//! environment variable or argument), or write it into the script.
//!
//! You also get this finding when you give a model, and shardlens finds nothing to check in the other files.

use super::{Analysis, Findings};
use crate::finding::{Code, Finding};
#[cfg(feature = "web")]
use crate::help::Help;

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    for gap in analysis.gaps().iter().filter(|gap| gap.is_needed) {
        let finding = Finding { help: gap.help.clone(), ..Finding::error(Code::NEEDS_INPUT, &gap.what) };
        findings.report(finding.at(gap.span).see(gap.source, "the unknown value comes from here"));
    }
}

/// Something is absent altogether; `remedy` says how to supply it.
#[cfg(feature = "web")]
pub(crate) fn missing(message: impl Into<String>, remedy: impl Into<Help>) -> Finding {
    Finding::error(Code::NEEDS_INPUT, message).help(remedy)
}
