//! A gather that only some ranks enter, which waits for the others for ever. Reported as `ungathered-save`.

use super::ungathered_save::{is_on, unguarded};
use crate::finding::{Code, Finding, Fix, Safety, Severity};
use crate::maps::HashSet;
use crate::placement::{Dialect, Partitioned, Placement};
use crate::python::{Call, CallId, Doubt};
use crate::read::torch::loading;
use crate::read::torch::run::Run;
use crate::run::torch::fsdp::Fsdp;
use crate::setup::Setup;
use crate::words;

/// Under FSDP or a `tp_plan`. `ungathered_save` asks about each of its calls under ZeRO-3.
pub(crate) fn check(run: &Run, fsdp: Option<&Fsdp>, placement: &Placement, setup: &mut Setup) {
    let is_fsdp = placement.dialect == Dialect::Fsdp && placement.partitioned == Partitioned::Parameters;
    let fsdp = fsdp.filter(|fsdp| is_fsdp && !fsdp.settings.is_on("xla"));
    let mut seen = HashSet::default();
    for call in run.trace.calls.iter().filter(|_| placement.mesh.devices() > 1) {
        let (plan, is_certain) = match (call.name(), fsdp) {
            ("get_state_dict" | "save_model", Some(_)) if is_on(run, call, "accelerator") => ("FSDP", true),
            ("summon_full_params", Some(_)) => ("FSDP", true),
            ("full_tensor", Some(fsdp)) if fsdp.version == 2 => ("FSDP", true),
            ("save_model", Some(fsdp)) if is_on(run, call, "trainer") && fsdp.saves_whole() => ("FSDP", true),
            // A tensor that is whole on every device has nothing to gather.
            ("full_tensor", None) if placement.dialect == Dialect::TpPlan => ("a `tp_plan`", false),
            _ => continue,
        };
        if seen.insert(call.span) {
            setup.findings.extend(on_one_rank(run, call, plan, is_certain));
        }
    }
}

/// Whether `GatheredParameters` is given all of the model, of which some is surely not in place.
pub(super) fn takes_all(run: &Run, id: CallId) -> bool {
    let calls = &run.trace.calls;
    let Some(given) = calls.get(id).and_then(|call| call.argument(0, "params")) else { return false };
    let lists_them =
        |call: &Call| call.name() == "parameters" && call.owner().is_empty() && loading::is_on_model(run, call);
    calls[..id].iter().rev().take(16).find(|call| call.span == given.span).is_some_and(lists_them)
        && !calls[id].at.statement.text(run.sources).lines().next().is_some_and(|line| line.contains(" for "))
        && calls[id].span.contains(given.span)
}

pub(super) fn on_one_rank(run: &Run, call: &Call, plan: &str, is_certain: bool) -> Option<Finding> {
    // The other ranks may make the same call in the other branch.
    let is_answered = |guard: &Doubt| {
        let is_opposite = |doubt: &Doubt| doubt.span == guard.span && doubt.negated != guard.negated;
        run.trace.named(call.name()).any(|(_, other)| other.at.doubts.iter().any(is_opposite))
    };
    let guard = call.at.doubts.iter().find(|doubt| run.picks_ranks(doubt)).filter(|guard| !is_answered(guard))?;
    let outcome = if is_certain { "the job hangs" } else { "the job hangs unless the tensors are whole already" };
    let message =
        format!("{} gathers from all ranks under {plan}, and only some call it: {outcome}", words::code(call.name()));
    let severity = if is_certain { run.severity(call) } else { Severity::Warning };
    let finding = Finding::new(severity, Code::UNGATHERED_SAVE, message).at(call.span).see(guard.span, "only here");
    if !call.name().starts_with("save") {
        return Some(finding.help("gather on every rank, and put only the writing under the condition"));
    }
    let statement = call.at.statement.text(run.sources);
    let fix = unguarded(run, call).map(|span| Fix::replace("call it on every rank", Safety::Unsafe, span, statement));
    Some(finding.help("call it on every rank; only the first writes the file").propose(fix))
}
