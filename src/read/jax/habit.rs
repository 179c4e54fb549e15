//! How a script compares its rules with paths, which every JAX library does in its own way.

use crate::python::{Call, CallId, Trace, Value};
use crate::run::layouts::{Comparison, Habit, Pair, Spelling};

/// A call that tries a rule on a path.
struct Trial<'a> {
    id: CallId,
    call: &'a Call,
    comparison: Comparison,
    path: Option<&'a Value>,
}

pub(super) fn of(list: &Value, pairs: &[Pair], trace: &Trace) -> Habit {
    let trials: Vec<_> = trace.calls.iter().enumerate().filter_map(|(id, call)| trial(id, call, list)).collect();
    let searches = trials.iter().any(|trial| trial.comparison == Comparison::Search);
    let comparison = trials.first().filter(|_| !searches).map(|trial| trial.comparison).unwrap_or_default();
    let joined = |trial: &Trial| {
        let path = trial.path?;
        let join = trace.joins.get(&path.span).map(|separator| Spelling::Joined(separator.to_string()));
        join.or_else(|| spelling(trace.call_of(path)?))
    };
    let spelling = trials.iter().find_map(joined).or_else(|| trace.calls.iter().find_map(spelling));
    // Once it has tried the rules, the same function may raise, or the one that calls it.
    let raises = |trial: &Trial| {
        let at = &trial.call.at;
        let mut later = trace.raises.iter().filter(|(before, raised)| *before > trial.id && raised.entry == at.entry);
        later.any(|(_, raised)| raised.function == at.function || at.uncalled)
    };
    Habit {
        comparison,
        spelling: spelling.unwrap_or_else(|| as_in_keys(pairs)),
        is_lenient: !trials.is_empty() && !trials.iter().any(raises),
    }
}

fn trial<'a>(id: CallId, call: &'a Call, list: &Value) -> Option<Trial<'a>> {
    let (comparison, pattern, path) = match call.callee.path.as_str() {
        "fnmatch.fnmatch" | "fnmatch.fnmatchcase" => (Comparison::Glob, 1, 0),
        "re.search" => (Comparison::Search, 0, 1),
        "re.match" => (Comparison::Match, 0, 1),
        "re.fullmatch" => (Comparison::FullMatch, 0, 1),
        _ => return None,
    };
    // A call with a pattern of its own, written outside the list, is about something else.
    call.arguments.get(pattern).filter(|it| it.as_str().is_none() || list.span.contains(it.span))?;
    Some(Trial { id, call, comparison, path: call.arguments.get(path) })
}

/// How a library function writes paths.
fn spelling(call: &Call) -> Option<Spelling> {
    let separator = |name| Some(Spelling::Joined(call.keyword(name)?.as_str()?.to_owned()));
    match call.name() {
        "keystr" if call.keyword("simple").and_then(Value::truth) != Some(true) => Some(Spelling::Subscripts),
        "keystr" => separator("separator"),
        "flatten_dict" | "named_tree_map" => separator("sep"),
        _ => None,
    }
}

/// Where the script does not show how paths are made, keys that ask for a dot and never for a slash do.
fn as_in_keys(pairs: &[Pair]) -> Spelling {
    let any_has = |text: &str| pairs.iter().flat_map(|pair| &pair.patterns).any(|pattern| pattern.contains(text));
    if any_has(r"\.") && !any_has("/") { Spelling::Joined(".".to_owned()) } else { Spelling::Slashes }
}
