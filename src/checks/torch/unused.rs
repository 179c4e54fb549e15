//! A `tp_plan` or a DeepSpeed config that the script never uses.

use crate::checks::Findings;
use crate::finding::{Code, Finding};
use crate::run::torch::{PlanKind, Workload};

pub(super) fn check(work: &Workload, findings: &mut Findings) {
    for plan in &work.plans.unused {
        let (name, help) = match plan.value {
            PlanKind::Tensor => (
                "`tp_plan`",
                "pass it to `from_pretrained`, as `distributed_config=DistributedConfig(tp_plan=…)` or `tp_plan=…`",
            ),
            PlanKind::DeepSpeed => (
                "DeepSpeed config",
                "pass it to the trainer's arguments as `deepspeed=…`, or give the launch line that names it",
            ),
        };
        let message = format!("the script never uses this {name}, so it has no effect on the run");
        findings.report(Finding::warning(Code::UNUSED_PLAN, message).at(plan.span).help(help));
    }
}
