//! DeepSpeed's three batch sizes, which must agree with each other and with the trainer's. Reported as `batch-mismatch`.

use super::conflicting_setup;
use crate::basis::Origin;
use crate::checks::torch::edit;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding, Fix, Safety};
use crate::run::torch::DEFAULT_BATCH;
use crate::run::torch::Harness;
use crate::run::torch::Processes;
use crate::run::torch::arguments;
use crate::run::torch::zero::{Reader, Zero, is_auto};
use crate::words;

const TOTAL: &str = "train_batch_size";
const MICRO: &str = "train_micro_batch_size_per_gpu";
const STEPS: &str = "gradient_accumulation_steps";

pub(super) fn check(zero: &Zero, harness: &Harness, devices: Processes, analysis: &Analysis, findings: &mut Findings) {
    if zero.get(TOTAL).is_none() && zero.get(MICRO).is_none() && arguments::hidden_entries(&zero.config).is_none() {
        // A config on its own may be only the part that was worth pasting.
        let message = format!("the DeepSpeed config has neither `{TOTAL}` nor `{MICRO}`");
        let is_used = zero.reader != Reader::Other;
        let finding = if is_used {
            Finding::error(Code::BATCH_MISMATCH, message)
        } else {
            Finding::warning(Code::BATCH_MISMATCH, message)
        };
        let quote = edit::quote_in(analysis.text(zero.config.span));
        let value = if zero.reader == Reader::DeepSpeed { "1".to_owned() } else { words::python_string("auto", quote) };
        let entry =
            edit::insert(&zero.config, &[format!("{}: {value}", words::python_string(MICRO, quote))], analysis.sources);
        let finding = finding.at(zero.span).raises(errors::NO_BATCH_SIZE);
        return findings
            .report(finding.propose(entry.map(|edit| Fix::new(format!("add `{MICRO}`"), Safety::Unsafe, vec![edit]))));
    }
    let micro = size(zero, harness, MICRO, ("per_device_train_batch_size", DEFAULT_BATCH), analysis, findings);
    let steps = size(zero, harness, STEPS, (STEPS, 1), analysis, findings);
    let Some((total, written)) = zero.count(TOTAL).zip(zero.get(TOTAL)) else { return };
    // An assumed device count proves nothing, so then only what no count could mend is reported.
    let count = Some(devices.count).filter(|_| devices.origin != Origin::Assumed);
    let factors = [(micro, "per device"), (steps, "accumulation steps"), (count, "devices")];
    let product = factors.iter().fold(1u64, |product, (factor, _)| product.saturating_mul(factor.unwrap_or(1)));
    let is_complete = factors.iter().all(|(factor, _)| factor.is_some());
    if total.value == product || (!is_complete && total.value.is_multiple_of(product)) {
        return;
    }
    let parts = words::join(factors.iter().filter_map(|(factor, what)| Some(format!("{} {what}", (*factor)?))), " × ");
    let relation = if is_complete { "but must be" } else { "which is not a multiple of" };
    let mended = if is_complete { product } else { total.value.div_ceil(product).saturating_mul(product) };
    let renumber = edit::number(total.span, mended, analysis.sources);
    let finding =
        Finding::error(Code::BATCH_MISMATCH, format!("`{TOTAL}` is {}, {relation} {product} ({parts})", total.value))
            .at(total.span)
            .see(if let Origin::Text(span) = devices.origin { Some(span) } else { None }, "the device count")
            .raises(match zero.reader {
                Reader::Trainer => errors::MISMATCHED_VALUES,
                _ => errors::BATCH_PRODUCT,
            })
            .help(format!("set it to {mended}, or leave it out: DeepSpeed works it out from the others"))
            .propose(renumber.map(|edit| Fix::new(format!("set `{TOTAL}` to {mended}"), Safety::Unsafe, vec![edit])))
            .propose(
                conflicting_setup::make_auto(zero, TOTAL, &written, None, analysis)
                    .filter(|_| zero.reader == Reader::Trainer),
            );
    findings.report(finding);
}

/// One of the two smaller sizes, from DeepSpeed's config or else the trainer's arguments. Reports when they differ.
fn size(
    zero: &Zero,
    harness: &Harness,
    path: &str,
    (name, default): (&str, u64),
    analysis: &Analysis,
    findings: &mut Findings,
) -> Option<u64> {
    let setting = zero.get(path);
    let ours = setting.as_ref().and_then(arguments::count).map(|found| found.value);
    let Some(trainer) = harness.trainer.as_ref().filter(|_| zero.reader != Reader::DeepSpeed) else { return ours };
    let given = trainer.given.get(name);
    let is_decided = trainer.call.is_some() && trainer.given.hidden.is_none() && zero.meets_trainer();
    let theirs = given.map_or(is_decided.then_some(default), |given| Some(arguments::count(given)?.value));
    let theirs = theirs.filter(|_| path != MICRO || !trainer.given.is_on("auto_find_batch_size"));
    if let (Some(setting), Some(ours), Some(theirs)) = (&setting, ours, theirs)
        && ours != theirs
    {
        let by_default = if given.is_none() { " by default" } else { "" };
        let message = format!("DeepSpeed's `{path}` is {ours}, and the trainer's `{name}` is {theirs}{by_default}");
        let finding = Finding::new(conflicting_setup::severity(zero, harness), Code::BATCH_MISMATCH, message)
            .raises(errors::MISMATCHED_VALUES);
        let finding =
            finding.at(setting.span).see(given.map_or(trainer.given.span, |value| value.span), "the trainer's value");
        let fix = conflicting_setup::make_auto(zero, path, setting, given, analysis);
        findings.report(finding.help("write \"auto\" in the DeepSpeed config").propose(fix));
    }
    if let Some((given, steps)) =
        given.zip(theirs).filter(|(_, steps)| path == STEPS && setting.is_none() && *steps > 1)
    {
        findings.extend(steps_left_out(zero, harness, steps, analysis).map(|finding| finding.at(given.span)));
    }
    let is_filled = setting.as_ref().map_or(zero.meets_trainer(), is_auto);
    ours.or(theirs.filter(|_| is_filled))
}

/// accelerate writes 1 into a config that has no accumulation steps. The trainer compares that with its own if it gets
/// the config afterwards; if it had it before, the total that it worked out no longer fits.
fn steps_left_out(zero: &Zero, harness: &Harness, steps: u64, analysis: &Analysis) -> Option<Finding> {
    let has_both = zero.get(TOTAL).is_some() && zero.get(MICRO).is_some();
    let fails = zero.through_accelerate || (zero.reader == Reader::Trainer && has_both);
    (fails && arguments::hidden_entries(&zero.config).is_none()).then_some(())?;
    let quote = edit::quote_in(zero.config.span.text(analysis.sources));
    let entry = format!("{}: {}", words::python_string(STEPS, quote), words::python_string("auto", quote));
    let fix = edit::insert(&zero.config, &[entry], analysis.sources);
    let message = format!("the DeepSpeed config has no `{STEPS}`, so it is 1, and the trainer's is {steps}");
    let finding = Finding::new(conflicting_setup::severity(zero, harness), Code::BATCH_MISMATCH, message)
        .see(zero.span, "the config")
        .raises(if zero.through_accelerate { errors::MISMATCHED_VALUES } else { errors::BATCH_PRODUCT })
        .help("add it to the DeepSpeed config, as \"auto\"");
    Some(finding.propose(fix.map(|edit| Fix::new(format!("add `{STEPS}`"), Safety::Unsafe, vec![edit]))))
}
