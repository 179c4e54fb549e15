//! Parameters that a script freezes or thaws by hand, with `requires_grad`.

mod text;

use text::Loop;

use super::run::Run;
use super::{adapter, loading};
use crate::limits;
use crate::model::{Job, Model};
use crate::python::{Call, CallId, Doubt, External, Surroundings, Value};
use crate::setup::{Setup, Trained};

/// How many are followed in one script.
const MOST_SWITCHES: usize = 2_000;

/// One `requires_grad = …` or `requires_grad_(…)`.
struct Switch<'a> {
    time: CallId,
    /// What has the attribute. `None` for something unknown, such as a loop's variable.
    owner: Option<External>,
    on: Option<bool>,
    at: &'a Surroundings,
}

fn switches<'a>(run: &Run<'a>) -> Vec<Switch<'a>> {
    let switch = |time, target: &External, name: &str, on, at| {
        let path = target.path.strip_suffix(name).filter(|path| path.is_empty() || path.ends_with('.'))?;
        let owner = External { root: target.root, path: path.trim_end_matches('.').to_owned() };
        Some(Switch { time, owner: Some(owner).filter(|owner| owner.path != "?"), on, at })
    };
    let stores = run.trace.stores.iter();
    let stores = stores.filter_map(|s| switch(s.before, &s.target, "requires_grad", s.value.truth(), &s.at));
    let calls = run.trace.calls.iter().enumerate().filter_map(|(id, call)| {
        let on = call.argument(0, "requires_grad").map_or(Some(true), Value::truth);
        switch(id, &call.callee, "requires_grad_", on, &call.at)
    });
    let mut all: Vec<_> = stores.chain(calls).collect();
    all.sort_by_key(|switch| switch.time);
    all
}

/// Where it cannot tell, a parameter is frozen: a shortage of memory is then never a false one.
pub(super) fn apply(run: &Run, model: &mut Model, setup: &mut Setup) {
    // PEFT sets `requires_grad` anew on all of them.
    let start = if adapter::is_on(model) { adapter::wrapping(run) } else { (!adapter::is_wanted(run)).then_some(0) };
    let Some(start) = start else { return };
    let listings =
        run.trace.calls.iter().enumerate().filter(|(_, call)| matches!(call.name(), "parameters" | "named_parameters"));
    let listings: Vec<_> = listings.take(MOST_SWITCHES).collect();
    let most = (limits::STEPS.most as usize / model.variables.len().max(1)).min(MOST_SWITCHES);
    for (index, switch) in switches(run).iter().filter(|switch| switch.time >= start).take(most + 1).enumerate() {
        if index == most || !set(run, switch, &listings, model) {
            let what = "which parameters `requires_grad` leaves to train: those in doubt are shown frozen";
            setup.skip(what, Some(switch.at.statement));
            setup.training.trained = Trained::MaybeMore;
        }
    }
}

/// Says whether all that the switch does is known.
fn set(run: &Run, switch: &Switch, listings: &[(CallId, &Call)], model: &mut Model) -> bool {
    let load = run.load().map(|load| &load.at);
    let is_own = |doubt: &&Doubt| load.is_none_or(|load| load.doubts.iter().all(|other| other.span != doubt.span));
    let mut doubts: Vec<&Doubt> = switch.at.doubts.iter().filter(is_own).collect();
    // The same line makes a listing for each module that a loop or a function hands it.
    let listing = |doubt: &Doubt| {
        let is_iterated = |call: &Call| doubt.span.contains(call.span) || call.span == doubt.value.span;
        listings.iter().rfind(|(id, call)| *id < switch.time && is_iterated(call)).map(|(_, call)| call)
    };
    let in_loop = doubts.iter().enumerate().find_map(|(index, doubt)| Some((index, listing(doubt)?)));
    let (owner, each) = match (&switch.owner, in_loop) {
        (Some(owner), _) => (Some(owner.clone()), Loop::default()),
        (None, Some((index, call))) => {
            let path = call.receiver_path().to_owned();
            let each = Loop::read(doubts.remove(index).span, call.span, switch.at.statement, run.sources);
            (
                Some(External { root: call.callee.root, path }).filter(|owner| owner.path != "?"),
                each.unwrap_or_default(),
            )
        }
        // A tensor, such as the input of a hook.
        (None, None) if switch.on != Some(false) || doubts.is_empty() => return true,
        (None, None) => (None, Loop::default()),
    };
    let module = match &owner {
        Some(owner) => match loading::member_path(run, owner, model) {
            None => return true,
            Some(path) => path,
        },
        None if load.is_some_and(|load| load.entry != switch.at.entry) => return true,
        None => None,
    };
    let (mut is_known, is_certain) = (true, module.is_some() && !each.is_partial);
    let module = with_weight(module.unwrap_or_default(), model);
    let assigned = text::assigned(switch.at.statement.text(run.sources));
    for variable in model.variables.iter_mut().filter(|variable| variable.dtype.is_float()) {
        let bare = variable.path.trim_start_matches("base_model.model.");
        let inside = bare.strip_prefix(&module).filter(|rest| rest.is_empty() || rest.starts_with('.'));
        let Some(path) = (if module.is_empty() { Some(&*variable.path) } else { inside }) else { continue };
        let holds = |condition: &str| text::holds(condition, each.name, path.trim_start_matches('.'));
        let branches = doubts.iter().map(|doubt| Some(holds(doubt.span.text(run.sources))? != doubt.negated));
        let reached = text::all(branches.chain(each.filter.map(holds)).chain([is_certain.then_some(true)]));
        match (reached, switch.on.or_else(|| holds(assigned))) {
            (Some(false), _) => {}
            (Some(true), Some(on)) => variable.trainable = on,
            (_, on) => {
                is_known = false;
                variable.trainable &= on == Some(true) || variable.part.is_adapter();
            }
        }
    }
    is_known
}

/// A tied head's weight is the embedding's.
fn with_weight(path: String, model: &Model) -> String {
    let of_job = |job| model.layers.iter().find(|layer| layer.job == job).map(|layer| layer.path.as_str());
    let is_tied = |head: &&str| {
        path.trim_end_matches(".weight") == *head && !model.variables.iter().any(|v| v.path.contains(*head))
    };
    of_job(Job::Head).filter(is_tied).and(of_job(Job::TokenEmbedding)).map_or(path.clone(), str::to_owned)
}
