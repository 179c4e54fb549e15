//! One module for each dialect, each lowering its plan to a `Placement`.

mod devices;
mod jax;
mod keras;
mod libraries;
mod reasons;
mod settings;
pub(crate) mod spec;
pub(crate) mod torch;
mod unused;

pub(crate) use reasons::{nearest_path, nearest_rule, reason};

use devices::Devices;
use libraries::Libraries;

use crate::checks;
use crate::error::Result;
use crate::input::Documents;
use crate::model::{self, Framework};
use crate::placement::Placement;
use crate::python::{self, Trace, Value};
use crate::setup::Setup;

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

/// Finds the model and the plan, and places one by the other. `None` when there is no model.
pub(crate) fn lower(documents: &Documents, setup: &mut Setup) -> Result<Option<Placement>> {
    let mut script = evaluate(documents, Devices::given(documents, setup)?, setup)?;
    if let Some(devices) = script.devices.retry(&script.trace, setup) {
        script = evaluate(documents, devices, setup)?;
    }
    checks::syntax_error::check(documents, &script.trace, setup);
    settings::show(&script.trace, setup);
    note_skipped(&script.trace, setup);

    let wanted = framework(documents, &script);
    let given = documents.model.as_ref().map(|source| model::load(source, wanted, setup)).transpose()?;
    let placement = match wanted.or(given.as_ref().map(|model| model.framework)) {
        Some(Framework::Torch) => torch::lower(documents, &script.trace, given, setup)?,
        Some(Framework::Jax) if wanted.is_some() => jax::lower(&script, given, setup)?,
        Some(_) => keras::lower(documents, &script, given, setup)?,
        None => None,
    };
    if let Some(placement) = &placement {
        unused::check(documents, &script.trace, placement, setup);
    }
    let has_subject = placement.is_some() || !documents.logs.is_empty() || !documents.checkpoints.is_empty();
    if !has_subject && !setup.findings.iter().any(crate::finding::Finding::is_error) {
        setup.report(checks::needs_input::nothing_found());
    }
    Ok(placement)
}

/// Lists what the evaluator passed over, and plans in branches that the script does not take.
fn note_skipped(trace: &Trace, setup: &mut Setup) {
    const MARKS: [&str; 8] = [
        "LayoutMap(",
        "get_layout_map(",
        "set_distribution(",
        "enable_lora(",
        "tp_plan",
        "zero.Init(",
        "fully_shard(",
        "get_peft_model(",
    ];
    for (what, span) in &trace.skipped {
        setup.skip(what, Some(*span));
    }
    for span in trace.untaken.iter().take(1000) {
        let mark = MARKS.iter().find(|mark| setup.text(*span).contains(**mark));
        if let Some(mark) = mark.filter(|_| !trace.calls.iter().any(|call| span.contains(call.span))) {
            let name = mark.trim_end_matches('(');
            setup.skip(
                format!("this branch with `{name}`, which is not taken with the values assumed"),
                Some(span.start()),
            );
        }
    }
}

/// Whose plan this is, if the text says. A plan outranks a mere import.
fn framework(documents: &Documents, script: &Script) -> Option<Framework> {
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
        keras::named_rules(&script.trace).map(|_| Framework::Keras)
    }
}
