//! Whether a file is any business of ours. An editor opens every file of a project with us, and most are not.

use crate::basis::{Aspects, Gap};
use crate::error::Result;
use crate::run::layouts::KerasRun;
use crate::run::{Parallelism, Run};
use crate::{Input, Options, Report, input, pipeline, read};

/// Whether the inputs shard a model or fine-tune one. The project's options do not count, since a default model or mesh
/// would make a run of any script; but with them, bare rules may turn out to match the model's variables.
pub(super) fn is_ours(inputs: &[Input], analysis: &Result<Report>) -> bool {
    let mut rules = analysis.iter().flat_map(|report| &report.placement).flat_map(|placement| &placement.rules);
    rules.any(|rule| !rule.stock && rule.matches > 0)
        || pipeline::main_run(inputs, &Options::default())
            .is_ok_and(|(run, _)| shards(&run, inputs) || fine_tunes(&run))
}

/// Whether a Python file is worth evaluating at each keystroke: it names a library that we read, or may hold bare rules.
pub(super) fn may_be_ours(input: &Input) -> bool {
    let mut signs =
        read::PACKAGES.into_iter().chain(["layout_map", "tp_plan", "kernel", "embeddings", "colwise", "rowwise"]);
    !input.name.ends_with(".py") || input.text().is_ok_and(|text| signs.any(|sign| text.contains(sign)))
}

/// Whether a Keras run without a mesh has a plan all the same. The engine takes any mapping of lists for rules, as it may
/// when a user hands it one, but here that may be a `tsconfig.json`.
fn has_unplaced_plan(run: &Run, keras: &KerasRun, inputs: &[Input]) -> bool {
    let is_of_plan = |gap: &Gap| {
        gap.is_needed && gap.span.is_some() && [Aspects::PLACEMENT, Aspects::TRAINING].contains(&gap.affects)
    };
    (!keras.refusals.is_empty() || run.basis.gaps().iter().any(is_of_plan))
        && input::read(inputs, &Options::default(), &pipeline::SIGNS)
            .is_ok_and(|(_, read)| read.data.is_empty() || read.data.iter().any(|data| read::has_rule(data, None)))
}

fn shards(run: &Run, inputs: &[Input]) -> bool {
    let has_written_mesh = || run.basis.assumptions().iter().any(|it| it.name == "mesh" && it.origin.span().is_some());
    match &run.parallelism {
        Parallelism::Unknown => false,
        Parallelism::Keras(keras) => {
            keras.mesh.is_some() || keras.ignoring_backend.is_some() || has_unplaced_plan(run, keras, inputs)
        }
        Parallelism::Jax(jax) => jax.mesh.is_some() || jax.pairs.as_ref().is_some_and(|pairs| !pairs.is_empty()),
        Parallelism::Flax(flax) => {
            has_written_mesh() || !flax.puts.is_empty() || !flax.refusals.is_empty() || !flax.lapses.is_empty()
        }
        Parallelism::Torch(torch) => {
            let plans = &torch.plans;
            let is_written = plans.bad_stage.is_some() || !plans.unused.is_empty();
            is_written || plans.tensor.is_some() || plans.zero.is_some() || plans.fsdp.is_some()
        }
    }
}

fn fine_tunes(run: &Run) -> bool {
    let variables = run.model.iter().flat_map(|model| &model.variables);
    let is_trained = match &run.parallelism {
        Parallelism::Keras(keras) => {
            (keras.fits && run.model.as_ref().is_some_and(|model| model.family.is_some()))
                || !keras.missed_targets.is_empty()
        }
        Parallelism::Torch(torch) => torch.harness.has_trainer || torch.harness.trainer.is_some(),
        Parallelism::Unknown | Parallelism::Jax(_) | Parallelism::Flax(_) => false,
    };
    is_trained || run.adapter.is_some() || run.recipe.is_some() || variables.into_iter().any(|it| it.part.is_adapter())
}
