//! # unmet-expectation
//!
//! A code block in documentation is marked as meant to give a finding, and does not give it.
//!
//! A page that shows a mistake goes stale when the example is edited, or when a library starts to
//! accept it. Readers are then warned of something that no longer happens. This marker expects a
//! rank error that Keras raises only before 3.14:
//!
//! ```text
//! <!-- shardlens: --model gemma_7b_en --devices 8 --expect rank-mismatch -->
//! ```
//!
//! Pin the version that the page is about, or else mend the example or drop `--expect`:
//!
//! ```text
//! <!-- shardlens: --model gemma_7b_en --devices 8 --pin keras==3.13.2 --expect rank-mismatch -->
//! ```

use crate::finding::{Code, Finding};
use crate::words;

const CODE: Code = Code("unmet-expectation");

/// An error if none of `findings` has the code that the marker expects.
pub(crate) fn check(expected: &str, findings: &[Finding]) -> Option<Finding> {
    if findings.iter().any(|finding| finding.code.0 == expected) {
        return None;
    }
    let mut codes: Vec<_> = findings.iter().map(|finding| words::code(finding.code)).collect();
    codes.sort();
    codes.dedup();
    let actual = if codes.is_empty() { "no finding".to_owned() } else { words::list(codes, "and") };
    let message = format!("this block is meant to give {}, but gives {actual}", words::code(expected));
    Some(
        Finding::error(CODE, message)
            .help("correct the example, pin the version that it is about, or take the code out of `--expect`"),
    )
}
