//! Tries to cut each variable as the plan says, without asking the engine, and then compares the two verdicts.

use crate::cost::communication::weight::stored_cuts;
use crate::finding::Code;
use crate::maps::HashSet;
use crate::model::{Framework, Job, Part, Role, Variable};
use crate::placement::{Fault, Layout, Partitioned, Placement, Tiling};
use crate::words;

/// Variables that differ only in their block, and cannot be cut.
#[derive(Debug)]
pub(super) struct Refusal {
    pub path: String,
    pub variables: Vec<usize>,
    pub code: Code,
    pub reason: String,
}

#[derive(Debug, Default)]
pub(super) struct Cutting {
    pub refusals: Vec<Refusal>,
    pub disagreements: Vec<String>,
}

pub(super) fn cut_all(placement: &Placement) -> Cutting {
    let mut cutting = Cutting::default();
    for fold in placement.folds() {
        let index = fold.variables[0];
        let (variable, placed) = (&placement.model.variables[index], &placement.placed[index]);
        let path = words::code(&fold.path);
        let mut obstacles = obstacles(placement, index);
        // Frameworks differ in which of several faults they meet first.
        obstacles.sort_by_key(|(code, _)| Some(*code) != placed.fault.map(Fault::code));
        let found = obstacles.into_iter().next();
        let disagreement = match (placed.fault, &found) {
            (None, None) => cut_shape(placement, index)
                .filter(|shape| Some(shape) != placed.shard_shape(variable).as_ref())
                .map(|shape| {
                    let predicted = words::tuple(placed.layout.shard_shape(&variable.shape, 0));
                    format!(
                        "the check predicts that device 0 gets {predicted} of {path}, but the run gives it {}",
                        words::tuple(shape)
                    )
                }),
            (None, Some((code, _))) => Some(format!("the check accepts {path}, but splitting it fails with {code}")),
            (Some(fault), _) if !shows_in_cut(fault, &placed.layout) => None,
            (Some(fault), None) => Some(format!("the check rejects {path} with {fault}, but it can be split")),
            (Some(fault), Some((code, _))) => (fault.code() != *code)
                .then(|| format!("the check rejects {path} with {fault}, but splitting it fails with {code}")),
        };
        cutting.disagreements.extend(disagreement);
        let refusal = |(code, reason)| Refusal { path: fold.path, variables: fold.variables, code, reason };
        cutting.refusals.extend(found.map(refusal));
    }
    cutting
}

/// Whether the fault lies in the layout. Others lie in the plan's text: two rules for one variable, or a spelling
/// that one framework refuses and another takes.
pub(super) fn shows_in_cut(fault: Fault, layout: &Layout) -> bool {
    match fault {
        Fault::UnknownAxis => layout.splits().iter().all(|split| split.axes.len() < 2),
        Fault::RankMismatch => !matches!(layout, Layout::Tiled(tiling) if tiling.mesh.devices() == 1),
        Fault::Indivisible | Fault::DuplicateAxis | Fault::HeadSplit => true,
        Fault::AmbiguousRule => false,
    }
}

/// What device 0 gets from the cuts that the run makes.
fn cut_shape(placement: &Placement, index: usize) -> Option<Vec<u64>> {
    let (variable, cuts) = (&placement.model.variables[index], stored_cuts(placement, index)?);
    let flat = [variable.elements()];
    let shape = if matches!(placement.placed[index].layout, Layout::Flat { .. }) { &flat[..] } else { &variable.shape };
    Some(shape.iter().zip(cuts).map(|(size, cut)| cut.length(*size, 0)).collect())
}

/// Everything that stands in the way of cutting a variable.
fn obstacles(placement: &Placement, index: usize) -> Vec<(Code, String)> {
    let variable = &placement.model.variables[index];
    let Layout::Tiled(tiling) = &placement.placed[index].layout else { return Vec::new() };
    let (mut found, mut used) = (Vec::new(), HashSet::default());
    for axis in tiling.splits.iter().flat_map(|split| &split.axes) {
        if tiling.mesh.size(axis).is_none() {
            found.push((Code::UNKNOWN_AXIS, format!("the mesh has no devices along {}", words::code(axis))));
        } else if !used.insert(axis) {
            found.push((Code::DUPLICATE_AXIS, format!("the devices along {} are handed two cuts", words::code(axis))));
        }
    }
    if tiling.splits.len() > variable.shape.len() && tiling.mesh.devices() > 1 {
        let (shape, wanted) = (words::tuple(&variable.shape), words::count(tiling.splits.len() as u64, "dimension"));
        found.push((Code::RANK_MISMATCH, format!("the cut is for {wanted}, and the tensor is {shape}")));
    }
    for (dimension, (size, split)) in variable.shape.iter().zip(&tiling.splits).enumerate() {
        let (first, last) = (split.length(*size, 0), split.length(*size, split.pieces.saturating_sub(1)));
        // XLA gives every device the same shape. PyTorch lets the last pieces be short.
        if first != last && placement.model.framework != Framework::Torch {
            let reason =
                format!("dimension {dimension} would be split into unequal pieces, from {first} down to {last}");
            found.push((Code::INDIVISIBLE, reason));
        }
    }
    found.extend(split_head(placement, variable, tiling).map(|reason| (Code::HEAD_SPLIT, reason)));
    found
}

/// In PyTorch each device views its part of a projection's output as whole heads. XLA would move the parts instead.
fn split_head(placement: &Placement, variable: &Variable, tiling: &Tiling) -> Option<String> {
    let (model, layer) = (&placement.model, placement.model.layers.get(variable.layer)?);
    let is_gathered = placement.partitioned == Partitioned::Parameters
        || placement.boundaries.get(&variable.layer).is_some_and(|boundary| boundary.gathers_output);
    let makes_heads = matches!(layer.job, Job::Query | Job::Key | Job::Value | Job::FusedQkv);
    if model.framework != Framework::Torch || variable.part != Part::Weight || !makes_heads || is_gathered {
        return None;
    }
    let dimension = (0..variable.shape.len()).find(|d| !layer.contracts.contains(d))?;
    let (size, split) = (variable.shape[dimension], tiling.splits.get(dimension)?);
    let heads = match variable.role(dimension) {
        Role::QueryHeads => model.architecture.query_heads,
        Role::KvHeads | Role::FusedQkv => model.architecture.kv_heads,
        _ => None,
    };
    let head = size.checked_div(heads?).filter(|head| *head > 0)?;
    let (piece, rows) =
        (0..split.pieces).map(|piece| (piece, split.length(size, piece))).find(|(_, rows)| rows % head != 0)?;
    Some(format!("piece {piece} has {rows} rows, which is not a multiple of the head size, {head}"))
}
