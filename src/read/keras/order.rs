//! Order matters: a variable gets its layout once, from whatever is in force when it is created.

use super::Context;
use super::distribution::Active;
use super::runs::{Run, USES};
use super::training;
use crate::checks::mixed_placement::{self, Strays};
use crate::maps::HashMap;
use crate::model::Model;
use crate::python::{Call, CallId};
use crate::setup::Setup;

/// When each variable meets the run's plan, or `None` if it never does; those are reported.
pub(super) fn times(
    context: &Context,
    run: Run,
    model: &Model,
    created: &[Option<CallId>],
    calls: &[(CallId, &Call)],
    setup: &mut Setup,
) -> Vec<Option<CallId>> {
    let (trace, timeline) = (&context.script.trace, &context.timeline);
    let activation = run.distribution.and_then(|distribution| timeline.activation(distribution));
    let (Some(distribution), Some(activation), true) = (run.distribution, activation, run.is_timed) else {
        if let (Some(distribution), Some(_), true) = (run.distribution, run.made, timeline.switches.is_empty()) {
            setup.report(mixed_placement::never_set(&trace.calls[distribution]));
        }
        if let Some((made, activation)) = run.made.zip(activation).filter(|(made, activation)| made > activation)
            && let (Active::Nothing, switch) = timeline.at(made)
            && trace.calls[made].at.entry == trace.calls[activation].at.entry
            && !trace.calls[made].at.excludes(&trace.calls[activation].at)
        {
            setup.report(mixed_placement::ended(&trace.calls[made], &trace.calls[switch.unwrap_or(activation)]));
        }
        return vec![Some(CallId::MAX); created.len()];
    };
    // Another `ModelParallel` of the same map places variables just the same.
    let map_of = |distribution: CallId| context.script.keras.distributions.get(&distribution)?.map;
    let is_under = |id: CallId| match timeline.at(id).0 {
        Active::Nothing => false,
        Active::Unknown => true,
        Active::Known(active) => active == distribution || (run.map.is_some() && map_of(active) == run.map),
    };
    let first_use = calls.iter().find(|(_, call)| USES[..5].contains(&call.name())).map(|(id, _)| *id);

    let mut strays: Vec<Strays> = Vec::new();
    let (mut verdicts, mut elsewhere) = (HashMap::default(), None);
    let mut time = |(created, variable): (&Option<CallId>, &crate::model::Variable)| {
        let Some(id) = created.or(first_use) else { return Some(CallId::MAX) };
        let call = &trace.calls[id];
        if *verdicts.entry(id).or_insert_with(|| is_under(id) || call.at.entry != trace.calls[activation].at.entry) {
            return Some(id);
        }
        if matches!(timeline.at(id).0, Active::Known(_)) {
            elsewhere = Some(call.span);
            return None;
        }
        match strays.iter_mut().find(|group| std::ptr::eq(group.call, call)) {
            Some(group) => group.paths.push(variable.path.clone()),
            None => strays.push(Strays { call, is_early: id < activation, paths: vec![variable.path.clone()] }),
        }
        None
    };
    let times = created.iter().zip(&model.variables).map(&mut time).collect();
    if elsewhere.is_some() {
        setup.skip("the variables that are made here, under another distribution than their model", elsewhere);
    }
    // An optimizer makes its step counter at once. On one device, that spoils a `fit` under the distribution.
    let made = training::optimizer(calls, trace).map(|(id, _)| id).filter(|id| timeline.at(*id).0 == Active::Nothing);
    let fits = |made: &CallId| calls.iter().any(|(id, call)| call.name() == "fit" && id > made && is_under(*id));
    if let Some(id) = made
        .filter(fits)
        .filter(|id| strays.is_empty() && trace.calls[*id].at.entry == trace.calls[activation].at.entry)
    {
        strays.push(Strays { call: &trace.calls[id], is_early: id < activation, paths: Vec::new() });
    }
    let fails = meets_the_mesh(context, calls);
    for group in strays.into_iter().take(20) {
        let finding = mixed_placement::strays(group, &trace.calls[activation], trace, setup);
        setup.report(if fails { finding } else { mixed_placement::in_silence(finding) });
    }
    times
}

/// Whether a step is compiled for the mesh, which local variables then fail. Outside a distribution none is,
/// nor by `generate`. A script that shows no use of its model is taken to train it next.
fn meets_the_mesh(context: &Context, calls: &[(CallId, &Call)]) -> bool {
    let is_use = |call: &Call| USES[..5].contains(&call.name()) || call.name().starts_with("save");
    let mut uses = calls.iter().filter(|(_, call)| is_use(call)).peekable();
    uses.peek().is_none()
        || uses.any(|(id, call)| USES[..4].contains(&call.name()) && context.timeline.at(*id).0 != Active::Nothing)
}
