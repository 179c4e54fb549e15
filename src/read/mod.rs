//! Fills a [`Run`] for each model and plan in the inputs. Only this layer sees what a script did.

mod devices;
mod environment;
mod facts;
mod given;
mod harmless;
mod jax;
mod job;
mod jobs;
mod keras;
mod launch;
mod libraries;
mod named;
mod ranks;
mod recipe;
mod script;
mod settings;
mod sites;
mod skipped;
mod slots;
pub(crate) mod torch;
mod unclaimed;
mod unused;

use devices::Devices;
use environment::Environment;
use job::{Job, Workspace};
pub(crate) use recipe::{errors as recipe_errors, recognise as recognise_recipe};
use script::Script;
use settings::Settings;
#[cfg(command_line)]
pub(crate) use {keras::has_rule, libraries::PACKAGES};

use crate::basis::{Aspects, Basis, Gap, Origin};
use crate::error::Result;
use crate::help::Ask;
use crate::input::{self, Documents};
use crate::maps::HashSet;
use crate::model::Framework;
use crate::parts;
use crate::python::Value;
use crate::run::Options;
use crate::run::Run;
use crate::run::sites::Inquiry;
use crate::source::{Source, Span};

/// Whether a whole-file literal is a plan or a training config.
pub(crate) fn recognise_data(data: &Value) -> bool {
    recipe::recognise(data)
        .is_ok_and(|is_recipe| is_recipe || torch::recognise_data(data) || keras::recognise_data(data))
}

/// What the inputs describe.
pub(crate) struct Reading {
    /// At least one, the likeliest to be meant first.
    pub runs: Vec<Run>,
    /// The steps that evaluating the scripts took.
    pub steps: u64,
    /// Whether a launch line in a comment was followed.
    pub rests_on_comment: bool,
}

/// `heeds_comments` says whether a launch line in a comment counts.
pub(crate) fn runs(
    documents: &Documents,
    sources: &[Source],
    options: &Options,
    heeds_comments: bool,
) -> Result<Reading> {
    let (workspace, mut steps) = (Workspace::new(documents, sources, heeds_comments), 0);
    let jobs = jobs::find(&workspace, &mut |job| {
        let script = Script::of(job, &Basis::new(&[], &options.pins), options)?;
        steps += script.trace.steps;
        Ok(script.survey())
    })?;
    let (mut runs, mut used) = (Vec::new(), HashSet::default());
    for job in &jobs {
        let commands: Vec<_> = documents.commands.iter().filter(|line| job.heeds(line.span)).cloned().collect();
        let mut basis = Basis::new(&input::pins(&commands, sources), &options.pins);
        if let Some(recipe) = &job.recipe {
            recipe.prepare(&mut basis);
            used.extend(&job.files);
        }
        let start = job.scripts.last().map(|file| Span::new(*file, 0..0)).filter(|_| jobs.len() > 1);
        start.iter().for_each(|start| basis.assume("script", workspace.name(start.file), Origin::Text(*start)));
        match read(job, basis.clone(), options, &mut used) {
            Ok(reading) => {
                runs.extend(reading.runs);
                steps += reading.steps;
            }
            // One script that cannot be read must not hide what the others show.
            Err(error) if start.is_some() && !error.is_limit() && job.model.is_none() => {
                basis.open(Gap::needed(Aspects::ALL, error.to_string(), "check this script by itself").at(start));
                used.extend(&job.files);
                runs.push(Run::new(basis, options)?);
            }
            Err(error) => return Err(error),
        }
    }
    unused::note(&workspace, used, &mut runs);
    Ok(Reading { runs, steps, rests_on_comment: jobs.iter().filter_map(Job::launch).any(|launch| launch.in_comment) })
}

/// The runs of one job. `used` gains the files that they rest on.
fn read(job: &Job, basis: Basis, options: &Options, used: &mut HashSet<u32>) -> Result<Reading> {
    let mut script = Script::of(job, &basis, options)?;
    settings::show(&script.trace, options, &basis);
    skipped::note(&script.trace, &basis);
    job.gaps.iter().for_each(|gap| basis.open(gap.clone()));

    let wanted = script.framework(job, options);
    let invalid_code = skipped::invalid_code(job, &script.trace, wanted.is_some());
    // A PyTorch script has its model built as it loads it.
    let source = job.model.filter(|_| wanted != Some(Framework::Torch));
    let given = source.map(|source| given::load(source, wanted, options, job.workspace, &basis)).transpose()?;
    let environment = Environment { trace: &script.trace, settings: &Settings::new(job, options) };
    let mut blank = Run { heap: script.trace.heap.clone(), ..Run::new(basis, options)? };
    blank.step.memory_fraction = environment.memory_fraction();
    if let Some(mesh) = jax::first_mesh(&script).filter(|_| wanted.is_none()) {
        blank.basis.doubt(
            Aspects::PLACEMENT,
            "what is placed on this mesh, since shardlens found no partition spec",
            mesh,
        );
    }
    let mut runs = match wanted.or(given.as_ref().map(|model| model.framework)) {
        Some(Framework::Torch) => {
            vec![parts::pytorch(|| torch::read(job, &script.trace, &mut script.torch, given, blank, options))?]
        }
        Some(Framework::Jax) if wanted.is_some() => parts::jax(|| jax::runs(job, &script, given, &blank, options))?,
        Some(_) => keras::runs(job, &script, environment, given, &blank, options)?,
        None => {
            let is_broken =
                invalid_code.iter().any(|code| code.bears_on_plan) || !job.workspace.documents.malformed.is_empty();
            let is_refused = job.gaps.iter().any(|gap| gap.is_needed);
            if job.logs.is_empty() && job.checkpoints.is_empty() && !is_broken && !is_refused {
                let gap = Gap::needed(Aspects::ALL, "no model was found, so nothing was checked", Ask::MODEL);
                blank.basis.open(gap.help("or paste the lines that load it"));
            }
            vec![blank]
        }
    };
    if let Some(main) = runs.first_mut() {
        main.invalid_code = invalid_code;
        main.sites = (options.inquiry == Inquiry::Sites).then(|| Box::new(sites::gather(job, &script)));
        used.extend(unused::files_used(job, &script.trace, wanted.is_some(), main));
    }
    Ok(Reading { runs, steps: script.trace.steps, rests_on_comment: false })
}
