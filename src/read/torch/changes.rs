//! What a script changes in a library's object after it has made it.

use super::script::Script;
use crate::python::{Call, CallId, Kind, Surroundings, Trace, Value};
use crate::run::torch::arguments::{self, Arguments};

/// How many steps lead into a config at most, and how many copies of it are followed.
const DEPTH: usize = 8;
const MOST_CHANGES: usize = 2_000;

/// The attributes that are set on the result of `maker` before `user` is called, in order.
pub(super) fn attributes(trace: &Trace, maker: CallId, user: Option<CallId>) -> Arguments {
    let (end, at) = (user.unwrap_or(usize::MAX), user.or(Some(maker)).and_then(|id| trace.calls.get(id)));
    let mut changed = Arguments::default();
    let mut stores = trace.stores.iter().filter(|store| store.target.root == Some(maker)).peekable();
    for id in maker..=end.min(trace.calls.len()) {
        while let Some(store) = stores.next_if(|store| store.before <= id) {
            changed.entries.push((store.target.path.clone(), certain(trace, &store.value, &store.at, at)));
        }
        let Some(call) = trace.calls.get(id).filter(|_| id < end) else { break };
        if changed.entries.len() > MOST_CHANGES {
            changed.hidden = Some(Value::unknown("a long loop", call.span));
            break;
        }
        let made = match (call.callee.path.as_str(), &call.arguments[..]) {
            ("setattr", [owner, name, value]) if owner.result_of() == Some(maker) => {
                changed.hidden = changed.hidden.or(name.is_opaque().then(|| name.clone()));
                Vec::from_iter(name.as_str().map(|name| (name.to_owned(), value.clone())))
            }
            _ if call.callee.root != Some(maker) => continue,
            ("update" | "__dict__.update", [more]) => {
                let unseen = more.is_opaque().then(|| more.clone()).or(arguments::hidden_entries(more));
                changed.hidden = changed.hidden.or(unseen);
                Arguments::of_mapping(more).entries
            }
            (_, [item]) => Vec::from_iter(changed_list(call, item, &changed, &trace.calls[maker])),
            _ => continue,
        };
        changed.entries.extend(made.into_iter().map(|(name, value)| (name, certain(trace, &value, &call.at, at))));
    }
    changed
}

/// The keywords of the call that made `object`, with the attributes that are set before `user` is called.
pub(super) fn keywords(trace: &Trace, object: &Value, user: Option<CallId>) -> Arguments {
    let Some((maker, call)) = object.result_of().zip(trace.call_of(object)) else {
        return Arguments { hidden: Some(object.clone()), ..Arguments::default() };
    };
    let (mut given, changed) = (Arguments::of_call(call), attributes(trace, maker, user));
    given.entries.extend(changed.entries);
    Arguments { hidden: given.hidden.or(changed.hidden), ..given }
}

/// The field that `config.field.add(item)` or one of its kin changes, with its new value.
fn changed_list(call: &Call, item: &Value, changed: &Arguments, maker: &Call) -> Option<(String, Value)> {
    const LONGEST: usize = 256;
    let (field, method) = call.callee.path.split_once('.')?;
    let old = changed.get(field).or(maker.keyword(field)).and_then(Value::items).filter(|old| old.len() < LONGEST);
    let items = match method {
        "add" | "append" => old.map(|old| [old, vec![item.clone()]].concat()),
        "update" | "extend" => old.zip(item.items()).map(|(old, more)| [old, more].concat()),
        "remove" | "discard" => old.zip(item.as_str()).map(|(mut old, name)| {
            old.retain(|kept| kept.as_str() != Some(name));
            old
        }),
        _ => return None,
    };
    let unknown = || Value::unknown("a change that shardlens does not follow", call.span);
    Some((field.to_owned(), items.map_or_else(unknown, |items| Value::list(items, call.span))))
}

/// `value`, unless the place where it is set may not run when `user` does.
fn certain(trace: &Trace, value: &Value, at: &Surroundings, user: Option<&Call>) -> Value {
    match user.and_then(|user| at.doubt_beyond(&user.at)) {
        Some(doubt) => Value::unknown(trace.cause(&doubt.value), doubt.span),
        None => value.clone(),
    }
}

/// The calls that `value` comes from: copies, and last the one that read it.
fn copies(run: &Script, value: &Value) -> Vec<CallId> {
    let original = |id: &CallId| {
        let call = run.trace.calls.get(*id).filter(|call| matches!(call.name(), "copy" | "deepcopy"))?;
        call.arguments.first().map_or(call.callee.root, Value::result_of)
    };
    std::iter::successors(value.result_of(), original).take(DEPTH).collect()
}

/// The path behind `json.load(open(path))`, `open(path, "w")` and their kin, or a path itself.
pub(super) fn path_of<'a>(run: &Script<'a>, value: &'a Value) -> Option<&'a str> {
    let inner = |value: &&'a Value| {
        let call = run.trace.call_of(value)?;
        let is_method = call.callee.root.is_some();
        let call = if is_method { run.trace.calls.get(call.callee.root?)? } else { call };
        call.arguments.first().filter(|_| call.name() != "join").or(call.arguments.last())
    };
    std::iter::successors(Some(value), inner).take(DEPTH).find_map(Value::as_str)
}

/// The content of a `file` that the script reads as `loaded`, with the items that it sets before handing it on.
pub(super) fn items(run: &Script, loaded: &Value, file: &Value) -> Value {
    let (calls, roots) = (&run.trace.calls, copies(run, loaded));
    if roots.is_empty() || !run.is_in_file(file) {
        return file.clone();
    }
    let is_it = |value: &Value| value.result_of() == loaded.result_of();
    let takes = |call: &Call| {
        call.keywords.iter().any(|(_, value)| is_it(value))
            || (call.name() == "dump" && call.arguments.iter().any(is_it))
    };
    let user = calls.iter().rposition(takes);
    let config = copy(file, DEPTH);
    for call in calls.iter().take(user.unwrap_or(usize::MAX)) {
        let Some(Kind::Dict(section)) = section(run, call, &roots, &config, DEPTH).map(|section| section.kind) else {
            continue;
        };
        let certain = |value: &Value| certain(run.trace, value, &call.at, calls.get(user.unwrap_or(roots[0])));
        let is_set = |key: &Value| section.borrow().get(key).is_some();
        let made = match (call.name(), &call.arguments[..]) {
            ("__setitem__", [key, value]) => vec![(key.clone(), value.clone())],
            ("setdefault", [key, value]) if !is_set(key) => vec![(key.clone(), value.clone())],
            ("pop" | "__delitem__", [key, ..]) if certain(key).is_opaque() => vec![(key.clone(), key.clone())],
            ("pop" | "__delitem__", [key, ..]) => {
                section.borrow_mut().remove(key);
                continue;
            }
            ("update", more) => {
                let unseen = more.first().filter(|more| more.is_opaque()).or(call.hidden.as_ref());
                let unseen = unseen.map(|more| Value::unknown(run.trace.cause(more), more.span));
                let named =
                    call.keywords.iter().map(|(name, value)| (Value::str(name.clone(), call.span), value.clone()));
                let listed = more.first().and_then(Value::entries).unwrap_or_default();
                listed.into_iter().chain(named).chain(unseen.map(|unseen| (unseen.clone(), unseen))).collect()
            }
            _ => continue,
        };
        made.into_iter().for_each(|(key, value)| section.borrow_mut().insert(key, certain(&value)));
    }
    config
}

/// The part of `config` that `call` is a method of.
fn section(run: &Script, call: &Call, roots: &[CallId], config: &Value, depth: usize) -> Option<Value> {
    let root = call.callee.root.filter(|_| call.owner().is_empty())?;
    if roots.contains(&root) {
        return Some(config.clone());
    }
    let item = run.trace.calls.get(root).filter(|item| matches!(item.name(), "__getitem__" | "get" | "setdefault"))?;
    section(run, item, roots, config, depth.checked_sub(1)?)?.get(item.arguments.first()?.as_str()?)
}

fn copy(value: &Value, depth: usize) -> Value {
    let Some(entries) = value.entries().filter(|_| depth > 0) else { return value.clone() };
    Value::dict(entries.into_iter().map(|(key, value)| (key, copy(&value, depth - 1))), value.span)
}
