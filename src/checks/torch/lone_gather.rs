//! A gather that only some ranks enter, which waits for the others for ever. Reported as `ungathered-save`.

use super::ungathered_save::unguarded;
use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding, Fix, Safety, Severity};
use crate::placement::{Partitioned, Placement};
use crate::run::torch::events::{Gather, Gathering};
use crate::run::torch::{Strategy, Workload};
use crate::source::Source;
use crate::words;

/// Under FSDP or a `tp_plan`. `ungathered_save` asks about each gather under ZeRO-3.
pub(super) fn check(work: &Workload, placement: &Placement, analysis: &Analysis, findings: &mut Findings) {
    let is_sharded = placement.partitioned == Partitioned::Parameters;
    for gather in work.events.gathers.iter().filter(|_| placement.mesh.devices() > 1) {
        let (plan, is_certain) = match (work.plans.strategy(), gather.kind) {
            (Strategy::Fsdp(fsdp), kind) if is_sharded && !fsdp.is_on_xla() => match kind {
                Gathering::ByAccelerator | Gathering::Summon => ("FSDP", true),
                Gathering::Tensor if fsdp.version == 2 => ("FSDP", true),
                Gathering::ByTrainer if fsdp.saves_whole() => ("FSDP", true),
                _ => continue,
            },
            // A tensor that is whole on every device has nothing to gather.
            (Strategy::Tensor(_), Gathering::Tensor) => ("a `tp_plan`", false),
            _ => continue,
        };
        findings.extend(on_one_rank(gather, plan, is_certain, analysis.sources));
    }
}

pub(super) fn on_one_rank(gather: &Gather, plan: &str, is_certain: bool, sources: &[Source]) -> Option<Finding> {
    let event = &gather.event;
    let guard = event.guard.filter(|_| !gather.is_answered)?;
    let outcome = if is_certain { "the job hangs" } else { "the job hangs unless the tensors are whole already" };
    let message = format!(
        "{} gathers from all ranks under {plan}, but only some ranks call it: {outcome}",
        words::code(&event.name)
    );
    let severity = if is_certain { event.site.severity() } else { Severity::Warning };
    let finding = Finding::new(severity, Code::UNGATHERED_SAVE, message)
        .at(event.site.span)
        .see(guard, "only the ranks that pass this condition call it");
    if !matches!(event.name.as_str(), "save_model" | "save_16bit_model") {
        return Some(finding.help("gather on every rank, and put only the writing under the condition"));
    }
    let statement = event.site.statement.text(sources);
    let fix =
        unguarded(event, sources).map(|span| Fix::replace("call it on every rank", Safety::Unsafe, span, statement));
    Some(finding.help("call it on every rank; only the first rank writes the file").propose(fix))
}
