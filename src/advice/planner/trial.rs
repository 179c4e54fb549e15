//! Puts a plan through the pipeline: written into the user's own files if it can be, or else as a file of its own.

use super::plan::Plan;
use super::score::Score;
use super::subject::Subject;
use super::write::{Host, Writing};
use crate::checks::cost::{device_mismatch, tight_memory};
use crate::checks::torch::{needs_only_seed, tells_of_wrong_run};
use crate::cost::Cost;
use crate::error::{Error, Result};
use crate::finding::{Code, Finding, Safety, Severity};
use crate::model::Framework;
use crate::placement::Placement;
use crate::source::Source;
use crate::{Input, Options, Report, input, pipeline, words};

/// What a plan's [`Score`] tells already.
const OF_ACCELERATOR: [Code; 3] = [Code::OUT_OF_MEMORY, tight_memory::CODE, device_mismatch::CODE];
/// Their fixes would change what is trained, or which releases are installed.
const NEVER_MENDED: [Code; 2] = [Code::BATCH_MISMATCH, Code::INVALID_CALL];
const MOST_MENDS: usize = 4;

/// A plan that the pipeline has placed without an error.
pub(super) struct Checked {
    pub plan: Plan,
    pub placement: Placement,
    pub cost: Cost,
    /// By each device in one step.
    pub sent: u64,
    pub score: Score,
    /// Those that the plan brings.
    pub warnings: Vec<Finding>,
    /// What keeps the verdict from being complete.
    pub gaps: Vec<String>,
    pub written: Option<Written>,
}

/// The user's files with a plan in them.
pub(super) struct Written {
    /// In the same order as before, and then the new ones.
    pub inputs: Vec<Input>,
    pub sources: Vec<Source>,
    pub notes: Vec<String>,
}

/// The error says why the plan is not offered, as a clause.
pub(super) fn check(subject: &Subject, plan: &Plan) -> Result<Checked> {
    let Some(host) = &subject.host else {
        let (name, text) = plan.fragment(subject);
        return judge(subject, plan, pipeline::analyse(&[Input::new(name, text)], &subject.options())?, None);
    };
    let mut tried = Vec::new();
    for writing in host.write(subject, plan) {
        match writing.and_then(|writing| check_written(subject, host, plan, writing)) {
            Ok(checked) if checked.warnings.is_empty() => return Ok(checked),
            other => tried.push(other),
        }
    }
    best_of(tried)
}

/// The best plan that passed its check, else the first refusal.
pub(super) fn best_of(plans: impl IntoIterator<Item = Result<Checked>>) -> Result<Checked> {
    let (passed, refused): (Vec<_>, Vec<_>) = plans.into_iter().partition(Result::is_ok);
    let best = passed.into_iter().flatten().min_by_key(|plan| plan.score);
    best.ok_or_else(|| {
        refused.into_iter().find_map(Result::err).unwrap_or_else(|| Error::new("there is no plan to try"))
    })
}

fn check_written(subject: &Subject, host: &Host, plan: &Plan, writing: Writing) -> Result<Checked> {
    let (Writing { edits, files, mut notes }, options) = (writing, subject.options());
    let mut inputs = [input::apply(&subject.inputs, &host.sources, &edits)?, files].concat();
    let mut report = pipeline::analyse(&inputs, &options)?;
    for _ in 0..MOST_MENDS {
        let Some((title, mended, after)) = mend(subject, &inputs, &options, &report) else { break };
        notes.push(format!("It also makes this change: {title}."));
        (inputs, report) = (mended, after);
    }
    let sources = std::mem::take(&mut report.sources);
    judge(subject, plan, report, Some(Written { inputs, sources, notes }))
}

fn is_brought(subject: &Subject, finding: &Finding) -> bool {
    let is_old = subject.theirs.iter().flat_map(|theirs| &theirs.findings).any(|old| old.code == finding.code);
    let is_new_warning = finding.severity == Severity::Warning && (!is_old || finding.rule.is_some());
    (finding.is_error() || is_new_warning) && !OF_ACCELERATOR.contains(&finding.code)
}

/// A PyTorch plan may need more of the script to change, such as how it saves. The checks know how.
fn mend(
    subject: &Subject,
    inputs: &[Input],
    options: &Options,
    report: &Report,
) -> Option<(String, Vec<Input>, Report)> {
    let brought = |report: &Report| report.findings.iter().filter(|finding| is_brought(subject, finding)).count();
    let is_mendable = |finding: &&Finding| {
        let is_about_script = finding.rule.is_none() && !NEVER_MENDED.contains(&finding.code);
        subject.model.framework == Framework::Torch && is_about_script && is_brought(subject, finding)
    };
    let fixes = report.findings.iter().filter(is_mendable).filter_map(|finding| finding.proposals.first());
    fixes.filter(|fix| fix.safety <= Safety::Unsafe).take(MOST_MENDS).find_map(|fix| {
        let mended = input::apply(inputs, &report.sources, &fix.edits).ok()?;
        let after = pipeline::analyse(&mended, options).ok().filter(|after| brought(after) < brought(report))?;
        Some((fix.title.clone(), mended, after))
    })
}

fn judge(subject: &Subject, plan: &Plan, report: Report, written: Option<Written>) -> Result<Checked> {
    let gaps: Vec<_> = report.open_gaps().map(|gap| gap.what.clone()).collect();
    let is_new = |what: &&String| subject.theirs.iter().flat_map(|it| &it.unchecked).all(|old| old.what != **what);
    let mut warnings = report.findings;
    warnings.retain(|finding| is_brought(subject, finding));
    // A plan that trains wrongly is no plan, however well it fits.
    let is_wrong = |finding: &Finding| tells_of_wrong_run(finding) && !needs_only_seed(finding);
    if let Some(error) = warnings.iter().find(|finding| finding.is_error() || is_wrong(finding)) {
        return Err(Error::new(&error.message));
    }
    let (placement, cost) =
        report.placement.zip(report.cost).ok_or_else(|| Error::new("the variables could not be placed with it"))?;
    if !plan.is_in_force(&placement) {
        let (found, devices) = (placement.dialect.name(), words::count(placement.mesh.devices(), "device"));
        return Err(Error::new(format!("the run would still be {found} on {devices}")));
    }
    let sent = if cost.step.trains { cost.sent(&placement) } else { 0 };
    let score = Score::of(plan, &placement, &cost, sent, warnings.len() + gaps.iter().filter(is_new).count());
    Ok(Checked { plan: plan.clone(), placement, cost, sent, score, warnings, gaps, written })
}
