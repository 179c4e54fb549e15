//! Why the plan was chosen, and how it compares with the user's.

use super::MOST_DEVICES;
use super::score::{self, Price};
use super::subject::Subject;
use super::trial::Checked;
use crate::Report;
use crate::cost::{Cost, Verdict};
use crate::finding::Code;
use crate::placement::Dialect;
use crate::words::{self, bytes, count};

/// How many devices a plan would fit without changing what is trained.
pub(super) struct Enough {
    pub devices: u64,
    pub needs_smallest_step: bool,
}

pub(super) fn explain(subject: &Subject, checked: &Checked) -> Vec<String> {
    let Checked { plan, placement, cost, warnings, gaps, .. } = checked;
    let mut reasons = vec![plan.reason(subject)];
    if subject.assumes_devices {
        reasons.push(format!(
            "This assumes {}, since the number of devices is not given.",
            count(subject.devices, "device")
        ));
    }
    let share = match 100.0 * cost.weights as f64 / score::whole(placement).max(1) as f64 {
        99.5.. => "the whole model".to_owned(),
        share => format!("{share:.0}% of the model"),
    };
    let holds = format!("holds {} of weights, which is {share}", bytes(cost.weights));
    reasons.push(match (cost.weights, checked.sent) {
        (0, sent) => format!("Each device sends {}.", traffic(sent, cost)),
        (_, 0) if plan.devices == 1 => format!("The device {holds}."),
        (_, 0) => format!("Each device {holds}."),
        (_, sent) => format!("Each device {holds}, and sends {}.", traffic(sent, cost)),
    });
    reasons.extend(
        plan.savings
            .iter()
            .map(|savings| format!("To fit, the run must also {}. The suggested change includes that.", savings.text)),
    );
    reasons.push(room(checked));
    reasons.extend(checked.written.iter().flat_map(|written| written.notes.iter().cloned()));
    reasons.extend(subject.theirs.as_deref().and_then(comparison));
    reasons.extend(warnings.iter().map(|warning| format!("`check` gives this plan a warning: {}.", warning.message)));
    reasons.extend(gaps.first().map(|what| format!("The check of this plan is incomplete. Not checked: {what}.")));
    reasons
}

/// What would help when nothing fits, or nothing without a loss.
pub(super) fn shortage(subject: &Subject, checked: &Checked, enough: Option<Enough>) -> Vec<String> {
    let present = count(subject.devices, "device");
    if checked.score.fits() {
        let enough = enough.filter(|enough| enough.devices > subject.devices && !enough.needs_smallest_step);
        return enough
            .iter()
            .map(|it| format!("On {} devices it would fit without that change.", it.devices))
            .collect();
    }
    let devices = match enough {
        Some(Enough { devices, needs_smallest_step: true }) => format!(
            "Nothing fits on {present}, and more devices alone do not help. With gradient checkpointing and one \
             sequence for each replica, it would take {devices} devices."
        ),
        Some(Enough { devices, .. }) if devices == subject.devices => {
            format!("This plan does not fit, but another one on {present} would.")
        }
        Some(Enough { devices, .. }) => {
            format!("Nothing fits on {present}; the smallest power of two that fits is {devices} devices.")
        }
        None => format!("Nothing fits on {present}, or even on {} devices.", words::number(MOST_DEVICES)),
    };
    let remedy = checked.cost.fit.as_ref().and_then(|fit| fit.remedy.as_ref());
    [devices].into_iter().chain(remedy.map(|remedy| format!("To stay on {present}, {remedy}."))).collect()
}

fn traffic(sent: u64, cost: &Cost) -> String {
    format!("{} in a step of {}", bytes(sent), count(cost.step.tokens(), "token"))
}

fn room(Checked { cost, score, .. }: &Checked) -> String {
    let Some(fit) = &cost.fit else {
        return "Name an accelerator to search for the plan that fits it with the least communication.".to_owned();
    };
    let need = format!("{} of the {} usable on each device ({})", cost.range, bytes(fit.limit), fit.accelerator);
    match (cost.range.high, fit.verdict) {
        _ if matches!(score.price, Price::Short(_)) => {
            format!("It is the plan that comes nearest to fitting: a step needs {need}.")
        }
        (None, _) => format!("Without activations, which are not estimated for this model, it needs {need}."),
        (Some(high), _) if high > fit.limit => format!("It is tight, and may not fit: a step needs {need}."),
        (_, Verdict::Fits) => format!("It fits: a step needs {need}."),
        _ => format!("The memory estimate is incomplete. By what is known, a step needs {need}."),
    }
}

fn comparison(theirs: &Report) -> Option<String> {
    let is_fault = |code: Code| ![Code::OUT_OF_MEMORY, Code::NEEDS_INPUT].contains(&code);
    if let Some(error) = theirs.findings.iter().find(|finding| finding.is_error() && is_fault(finding.code)) {
        return Some(format!(
            "Without this change, your run fails with {}: {}.",
            words::code(error.code),
            error.message
        ));
    }
    let (placement, cost) = theirs.placement.as_ref().zip(theirs.cost.as_ref())?;
    let overflows = cost.fit.as_ref().is_some_and(|fit| fit.verdict == Verdict::OutOfMemory);
    let (verdict, sent) = (if overflows { ", and does not fit" } else { "" }, traffic(cost.sent(placement), cost));
    (placement.dialect != Dialect::Replicated).then(|| {
        format!("With your current plan, each device holds {} and sends {sent}{verdict}.", bytes(cost.weights))
    })
}
