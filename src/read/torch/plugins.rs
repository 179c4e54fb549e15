//! accelerate's plugins, where it is not certain that the run has one.

use super::script::Script;
use crate::basis::{Aspects, Basis, Gap};
use crate::help::Ask;
use crate::python::External;

/// Attributes of accelerate's state, and the plan that each stands for.
const PLUGINS: [(&str, &str); 2] = [("fsdp_plugin", "FSDP"), ("deepspeed_plugin", "DeepSpeed")];
const CLASSES: [&str; 2] = ["FullyShardedDataParallelPlugin", "DeepSpeedPlugin"];

/// Opens a gap for a plugin that is made in a branch, or out of sight.
pub(super) fn list_uncertain(run: &Script, has_plan: bool, basis: &Basis) {
    for class in CLASSES {
        let untaken = || run.trace.untaken.iter().take(1000).find(|(_, outline)| outline.calls(class));
        match run.last(class) {
            Some(call) if !run.site(call).is_certain => {
                let what = "the run without this plugin, which is shown as if its branch were taken";
                basis.open(Gap::new(Aspects::PLACEMENT, what).at(call.span).help(Ask::VALUE));
            }
            Some(_) => {}
            None => untaken().into_iter().for_each(|(span, _)| {
                basis.note(
                    "the plugin in this branch, which does not run with the values that shardlens assumed",
                    span.start(),
                );
            }),
        }
    }
    let given = run.accelerator.as_ref().and_then(|given| given.any(&PLUGINS.map(|(name, _)| name)));
    if let Some(plugin) = given.filter(|plugin| plugin.is_opaque() && !has_plan) {
        let what = "a plugin that is not made here: the model is shown whole";
        basis.open(Gap::new(Aspects::PLACEMENT, what).at(plugin.span).help("give the file that makes it"));
    }
}

/// For a run with no plan in sight. A script that uses a plugin only in a branch may run without it.
pub(super) fn ask_for_config(run: &Script, basis: &Basis) {
    let calls = run.trace.calls.iter().map(|call| (&call.callee, &call.at));
    let uses = calls.chain(run.trace.stores.iter().map(|store| (&store.target, &store.at)));
    for (plugin, plan) in PLUGINS {
        let is_member = |used: &External| used.path.rsplit('.').skip(1).any(|owner| owner == plugin);
        let places = uses.clone().filter(|(used, _)| is_member(used));
        let first = places.map(|(_, at)| (at.uncalled || !at.doubts.is_empty(), at.statement)).min();
        let is_asked = basis.gaps().iter().any(|gap| gap.is_needed);
        let remedy = "give the YAML file that `accelerate launch` reads as another file";
        match first {
            Some((false, span)) if !is_asked => {
                let message = format!("the script uses `{plugin}`, and no config that sets up {plan} was given");
                basis.open(Gap::needed(Aspects::PLACEMENT, message, remedy).at(span));
            }
            Some((_, span)) => {
                basis.note(format!("the run under {plan}, for which accelerate's config was not given"), span)
            }
            None => {}
        }
    }
}
