//! Which collectives a step needs, and how many bytes they move.
//!
//! Layers are grouped into [`units`], and each unit gets a [`program`] of local operations and collectives. The cost
//! is read off that program. `validate` runs the same program on real tensors, which shows that these collectives
//! are enough for a right answer, and counts what they move.

mod builder;
pub(crate) mod cut;
pub(crate) mod meeting;
mod passes;
pub(crate) mod program;
pub(crate) mod projection;
pub(crate) mod schedule;
pub(crate) mod units;
pub(crate) mod weight;

use std::hash::Hash;

use indexmap::IndexMap;

use self::projection::Projection;
use self::schedule::{Edges, Load};
use self::units::Site;
use crate::placement::{Placement, fold};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Collective {
    AllReduce,
    AllGather,
    ReduceScatter,
}

impl Collective {
    pub fn name(self) -> &'static str {
        match self {
            Self::AllReduce => "all-reduce",
            Self::AllGather => "all-gather",
            Self::ReduceScatter => "reduce-scatter",
        }
    }
}

/// One collective of one layer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Transfer {
    pub collective: Collective,
    pub axis: String,
    /// What is moved: `y`, `dx`, `kernel`, `d_lora_a`.
    pub tensor: &'static str,
    pub backward: bool,
    /// Sent by each device.
    pub bytes: u64,
}

/// The traffic of all layers that are alike.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Traffic {
    /// The layer's path, with `*` for the block number.
    pub path: String,
    /// How many layers it stands for.
    pub layers: u64,
    /// Of one such layer.
    pub transfers: Vec<Transfer>,
}

/// One forward and backward pass over `tokens` tokens in all, with activations of `activation_bytes` each.
///
/// Layers that move nothing are left out. The sum of an input's gradient that several layers share is charged to the
/// first of them.
pub(crate) fn step(placement: &Placement, tokens: u64, activation_bytes: u64) -> Vec<Traffic> {
    if placement.mesh.devices() == 1 {
        return Vec::new();
    }
    let model = &placement.model;
    let load = Load { tokens, activation_bits: activation_bytes.saturating_mul(8) };
    let mut by_layer = vec![Vec::new(); model.layers.len()];
    let mut is_lone = vec![true; model.variables.len()];

    let mut of_units = IndexMap::new();
    for unit in units::units(placement) {
        let key: Vec<_> = unit.iter().map(|site| (site.job, likeness(placement, site))).collect();
        let transfers = of_units.entry(key).or_insert_with(|| {
            let layers: Vec<_> = unit.iter().map(|site| Projection::new(placement, site)).collect();
            schedule::unit(placement, &layers, Edges::Whole, load).transfers(&placement.mesh)
        });
        for (member, transfer) in transfers {
            by_layer[unit[*member].layer].push(transfer.clone());
        }
        unit.iter().flat_map(Site::variables).for_each(|variable| is_lone[variable] = false);
    }

    let mut of_variables = IndexMap::new();
    for (index, variable) in model.variables.iter().enumerate().filter(|(index, _)| is_lone[*index]) {
        let Some(layer) = model.layers.get(variable.layer) else { continue };
        let transfers = of_variables
            .entry((layer.kind, variable_likeness(placement, index)))
            .or_insert_with(|| schedule::lone_variable(placement, index).transfers(&placement.mesh));
        by_layer[variable.layer].extend(transfers.iter().map(|(_, transfer)| transfer.clone()));
    }

    let mut rows = IndexMap::<_, (&str, u64)>::new();
    for (layer, transfers) in model.layers.iter().zip(by_layer).filter(|(_, transfers)| !transfers.is_empty()) {
        // The slash lets a block's own number, at the end of its path, fold too.
        rows.entry((fold::template(&format!("{}/", layer.path)), transfers)).or_insert((&layer.path, 0)).1 += 1;
    }
    let row = |((mut template, transfers), (first, layers)): ((String, _), (&str, _))| {
        template.pop();
        Traffic { path: if layers == 1 { first.to_owned() } else { template }, layers, transfers }
    };
    rows.into_iter().map(row).collect()
}

/// Equal for two sites that compute alike, wherever they are in the model.
pub(crate) fn likeness<'a>(placement: &'a Placement, site: &Site) -> impl Hash + Eq + use<'a> {
    let factors = site.factors.map(|factors| factors.map(|factor| variable_likeness(placement, factor)));
    let boundary = placement.boundaries.get(&site.layer);
    (variable_likeness(placement, site.kernel), factors, site.contracts.clone(), site.looks_up, site.tied, boundary)
}

fn variable_likeness(placement: &Placement, index: usize) -> impl Hash + Eq {
    let (variable, placed) = (&placement.model.variables[index], &placement.placed[index]);
    let kind = (&variable.shape, &variable.roles, variable.dtype, variable.trainable, variable.part);
    (kind, &placed.layout, placed.fault.is_some(), placed.persistent)
}

/// Bytes that each device sends in the step.
pub(crate) fn total(traffic: &[Traffic]) -> u64 {
    let each = traffic.iter().flat_map(|t| t.transfers.iter().map(|transfer| transfer.bytes.saturating_mul(t.layers)));
    each.fold(0, u64::saturating_add)
}
