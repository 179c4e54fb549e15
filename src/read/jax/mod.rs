//! JAX partition rules: ordered (pattern, `PartitionSpec`) pairs, of which the first that matches wins.

mod matcher;
mod objects;
mod rules;

pub(super) use objects::{Objects, is_partition_spec};

use matcher::{Habit, Matcher};
use rules::Pair;

use super::Script;
use crate::basis::Origin;
use crate::checks::{dead_rule, faults, invalid_layout, needs_input, unmatched_variable};
use crate::error::Result;
use crate::help::Ask;
use crate::limits;
use crate::maps::IndexSet;
use crate::model::{Framework, Model, listing};
use crate::placement::spec::{self, Written, rule_span};
use crate::placement::{Dialect, Layout, Matching, Mesh, Placed, Placement, Rule};
use crate::python::{Trace, Value};
use crate::setup::Setup;

pub(super) fn has_plan(trace: &Trace) -> bool {
    trace.calls.iter().any(is_partition_spec)
}

pub(super) fn lower(script: &Script, given: Option<Model>, setup: &mut Setup) -> Result<Option<Placement>> {
    let trace = &script.trace;
    let mut lists = rules::lists(trace);
    // A dict of specs is as often the layout of a batch, so beside other rules it counts only if it holds a pattern.
    let is_plain = |list: &Value| {
        let is_word =
            |key: &Value| key.as_str().is_some_and(|key| key.chars().all(|c| c.is_alphanumeric() || c == '_'));
        list.entries().is_some_and(|entries| entries.iter().all(|(key, _)| is_word(key)))
    };
    if !lists.iter().all(|list| is_plain(list)) {
        lists.retain(|list| !is_plain(list));
    }
    let Some(main) = lists.len().checked_sub(1 + setup.options.plan).map(|at| lists.remove(at)) else {
        let first = trace.calls.iter().find(|call| is_partition_spec(call)).map(|call| call.span);
        let message = "there are partition specs here, but no list of (pattern, spec) rules could be worked out";
        setup.report(
            needs_input::missing(message, "write the rules as a list of pairs")
                .help(Ask { what: "the values that choose among them", ..Ask::VALUE })
                .at(first),
        );
        return Ok(None);
    };
    let (mesh, model) =
        (mesh(script, main, setup), given.map_or_else(|| model(trace, setup), |model| Ok(Some(model)))?);
    let (Some(mesh), Some(model)) = (mesh, model) else { return Ok(None) };
    for (plan, other) in (1..).zip(lists.into_iter().rev()) {
        let before = setup.findings.len();
        place(other, script, Placement::replicated(model.clone(), mesh.clone()), setup)?;
        setup.findings[before..].iter_mut().for_each(|finding| finding.plan = finding.rule.take().map(|_| plan));
    }
    place(main, script, Placement::replicated(model, mesh), setup).map(Some)
}

fn mesh(script: &Script, rules: &Value, setup: &mut Setup) -> Option<Mesh> {
    let (mut meshes, axes) = (script.jax.meshes.values(), axes(rules, script));
    let suits = |mesh: &Mesh| axes.iter().all(|axis| mesh.size(axis).is_some());
    let chosen = meshes.clone().rfind(|(mesh, _)| mesh.as_ref().map_or(true, suits)).or(meshes.next_back());
    let (mesh, span) = match (&setup.options.mesh, chosen) {
        (Some(mesh), _) => (mesh.clone(), None),
        (None, Some((Ok(mesh), span))) => {
            setup.findings.extend(script.jax.faults.iter().cloned());
            (mesh.clone(), Some(*span))
        }
        (None, failed) => {
            let absent = || {
                needs_input::missing(
                    "these rules name axes, but there is no mesh to give their sizes",
                    give_mesh(&axes),
                )
                .at(rules.span.start())
            };
            setup.report(failed.and_then(|(mesh, _)| mesh.clone().err()).unwrap_or_else(absent));
            return None;
        }
    };
    script.devices.show(mesh.devices(), span, setup);
    setup.assume("mesh", &mesh, span.map_or(Origin::Option, Origin::Text));
    Some(mesh)
}

/// The axes that these rules name.
fn axes(rules: &Value, script: &Script) -> IndexSet<String> {
    let pairs = rules::read(rules, Matching::Search, script).unwrap_or_default();
    pairs.into_iter().flat_map(|pair| pair.spec.into_iter().flatten()).collect()
}

fn give_mesh(axes: &IndexSet<String>) -> Ask {
    let sizes = crate::words::join(axes.iter().take(8).map(|axis| format!("{axis}=SIZE")), ",");
    Ask { example: Some(sizes.into()), ..Ask::MESH }
}

fn model(trace: &Trace, setup: &mut Setup) -> Result<Option<Model>> {
    let Some((name, shapes)) = rules::shapes(trace) else {
        let remedy = Ask::MODEL.in_forms("a listing, as printed by `for path, leaf in flax.traverse_util.flatten_dict(params, sep=\"/\").items(): print(path, leaf.shape)`");
        setup.report(needs_input::missing(
            "there are rules, but no model: each JAX library names its parameters in its own way",
            remedy,
        ));
        return Ok(None);
    };
    setup.assume("model", &name.value, Origin::Text(name.span));
    let mut model = Model { name: name.value, ..listing::from_shapes(shapes, Framework::Jax)?.checked()? };
    let dtype = setup.settle("dtype", setup.options.dtype, None, crate::model::DType::Float32);
    model.variables.iter_mut().for_each(|variable| variable.dtype = dtype);
    Ok(Some(model))
}

fn place(list: &Value, script: &Script, mut placement: Placement, setup: &mut Setup) -> Result<Placement> {
    let habit = Habit::of(list, &script.trace, setup);
    let pairs = match rules::read(list, habit.matching(), script) {
        Ok(pairs) => pairs,
        Err(unknown) => {
            setup.report(needs_input::unknown("this list of rules", &unknown, &script.trace, Ask::VALUE));
            return Ok(placement);
        }
    };
    limits::RULES.check(pairs.len() as u64, "the list of rules")?;
    limits::COMPARISONS
        .check(pairs.len() as u64 * placement.placed.len() as u64, "trying every rule on every variable")?;
    let layouts: Vec<_> = pairs.iter().map(|pair| Layout::tiled(&placement.mesh, pair.spec.clone())).collect();
    let rule = |(pair, layout): (&Pair, &Layout)| Rule {
        key: pair.key_text(),
        matching: pair.matching,
        value: layout.describe(0),
        span: Some(rule_span(pair.key, pair.value, None)),
        stock: false,
        matches: 0,
    };
    placement.rules = pairs.iter().zip(&layouts).map(rule).collect();
    placement.dialect = Dialect::JaxRules;
    placement.engine.is_compiled = true;
    setup.written = pairs
        .iter()
        .map(|pair| Written {
            key: Some(pair.key),
            spec: Some(pair.value),
            axes: pair.spec.clone(),
            ..Written::default()
        })
        .collect();

    let mut matchers = Vec::new();
    for (index, pair) in pairs.iter().enumerate() {
        match Matcher::new(pair, &habit) {
            Ok(matcher) => matchers.push((index, matcher)),
            Err(error) if error.is_limit() => return Err(error),
            Err(error) => {
                setup.report(invalid_layout::bad_regex(&placement.rules[index], &error.to_string()).of_rule(index))
            }
        }
    }
    // For each rule, a variable that it matches but an earlier rule takes.
    let (mut shadowed, mut unmatched) = (vec![None; pairs.len()], Vec::new());
    for (index, variable) in
        placement.model.variables.iter().enumerate().filter(|(_, variable)| variable.elements() > 1)
    {
        let (mut winner, spelled) = (None, habit.spell(&variable.path));
        for (rule, matcher) in &matchers {
            if (winner.is_none() || shadowed[*rule].is_none())
                && matcher.matches(&variable.path, &spelled)?
                && *winner.get_or_insert(*rule) != *rule
            {
                shadowed[*rule] = Some(index);
            }
        }
        let Some(rule) = winner else {
            unmatched.push(variable.path.clone());
            continue;
        };
        let layout = layouts[rule].clone();
        placement.rules[rule].matches += 1;
        placement.placed[index] = Placed {
            rule: Some(rule),
            fault: spec::own_fault(&layout).or_else(|| spec::fault(&layout, &variable.shape)),
            layout,
            persistent: None,
        };
    }

    faults::report(&placement, &[], &[], setup);
    let finding = unmatched_variable::check(unmatched, list.span, pairs.last().map(|pair| pair.value), setup);
    setup.findings.extend(finding);
    let is_fallback =
        |index: usize| index + 1 == pairs.len() && matches!(placement.rules[index].key.as_str(), ".*" | "" | ".+");
    let idle = matchers
        .iter()
        .map(|(index, _)| *index)
        .filter(|index| placement.rules[*index].matches == 0 && !is_fallback(*index));
    let (hidden, dead): (Vec<_>, Vec<_>) = idle.partition(|index| shadowed[*index].is_some());
    dead_rule::check(&placement, &dead, setup);
    setup.findings.extend(
        hidden.into_iter().take(20).filter_map(|index| dead_rule::shadowed(&placement, index, shadowed[index]?)),
    );
    Ok(placement)
}
