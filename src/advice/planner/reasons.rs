//! Why the plan was chosen, and how it compares with the user's.

use super::score::unevenness;
use super::subject::Subject;
use super::{Checked, Enough, MOST_DEVICES};
use crate::Report;
use crate::cost::{Cost, Verdict};
use crate::finding::Code;
use crate::maps::IndexSet;
use crate::placement::Dialect;
use crate::placement::Placement;
use crate::words::{self, bytes, count};

pub(super) fn explain(subject: &Subject, plan: &Checked) -> Vec<String> {
    let Checked { draft, placement, cost, warnings, .. } = plan;
    let mut reasons = vec![draft.reason.clone()];
    if subject.assumes_devices {
        reasons.push(format!("It assumes {}, since no count is given.", count(subject.devices, "device")));
    }
    let times = unevenness(placement, subject.devices);
    reasons.push(match cost.weights {
        0 => format!("Each device sends {}.", traffic(placement, cost)),
        weights => format!(
            "Each device holds {} of weights, {times:.2} times an even split over {}, and sends {}.",
            bytes(weights),
            count(subject.devices, "device"),
            traffic(placement, cost)
        ),
    });
    reasons.push(room(cost));
    reasons.extend(subject.theirs.as_deref().and_then(comparison));
    reasons.extend(warnings.iter().map(|warning| format!("No plan avoids this warning: {}.", warning.message)));
    reasons
}

/// What would help when nothing fits.
pub(super) fn shortage(subject: &Subject, plan: &Checked, enough: Option<Enough>) -> Vec<String> {
    let present = count(subject.devices, "device");
    let devices = match enough {
        Some(Enough { devices, needs_smallest_step: true }) => format!(
            "Nothing fits on {present}, and more devices alone do not help; with checkpointing and one sequence for \
             each replica, the fewest that would are {devices}."
        ),
        Some(Enough { devices, .. }) if devices == subject.devices => {
            format!("Nothing fits on this mesh, but a plan on another mesh of {present} would.")
        }
        Some(Enough { devices, .. }) => {
            format!("Nothing fits on {present}; {devices} devices are the fewest that would, in powers of two.")
        }
        None => format!("Nothing fits on {present}, nor on as many as {}.", words::number(MOST_DEVICES)),
    };
    let remedy = plan.cost.fit.as_ref().and_then(|fit| fit.remedy.as_ref());
    [devices].into_iter().chain(remedy.map(|remedy| format!("To stay on {present}, {remedy}."))).collect()
}

fn traffic(placement: &Placement, cost: &Cost) -> String {
    format!("{} in a step of {}", bytes(cost.sent(placement)), count(cost.step.tokens(), "token"))
}

fn room(cost: &Cost) -> String {
    let Some(fit) = &cost.fit else {
        return "Name an accelerator to search for the plan that fits it with the least communication.".to_owned();
    };
    let need = format!("{} of the {} usable on each device ({})", cost.range, bytes(fit.limit), fit.accelerator);
    match fit.verdict {
        Verdict::Fits => format!("It fits: a step needs {need}."),
        Verdict::Tight if !cost.is_likely_short() => format!("It is tight: a step needs {need}."),
        Verdict::Tight | Verdict::OutOfMemory => {
            format!("It is the plan that comes nearest to fitting: a step needs {need}.")
        }
        Verdict::Unknown => format!("Without activations, which are not estimated for this model, it needs {need}."),
    }
}

fn comparison(theirs: &Report) -> Option<String> {
    let errors = theirs.findings.iter().filter(|finding| finding.is_error() && finding.code != Code::OUT_OF_MEMORY);
    let codes: IndexSet<_> = errors.map(|finding| finding.code).collect();
    if !codes.is_empty() {
        return Some(format!("Your own text fails with {}.", words::list(codes.iter().map(words::code), "and")));
    }
    let (placement, cost) = theirs.placement.as_ref().zip(theirs.cost.as_ref())?;
    let overflows = cost.fit.as_ref().is_some_and(|fit| fit.verdict == Verdict::OutOfMemory);
    let verdict = if overflows { ", and does not fit" } else { "" };
    (placement.dialect != Dialect::Replicated)
        .then(|| format!("Your plan holds {} and sends {}{verdict}.", bytes(cost.weights), traffic(placement, cost)))
}
