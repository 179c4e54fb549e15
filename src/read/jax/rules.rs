//! Finds lists of (pattern, `PartitionSpec`) pairs, and a model written as a dict of shapes.

use super::is_partition_spec;
use crate::basis::Found;
use crate::input::Span;
use crate::maps::HashSet;
use crate::placement::Matching;
use crate::placement::spec::Spec;
use crate::python::{Trace, Value};
use crate::read::Script;
use crate::{limits, words};

type Shapes = Vec<(String, Vec<u64>)>;

pub(super) struct Pair {
    /// One regex, or one for each of several consecutive parts of the path.
    pub patterns: Vec<String>,
    pub matching: Matching,
    pub spec: Spec,
    pub key: Span,
    pub value: Span,
}

impl Pair {
    pub fn key_text(&self) -> String {
        words::join(&self.patterns, "/")
    }
}

fn pairs(value: &Value) -> Option<Vec<(Value, Value)>> {
    let pair = |item: &Value| {
        if item.is_unknown() { Some((item.clone(), item.clone())) } else { item.pair() }
    };
    value.entries().or_else(|| value.items()?.iter().map(pair).collect())
}

fn is_rule_list(value: &Value, trace: &Trace) -> bool {
    let is_rule = |(key, spec): &(Value, Value)| {
        (key.as_str().is_some() || key.items().is_some()) && trace.call_of(spec).is_some_and(is_partition_spec)
    };
    pairs(value).is_some_and(|pairs| pairs.iter().any(is_rule))
}

/// The lists of rules in the script, the likeliest to be in use last. One that is part of another is left out.
pub(super) fn lists(trace: &Trace) -> Vec<&Value> {
    let named = trace.returned.iter().chain(&trace.globals).map(|(_, value)| value);
    let passed =
        trace.calls.iter().flat_map(|call| call.arguments.iter().chain(call.keywords.iter().map(|(_, value)| value)));
    let mut seen = HashSet::default();
    let mut lists: Vec<_> = trace
        .bare
        .iter()
        .chain(named)
        .chain(passed)
        .rev()
        .filter(|value| !value.is_opaque() && seen.insert(value.span) && is_rule_list(value, trace))
        .take(16)
        .collect();
    let keys = |list: &Value| pairs(list).unwrap_or_default().iter().map(|(key, _)| key.span).collect::<HashSet<_>>();
    let all: Vec<_> = lists.iter().map(|list| keys(list)).collect();
    let mut own = all.iter().enumerate();
    lists.retain(|_| {
        own.next().is_some_and(|(index, own)| {
            !all.iter().enumerate().any(|(at, other)| own.is_subset(other) && (other.len() > own.len() || at < index))
        })
    });
    lists.reverse();
    lists
}

/// The rules of one list, or the first value in it that could not be worked out.
pub(super) fn read(list: &Value, matching: Matching, script: &Script) -> Result<Vec<Pair>, Value> {
    let texts = |value: &Value| -> Result<Vec<String>, Value> {
        let items = if value.is_none() { Vec::new() } else { value.items().unwrap_or_else(|| vec![value.clone()]) };
        items
            .iter()
            .take(limits::NESTING.most as usize)
            .map(|item| item.as_str().map(str::to_owned).ok_or_else(|| item.clone()))
            .collect()
    };
    let pair = |(key, value): (Value, Value)| {
        let entries =
            if value.is_none() { Some(Vec::new()) } else { value.result_of().and_then(|id| script.jax.entries(id)) };
        let spec = entries.ok_or_else(|| value.clone())?.iter().map(texts).collect::<Result<_, _>>()?;
        let matching = if key.items().is_some() { Matching::Parts } else { matching };
        Ok(Pair { patterns: texts(&key)?, matching, spec, key: key.span, value: value.span })
    };
    if let Some(unknown) = list.first_unknown() {
        return Err(unknown);
    }
    pairs(list).unwrap_or_default().into_iter().map(pair).collect()
}

/// Paths and shapes from a dict of tuples, arrays or `ShapeDtypeStruct`s. Nested keys are joined by slashes.
fn flatten(value: &Value, prefix: &str, trace: &Trace, shapes: &mut Shapes) -> Option<()> {
    (prefix.matches('/').count() < 32 && shapes.len() as u64 <= limits::VARIABLES.most).then_some(())?;
    for (key, value) in value.entries().filter(|entries| !entries.is_empty())? {
        let name = key.as_str().map(str::to_owned).or_else(|| {
            Some(words::join(
                key.items()?.iter().map(|part| part.as_str().map_or_else(|| part.repr(), str::to_owned)),
                "/",
            ))
        });
        let path = format!("{prefix}{}", name.unwrap_or_else(|| key.repr()));
        let array =
            trace.call_of(&value).filter(|call| matches!(call.name(), "ShapeDtypeStruct" | "zeros" | "ones" | "empty"));
        match array.and_then(|call| call.argument(0, "shape")).unwrap_or(&value).items() {
            Some(sizes) => shapes.push((path, sizes.iter().map(Value::as_u64).collect::<Option<_>>()?)),
            None => flatten(&value, &format!("{path}/"), trace, shapes)?,
        }
    }
    Some(())
}

/// The largest dict of shapes in the script, with its name and place.
pub(super) fn shapes(trace: &Trace) -> Option<(Found<String>, Shapes)> {
    let read = |(name, value): &(std::rc::Rc<str>, Value)| {
        let mut shapes = Vec::new();
        flatten(value, "", trace, &mut shapes)
            .map(|()| (Found { value: name.to_string(), span: value.span.start() }, shapes))
    };
    trace.globals.iter().chain(&trace.returned).rev().filter_map(read).max_by_key(|(_, shapes)| shapes.len())
}
