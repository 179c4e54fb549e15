//! # empty-shard
//!
//! FSDP2 leaves some devices with no rows of a variable.
//!
//! FSDP2 cuts every parameter by rows, in chunks of `ceil(rows / devices)`. A LoRA `A` factor has as
//! many rows as the rank, so on 16 devices this leaves half of them with none:
//!
//! ```python
//! LoraConfig(r=8)
//! ```
//!
//! Training is still correct, so this is a note. Each chunk is padded to the first one's size, and code that saves or
//! inspects one device's part sees tensors of shape `[0, n]`. A rank that is a multiple of the device count avoids it:
//!
//! ```python
//! LoraConfig(r=16)
//! ```

use crate::checks::Findings;
use crate::finding::{Code, Finding};
use crate::placement::{Placement, fold};
use crate::source::Span;
use crate::words;

pub(crate) const CODE: Code = Code("empty-shard");

pub(crate) fn check(placement: &Placement, span: Span, findings: &mut Findings) {
    let with_empty = placement.iter().filter_map(|(variable, placed)| {
        let (rows, pieces) = (*variable.shape.first().filter(|rows| **rows > 0)?, placed.layout.split(0).pieces);
        let filled = rows.div_ceil(rows.div_ceil(pieces));
        (filled < pieces).then_some((variable, rows, pieces - filled, pieces))
    });
    let all: Vec<_> = with_empty.collect();
    let Some((variable, rows, empty, pieces)) = all.iter().min_by_key(|(_, rows, ..)| *rows) else { return };
    let paths: Vec<&str> = all.iter().map(|(variable, ..)| variable.path.as_str()).collect();
    let message = format!(
        "{empty} of {pieces} devices hold no part of {}, which has {} ({})",
        words::code(fold::template(&variable.path)),
        words::count(*rows, "row"),
        fold::count_in_blocks(&paths),
    );
    findings.report(Finding::note(CODE, message).at(span).about(paths));
}
