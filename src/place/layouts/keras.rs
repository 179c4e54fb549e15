//! Places a Keras model: by its layout map, whole on every device of its distribution, or on one device.

use super::lookup::Table;
use crate::error::Result;
use crate::maps::{HashMap, HashSet};
use crate::place::Placing;
use crate::placement::spec::Written;
use crate::placement::{Dialect, Layout, Matching, Mesh, Placed, Placement};
use crate::run::Run;
use crate::run::layouts::{Entry, KerasRun, Moment};
use crate::versions::{FULL_MATCH, SLOTS_INHERIT_LAYOUT};

/// What a layout map answered.
pub(crate) struct Lookups {
    pub matching: Matching,

    /// The rules whose key is no regex, each with `re`'s own error.
    pub invalid: Vec<(usize, String)>,
    /// For each variable, the rules that claim it.
    pub claims: Vec<Vec<usize>>,
    /// The tensors other than weights that a rule claims.
    pub others: Vec<OtherTensor>,
    /// What becomes of each variable on the other side of Keras 3.14, if any has other claims there.
    pub elsewhere: Option<(Vec<Placed>, Vec<Vec<usize>>)>,
}

pub(crate) struct OtherTensor {
    pub kind: OtherKind,
    pub path: String,
    /// Zero stands for a size that the data decides: every axis divides it.
    pub shape: Vec<u64>,
    pub claims: Vec<usize>,
    pub placed: Placed,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum OtherKind {
    Output,
    Seed,
    /// The optimizer's step counter or learning rate.
    Scalar,
    /// The optimizer's state for one variable.
    Slot,
}

pub(in crate::place) fn place(run: &Run, keras: &KerasRun) -> Result<Placing<'static>> {
    let Some(model) = run.model.clone() else { return Ok(Placing::default()) };
    let mesh = keras.mesh.clone().map_or_else(|| Mesh::new([("batch", 1)]), Ok)?;
    let mut placement = Placement::replicated(model, mesh);
    if let Some(axis) = keras.batch_axis.as_ref().filter(|axis| placement.mesh.size(&axis.value).is_some()) {
        placement.batch_axes = vec![axis.value.clone()];
    }
    let lookups = keras.rules.as_ref().map(|rules| by_map(&mut placement, rules, keras, run)).transpose()?;
    let written = keras.rules.iter().flatten().map(|entry| Written {
        axes: entry.spec.clone(),
        is_removed: entry.removed.is_some(),
        ..entry.written.clone()
    });
    Ok(Placing { placement: Some(placement), written: written.collect(), lookups, ..Placing::default() })
}

/// Fills in `placement`, which starts out replicated.
fn by_map(placement: &mut Placement, rules: &[Entry], keras: &KerasRun, run: &Run) -> Result<Lookups> {
    let (matching, other) = if run.basis.has(&FULL_MATCH) {
        (Matching::Full, Matching::Search)
    } else {
        (Matching::Search, Matching::Full)
    };
    let table = Table::new(rules, &placement.mesh, matching)?;
    let claims = all_claims(&table, placement, &keras.times)?;
    placement.placed = all_placed(&table, placement, &claims);
    placement.rules = table.rules(&claims);
    placement.dialect = Dialect::LayoutMap;
    placement.engine.is_compiled = true;

    let mut others = transients(&table, placement, &keras.optimizer.name)?;
    if !run.basis.has(&SLOTS_INHERIT_LAYOUT) {
        others.extend(slots(&table, placement, &keras.optimizer.name)?);
    }
    // Of tensors that fare alike, one says it all.
    let mut seen = HashSet::default();
    others.retain(|other| {
        !other.claims.is_empty() && seen.insert((other.kind, other.placed.fault, other.claims.clone()))
    });

    let there = Table::new(rules, &placement.mesh, other)?;
    let claims_there = all_claims(&there, placement, &keras.times)?;
    let elsewhere = (claims_there != claims).then(|| (all_placed(&there, placement, &claims_there), claims_there));
    Ok(Lookups { matching, invalid: table.invalid, claims, others, elsewhere })
}

fn all_claims(table: &Table, placement: &Placement, times: &[Option<Moment>]) -> Result<Vec<Vec<usize>>> {
    let timed = placement.model.variables.iter().zip(times);
    timed.map(|(variable, time)| time.map_or(Ok(Vec::new()), |time| table.claims(&variable.path, time))).collect()
}

fn all_placed(table: &Table, placement: &Placement, claims: &[Vec<usize>]) -> Vec<Placed> {
    let claimed = placement.model.variables.iter().zip(claims);
    claimed.map(|(variable, claims)| table.place(claims, &variable.shape)).collect()
}

fn look_up(table: &Table, kind: OtherKind, path: String, shape: Vec<u64>) -> Result<OtherTensor> {
    let claims = table.claims(&path, Moment::MAX)?;
    Ok(OtherTensor { kind, placed: table.place(&claims, &shape), path, shape, claims })
}

/// Layer outputs, dropout state and the optimizer's scalars.
fn transients(table: &Table, placement: &Placement, optimizer: &str) -> Result<Vec<OtherTensor>> {
    let own = placement.model.transients.iter().map(|transient| {
        let kind = if transient.path.ends_with("/output") { OtherKind::Output } else { OtherKind::Seed };
        look_up(table, kind, transient.path.clone(), transient.shape.iter().map(|size| size.unwrap_or(0)).collect())
    });
    let scalar = |name| look_up(table, OtherKind::Scalar, format!("{optimizer}/{name}"), Vec::new());
    own.chain(["iteration", "learning_rate"].map(scalar)).collect()
}

/// Old Keras looks a slot up by its own path, in which the variable's slashes have become underscores.
fn slots(table: &Table, placement: &mut Placement, optimizer: &str) -> Result<Vec<OtherTensor>> {
    let (mut slots, mut differing) = (Vec::new(), HashMap::default());
    for (index, (variable, own)) in
        placement.iter().enumerate().filter(|(_, (variable, own))| variable.trainable && own.fault.is_none())
    {
        let path = format!("{optimizer}/{}_momentum", variable.path.replace('/', "_"));
        let slot = look_up(table, OtherKind::Slot, path, variable.shape.clone())?;
        let Placed { layout, fault, .. } = &slot.placed;
        if layout.pieces() != own.layout.pieces() {
            differing.insert(index, if fault.is_some() { Layout::Whole } else { layout.clone() });
        }
        slots.push(slot);
    }
    placement.slots = differing;
    Ok(slots)
}
