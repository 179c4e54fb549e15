//! # batch-mismatch
//!
//! The batch size does not suit the devices that share the batch.
//!
//! Keras splits each batch over the mesh's batch axis, so its size must be a multiple of that axis.
//! JAX's error speaks only of shapes. On a 2x4 mesh this fails:
//!
//! ```python
//! model.fit(data, batch_size=3)
//! ```
//!
//! and this works:
//!
//! ```python
//! model.fit(data, batch_size=4)
//! ```
//!
//! The last batch of an epoch must divide too; its size depends on the data, and is not checked.
//! Under DeepSpeed, the code means that `train_batch_size` is not the micro-batch times the
//! accumulation steps times the devices, or that the config and the `TrainingArguments` disagree.

use crate::finding::{Code, Finding, Fix, Safety};
use crate::placement::Placement;
use crate::setup::{Found, Setup};
use crate::words;

/// Checks the batch sizes that the script feeds to the model, or the one that the options give instead.
pub(crate) fn check(placement: &Placement, sizes: impl Iterator<Item = Found<u64>>, setup: &mut Setup) {
    let pieces = placement.mesh.extent(&placement.batch_axes);
    let sizes: Vec<_> = match setup.options.batch_size {
        Some(size) => vec![(size, None)],
        None => sizes.take(100).map(|size| (size.value, Some(size.span))).collect(),
    };
    for (size, span) in sizes {
        if size.is_multiple_of(pieces) {
            if pieces > 1 && span.is_some() {
                setup.skip(format!("the last batch of an epoch, whose size must be a multiple of {pieces} too"), span);
            }
            continue;
        }
        let axes = words::list(placement.batch_axes.iter().map(words::code), "and");
        let larger = size.checked_next_multiple_of(pieces).unwrap_or(pieces);
        let finding = Finding::error(Code::BATCH_MISMATCH, format!("a batch of {size} cannot be split over the {pieces} devices of the batch axis {axes}"))
            .at(span)
            .raises(format!("IndivisibleError: Sharding … implies that array axis 0 is partitioned {pieces} times, but the dimension size is {size}"))
            .help(format!("use a multiple of {pieces}, such as {larger}"));
        let literal = span.filter(|span| setup.text(*span) == size.to_string());
        setup.report(
            finding.propose(literal.map(|span| {
                Fix::replace(format!("use a batch of {larger}"), Safety::Unsafe, span, larger.to_string())
            })),
        );
    }
}
