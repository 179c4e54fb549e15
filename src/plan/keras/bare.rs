//! Rules as a bare dict or JSON, with the mesh from the options.

use super::map::{Entry, LayoutMap, spec_of};
use super::mesh::{GIVE_MESH, opaque_part};
use super::objects::DeviceMesh;
use crate::checks::{invalid_layout, needs_input};
use crate::error::Result;
use crate::plan::spec::{Written, rule_span};
use crate::python::{Kind, Trace, Value};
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
pub(in crate::plan) fn recognise_data(data: &Value) -> bool {
    let entries = data.entries().unwrap_or_default();
    let specs = entries.iter().filter(|(key, value)| key.as_str().is_some() && is_spec(value)).count();
    specs > 0 && specs * 2 >= entries.len()
}

/// The last dict of rules in a script that never makes a `LayoutMap` of it.
pub(in crate::plan) fn named_rules(trace: &Trace) -> Option<&Value> {
    let named = trace.globals.iter().chain(&trace.returned).map(|(name, value)| (name.to_lowercase(), value));
    let is_plan = |name: &str, value: &Value| {
        ["rule", "layout", "plan", "shard", "spec"].iter().any(|word| name.contains(word))
            || value
                .entries()
                .unwrap_or_default()
                .iter()
                .any(|(key, _)| key.as_str().is_some_and(|key| key.contains(".*") || key.ends_with("kernel")))
    };
    named
        .filter(|(name, value)| is_plan(name, value))
        .map(|(_, value)| value)
        .chain(&trace.bare)
        .rfind(|value| recognise_data(value))
}

/// The map that the rules would fill. Lists count as tuples here, since JSON has no other way to write one.
pub(super) fn map(rules: &[&Value], mesh: Option<DeviceMesh>, trace: &Trace, setup: &mut Setup) -> Result<LayoutMap> {
    let span = rules.first().map(|rules| rules.span).unwrap_or_default();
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
    for (key, value) in rules.iter().flat_map(|rules| rules.entries().unwrap_or_default()) {
        let span = rule_span(key.span, value.span, None);
        if let Some(unknown) = opaque_part(&key).or_else(|| opaque_part(&value)) {
            setup.report(needs_input::unknown("this rule", &unknown, trace, "write the value into the text").at(span));
            map.is_partial = true;
            continue;
        }
        match (key.as_str(), value.items()) {
            (None, _) => setup.report(invalid_layout::key_is_no_text(&key, span)),
            (_, None) => setup.report(invalid_layout::wrong_value(&value, &value, setup)),
            (Some(text), Some(axes)) => {
                let written = Written { key: Some(key.span), spec: Some(value.span), ..Written::default() };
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
