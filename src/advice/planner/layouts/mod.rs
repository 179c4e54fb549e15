//! Layouts on a mesh, for Keras and for JAX: every mesh, each with the best of a few ways to place the roles.

pub(super) mod jax;
pub(super) mod keras;
mod keys;
mod roles;

use std::rc::Rc;

pub(super) use self::roles::{Grid, STORED};
use self::roles::{Kinds, Spec, Style};
use super::score;
use super::subject::Subject;
use crate::cost::communication::{self, units};
use crate::error::Result;
use crate::placement::{self, Dialect, Mesh, Placement};
use crate::words;

/// Names that mark an axis as the model's.
const MODEL_AXES: [&str; 5] = ["model", "tp", "mp", "tensor", "m"];
/// The tokens on each replica for which two ways to place the roles are compared.
const TOKENS: u64 = 1024;

#[derive(Clone)]
pub(super) struct Layout {
    pub grid: Grid,
    pub is_for_jax: bool,
    /// One for each kind of variable.
    specs: Vec<Spec>,
    /// The kind of each variable.
    kinds: Rc<[usize]>,
}

impl Layout {
    /// Whether Keras's `DataParallel` does it.
    pub fn is_copies(&self) -> bool {
        !self.is_for_jax && self.grid.spread() == 1 && self.grid.batch_axis().size == self.grid.mesh.devices()
    }

    /// The axis of each dimension of a variable.
    pub fn axes_of(&self, variable: usize) -> Vec<Option<&str>> {
        let axes = self.specs[self.kinds[variable]].axes.iter();
        axes.map(|axis| axis.map(|axis| self.grid.mesh.axes()[axis].name.as_str())).collect()
    }

    pub fn reason(&self, subject: &Subject) -> String {
        let mesh = words::code(&self.grid.mesh);
        let what = match (self.grid.model.is_some(), self.grid.stores) {
            (false, false) => "Each device holds the whole model, so only gradients are sent".to_owned(),
            (false, true) => format!("On the mesh {mesh}, the weights are stored in pieces and gathered for use"),
            (true, _) if subject.mesh.is_some() => {
                format!("On your mesh {mesh}, each device computes a part of every layer")
            }
            (true, _) => format!("On the mesh {mesh}, each device computes a part of every layer"),
        };
        match self.grid.batch_axis().size {
            1 => format!("{what}."),
            replicas => format!("{what}. The batch size must be a multiple of {replicas}."),
        }
    }
}

/// The best layout on each mesh that `is_wanted`.
pub(super) fn drafts(subject: &Subject, is_for_jax: bool, is_wanted: impl Fn(&Grid) -> bool) -> Result<Vec<Layout>> {
    let kinds = Kinds::of(&subject.model, subject.carried.as_ref());
    let of_variables: Rc<[usize]> = kinds.of_variables().collect();
    let mut placement = Placement::replicated(subject.model.clone(), Mesh::new([("batch", 1)])?);
    (placement.dialect, placement.engine.is_compiled) = (Dialect::LayoutMap, true);
    let units = std::cell::OnceCell::new();
    let mut best = |grid: Grid| {
        let mut tried: Vec<(u64, Vec<Spec>)> = Vec::new();
        for specs in Style::all().map(|style| kinds.specs(&grid, style)) {
            if tried.iter().all(|(_, known)| *known != specs) {
                tried.push((score::load(kinds.held(&grid, &specs), kinds.bytes(), grid.spread()), specs));
            }
        }
        let least = tried.iter().map(|(load, _)| *load).min()?;
        tried.retain(|(load, _)| *load == least);
        let is_alone = tried.len() == 1;
        let sent = |specs: &Vec<Spec>| {
            if is_alone {
                return 0;
            }
            lay_out(&mut placement, &of_variables, &grid, specs);
            let units = units.get_or_init(|| units::units(&placement));
            communication::sent_by(&placement, units, TOKENS * grid.batch_axis().size, 2)
        };
        let specs = tried.into_iter().map(|(_, specs)| specs).min_by_key(sent)?;
        Some(Layout { grid, is_for_jax, specs, kinds: of_variables.clone() })
    };
    Ok(grids(subject)?.into_iter().filter(is_wanted).filter_map(&mut best).collect())
}

/// The meshes to try. Unless weights may be copied, all devices share them.
fn grids(subject: &Subject) -> Result<Vec<Grid>> {
    let devices = subject.devices;
    let meshes = match &subject.mesh {
        Some(mesh) => vec![mesh.clone()],
        None => {
            let replicas =
                (1..=if subject.may_copy { devices } else { 1 }).rev().filter(|n| devices.is_multiple_of(*n));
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
        let ways = match &subject.carried {
            Some(carried) => vec![carried.stores && can_store],
            None if !can_store => vec![false],
            None if subject.may_copy => vec![false, true],
            None => vec![true],
        };
        grids.extend(ways.into_iter().map(|stores| Grid { mesh: mesh.clone(), batch, model, stores }));
    }
    Ok(grids)
}

fn lay_out(placement: &mut Placement, kinds: &[usize], grid: &Grid, specs: &[Spec]) {
    let layout = |spec: &Spec| if spec.is_whole() { placement::Layout::Whole } else { spec.layout(&grid.mesh) };
    let layouts: Vec<_> = specs.iter().map(layout).collect();
    for (placed, kind) in placement.placed.iter_mut().zip(kinds) {
        placed.layout = layouts[*kind].clone();
    }
    placement.mesh = grid.mesh.clone();
    placement.batch_axes = vec![grid.batch_axis().name.clone()];
}
