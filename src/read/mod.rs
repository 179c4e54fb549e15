//! One module for each dialect, each lowering its plan to a `Placement`.

mod devices;
mod facts;
mod given;
mod harmless;
mod jax;
mod keras;
mod libraries;
mod ranks;
mod settings;

pub(crate) mod torch;
mod unclaimed;
mod unused;

use devices::Devices;
use libraries::Libraries;

use crate::basis::{Aspects, Basis};
use crate::checks;
use crate::error::Result;
use crate::input::Documents;
use crate::input::{self, Source};
use crate::model::Framework;
use crate::options::Options;
use crate::placement::Placement;
use crate::python::{self, Trace, Value};
use crate::run::{Lowered, Parallelism, Run, Voice};
use crate::setup::Setup;
use crate::setup::Trained;

/// Whether a whole-file literal is a plan or a training config.
pub(crate) fn recognise_data(data: &Value) -> bool {
    torch::recognise_data(data) || keras::recognise_data(data)
}

/// The scripts once evaluated, with what their library calls built.
struct Script {
    trace: Trace,
    keras: keras::Objects,
    jax: jax::Objects,
    devices: Devices,
}

fn evaluate(documents: &Documents, devices: Devices, setup: &mut Setup) -> Result<Script> {
    let mut libraries = Libraries::new(documents, devices, setup);
    let trace = python::evaluate(&documents.programs, &mut libraries)?;
    let Libraries { keras, jax, devices, .. } = libraries;
    setup.steps += trace.steps;
    Ok(Script { trace, keras, jax, devices })
}

/// What the inputs describe.
pub(crate) struct Reading {
    /// At least one, the likeliest to be meant first.
    pub runs: Vec<Run>,
    /// The steps that evaluating the scripts took.
    pub steps: u64,
}

pub(crate) fn runs(documents: &Documents, sources: &[Source], options: &Options) -> Result<Reading> {
    let mut setup = Setup::new(options, sources);
    setup.basis = Basis::new(&input::pins(&documents.commands, sources), &options.pins);
    let runs = lower(documents, &mut setup)?;
    Ok(Reading { runs, steps: setup.steps })
}

fn lowered(placement: Option<Placement>, setup: &Setup) -> Result<Run> {
    let Setup { basis, training, findings, written, options, .. } = setup.clone();
    let mut run = Run::new(basis, options)?;
    run.step.batch_size.claim(Voice::Script, training.batch_size);
    run.step.sequence_length.claim(Voice::Script, training.sequence_length);
    run.step.accumulation.claim(Voice::Script, training.accumulation);
    run.step.checkpointing.claim(Voice::Script, training.checkpointing);
    run.step.optimizer.claim(Voice::Script, training.optimizer);
    run.step.compute_dtype = training.compute_dtype.into();
    (run.step.offload_optimizer, run.step.offload_parameters) =
        (training.offload_optimizer, training.offload_parameters);
    if training.trained != Trained::These {
        run.basis.doubt(Aspects::TRAINING, "which variables are trained", None);
    }
    run.model = placement.as_ref().map(|placement| placement.model.clone());
    run.parallelism = Parallelism::Lowered(Box::new(Lowered { placement, written, findings }));
    Ok(run)
}

/// Finds the model and the plan, and places one by the other. `None` when there is no model.
fn lower(documents: &Documents, setup: &mut Setup) -> Result<Vec<Run>> {
    let mut script = evaluate(documents, Devices::given(documents, setup)?, setup)?;
    if let Some(devices) = script.devices.retry(&script.trace, setup) {
        script = evaluate(documents, devices, setup)?;
    }
    checks::syntax_error::check(documents, &script.trace, setup);
    settings::show(&script.trace, setup);
    note_skipped(&script.trace, setup);

    let wanted = framework(documents, &script, setup.options);
    let given = documents.model.as_ref().map(|source| given::load(source, wanted, setup)).transpose()?;
    let placement = match wanted.or(given.as_ref().map(|model| model.framework)) {
        Some(Framework::Torch) => {
            let mut run = torch::read(documents, &script.trace, given, setup)?;
            if let Some(placement) = &crate::place::place(&run)?.placement {
                setup.training.batch_size =
                    run.step.batch_size.fact().span().map(|span| crate::basis::Found { value: 1, span });
                unused::check(documents, &script.trace, placement, setup);
            }
            run.basis = setup.basis.clone();
            if let Parallelism::Torch(work) = &mut run.parallelism {
                work.early.append(&mut setup.findings);
            }
            return Ok(vec![run]);
        }
        Some(framework) => {
            let blank = Run { heap: script.trace.heap.clone(), ..Run::new(setup.basis.clone(), setup.options)? };
            let mut runs = match framework == Framework::Jax && wanted.is_some() {
                true => jax::runs(&script, given, &blank, setup.options)?,
                false => keras::runs(documents, &script, given, &blank, setup.options)?,
            };
            setup.basis = runs[0].basis.clone();
            if (documents.model.is_some() || setup.sources.len() > 1)
                && let Some(placement) = &crate::place::place(&runs[0])?.placement
            {
                unused::check(documents, &script.trace, placement, setup);
            }
            (runs[0].basis, runs[0].early) = (setup.basis.clone(), std::mem::take(&mut setup.findings));
            return Ok(runs);
        }
        None => None,
    };
    if let Some(placement) = &placement {
        unused::check(documents, &script.trace, placement, setup);
    }
    let has_subject = placement.is_some() || !documents.logs.is_empty() || !documents.checkpoints.is_empty();
    if !has_subject && !setup.findings.iter().any(crate::finding::Finding::is_error) {
        setup.report(checks::needs_input::nothing_found());
    }
    Ok(vec![lowered(placement, setup)?])
}

/// Lists what the evaluator passed over, and plans in branches that the script does not take.
fn note_skipped(trace: &Trace, setup: &mut Setup) {
    const PLAN_CALLS: [&str; 7] = [
        "LayoutMap",
        "get_layout_map",
        "set_distribution",
        "enable_lora",
        "zero.Init",
        "fully_shard",
        "get_peft_model",
    ];
    for (what, span) in &trace.skipped {
        setup.skip(what, Some(*span));
    }
    for (span, outline) in trace.untaken.iter().take(1000) {
        let called = PLAN_CALLS.into_iter().find(|name| outline.calls(name));
        let name = called.or(outline.keywords.get("tp_plan").map(String::as_str));
        if let Some(name) = name.filter(|_| !trace.calls.iter().any(|call| span.contains(call.span))) {
            setup.skip(
                format!("this branch with `{name}`, which is not taken with the values assumed"),
                Some(span.start()),
            );
        }
    }
}

/// Whose plan this is, if the text says. A plan outranks a mere import.
fn framework(documents: &Documents, script: &Script, options: &Options) -> Option<Framework> {
    let data = |recognise: fn(&Value) -> bool| documents.data.iter().any(recognise);
    if script.keras.has_plan() || data(|data| keras::recognise_data(data) && !torch::recognise_data(data)) {
        Some(Framework::Keras)
    } else if jax::has_plan(&script.trace) {
        Some(Framework::Jax)
    } else if keras::has_model(&script.trace) {
        Some(Framework::Keras)
    } else if data(torch::recognise_data) || torch::recognise_script(&script.trace, &documents.commands) {
        Some(Framework::Torch)
    } else {
        keras::named_rules(&script.trace, options.mesh.as_ref()).map(|_| Framework::Keras)
    }
}
