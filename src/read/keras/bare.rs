//! Rules as a bare dict, as JSON, or as assignments to a map that is made elsewhere, with the mesh from the options.

use super::map::{LayoutMap, spec_of};
use super::mesh::{GIVE_MESH, opaque_part};
use super::objects::DeviceMesh;
use crate::basis::{Aspects, Basis, Gap};
use crate::error::Result;
use crate::limits;
use crate::placement::Mesh;
use crate::placement::spec::{Written, rule_span};
use crate::python::{Call, Kind, Trace, Value};
use crate::read::facts;
use crate::run::Options;
use crate::run::layouts::{BadRule, Entry, Refusal};
use crate::source::Span;

fn is_spec(value: &Value) -> bool {
    let is_axis = |axis: &Value| {
        matches!(
            axis.kind,
            Kind::None | Kind::Str(_) | Kind::Tuple(_) | Kind::List(_) | Kind::Unknown(_) | Kind::External(_)
        )
    };
    value.items().is_some_and(|axes| axes.iter().all(is_axis))
}

/// Whether a mapping is mostly keys with specs. A mistyped value or two does not make it something else.
pub(in crate::read) fn recognise_data(data: &Value) -> bool {
    let entries = data.entries().unwrap_or_default();
    let specs = entries.iter().filter(|(key, value)| key.as_str().is_some() && is_spec(value)).count();
    // Many a tool's settings are half lists of words, and the other half would be reported as faulty specs.
    let has_path = || entries.iter().any(|(key, _)| key.as_str().is_some_and(|key| key.contains(['/', '.', '*'])));
    specs > 0 && (specs == entries.len() || (specs * 2 >= entries.len() && (has_path() || has_rule(data, None))))
}

/// Whether a key and a value can hardly be anything but a rule: by the key, or by the axes that the value names.
fn is_rule(key: &Value, value: &Value, mesh: Option<&Mesh>) -> bool {
    const VARIABLES: [&str; 2] = ["kernel", "embeddings"];
    let (Some(key), Some(entries)) = (key.as_str().filter(|_| is_spec(value)), value.items()) else { return false };
    let axes: Vec<_> = entries.iter().filter_map(Value::as_str).collect();
    let is_axis = |name: &&str| mesh.map_or(matches!(*name, "model" | "batch"), |mesh| mesh.size(name).is_some());
    key.contains(".*")
        || key.trim_end_matches('$').rsplit(['/', '.']).next().is_some_and(|name| VARIABLES.contains(&name))
        || (!axes.is_empty() && (mesh.is_some() || axes.len() < entries.len()) && axes.iter().all(is_axis))
        || (key.contains('/') && !axes.is_empty() && (axes.len() < entries.len() || axes.iter().all(is_axis)))
}

/// Whether a mapping is rules beyond doubt. Any mapping of lists is read as rules, if the user says that it is a plan.
pub(crate) fn has_rule(data: &Value, mesh: Option<&Mesh>) -> bool {
    data.entries().iter().flatten().any(|(key, value)| is_rule(key, value, mesh))
}

/// Where rules stand that no `LayoutMap` of the text holds.
pub(in crate::read) enum Rules<'a> {
    Dict(&'a Value),
    /// Assignments to a map that is made elsewhere, by the last of them.
    Assigned(&'a Call),
}

impl Rules<'_> {
    pub fn span(&self) -> Span {
        match self {
            Self::Dict(dict) => dict.span,
            Self::Assigned(call) => call.span,
        }
    }
}

/// The rules of a script that never makes a `LayoutMap`: its last dict of them, or else its assignments.
pub(in crate::read) fn named_rules<'t>(trace: &'t Trace, mesh: Option<&Mesh>) -> Option<Rules<'t>> {
    let named = trace.globals.iter().chain(&trace.returned).map(|(_, value)| value);
    // The map of an assignment is something that the text does not make, or takes as a parameter.
    let assigns_rule =
        |call: &&Call| matches!(call.arguments.as_slice(), [key, value, ..] if is_rule(key, value, mesh));
    let dict = named.filter(|dict| has_rule(dict, mesh)).chain(&trace.bare).rfind(|value| recognise_data(value));
    dict.map(Rules::Dict)
        .or_else(|| trace.named("__setitem__").map(|(_, call)| call).rfind(assigns_rule).map(Rules::Assigned))
}

/// Whether two assignments of items are to one map. Everything unknown has one name, so the owner itself is compared.
pub(super) fn sets_same_map(call: &Call, other: &Call, trace: &Trace) -> bool {
    let [own, others] = [call, other].map(|call| call.arguments.get(2).map(|of| trace.cause(of)));
    own == others
        && (call.callee.root, call.owner(), call.at.entry) == (other.callee.root, other.owner(), other.at.entry)
}

/// The entries that the script leaves in the map of its last assignment, each with the call that adds it.
fn assigned<'t>(last: &'t Call, trace: &'t Trace, basis: &Basis) -> Vec<(Value, Value, Option<&'t Call>)> {
    let owner = |call: &'t Call| (call.callee.root, call.owner(), call.at.entry);
    // A name that the text does not define is a paste's own map; a function that makes it may have filled it too.
    let affects = if last.callee.root.is_some() { Aspects::PLACEMENT } else { Aspects::NONE };
    basis.doubt(affects, "any rules that the map had before these lines", last.span.start());
    let mut entries: Vec<(Value, Value, Option<&Call>)> = Vec::new();
    for call in trace.calls.iter().filter(|call| owner(call) == owner(last)) {
        match (call.name(), call.arguments.as_slice()) {
            ("__setitem__", [key, value, ..]) if sets_same_map(call, last, trace) => {
                entries.push((key.clone(), value.clone(), Some(call)));
            }
            ("update", [more]) => {
                entries.extend(
                    more.entries().unwrap_or_default().into_iter().map(|(key, value)| (key, value, Some(call))),
                );
            }
            ("__delitem__" | "pop", [key, ..]) => entries.retain(|(known, ..)| known.as_str() != key.as_str()),
            _ => {}
        }
    }
    entries
}

/// The map that the rules would fill. In data a list counts as a tuple, since JSON has no other way to write one.
pub(super) fn map(
    rules: &[Rules],
    mesh: Option<DeviceMesh>,
    trace: &Trace,
    options: &Options,
    basis: &Basis,
    refusals: &mut Vec<Refusal>,
) -> Result<LayoutMap> {
    let span = rules.first().map(Rules::span).unwrap_or_default();
    let mesh = mesh.unwrap_or_else(|| {
        if options.mesh.is_none() {
            let message = "these rules name axes, but there is no mesh to give their sizes";
            basis.open(Gap::needed(Aspects::PLACEMENT, message, GIVE_MESH).at(span.start()));
        }
        DeviceMesh { mesh: options.mesh.clone(), span }
    });
    let mut map = LayoutMap::new(mesh);
    let mut entries = Vec::new();
    for rules in rules {
        match rules {
            Rules::Dict(dict) => {
                entries.extend(dict.entries().into_iter().flatten().map(|(key, value)| (key, value, None)))
            }
            Rules::Assigned(last) => entries.extend(assigned(last, trace, basis)),
        }
    }
    limits::RULES.check(entries.len() as u64, "the layout map")?;
    for (key, value, call) in entries {
        let statement = call.map(|call| call.at.statement);
        let span = rule_span(key.span, value.span, statement);
        let doubt = call.and_then(|call| call.at.doubts.last()).map(|doubt| doubt.value.clone());
        if let Some(unknown) = opaque_part(&key).or_else(|| opaque_part(&value)).or(doubt) {
            basis.open(
                facts::needed(Aspects::PLACEMENT, "this rule", &unknown, trace, "write the value into the script")
                    .at(span),
            );
            map.is_partial = true;
            continue;
        }
        let wrong_value = || BadRule::Value { value: value.clone(), axes: value.clone() }.at(value.span);
        match (key.as_str(), value.items()) {
            (None, _) => refusals.push(BadRule::Key(key.clone()).at(span)),
            (_, None) => refusals.push(wrong_value()),
            (Some(text), Some(axes)) => {
                if call.is_some() && !matches!(value.kind, Kind::Tuple(_)) {
                    refusals.push(wrong_value());
                }
                if let Some(refusal) = call.and_then(|_| map.repetition(text, span, None)) {
                    refusals.push(refusal);
                    continue;
                }
                let call = call.map(|call| call.span);
                let written =
                    Written { key: Some(key.span), spec: Some(value.span), call, statement, ..Written::default() };
                map.add(Entry {
                    key: text.to_owned(),
                    is_text: true,
                    spec: spec_of(&axes),
                    mesh: None,
                    span,
                    written,
                    added: 0,
                    removed: None,
                })?;
            }
        }
    }
    Ok(map)
}
