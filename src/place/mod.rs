//! From a run to the place of each variable. It sees no source text, and makes no findings.

mod layouts;
mod reasons;
pub(crate) mod torch;

pub(crate) use layouts::flax::fault_of;
pub(crate) use layouts::{Lookups, Matches, OtherKind, OtherTensor};
pub(crate) use reasons::nearest_path;
#[cfg(any(command_line, feature = "web"))]
pub(crate) use reasons::{covers, nearest_rule, reason};

use crate::error::Result;
use crate::parts;
use crate::placement::Placement;
use crate::placement::spec::Written;
use crate::run::{Parallelism, Run};

/// A placement, with the workings that the checks of its dialect explain it by.
#[derive(Default)]
pub(crate) struct Placing<'a> {
    /// The styles of a `tp_plan` that splits anything.
    pub styles: Option<torch::tp::Plan<'a>>,
    /// `None` without a model.
    pub placement: Option<Placement>,
    /// For each rule of a Keras or JAX placement, where its parts are written.
    pub written: Vec<Written>,
    pub lookups: Option<Lookups>,
    pub matches: Option<Matches>,
}

pub(crate) fn place(run: &Run) -> Result<Placing<'_>> {
    Ok(match &run.parallelism {
        Parallelism::Unknown => Placing::default(),
        Parallelism::Torch(work) => {
            let placed =
                run.model.as_ref().map(|model| parts::pytorch(|| torch::place(work, model, &run.basis))).transpose()?;
            placed.map_or_else(Placing::default, |(placement, styles)| Placing {
                placement: Some(placement),
                styles,
                ..Placing::default()
            })
        }
        Parallelism::Keras(keras) => layouts::keras::place(run, keras)?,
        Parallelism::Flax(flax) => parts::jax(|| layouts::flax::place(run, flax)),
        Parallelism::Jax(jax) => parts::jax(|| layouts::jax::place(run, jax))?,
    })
}
