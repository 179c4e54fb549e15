//! Applies a candidate, checks again, and judges the outcome.

use super::{compose, rules};
use crate::finding::{Code, Finding, Fix, Safety};
use crate::maps::HashSet;
use crate::model::Variable;
use crate::placement::{Dialect, Placed, Placement};
use crate::{Input, Options, Report, input, pipeline};

/// How many further fixes may join one, to cure the errors that its own error was hiding.
const MOST_FOLLOW_UPS: usize = 6;

/// The work that one pass may spend on checking again, in evaluation steps or their like.
const BUDGET: u64 = 20_000_000;

/// Fewer fixes than this are tried one at a time, which also follows up what each reveals.
pub(super) const FEWEST_TOGETHER: usize = 8;

pub(super) struct Verifier<'a> {
    options: &'a Options,
    /// How many more analyses it may run.
    allowance: u64,
}

pub(super) struct Outcome {
    fix: Fix,
    pub inputs: Vec<Input>,
    pub report: Report,
}

impl<'a> Verifier<'a> {
    pub fn new(report: &Report, inputs: &[Input], options: &'a Options) -> Self {
        let bytes: u64 = inputs.iter().filter_map(Input::content).map(|content| content.len() as u64).sum();
        let code: u64 = report.sources.iter().map(|source| source.text.len() as u64).sum();
        let variables = report
            .placement
            .as_ref()
            .map_or(0, |placement| placement.placed.len() as u64 * (30 + placement.rules.len() as u64));
        Self { options, allowance: (BUDGET / (1 + report.steps + variables + code + bytes / 20)).clamp(1, 400) }
    }

    /// Those of `fixes` that, applied together, cure their findings and harm nothing: all of them, or else the first
    /// half, quarter and so on that does. One analysis then stands for many.
    pub fn cure_together(
        &self,
        report: &Report,
        inputs: &[Input],
        fixes: &[(&Finding, Fix)],
    ) -> Option<(usize, Outcome)> {
        let counts = std::iter::successors(Some(fixes.len()), |count| Some(count / 2));
        counts.take_while(|count| *count >= FEWEST_TOGETHER).find_map(|count| {
            let findings: Vec<_> = fixes[..count].iter().map(|(finding, _)| *finding).collect();
            let edits = fixes[..count].iter().flat_map(|(_, fix)| fix.edits.iter().cloned()).collect();
            let outcome = self.apply(report, inputs, Fix::new("", Safety::Safe, edits))?;
            let after = &outcome.report;
            let works = new_error(report, after, &findings).is_none()
                && is_gone(report, after, &findings)
                && !disturbs(report, after, &findings);
            works.then_some((count, outcome))
        })
    }

    fn apply(&self, before: &Report, inputs: &[Input], fix: Fix) -> Option<Outcome> {
        let edited = input::apply(inputs, &before.sources, &fix.edits).ok()?;
        Some(Outcome { report: pipeline::analyse(&edited, self.options).ok()?, inputs: edited, fix })
    }

    /// The best candidate that cures `finding`, if it is no riskier than `allowed`.
    pub fn cure(&mut self, report: &Report, inputs: &[Input], finding: &Finding, allowed: Safety) -> Option<Fix> {
        if let Some(plan) = finding.plan.filter(|_| self.options.plan == 0) {
            return self.cure_elsewhere(plan, report, inputs, finding, allowed);
        }
        let outcome = self.best(report, inputs, finding, MOST_FOLLOW_UPS)?;
        let weights = outcome.report.placement.as_ref().map(|placement| placement.weights(0));

        let safety = if is_advice(finding) && moved(report, &outcome.report).next().is_some() {
            Safety::Optional
        } else {
            outcome.fix.safety
        };
        (safety <= allowed).then_some(Fix { weights, safety, ..outcome.fix })
    }

    /// Finds the cure with the finding's own plan placed. It must leave the main plan, which may share the rule, at peace.
    fn cure_elsewhere(
        &mut self,
        plan: usize,
        report: &Report,
        inputs: &[Input],
        finding: &Finding,
        allowed: Safety,
    ) -> Option<Fix> {
        self.allowance = self.allowance.checked_sub(2)?;
        let options = Options { plan, ..self.options.clone() };
        let there = pipeline::analyse(inputs, &options).ok()?;
        let is_same =
            |other: &&Finding| (other.span, &other.message, other.plan) == (finding.span, &finding.message, None);
        let mut verifier = Verifier { options: &options, allowance: self.allowance };
        let fix = there.findings.iter().find(is_same).and_then(|same| verifier.cure(&there, inputs, same, allowed));
        self.allowance = verifier.allowance;
        let fix = fix?;
        let after = pipeline::analyse(&input::apply(inputs, &report.sources, &fix.edits).ok()?, self.options).ok()?;
        moved(report, &after).next().is_none().then_some(fix)
    }

    fn best(&mut self, before: &Report, inputs: &[Input], finding: &Finding, follow_ups: usize) -> Option<Outcome> {
        if self.allowance == 0 {
            return None;
        }
        let mut candidates = finding.proposals.iter().cloned().chain(rules::candidates(before, finding));
        candidates.find_map(|fix| self.attempt(before, inputs, finding, fix, follow_ups))
    }

    fn attempt(
        &mut self,
        before: &Report,
        inputs: &[Input],
        finding: &Finding,
        fix: Fix,
        mut follow_ups: usize,
    ) -> Option<Outcome> {
        self.allowance = self.allowance.checked_sub(1)?;
        let mut outcome = self.apply(before, inputs, fix)?;
        while let Some(revealed) = new_error(before, &outcome.report, &[finding]) {
            // An error may have been hiding another. A warning was not, and its cure may not make one.
            follow_ups =
                follow_ups.checked_sub(1).filter(|_| finding.is_error() && revealed.code != Code::SYNTAX_ERROR)?;
            let next = self.best(&outcome.report, &outcome.inputs, revealed, follow_ups.min(1))?;
            let edits = compose::edits(&outcome.fix.edits, &next.fix.edits, &outcome.report.sources)?;
            let title = if outcome.fix.title.contains(&next.fix.title) {
                outcome.fix.title
            } else {
                format!("{}, and {}", outcome.fix.title, next.fix.title)
            };
            outcome = Outcome { fix: Fix::new(title, outcome.fix.safety.max(next.fix.safety), edits), ..next };
        }
        (is_gone(before, &outcome.report, &[finding]) && !disturbs(before, &outcome.report, &[finding]))
            .then_some(outcome)
    }
}

/// A dead rule says where its variables were meant to go. Other warnings only think that they know better.
pub(super) fn is_advice(finding: &Finding) -> bool {
    !finding.is_error() && !matches!(finding.code, Code::DEAD_RULE | Code::VERSION_DEPENDENT)
}

fn is_gone(before: &Report, after: &Report, cured: &[&Finding]) -> bool {
    let kinds: HashSet<_> = cured.iter().map(|finding| (finding.code, finding.severity)).collect();
    kinds.into_iter().all(|(code, severity)| {
        let alike = |other: &&Finding| other.code == code && other.severity <= severity;
        let own = || cured.iter().filter(|finding| (finding.code, finding.severity) == (code, severity));
        let (nameless, remaining) =
            (own().filter(|finding| finding.variables.is_empty()).count(), after.all_findings().filter(alike));
        let paths: HashSet<_> = own().flat_map(|finding| &finding.variables).collect();
        (nameless == 0 || remaining.clone().count() + nameless <= before.all_findings().filter(alike).count())
            && !remaining.flat_map(|other| &other.variables).any(|path| paths.contains(path))
    })
}

/// An error of `after` that `before` did not have, apart from what `cured` stood for.
fn new_error<'r>(before: &Report, after: &'r Report, cured: &[&Finding]) -> Option<&'r Finding> {
    let is_cured: HashSet<_> = cured.iter().map(|finding| std::ptr::from_ref(*finding)).collect();
    let errors = || before.all_findings().filter(|old| old.is_error() && !is_cured.contains(&std::ptr::from_ref(*old)));
    let known: HashSet<_> = errors().flat_map(|old| old.variables.iter().map(|path| (old.code, path))).collect();
    let (old_messages, cured_messages): (HashSet<_>, HashSet<_>) =
        (errors().map(|old| &old.message).collect(), cured.iter().map(|finding| &finding.message).collect());
    let nameless = |report: &Report, code: Code| {
        report
            .all_findings()
            .filter(|other| other.is_error() && other.code == code && other.variables.is_empty())
            .count()
    };
    let is_new = |finding: &&Finding| match finding.variables.is_empty() {
        true => {
            !old_messages.contains(&finding.message) && nameless(after, finding.code) > nameless(before, finding.code)
        }
        false => finding.variables.iter().any(|path| !known.contains(&(finding.code, path))),
    };
    after.all_findings().filter(|finding| finding.is_error() && !cured_messages.contains(&finding.message)).find(is_new)
}

/// Whether a variable that was fine has moved, other than those that the findings are about.
fn disturbs(before: &Report, after: &Report, cured: &[&Finding]) -> bool {
    let (Some(old), Some(new)) = (&before.placement, &after.placement) else { return before.placement.is_some() };
    // When the plan as a whole is refused, no variable was fine.
    let refuses_all = |finding: &&Finding| {
        finding.is_error()
            && finding.variables.is_empty()
            && (finding.rule.is_none() || finding.code == Code::INVALID_LAYOUT || old.dialect == Dialect::TpPlan)
    };
    // A target or a key that had no effect is meant to add adapters.
    let adds_adapters = |finding: &&Finding| {
        [Code::NO_LORA_TARGET, crate::checks::torch::invalid_config::CODE].contains(&finding.code)
            && !finding.is_error()
            && new.placed.len() > old.placed.len()
    };
    if cured.iter().all(|finding| refuses_all(finding) || adds_adapters(finding)) {
        return false;
    }
    // Under tensor parallelism the projections of one block work only as a set.
    let unit = |path: &'_ str| -> String {
        let owner = ["attn.", "attention.", "mlp.", "feed_forward."]
            .iter()
            .find_map(|name| path.find(name).map(|at| &path[..at + name.len()]));
        owner.filter(|_| old.dialect == Dialect::TpPlan).unwrap_or(path).to_owned()
    };
    let (dead, others): (Vec<&Finding>, _) =
        cured.iter().partition(|finding| finding.code == Code::DEAD_RULE && finding.rule.is_some());
    let concerned: HashSet<_> = others.iter().flat_map(|finding| &finding.variables).map(|path| unit(path)).collect();
    let revived: HashSet<_> = dead.iter().filter_map(|finding| Some(&old.rules.get(finding.rule?)?.value)).collect();
    let is_meant = |(variable, was, is): &(&Variable, &Placed, &Placed)| {
        let is_revived = is.rule.and_then(|index| new.rules.get(index)).is_some_and(|now| revived.contains(&now.value));
        (is_revived && (was.rule.is_none() || old.dialect != Dialect::LayoutMap))
            || concerned.contains(&unit(&variable.path))
    };
    old.placed.len() != new.placed.len() || !moved(before, after).all(|change| is_meant(&change))
}

/// The variables that were fine and now lie otherwise, each with its place before and after.
fn moved<'r>(before: &'r Report, after: &'r Report) -> impl Iterator<Item = (&'r Variable, &'r Placed, &'r Placed)> {
    let all = |report: &'r Report| report.placement.iter().flat_map(Placement::iter);
    let pairs = all(before).zip(all(after)).filter(|((variable, was), (same, is))| {
        was.fault.is_none() && was.shard_shape(variable) != is.shard_shape(same)
    });
    pairs.map(|((variable, was), (_, is))| (variable, was, is))
}
