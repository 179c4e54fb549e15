//! Places one model by one layout map, and checks the result.

use super::lookup::Table;
use super::map::LayoutMap;
use crate::checks::{dead_rule, faults, invalid_layout, version_dependent};
use crate::error::Result;
use crate::finding::Severity;
use crate::maps::{HashMap, HashSet};
use crate::placement::spec::Written;
use crate::placement::{Dialect, Layout, Matching, Placed, Placement};
use crate::python::CallId;
use crate::setup::Setup;
use crate::versions::{FULL_MATCH, SLOTS_INHERIT_LAYOUT};

/// When each variable asks the map for its layout; `None` if it never does.
pub(super) type Times = [Option<CallId>];

/// The optimizer, as far as the map is concerned.
pub(super) struct Optimizer {
    /// The start of its variables' paths.
    pub name: String,
    /// Whether the text makes one, or only leads us to expect one.
    pub is_certain: bool,
}

/// For each variable, the rules that claim it.
fn all_claims(table: &Table, placement: &Placement, times: &Times) -> Result<Vec<Vec<usize>>> {
    let timed = placement.model.variables.iter().zip(times);
    timed.map(|(variable, time)| time.map_or(Ok(Vec::new()), |time| table.claims(&variable.path, time))).collect()
}

fn place(table: &Table, placement: &Placement, claims: &[Vec<usize>]) -> Vec<Placed> {
    placement
        .model
        .variables
        .iter()
        .zip(claims)
        .map(|(variable, claims)| table.place(claims, &variable.shape))
        .collect()
}

/// Fills in `placement`, which starts out replicated.
pub(super) fn by_map(
    placement: &mut Placement,
    map: &LayoutMap,
    times: &Times,
    optimizer: &Optimizer,
    setup: &mut Setup,
) -> Result<()> {
    let (matching, other) =
        if setup.has(&FULL_MATCH) { (Matching::Full, Matching::Search) } else { (Matching::Search, Matching::Full) };
    let table = Table::new(&map.entries, &placement.mesh, matching)?;
    let claims = all_claims(&table, placement, times)?;
    placement.placed = place(&table, placement, &claims);
    placement.rules = table.rules(&claims);
    placement.dialect = Dialect::LayoutMap;
    placement.engine.is_compiled = true;
    setup.written = map
        .entries
        .iter()
        .map(|entry| Written { axes: entry.spec.clone(), is_removed: entry.removed.is_some(), ..entry.written.clone() })
        .collect();

    for (index, pattern) in table.patterns.iter().enumerate().filter(|(index, _)| map.entries[*index].removed.is_none())
    {
        if let Err(error) = pattern {
            setup.report(invalid_layout::bad_regex(&placement.rules[index], &error.to_string()).of_rule(index));
        }
    }
    faults::report(placement, &table.layouts, &claims, setup);
    let mut reached = other_tensors(&table, placement, optimizer, setup)?;
    if !setup.has(&SLOTS_INHERIT_LAYOUT) {
        reached.extend(slots(&table, placement, optimizer, setup)?);
    }
    // Where nothing was placed, or not all rules were read, "matches nothing" would mislead.
    if times.iter().all(Option::is_some) && !placement.placed.is_empty() {
        let last = times.iter().flatten().max().copied().unwrap_or(0);
        let idle = |index: &usize| {
            placement.rules[*index].matches == 0
                && !reached.contains(index)
                && table.patterns[*index].is_ok()
                && map.entries[*index].removed.is_none()
        };
        let (late, dead): (Vec<_>, Vec<_>) =
            (0..map.entries.len()).filter(idle).partition(|index| map.entries[*index].added > last);
        dead_rule::check(placement, &dead, setup);
        late.into_iter().take(20).for_each(|index| setup.report(dead_rule::too_late(placement, index)));
    }

    let table = Table::new(&map.entries, &placement.mesh, other)?;
    let claims_there = all_claims(&table, placement, times)?;
    if claims_there != claims {
        let there = place(&table, placement, &claims_there);
        setup.findings.extend(version_dependent::matching(placement, &there, &claims, &claims_there, matching));
    }
    Ok(())
}

/// Checks layer outputs, dropout state and the optimizer's scalars, and returns the rules that reach them.
fn other_tensors(
    table: &Table,
    placement: &Placement,
    optimizer: &Optimizer,
    setup: &mut Setup,
) -> Result<HashSet<usize>> {
    let scalars = ["iteration", "learning_rate"]
        .map(|name| (format!("{}/{name}", optimizer.name), Vec::new(), optimizer.is_certain));
    let transients =
        placement.model.transients.iter().map(|transient| (transient.path.clone(), transient.shape.clone(), true));
    let (mut reached, mut reported) = (HashSet::default(), HashSet::default());
    for (path, shape, is_certain) in transients.chain(scalars) {
        let claims = table.claims(&path, CallId::MAX)?;
        // Zero stands for a size that the data decides: every axis divides it.
        let placed = table.place(&claims, &shape.iter().map(|size| size.unwrap_or(0)).collect::<Vec<_>>());
        if path.ends_with("/output") && placed.fault.is_none() && placed.layout.pieces() > 1 {
            setup.skip(
                "whether the batch and sequence length divide as the rules for layer outputs ask",
                placed.rule.and_then(|rule| placement.rules[rule].span),
            );
        }
        if placed.fault.is_some()
            && reported.insert((placed.fault, claims.clone()))
            && let Some(mut finding) = faults::of_other_tensor(placement, &path, &shape, &placed, &claims, setup)
        {
            if !is_certain {
                finding.severity = Severity::Warning;
            }
            setup.report(finding);
        }
        reached.extend(claims);
    }
    Ok(reached)
}

/// Old Keras looks a slot up by its own path, in which the variable's slashes have become underscores.
fn slots(table: &Table, placement: &mut Placement, optimizer: &Optimizer, setup: &mut Setup) -> Result<Vec<usize>> {
    let (mut reached, mut reported) = (Vec::new(), HashSet::default());
    let mut slots = HashMap::default();
    for (index, (variable, own)) in
        placement.iter().enumerate().filter(|(_, (variable, own))| variable.trainable && own.fault.is_none())
    {
        let path = format!("{}/{}_momentum", optimizer.name, variable.path.replace('/', "_"));
        let claims = table.claims(&path, CallId::MAX)?;
        let placed = table.place(&claims, &variable.shape);
        if placed.fault.is_some() && optimizer.is_certain && reported.insert((placed.fault, claims.clone())) {
            let shape: Vec<_> = variable.shape.iter().copied().map(Some).collect();
            let finding = faults::of_other_tensor(placement, &path, &shape, &placed, &claims, setup);
            setup.findings.extend(finding);
        }
        if placed.layout.pieces() != own.layout.pieces() {
            slots.insert(index, if placed.fault.is_some() { Layout::Whole } else { placed.layout });
        }
        reached.extend(claims);
    }
    placement.slots = slots;
    setup.findings.extend(version_dependent::slots(placement));
    Ok(reached)
}
