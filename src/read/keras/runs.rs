//! Pairs each model of a script with the plan that it is built under.

use super::distribution::{Active, Timeline};
use super::models;
use super::objects::Objects;
use crate::python::{CallId, Trace};

/// How many pairs are checked. A sweep in a loop could make thousands.
pub(super) const MOST: usize = 16;

/// The methods that need a model's variables to be where the distribution is.
pub(super) const USES: [&str; 6] = ["fit", "evaluate", "predict", "train_on_batch", "generate", "enable_lora"];

/// One model under one plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Run {
    /// The call that makes the model, unless the model is given apart.
    pub made: Option<CallId>,
    pub distribution: Option<CallId>,
    pub map: Option<CallId>,
    /// Whether the script itself settles when variables meet the plan. If not, all of them do.
    pub is_timed: bool,
    /// A plan that the script builds and leaves aside, while it uses another.
    pub is_spare: bool,
}

/// Every run, the main one last.
pub(super) fn find(trace: &Trace, objects: &Objects, timeline: &Timeline, creations: &[CallId]) -> Vec<Run> {
    let map_of = |distribution: Option<CallId>| objects.distributions.get(&distribution?)?.map;
    let known = |active: Active| if let Active::Known(id) = active { Some(id) } else { None };
    let first_active = |made: CallId| {
        known(timeline.at(made).0).or_else(|| {
            models::methods(trace, Some(made), creations, &USES).find_map(|(id, _)| known(timeline.at(id).0))
        })
    };
    let timed = |made: CallId, distribution: CallId| {
        let activation = timeline.activation(distribution).map(|id| &trace.calls[id]);
        // Functions that nothing calls are evaluated in an order of our choosing.
        activation.is_some_and(|activation| activation.at.entry == trace.calls[made].at.entry)
    };
    let run = |made: Option<CallId>, distribution: Option<CallId>| {
        let is_timed = made.zip(distribution).is_some_and(|(made, distribution)| timed(made, distribution));
        Run { made, distribution, map: map_of(distribution), is_timed, is_spare: false }
    };
    let recent = creations.iter().rev().take(MOST).rev();
    let mut runs: Vec<Run> = recent.filter_map(|made| Some(run(Some(*made), Some(first_active(*made)?)))).collect();

    // A plan that no model is built under is checked against the model nearest to it.
    let in_use = !runs.is_empty();
    let any_active = timeline.switches.iter().any(|(_, active)| known(*active).is_some());
    let undecided = timeline.switches.iter().any(|(_, active)| *active == Active::Unknown);
    let nearest = |plan: CallId| creations.iter().find(|made| **made > plan).or(creations.last()).copied();
    let mut others = Vec::new();
    for id in objects.distributions.keys().filter(|id| !runs.iter().any(|run| run.distribution == Some(**id))) {
        let mut other = run(nearest(*id), Some(*id));
        let used_before =
            other.made.is_some_and(|made| models::methods(trace, Some(made), creations, &USES[..5]).next().is_some());
        other.is_timed &= !in_use && !used_before && other.made < timeline.activation(*id);
        other.is_spare = any_active && !undecided && timeline.activation(*id).is_none();
        others.push(other);
    }
    let wrapped = |map: &CallId| objects.distributions.values().any(|distribution| distribution.map == Some(*map));
    for id in objects.maps.keys().filter(|id| !wrapped(id)) {
        others.push(Run { map: Some(*id), is_spare: any_active, ..run(nearest(*id), None) });
    }
    let is_uncalled = |run: &Run| run.distribution.or(run.map).is_some_and(|id| trace.calls[id].at.uncalled);
    if runs.iter().chain(&others).any(|run| !is_uncalled(run)) {
        others.iter_mut().filter(|run| is_uncalled(run)).for_each(|run| run.is_spare = true);
    }
    others.sort_by_key(|run| (!run.is_spare, run.map.is_some()));
    others.append(&mut runs);
    if others.is_empty() {
        others.push(run(creations.last().copied(), None));
    }
    others
}
