//! Scripts that reach for a plugin which only accelerate's config sets up.

use super::run::Run;
use crate::checks::needs_input;
use crate::finding::Code;
use crate::python::External;
use crate::setup::Setup;

/// Attributes of accelerate's state, and the plan that each stands for.
const PLUGINS: [(&str, &str); 2] = [("fsdp_plugin", "FSDP"), ("deepspeed_plugin", "DeepSpeed")];

/// For a run with no plan in sight. A script that uses a plugin only in a branch may run without it.
pub(super) fn ask_for_config(run: &Run, setup: &mut Setup) {
    let calls = run.trace.calls.iter().map(|call| (&call.callee, &call.at));
    let uses = calls.chain(run.trace.stores.iter().map(|store| (&store.target, &store.at)));
    for (plugin, plan) in PLUGINS {
        let is_member = |used: &External| used.path.rsplit('.').skip(1).any(|owner| owner == plugin);
        let places = uses.clone().filter(|(used, _)| is_member(used));
        let first = places.map(|(_, at)| (at.uncalled || !at.doubts.is_empty(), at.statement)).min();
        let is_asked = setup.findings.iter().any(|finding| finding.code == Code::NEEDS_INPUT);
        match first {
            Some((false, span)) if !is_asked => {
                let message = format!("the script uses `{plugin}`, and no config that sets up {plan} was given");
                let remedy = "give the YAML file that `accelerate launch` reads as another file";
                setup.report(needs_input::missing(message, remedy).at(span));
            }
            Some((_, span)) => {
                setup.skip(format!("the run under {plan}, for which accelerate's config was not given"), Some(span));
            }
            None => {}
        }
    }
}
