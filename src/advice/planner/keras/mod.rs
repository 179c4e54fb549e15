//! Drafts Keras layout maps: every mesh, with a few ways to place each role.

mod roles;
mod source;

use self::roles::{Grid, Kinds, Spec, Style};
use super::score::Score;
use super::subject::Subject;
use super::{Checked, Draft, best_of};
use crate::basis::Basis;
use crate::error::Result;
use crate::model::Model;
use crate::placement::{Dialect, Layout, Mesh, Placement};
use crate::run::Run;
use crate::{cost, words};

/// How many of the best layouts are written out and checked before one with a warning is accepted.
const ATTEMPTS: usize = 3;

/// Names that mark an axis as the model's.
const MODEL_AXES: [&str; 5] = ["model", "tp", "mp", "tensor", "m"];

struct Candidate {
    grid: Grid,
    /// One for each kind of variable.
    specs: Vec<Spec>,
    score: Score,
}

pub(super) fn best(subject: &Subject) -> Result<Checked> {
    let kinds = Kinds::of(&subject.model);
    let mut placement = Placement::replicated(Model::clone(&subject.model), Mesh::new([("batch", 1)])?);
    placement.dialect = Dialect::LayoutMap;
    placement.engine.is_compiled = true;

    let run = Run::new(Basis::new(&[], &subject.options.pins), &subject.options)?;
    let mut candidates = Vec::new();
    let mut grids = grids(subject)?;
    let widest = grids.iter().map(Grid::spread).max();
    grids.retain(|grid| Some(grid.spread()) == widest || subject.has_room_for(kinds.bytes() / grid.spread()));
    for grid in grids {
        let mut seen = Vec::new();
        for specs in Style::all().map(|style| kinds.specs(&grid, style)) {
            if !seen.contains(&specs) {
                lay_out(&mut placement, &kinds, &grid, &specs);
                let cost = cost::estimate(&placement, &run, &[]);
                let score = Score::of(&placement, &cost, grid.spread(), 0);
                seen.push(specs.clone());
                candidates.push(Candidate { grid: grid.clone(), specs, score });
            }
        }
    }
    candidates.sort_by_key(|candidate| candidate.score);

    let needs_mesh = !run.basis.has(&crate::versions::KEYWORD_MODEL_PARALLEL);
    let mut tried = Vec::new();
    for Candidate { grid, specs, .. } in candidates.iter().take(ATTEMPTS) {
        let source = source::write(&subject.model, grid, kinds.of_variables().map(|kind| &specs[kind]), needs_mesh);
        match subject.check(Draft { file: "layout.py", source, reason: reason(subject, grid), spread: grid.spread() }) {
            Ok(plan) if plan.warnings.is_empty() => return Ok(plan),
            other => tried.push(other),
        }
    }
    best_of(tried)
}

/// The meshes to try. Without an accelerator nothing says how much may be copied, so all devices share the weights.
fn grids(subject: &Subject) -> Result<Vec<Grid>> {
    let devices = subject.devices;
    let meshes = match &subject.mesh {
        Some(mesh) => vec![mesh.clone()],
        None => {
            let suits = |replicas: &u64| {
                devices.is_multiple_of(*replicas)
                    && subject.options.batch_size.is_none_or(|batch| batch.is_multiple_of(*replicas))
            };
            let replicas = (1..=if subject.has_accelerator() { devices } else { 1 }).filter(suits);
            replicas.map(|n| Mesh::new([("batch", n), ("model", devices / n)])).collect::<Result<_>>()?
        }
    };
    let mut grids = Vec::new();
    for mesh in meshes {
        let axes = mesh.axes();
        let named = axes.iter().position(|axis| MODEL_AXES.contains(&axis.name.to_lowercase().as_str()));
        let model = named.unwrap_or(axes.len() - 1);
        let batch = (0..axes.len()).find(|axis| *axis != model).unwrap_or(model);
        // Keras spreads the batch over a lone axis, which can then only store the weights.
        let model = (model != batch && axes[model].size > 1).then_some(model);
        let can_store = axes[batch].size > 1;
        if subject.has_accelerator() || !can_store {
            grids.push(Grid { mesh: mesh.clone(), batch, model, stores: false });
        }
        if can_store {
            grids.push(Grid { mesh, batch, model, stores: true });
        }
    }
    Ok(grids)
}

fn lay_out(placement: &mut Placement, kinds: &Kinds, grid: &Grid, specs: &[Spec]) {
    let layout = |spec: &Spec| match spec.is_whole() {
        true => Layout::Whole,
        false => spec.layout(&grid.mesh),
    };
    let layouts: Vec<_> = specs.iter().map(layout).collect();
    for (placed, kind) in placement.placed.iter_mut().zip(kinds.of_variables()) {
        placed.layout = layouts[kind].clone();
    }
    placement.mesh = grid.mesh.clone();
    placement.batch_axes = vec![grid.batch_axis().name.clone()];
}

fn reason(subject: &Subject, grid: &Grid) -> String {
    let mesh = words::code(&grid.mesh);
    let choice = match (&subject.mesh, subject.has_accelerator()) {
        (Some(_), _) => format!("On your mesh {mesh}, this layout is the best of those tried"),
        (None, true) => format!("Of the meshes on {}, {mesh} is the best", words::count(subject.devices, "device")),
        (None, false) => format!("The mesh {mesh} shares the weights among all devices"),
    };
    match grid.batch_axis().size {
        1 => format!("{choice}."),
        replicas => format!("{choice}; the batch must be a multiple of {replicas}."),
    }
}
