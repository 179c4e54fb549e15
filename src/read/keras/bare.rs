//! Rules as a bare dict, as JSON, or as assignments to a map that is made elsewhere, with the mesh from the options.

use super::map::{Entry, LayoutMap, spec_of};
use super::mesh::{GIVE_MESH, opaque_part};
use super::objects::DeviceMesh;
use crate::checks::{invalid_layout, needs_input};
use crate::error::Result;
use crate::input::Span;
use crate::limits;
use crate::placement::spec::{Written, rule_span};
use crate::python::{Call, Kind, Trace, Value};
use crate::setup::Setup;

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
    specs > 0 && specs * 2 >= entries.len()
}

fn is_path_pattern(key: &Value) -> bool {
    key.as_str().is_some_and(|key| key.contains(".*") || key.ends_with("kernel") || key.ends_with("/embeddings"))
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
pub(in crate::read) fn named_rules(trace: &Trace) -> Option<Rules<'_>> {
    let named = trace.globals.iter().chain(&trace.returned).map(|(name, value)| (name.to_lowercase(), value));
    let is_plan = |name: &str, value: &Value| {
        ["rule", "layout", "plan", "shard", "spec"].iter().any(|word| name.contains(word))
            || value.entries().unwrap_or_default().iter().any(|(key, _)| is_path_pattern(key))
    };
    named
        .filter(|(name, value)| is_plan(name, value))
        .map(|(_, value)| value)
        .chain(&trace.bare)
        .rfind(|value| recognise_data(value))
        .map(Rules::Dict)
        .or_else(|| last_assignment(trace).map(Rules::Assigned))
}

/// The last `layout_map[key] = spec` on something that the text does not make, or takes as a parameter.
fn last_assignment(trace: &Trace) -> Option<&Call> {
    trace.named("__setitem__").map(|(_, call)| call).rfind(|call| {
        let [key, value, owner @ ..] = call.arguments.as_slice() else { return false };
        let name = owner.first().map_or_else(|| call.callee.path.clone(), |owner| trace.cause(owner));
        let name = name.to_lowercase();
        name.contains("layout_map") || (is_spec(value) && (name.contains("layout") || is_path_pattern(key)))
    })
}

/// The entries that the script leaves in the map of its last assignment, each with the call that adds it.
fn assigned<'t>(last: &'t Call, trace: &'t Trace, setup: &mut Setup) -> Vec<(Value, Value, Option<&'t Call>)> {
    let owner = |call: &'t Call| (call.callee.root, call.owner(), call.at.entry);
    setup.skip("any rules that the map had before these lines", Some(last.span.start()));
    let mut entries: Vec<(Value, Value, Option<&Call>)> = Vec::new();
    for call in trace.calls.iter().filter(|call| owner(call) == owner(last)) {
        match (call.name(), call.arguments.as_slice()) {
            // Everything unknown has one name, so the owner itself is compared.
            ("__setitem__", [key, value, of @ ..])
                if of.first().map(|of| trace.cause(of)) == last.arguments.get(2).map(|of| trace.cause(of)) =>
            {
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
pub(super) fn map(rules: &[Rules], mesh: Option<DeviceMesh>, trace: &Trace, setup: &mut Setup) -> Result<LayoutMap> {
    let span = rules.first().map(Rules::span).unwrap_or_default();
    let mesh = mesh.unwrap_or_else(|| {
        if setup.options.mesh.is_none() {
            setup.report(
                needs_input::missing("these rules name axes, but there is no mesh to give their sizes", GIVE_MESH)
                    .at(span.start()),
            );
        }
        DeviceMesh { mesh: setup.options.mesh.clone(), span }
    });
    let mut map = LayoutMap::new(mesh);
    let mut entries = Vec::new();
    for rules in rules {
        match rules {
            Rules::Dict(dict) => {
                entries.extend(dict.entries().into_iter().flatten().map(|(key, value)| (key, value, None)))
            }
            Rules::Assigned(last) => entries.extend(assigned(last, trace, setup)),
        }
    }
    limits::RULES.check(entries.len() as u64, "the layout map")?;
    for (key, value, call) in entries {
        let statement = call.map(|call| call.at.statement);
        let span = rule_span(key.span, value.span, statement);
        let doubt = call.and_then(|call| call.at.doubts.last()).map(|doubt| doubt.value.clone());
        if let Some(unknown) = opaque_part(&key).or_else(|| opaque_part(&value)).or(doubt) {
            setup.report(needs_input::unknown("this rule", &unknown, trace, "write the value into the text").at(span));
            map.is_partial = true;
            continue;
        }
        match (key.as_str(), value.items()) {
            (None, _) => setup.report(invalid_layout::key_is_no_text(&key, span)),
            (_, None) => setup.report(invalid_layout::wrong_value(&value, &value, setup)),
            (Some(text), Some(axes)) => {
                if call.is_some() && !matches!(value.kind, Kind::Tuple(_)) {
                    setup.report(invalid_layout::wrong_value(&value, &value, setup));
                }
                if let Some(earlier) = call.and_then(|_| map.live().find(|entry| entry.key == text)) {
                    setup.report(invalid_layout::repeated_key(
                        text,
                        span,
                        earlier.span,
                        &earlier.spec,
                        map.mesh.mesh.as_ref(),
                    ));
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
