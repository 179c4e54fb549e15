//! accelerate's plugins, where it is not certain that the run has one.

use super::run::Run;
use crate::checks::needs_input;
use crate::finding::{Code, Severity};
use crate::python::External;
use crate::setup::Setup;

/// Attributes of accelerate's state, and the plan that each stands for.
const PLUGINS: [(&str, &str); 2] = [("fsdp_plugin", "FSDP"), ("deepspeed_plugin", "DeepSpeed")];

const CLASSES: [&str; 2] = ["FullyShardedDataParallelPlugin", "DeepSpeedPlugin"];

/// Lists plugins that are made in a branch, or out of sight.
pub(super) fn list_uncertain(run: &Run, has_plan: bool, setup: &mut Setup) {
    for class in CLASSES {
        let untaken = || run.trace.untaken.iter().take(1000).find(|(_, outline)| outline.calls(class));
        match run.last(class) {
            Some(call) if run.severity(call) == Severity::Warning => {
                setup.skip("the run without this plugin, which is shown as if its branch were taken", Some(call.span));
            }
            Some(_) => {}
            None => untaken().into_iter().for_each(|(span, _)| {
                setup.skip("the plugin of this branch, which is not taken with the values assumed", Some(span.start()));
            }),
        }
    }
    let given = run.last("Accelerator").and_then(|call| PLUGINS.iter().find_map(|(name, _)| call.keyword(name)));
    if let Some(plugin) = given.filter(|plugin| plugin.is_opaque() && !has_plan) {
        setup.skip("a plugin that is not made here: the model is shown whole", Some(plugin.span));
    }
}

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
