//! How a step compares with an accelerator's memory.

use super::accelerator::Accelerator;
use super::memory::Memory;
use super::step::{Runtime, positions};
use super::{Fit, Verdict, remedy};
use crate::input::Span;
use crate::placement::Placement;
use crate::setup::{Origin, Setup};

/// The variable that sets how much of a GPU JAX takes.
pub(crate) const MEMORY_FRACTION: &str = "XLA_PYTHON_CLIENT_MEM_FRACTION";
const DEFAULT_FRACTION: f64 = 0.75;

/// A step fits when it leaves this much room for the estimate's error and the runtime's own needs.
const COMFORTABLE: f64 = 0.85;

/// No search for the largest batch or sequence goes past this.
const LARGEST: u64 = 1 << 20;

/// The bytes of one device that the step can have.
pub(super) fn limit(accelerator: &Accelerator, memory: &Memory, setup: &mut Setup) -> u64 {
    if !accelerator.is_gpu || memory.step.runtime != Runtime::Xla {
        return accelerator.usable;
    }
    let name = MEMORY_FRACTION;
    let option = setup.options.values.iter().rfind(|(given, _)| given == name).and_then(|(_, text)| fraction(text));
    let given = option.map(|value| (value, Origin::Option)).or_else(|| fraction_in_text(setup));
    let (value, origin) = given.unwrap_or((DEFAULT_FRACTION, Origin::Default));
    setup.assume(name, value, origin);
    (accelerator.usable as f64 * value) as u64
}

/// The number that `text` starts with, after whatever closes a name and assigns to it.
fn fraction(text: &str) -> Option<f64> {
    let text = text.trim_start_matches(['"', '\'', ']', '=', ',', ':', ' ']);
    let number = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    number.parse().ok().filter(|value| *value > 0.0 && *value <= 1.0)
}

/// The last line that sets the fraction, whether in Python, a magic or a shell.
fn fraction_in_text(setup: &Setup) -> Option<(f64, Origin)> {
    let name = MEMORY_FRACTION;
    (0..).zip(setup.sources).find_map(|(file, source)| {
        let settings = source.text.rmatch_indices(name).filter_map(|(start, _)| {
            let value = fraction(&source.text[start + name.len()..])?;
            Some((value, Span::new(file, start..start + name.len())))
        });
        let is_comment = |span: Span| setup.text(source.lines(span)).trim_start().starts_with('#');
        settings.take(100).find(|(_, span)| !is_comment(*span)).map(|(value, span)| (value, Origin::Text(span)))
    })
}

pub(super) fn is_comfortable(memory: &Memory, limit: u64) -> bool {
    memory.peak() as f64 <= limit as f64 * COMFORTABLE
}

pub(super) fn verdict(memory: &Memory, limit: u64) -> Verdict {
    match memory.activations {
        _ if memory.least() > limit => Verdict::OutOfMemory,
        None => Verdict::Unknown,
        Some(_) if is_comfortable(memory, limit) => Verdict::Fits,
        // As far over the limit as a comfortable step is under it.
        Some(_) if memory.peak() as f64 * COMFORTABLE > limit as f64 => Verdict::OutOfMemory,
        Some(_) => Verdict::Tight,
    }
}

pub(super) fn judge(placement: &Placement, memory: &Memory, accelerator: &Accelerator, limit: u64) -> Fit {
    let verdict = verdict(memory, limit);
    let is_short = matches!(verdict, Verdict::Tight | Verdict::OutOfMemory);
    Fit {
        accelerator: accelerator.label.clone(),
        limit,
        verdict,
        largest_batch: largest_batch(memory, limit),
        longest_sequence: longest_sequence(placement, memory, limit),
        remedy: is_short.then(|| remedy::cheapest(placement, memory, accelerator, limit)).flatten(),
    }
}

/// The largest batch that fits, at the step's sequence length.
pub(super) fn largest_batch(memory: &Memory, limit: u64) -> Option<u64> {
    let unit = memory.step.batch_unit();
    memory.activations?;
    largest(LARGEST, |n| is_comfortable(&memory.with(|step| step.batch = n * unit), limit)).map(|n| n * unit)
}

/// The longest sequence that fits, at the step's batch size.
pub(super) fn longest_sequence(placement: &Placement, memory: &Memory, limit: u64) -> Option<u64> {
    memory.activations?;
    let most = positions(&placement.model).unwrap_or(LARGEST);
    largest(most, |n| is_comfortable(&memory.with(|step| step.sequence = n), limit))
}

/// The largest number from 1 to `most` that passes a test which all smaller numbers pass too.
fn largest(most: u64, passes: impl Fn(u64) -> bool) -> Option<u64> {
    let (mut good, mut bad) = (0, most + 1);
    while bad - good > 1 {
        let middle = good + (bad - good) / 2;
        *(if passes(middle) { &mut good } else { &mut bad }) = middle;
    }
    (good > 0).then_some(good)
}
