//! # batch-mismatch
//!
//! The batch cannot be divided evenly among the devices, or two settings disagree about its size.
//!
//! Keras splits each batch over the mesh's batch axis, so its size must be a multiple of that axis's size. JAX's error
//! mentions only shapes. On a 2x4 mesh this fails:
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
//! The size of an epoch's last batch must be such a multiple too, which is checked only if the script shows how many
//! examples there are. From KerasHub 0.29.1, so must the number of prompts given to `generate`. Under DeepSpeed, this
//! finding means that `train_batch_size` is not the micro-batch times the accumulation steps times the devices, or that
//! the config and the `TrainingArguments` disagree.
//!
//! TRL's GRPO and RLOO make `num_generations` completions for each prompt, so the total batch, over all devices and
//! accumulation steps, must be a multiple of that number. If shardlens had to assume the number of devices, this is a
//! warning.

use super::faults::qualified;
use super::keras;
use crate::basis::Found;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding, Fix, Safety};
use crate::run::Voice;
use crate::run::layouts::{Batch, Samples};
use crate::words;

/// Checks the batches that the script feeds to the model, or the size that the options give instead.
pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Some((keras, placement)) = keras(analysis).zip(analysis.placement()) else { return };
    let Some(batches) = &keras.batches else { return };
    let mut report = |finding| findings.report(qualified(finding, keras.caveat));
    let option = analysis.run.step.batch_size.by(Voice::Option);
    let feeders = if option.is_absent() { keras.feeders.max(1) } else { 1 };
    let pieces = (placement.mesh.extent(&placement.batch_axes) / feeders).max(1);
    let whose = if feeders > 1 { "that each host has along" } else { "of" };
    let refused = |batch: String, size: u64| {
        let axes = words::list(placement.batch_axes.iter().map(words::code), "and");
        Finding::error(
            Code::BATCH_MISMATCH,
            format!("{batch} cannot be split over the {pieces} devices {whose} the batch axis {axes}"),
        )
        .raises(errors::INDIVISIBLE.with(&[&"…", &0, &pieces, &size]))
    };
    let larger = |size: u64| size.checked_next_multiple_of(pieces).unwrap_or(pieces);
    let asked = |size: u64| {
        refused(format!("a batch of {size}"), size)
            .help(format!("use a multiple of {pieces}, such as {}", larger(size)))
    };
    if let Some(size) = option.value() {
        return (!size.is_multiple_of(pieces)).then(|| asked(*size)).into_iter().for_each(report);
    }
    let mut is_refused = false;
    for (index, batch) in batches.iter().enumerate().take(100) {
        match *batch {
            Batch::Asked(Found { value: size, span }) if !size.is_multiple_of(pieces) => {
                let fix = (analysis.text(span) == size.to_string()).then(|| {
                    let size = larger(size).to_string();
                    Fix::replace(format!("use a batch of {size}"), Safety::Unsafe, span, size)
                });
                report(asked(size).at(span).propose(fix));
                is_refused = true;
            }
            Batch::Asked(Found { span, .. }) => {
                if pieces > 1 && !matches!(batches.get(index + 1), Some(Batch::Samples(..))) {
                    let what = format!("the size of an epoch's last batch, which must also be a multiple of {pieces}");
                    analysis.note(what, Some(span));
                }
            }
            // Another batch size leaves another remainder, so one finding at a time.
            Batch::Samples(kind, Found { value: size, span }) if !size.is_multiple_of(pieces) && !is_refused => {
                let (batch, help) = describe(kind, size, pieces);
                report(refused(batch, size).at(span).help(help));
            }
            Batch::Samples(..) => {}
        }
    }
}

/// A batch whose size the script does not write down, and how to make that a multiple of `pieces`.
fn describe(kind: Samples, size: u64, pieces: u64) -> (String, String) {
    let examples = words::count(size, "example");
    match kind {
        Samples::All => (format!("a batch of {examples}"), format!("give this call a multiple of {pieces} examples")),
        Samples::Prompts => (
            format!("a batch of {}", words::count(size, "prompt")),
            format!("give `generate` a multiple of {pieces} prompts, repeating one if you need to"),
        ),
        Samples::Default => {
            (format!("the default batch of {examples}"), format!("pass a `batch_size` that is a multiple of {pieces}"))
        }
        Samples::Last => (
            format!("the last batch has {examples}, which"),
            format!("drop or add examples so that their number is a multiple of {pieces}"),
        ),
    }
}
