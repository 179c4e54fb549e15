//! Finds the spec nearest to a faulty one that suits some tensors, keeping them as split as it can.

use crate::maps::IndexSet;
use crate::model::{Role, Variable};
use crate::placement::Mesh;
use crate::placement::spec::Spec;

/// More axes than this are not rearranged: the search is exponential in them.
const MOST_AXES: usize = 4;

/// Puts each sound axis of `old` on a dimension that it divides in all `variables`, or drops it.
///
/// With `may_stack`, a dimension may take several axes, as in JAX.
pub(super) fn nearest(old: &Spec, mesh: &Mesh, variables: &[&Variable], may_stack: bool) -> Spec {
    let rank = variables.iter().map(|variable| variable.shape.len()).min().unwrap_or(old.len()).min(8);
    let axes: IndexSet<_> = old.iter().flatten().filter(|axis| mesh.size(axis).is_some()).take(MOST_AXES).collect();
    let fits = |dimension: usize, axes: &[String]| {
        variables.iter().all(|variable| variable.shape[dimension].is_multiple_of(mesh.extent(axes)))
    };

    let mut specs: Vec<Spec> = vec![vec![Vec::new(); rank]];
    for axis in axes {
        let with_axis = |spec: &Spec, dimension: usize| {
            let mut spec = spec.clone();
            spec[dimension].push(axis.clone());
            ((may_stack || spec[dimension].len() == 1) && fits(dimension, &spec[dimension])).then_some(spec)
        };
        specs = specs
            .iter()
            .flat_map(|spec| (0..rank).filter_map(|dimension| with_axis(spec, dimension)).chain([spec.clone()]))
            .collect();
    }
    let merit = |spec: &Spec| {
        let placed =
            || spec.iter().enumerate().flat_map(|(dimension, axes)| axes.iter().map(move |axis| (dimension, axis)));
        let stays = |(dimension, axis): &(usize, &String)| old.get(*dimension).is_some_and(|axes| axes.contains(axis));
        let pieces = spec.iter().map(|axes| mesh.extent(axes)).fold(1, u64::saturating_mul);
        let moved = || placed().filter(|entry| !stays(entry));
        // Splitting inside a head or an adapter's rank costs the most traffic.
        let awkward = moved()
            .filter(|(dimension, _)| {
                variables.iter().any(|variable| matches!(variable.role(*dimension), Role::HeadSize | Role::LoraRank))
            })
            .count();
        let width: u64 = moved().filter_map(|(dimension, _)| Some(variables.first()?.shape[dimension])).sum();
        (pieces, placed().filter(stays).count(), std::cmp::Reverse((moved().count(), awkward)), width)
    };
    specs.into_iter().rev().max_by_key(merit).unwrap_or_default()
}
