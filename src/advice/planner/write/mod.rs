//! Puts a plan into the user's own files, at the place where it takes effect, and leaves all else as it is.

mod batch;
mod configs;
mod editor;
mod flax;
mod jax;
mod keras;
mod keywords;
mod launch;
mod recipe;
mod torch;

use super::plan::Plan;
use super::subject::Subject;
use crate::Input;
use crate::error::{Error, Result};
use crate::finding::Edit;
use crate::run::sites::Sites;
use crate::run::{Parallelism, Run};
use crate::source::Source;

/// The user's run, with the text that it was read from.
pub(super) struct Host {
    pub run: Run,
    pub sites: Sites,
    pub sources: Vec<Source>,
    /// Where it is started from, if that is known.
    pub folder: Option<String>,
}

/// One way to write a plan.
#[derive(Default)]
pub(super) struct Writing {
    pub edits: Vec<Edit>,
    /// Files that do not exist yet.
    pub files: Vec<Input>,
    /// What the user should know of the changes, as sentences.
    pub notes: Vec<String>,
}

impl Host {
    /// `None` if the inputs have neither a place that loads the model nor a plan to replace.
    pub fn new(mut run: Run, sources: Vec<Source>, folder: Option<String>) -> Option<Self> {
        let sites = *run.sites.take()?;
        let has_place = match &run.parallelism {
            Parallelism::Keras(_) => sites.keras.load.is_some() || !sites.pieces.is_empty(),
            Parallelism::Jax(jax) => jax.pairs.is_some(),
            Parallelism::Flax(flax) => flax.puts.iter().any(|put| put.is_literal && put.variable.is_some()),
            Parallelism::Torch(work) => run.recipe.is_some() || torch::has_place(work, &sites, &sources),
            _ => false,
        };
        has_place.then_some(Self { run, sites, sources, folder })
    }

    /// The ways to write the plan, the least intrusive first. Only a check can tell which of them works.
    pub fn write(&self, subject: &Subject, plan: &Plan) -> Vec<Result<Writing>> {
        match (&self.run.parallelism, &self.run.recipe) {
            (Parallelism::Torch(work), Some(recipe)) => vec![recipe::write(self, work, recipe, plan)],
            (Parallelism::Torch(work), None) => vec![torch::write(self, work, plan)],
            (Parallelism::Keras(_), _) => {
                keras::places(&self.sites).map(|place| keras::write(self, subject, plan, place)).collect()
            }
            (Parallelism::Jax(run), _) => vec![jax::write(self, run, subject, plan)],
            (Parallelism::Flax(_), _) => vec![flax::write(self, subject, plan)],
            _ => vec![Err(Error::new("there is no script to write it into"))],
        }
    }
}
