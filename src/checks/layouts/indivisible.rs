//! # indivisible
//!
//! A dimension's size is not a multiple of the number of devices that it is split over.
//!
//! JAX does not pad, and its error names no variable. The usual cause is the number of heads: Gemma 2B has one KV head,
//! so on a 1x8 mesh this fails on its key and value kernels of shape `(1, 2048, 256)`:
//!
//! ```python
//! layout_map[".*attention/(query|key|value)/kernel"] = ("model", None, None)
//! ```
//!
//! Split those along a dimension that divides evenly, leave them whole, or choose a mesh that the finding lists:
//!
//! ```python
//! layout_map[".*attention/query/kernel"] = ("model", None, None)
//! layout_map[".*attention/(key|value)/kernel"] = (None, "model", None)
//! ```
//!
//! If several dimensions have this problem, the first is reported. PyTorch allows uneven pieces; see `head-split`.

use super::faults::Group;
use crate::checks::errors;
use crate::finding::{Code, Finding};
use crate::maps::HashSet;
use crate::model::Role;
use crate::placement::spec;
use crate::placement::{Mesh, Placement};
use crate::run::layouts::Way;
use crate::words;

pub(super) fn finding(group: &Group) -> Option<Finding> {
    let dimension = spec::indivisible_dimension(group.layout, group.shape)?;
    let (split, size, shape) = (group.layout.split(dimension), group.shape[dimension], words::tuple(group.shape));
    let what = describe(group, dimension);
    let axes = words::list(split.axes.iter().map(words::code), "and");
    let noun = if split.axes.len() == 1 { "axis" } else { "axes" };
    let message =
        format!("{what} cannot be split {} ways over the mesh {noun} {axes}, in {}", split.pieces, group.subject);

    let (sharding, pieces) = (group.sharding(), split.pieces);
    let raises = if group.put.is_some_and(|put| put.way == Way::ShardMap) {
        "ValueError: shard_map was given argument arrays with axis sizes that are not evenly divisible by the corresponding \
         mesh axis sizes"
            .to_owned()
    } else if group.put.is_some_and(|put| put.is_explicit && put.way != Way::Jit) {
        format!(
            "ValueError: Sharding spec {} implies that array axis {dimension} is partitioned {pieces} times, but does not evenly \
             divide the dimension size {size}.",
            words::tuple(split.axes.iter().map(|axis| format!("'{axis}'")))
        )
    } else if group.is_new_jax {
        let factors = words::join((0..group.shape.len()).map(|at| group.layout.split(at).pieces), ", ");
        errors::INDIVISIBLE.with(&[&sharding, &dimension, &pieces, &size])
            + &format!(
                " (full shape: {shape}, per-dimension tiling factors: [{factors}] should evenly divide the shape)"
            )
    } else {
        errors::OLD_INDIVISIBLE.with(&[&sharding, &dimension, &pieces, &size, &shape])
    };
    let why =
        format!("the spec splits dimension {dimension} of the shape {shape}, and {size} is not a multiple of {pieces}");
    let mut finding = Finding::error(Code::INDIVISIBLE, message).raises(raises).help(why);
    let free = group
        .shape
        .iter()
        .enumerate()
        .filter(|(at, size)| **size > 0 && size.is_multiple_of(pieces) && group.layout.split(*at).pieces == 1);
    let free: Vec<_> = free
        .map(|(at, size)| match group.roles.get(at) {
            None | Some(Role::Other) => format!("dimension {at} (size {size})"),
            Some(_) => format!("dimension {at} ({})", describe(group, at)),
        })
        .collect();
    if !free.is_empty() {
        finding = finding.help(format!("you could split {} instead", words::list(free, "or")));
    }
    // The other meshes are worked out from the variables as they are now.
    if group.put.is_some_and(|put| put.variable.is_none() || put.way == Way::Optimizer) {
        return Some(finding);
    }
    let (meshes, devices) = (working_meshes(group.placement), group.placement.mesh.devices());
    Some(finding.help(match meshes.is_empty() {
        true => format!(
            "changing the mesh does not help: no mesh of {devices} devices splits every variable evenly under these \
             rules"
        ),
        false => format!(
            "on {devices} devices, these rules split every variable evenly if you use the mesh {}",
            words::list(meshes.iter().take(4).map(words::code), "or")
        ),
    }))
}

/// A dimension in the model's terms. Where heads and head size share one, its size is no head count.
fn describe(group: &Group, dimension: usize) -> String {
    let role = group.roles.get(dimension).copied().unwrap_or(Role::Other);
    let is_flat = group.shape.len() < 3 && !group.roles.contains(&Role::HeadSize);
    match role {
        Role::QueryHeads | Role::KvHeads if is_flat => format!("an attention width of {}", group.shape[dimension]),
        _ => role.describe(group.shape[dimension]),
    }
}

/// The meshes of as many devices, with the same axes, on which every spec divides. Those nearest the user's come first.
fn working_meshes(placement: &Placement) -> Vec<Mesh> {
    let demands: HashSet<(&[String], u64)> = placement
        .iter()
        .flat_map(|(variable, placed)| placed.layout.splits().iter().zip(&variable.shape))
        .map(|(split, size)| (split.axes.as_slice(), *size))
        .collect();
    let axes = placement.mesh.axes();
    let named = |sizes: Vec<u64>| Mesh::new(axes.iter().map(|axis| axis.name.as_str()).zip(sizes)).ok();
    let mut meshes: Vec<_> = factorings(placement.mesh.devices(), axes.len()).into_iter().filter_map(named).collect();
    meshes.retain(|mesh| demands.iter().all(|(axes, size)| size.is_multiple_of(mesh.extent(axes))));
    meshes.sort_by_key(|mesh| {
        mesh.axes().iter().zip(axes).map(|(new, old)| new.size.max(old.size) / new.size.min(old.size)).sum::<u64>()
    });
    meshes
}

/// The first few thousand ways to write `count` as a product of `factors` numbers.
fn factorings(count: u64, factors: usize) -> Vec<Vec<u64>> {
    let small = (1..=count.isqrt()).filter(|divisor| count.is_multiple_of(*divisor));
    let divisors: std::collections::BTreeSet<u64> = small.flat_map(|divisor| [divisor, count / divisor]).collect();
    let mut partial = vec![(Vec::new(), count)];
    for _ in 1..factors {
        let extend = |(sizes, left): (Vec<u64>, u64)| {
            divisors
                .iter()
                .filter(move |divisor| left.is_multiple_of(**divisor))
                .map(move |divisor| ([&sizes[..], &[*divisor]].concat(), left / divisor))
        };
        partial = partial.into_iter().flat_map(extend).take(2000).collect();
    }
    partial.into_iter().map(|(sizes, left)| [sizes, vec![left]].concat()).collect()
}
