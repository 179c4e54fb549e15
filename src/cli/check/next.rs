//! What to do next, with which the text report ends.

use super::Checked;
use crate::cost::Verdict;
use crate::finding::{Code, Safety, Severity};
use crate::report::terminal::Detail;
use crate::{Report, Status, words};

pub(super) fn steps(checked: &Checked, detail: Detail) -> Vec<String> {
    let report = &checked.report;
    let lacks_input = report.findings.iter().any(|finding| finding.code == Code::NEEDS_INPUT);
    let is_open = report.status() == Status::Incomplete && report.open_gaps().next().is_some();
    let first = report.findings.iter().find(|it| it.code != Code::NEEDS_INPUT && it.severity != Severity::Note);
    let has_tables = detail == Detail::Usual && report.placement.is_some();
    let steps = [
        lacks_input.then(|| "Give what `needs-input` asks for above, and check again.".to_owned()),
        fixable(report, Safety::Safe, "--fix"),
        fixable(report, Safety::Unsafe, "--fix --unsafe-fixes"),
        first.map(|first| format!("Run `shardlens explain {}` to read about that finding.", first.code)),
        (is_open && !lacks_input).then(|| "For a complete verdict, see to the items under \"Not checked\".".to_owned()),
        (checked.fails() && !report.has_errors()).then(|| {
            "This check fails because it is strict. To accept a warning, put `# shardlens: ignore[CODE]` on its line."
                .to_owned()
        }),
        onward(report).filter(|_| detail != Detail::Brief).map(str::to_owned),
        has_tables.then(|| "Add `--verbose` to see where each variable lands, and what takes the memory.".to_owned()),
    ];
    steps.into_iter().flatten().collect()
}

fn fixable(report: &Report, safety: Safety, flags: &str) -> Option<String> {
    let safest = report.findings.iter().filter_map(|finding| finding.fixes.iter().map(|fix| fix.safety).min());
    let count = safest.filter(|safest| *safest == safety).count() as u64;
    let findings = words::count(count, "finding");
    (count > 0).then(|| format!("Add `{flags}` to correct {findings}, and `--diff` to see the change first."))
}

/// The next question of someone who is about to rent devices.
fn onward(report: &Report) -> Option<&'static str> {
    let (cost, placement) = report.cost.as_ref().zip(report.placement.as_ref())?;
    let can_validate = cfg!(feature = "native") && placement.mesh.devices() > 1 && cost.step.trains;
    match cost.fit.as_ref().map(|fit| fit.verdict) {
        Some(Verdict::OutOfMemory | Verdict::Tight) if cost.step.trains => {
            Some("Run `suggest` in place of `check` to look for a plan that fits, or `explore` to see other devices.")
        }
        _ if report.has_errors() => None,
        None => Some("Add `--accelerator NAME`, such as `a100-80gb` or `v5e-8`, to learn whether the step fits."),
        Some(Verdict::Fits) if can_validate => {
            Some("Run `validate` in place of `check` to try the plan on real numbers.")
        }
        Some(_) => None,
    }
}
