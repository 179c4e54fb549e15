//! Parameters that a script freezes or thaws by hand, with `requires_grad`.

use super::run::Run;
use super::{adapter, loading};
use crate::input::Span;
use crate::limits;
use crate::model::{Job, Model};
use crate::python::{CallId, Doubt, External, Surroundings, Value};
use crate::setup::Setup;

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
    let start = if adapter::is_on(model) || adapter::is_wanted(run) { adapter::wrapping(run) } else { Some(0) };
    let Some(start) = start else { return };
    let most = (limits::STEPS.most as usize / model.variables.len().max(1)).min(2_000);
    for (index, switch) in switches(run).iter().filter(|switch| switch.time >= start).enumerate() {
        if index >= most || !set(run, switch, model) {
            let what = "which parameters `requires_grad` leaves to train: those in doubt are shown frozen";
            setup.skip(what, Some(switch.at.statement));
        }
        if index >= most {
            break;
        }
    }
}

/// Says whether all that the switch does is known.
fn set(run: &Run, switch: &Switch, model: &mut Model) -> bool {
    let load = run.load().map(|load| &load.at);
    let is_own = |doubt: &&Doubt| load.is_none_or(|load| load.doubts.iter().all(|other| other.span != doubt.span));
    let mut doubts: Vec<&Doubt> = switch.at.doubts.iter().filter(is_own).collect();
    let listing = |doubt: &&Doubt| {
        let mut listings = run.trace.named("parameters").chain(run.trace.named("named_parameters"));
        listings.rfind(|(id, call)| *id < switch.time && call.span == doubt.value.span).map(|(_, call)| call)
    };
    let in_loop = doubts.iter().enumerate().find_map(|(index, doubt)| Some((index, listing(doubt)?)));
    let (owner, name) = match (&switch.owner, in_loop) {
        (Some(owner), _) => (Some(owner.clone()), ""),
        (None, Some((index, call))) => {
            let path = call.callee.path.rsplit_once('.').map_or("", |(owner, _)| owner).to_owned();
            let name = first_target(run, doubts.remove(index).span);
            (Some(External { root: call.callee.root, path }).filter(|owner| owner.path != "?"), name)
        }
        // A tensor, such as the input of a hook.
        (None, None) if switch.on != Some(false) || doubts.is_empty() => return true,
        (None, None) => (None, ""),
    };
    let module = match &owner {
        Some(owner) => match loading::member_path(run, owner, model) {
            None => return true,
            Some(path) => path,
        },
        None if load.is_some_and(|load| load.entry != switch.at.entry) => return true,
        None => None,
    };
    let (mut is_known, is_located) = (module.is_some(), module.is_some());
    let module = with_weight(module.unwrap_or_default(), model);
    let assigned = switch.at.statement.text(run.sources).split_once("requires_grad").map_or("", |(_, rest)| rest);
    let assigned = assigned.trim_start_matches(['_', '(', ' ', '=']);
    let assigned = assigned
        .strip_suffix(')')
        .filter(|_| assigned.matches(')').count() > assigned.matches('(').count())
        .unwrap_or(assigned);
    for variable in model.variables.iter_mut().filter(|variable| variable.dtype.is_float()) {
        let bare = variable.path.trim_start_matches("base_model.model.");
        let inside = bare.strip_prefix(&module).filter(|rest| rest.is_empty() || rest.starts_with('.'));
        let Some(path) = (if module.is_empty() { Some(&*variable.path) } else { inside }) else { continue };
        let holds = |condition: &str| holds(condition, name, path.trim_start_matches('.'));
        let each = doubts.iter().map(|doubt| Some(holds(doubt.span.text(run.sources))? != doubt.negated));
        let reached = all(each.chain([is_located.then_some(true)]));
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

/// The `name` of `for name, parameter in …`.
fn first_target<'a>(run: &Run<'a>, iterated: Span) -> &'a str {
    let line = iterated.source(run.sources).map_or("", |source| source.lines(iterated).text(run.sources));
    let targets = line.trim_start().strip_prefix("for ").and_then(|rest| rest.split_once(" in ")?.0.split_once(','));
    targets.map_or("", |(first, _)| first.trim_matches([' ', '(']))
}

fn all(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    truths.fold(Some(true), |all, one| if [all, one].contains(&Some(false)) { Some(false) } else { all.and(one) })
}

/// Whether a condition holds when the variable `name` is `path`. It knows `in`, `startswith` and `endswith` with plain
/// strings, joined by `not`, `and` and `or`.
fn holds(condition: &str, name: &str, path: &str) -> Option<bool> {
    const LONGEST: usize = 400;
    let string = |text: &'_ str| {
        let inner = text.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?;
        (!inner.contains(['"', '\'', '\\'])).then(|| inner.to_owned())
    };
    let test = |test: &str| {
        let (is_negated, test) = test.strip_prefix("not ").map_or((false, test), |test| (true, test));
        let truth = match test.strip_prefix(name).and_then(|call| call.strip_suffix(')')?.split_once('(')) {
            Some((".startswith", start)) => path.starts_with(&string(start)?),
            Some((".endswith", end)) => path.ends_with(&string(end)?),
            _ => {
                let left = test.strip_suffix(name)?.strip_suffix(" in ")?;
                path.contains(&string(left.trim_end_matches(" not"))?) != left.ends_with(" not")
            }
        };
        Some(truth != is_negated)
    };
    let has_groups =
        condition.starts_with('(') || [" (", "any(", "all(", " if "].iter().any(|mark| condition.contains(mark));
    (!name.is_empty() && condition.len() < LONGEST && !has_groups).then_some(())?;
    let fails =
        condition.split(" or ").map(|part| all(part.split(" and ").map(str::trim).map(test)).map(|holds| !holds));
    all(fails).map(|fails| !fails)
}
