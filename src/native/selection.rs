//! Which layers are run, and why the others are not.

use crate::cost::communication::likeness;
use crate::cost::communication::schedule::Edges;
use crate::cost::communication::units::{Site, Unit, units};
use crate::cost::communication::weight::stored_cuts;
use crate::error::{Error, Result};
use crate::maps::{HashSet, IndexMap, IndexSet};
use crate::model::{self, Job, LayerKind, Part};
use crate::placement::{Placement, fold};
use crate::words;

/// A layer or a pair that stands for all that are like it.
pub(super) struct Choice {
    pub sites: Unit,
    pub edges: Edges,
    pub count: u64,
}

/// Variables that take part in no trial, for one reason.
#[derive(Debug)]
pub(super) struct Omission {
    pub reason: &'static str,
    pub variables: u64,
    /// With `*` for block numbers.
    pub paths: Vec<String>,
}

/// The layer's path, unless the layer has several uses for its weights.
pub(super) fn name(placement: &Placement, site: &Site) -> String {
    let (model, layer) = (&placement.model, &placement.model.layers[site.layer]);
    match layer.kind {
        LayerKind::Embedding if site.tied => format!("{} (as the head)", layer.path),
        LayerKind::Embedding if site.job == Job::Head => model.variables[site.kernel].path.clone(),
        LayerKind::Experts => model.variables[site.kernel].path.clone(),
        _ => layer.path.clone(),
    }
}

fn can_run(placement: &Placement, site: &Site) -> bool {
    site.variables().all(|index| placement.placed[index].fault.is_none() && stored_cuts(placement, index).is_some())
}

/// A path as the user gave it, as the model's layers spell it.
pub(super) fn plain_path(path: &str) -> &str {
    path.strip_prefix("base_model.model.").unwrap_or(path).trim_end_matches(['/', '.'])
}

/// One of each kind of layer, then one of each kind of pair, among those at or below `path`.
pub(super) fn choose(placement: &Placement, path: Option<&str>) -> Result<Vec<Choice>> {
    let all = units(placement);
    let path = path.map(plain_path);
    let is_named = |site: &Site| {
        let kernel = &placement.model.variables[site.kernel].path;
        let kernel = kernel.strip_prefix("base_model.model.").unwrap_or(kernel);
        path.is_some_and(|path| name(placement, site) == path || (kernel == path && !site.tied))
    };
    if let Some(site) = all.iter().flatten().find(|site| is_named(site)) {
        let choice = Choice { sites: vec![site.clone()], edges: Edges::Split, count: 1 };
        return Ok(can_run(placement, site).then_some(choice).into_iter().collect());
    }
    let is_within =
        |site: &Site| path.is_none_or(|path| model::is_within(&placement.model.layers[site.layer].path, path));
    if let Some(path) = path.filter(|_| !all.iter().flatten().any(is_within)) {
        return Err(no_such_layer(placement, &all, path));
    }

    let singles = all.iter().flat_map(|unit| {
        let edges = if unit.len() == 1 { Edges::Whole } else { Edges::Split };
        unit.chunks(1).map(move |site| (site, edges))
    });
    let pairs = all.iter().filter(|unit| unit.len() > 1).map(|unit| (&unit[..], Edges::Whole));
    let mut kinds = IndexMap::default();
    for (sites, edges) in singles.chain(pairs) {
        if sites.iter().all(|site| is_within(site) && can_run(placement, site)) {
            let kind: Vec<_> = sites.iter().map(|site| likeness(placement, site)).collect();
            kinds.entry(kind).or_insert_with(|| Choice { sites: sites.to_vec(), edges, count: 0 }).count += 1;
        }
    }
    Ok(kinds.into_values().collect())
}

fn no_such_layer(placement: &Placement, units: &[Unit], path: &str) -> Error {
    let shown = words::code(path);
    if placement.model.layers.iter().any(|layer| layer.path == path) {
        return Error::new(format!("{shown} cannot be run: shardlens finds no matrix product or embedding in it"));
    }
    let names: Vec<_> = units.iter().flatten().map(|site| name(placement, site)).collect();
    let nearest = words::nearest(path, names.iter().map(String::as_str), 3);
    let hint = format!("; the nearest are {}", words::list(nearest.iter().map(words::code), "and"));
    Error::new(format!("the model has no layer {shown}{}", if nearest.is_empty() { "" } else { &hint }))
}

/// The variables that no trial covers, among those of the given layers. Blocks have run those `in_blocks`, and their like.
pub(super) fn omissions(
    placement: &Placement,
    in_blocks: &[usize],
    is_wanted: impl Fn(usize) -> bool,
) -> Vec<Omission> {
    let model = &placement.model;
    let sites = units(placement).into_iter().flatten();
    let (runnable, blocked): (Vec<_>, Vec<_>) = sites.partition(|site| can_run(placement, site));
    let covered: HashSet<_> = runnable.iter().flat_map(Site::variables).collect();
    let blocked: HashSet<_> = blocked.iter().flat_map(Site::variables).collect();
    let in_blocks: HashSet<_> = in_blocks.iter().map(|index| fold::template(&model.variables[*index].path)).collect();
    let mut by_reason = IndexMap::<_, (u64, IndexSet<String>)>::default();
    for (index, variable) in model.variables.iter().enumerate() {
        if covered.contains(&index) || !is_wanted(variable.layer) || in_blocks.contains(&fold::template(&variable.path))
        {
            continue;
        }
        let reason = match (variable.part, model.layers.get(variable.layer).map(|layer| layer.kind)) {
            _ if blocked.contains(&index) => "their layer's layout does not fit these devices",
            (_, Some(LayerKind::Norm)) => "these norms are outside the blocks that were run",
            (_, Some(LayerKind::Convolution)) => "convolutions are not computed",
            (Part::Bias, _) => "these biases are outside the blocks that were run",
            (Part::Quantization, _) => "kernels are run without their quantization",
            (Part::LoraA | Part::LoraB | Part::Adapter, _) => "only LoRA's own factors are run",
            _ => "it is not known how their layer uses them",
        };
        let (count, paths) = by_reason.entry(reason).or_default();
        *count += 1;
        paths.insert(fold::template(&variable.path));
    }
    let omission = |(reason, (variables, paths))| Omission { reason, variables, paths: Vec::from_iter(paths) };
    by_reason.into_iter().map(omission).collect()
}
