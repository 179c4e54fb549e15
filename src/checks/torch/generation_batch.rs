//! The groups of completions that GRPO and RLOO make for each prompt, which must fill the batch. Reported as
//! `batch-mismatch`.

use super::edit;
use crate::basis::{Aspects, Origin};
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding, Fix, Safety, Severity};
use crate::run::torch::{DEFAULT_BATCH, TrainerArguments, Workload, arguments};
use crate::versions;
use crate::words;

pub(super) fn check(work: &Workload, analysis: &Analysis, findings: &mut Findings) {
    let Some(trainer) = work.harness.trainer.as_ref().filter(|_| !work.handling.is_patched) else { return };
    let by_default = match trainer.method.as_deref() {
        Some("GRPO") if analysis.has(&versions::GRPO_GROUPS) => 8,
        Some("RLOO") if analysis.has(&versions::RLOO_GROUPS) => 2,
        _ => return,
    };
    if judge(trainer, by_default, work, analysis, findings).is_none() {
        let what =
            "whether the batch holds whole groups of `num_generations`, which depends on values that are not known";
        let is_unread = trainer.given.get("num_generations").is_some_and(|value| value.is_opaque());
        analysis.doubt(if is_unread { Aspects::ACCEPTANCE } else { Aspects::NONE }, what, trainer.given.span);
    }
}

/// `None` if a number that it needs is not known.
fn judge(
    trainer: &TrainerArguments,
    by_default: u64,
    work: &Workload,
    analysis: &Analysis,
    findings: &mut Findings,
) -> Option<()> {
    let (given, devices) = (&trainer.given, work.processes.count);
    let is_closed =
        given.hidden.is_none() && (trainer.call.is_some() || trainer.has_defaults || analysis.run.recipe.is_some());
    let optional = |name| given.get(name).map_or(is_closed.then_some(None), |value| arguments::whole(value).map(Some));
    let number = |name, default| Some(optional(name)?.unwrap_or(default));
    let place = |name| given.get(name).map_or(given.span, |value| value.span);
    let severity = trainer.call.map_or(Severity::Error, |call| call.severity());
    // A count of devices that is assumed proves nothing.
    let on_these = if work.processes.origin == Origin::Assumed { Severity::Warning } else { severity };
    let refusal = |severity, name, message: String, raises: String| {
        Finding::new(severity, Code::BATCH_MISMATCH, message).at(place(name)).raises(raises)
    };

    let group = number("num_generations", by_default)?;
    if group < 2 {
        let message = format!("`num_generations` is {group}, and a group needs at least 2 completions to compare");
        let raises = errors::GROUP_OF_ONE.with(&[&trainer.method.as_deref()?]);
        findings.report(refusal(severity, "num_generations", message, raises));
        return Some(());
    }
    let each = analysis.options.batch_size.or_else(|| number("per_device_train_batch_size", DEFAULT_BATCH))?.max(1);
    let (own_total, own_steps) = (optional("generation_batch_size")?, optional("steps_per_generation")?);
    let together = each.saturating_mul(devices);
    let mut parts = format!("{each} per device × {}", words::count(devices, "device"));
    let total = match (own_total, own_steps) {
        (Some(_), Some(_)) => {
            let message = "`generation_batch_size` and `steps_per_generation` are both given".to_owned();
            let raises = errors::TWO_GENERATION_SIZES;
            findings.report(
                refusal(severity, "steps_per_generation", message, raises.into())
                    .help("remove one of the two settings"),
            );
            return Some(());
        }
        (Some(total), None) => {
            if !total.is_multiple_of(together) && analysis.has(&versions::GRPO_GENERATION_BATCH) {
                let message =
                    format!("`generation_batch_size` is {total}, which is not a multiple of {together} ({parts})");
                let raises = errors::GENERATION_BATCH.with(&[&total, &together]);
                findings.report(refusal(on_these, "generation_batch_size", message, raises));
            }
            parts = "`generation_batch_size`".to_owned();
            total
        }
        (None, _) if !analysis.has(&versions::GRPO_ACCUMULATES) => together,
        (None, steps) => {
            let steps = steps.or(analysis.options.accumulation).or_else(|| number("gradient_accumulation_steps", 1))?;
            parts = format!("{parts} × {}", words::count(steps, "step"));
            together.saturating_mul(steps)
        }
    };
    if !total.is_multiple_of(group) {
        let message =
            format!("a batch of {total} completions ({parts}) is not a multiple of `num_generations` ({group})");
        let raises = match analysis.has(&versions::GRPO_GENERATION_BATCH) {
            true => errors::GENERATION_GROUPS.with(&[&total, &group]),
            false => errors::OLD_GENERATION_GROUPS.into(),
        };
        let severity = if own_total.is_some() { severity } else { on_these };
        let finding = refusal(severity, "num_generations", message, raises);
        let nearest = (2..=total.min(group.saturating_mul(2)).min(1 << 12)).filter(|size| total.is_multiple_of(*size));
        let nearest = nearest.min_by_key(|size| size.abs_diff(group));
        let fix = nearest.and_then(|size| {
            let edit = edit::number(given.get("num_generations")?.span, size, analysis.sources)?;
            Some(Fix::new(format!("make groups of {size}"), Safety::Unsafe, vec![edit]))
        });
        let help = format!("make the batch a multiple of {group}, or choose a `num_generations` that divides {total}");
        findings.report(finding.help(help).propose(fix));
    }

    let evaluates = given.any(&["eval_strategy", "evaluation_strategy"]).and_then(|when| when.as_str());
    let is_checked = !analysis.has(&versions::GRPO_GENERATION_BATCH) || analysis.has(&versions::RLOO_GROUPS);
    if evaluates.is_some_and(|when| when != "no") && is_checked {
        let (each, group) =
            (number("per_device_eval_batch_size", DEFAULT_BATCH)?, number("num_generations_eval", group)?);
        let total = each.saturating_mul(devices);
        if group > 0 && !total.is_multiple_of(group) {
            let message =
                format!("an evaluation batch of {total} completions cannot be divided into whole groups of {group}");
            let raises = errors::EVALUATION_GROUPS.with(&[&each, &devices]);
            let finding = refusal(on_these, "per_device_eval_batch_size", message, raises);
            findings.report(finding.help("change `per_device_eval_batch_size` or `num_generations`"));
        }
    }
    Some(())
}
