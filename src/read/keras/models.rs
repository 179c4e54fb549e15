//! The models that a script makes, and what it does to them.

use super::objects::is_keras;
use crate::basis::Origin;
use crate::checks::needs_input;
use crate::error::Result;
use crate::help::Ask;
use crate::maps::HashSet;
use crate::model::Model;
use crate::model::keras::{self, HandBuilt};
use crate::python::{Call, CallId, Trace};
use crate::setup::Setup;

const GIVE_MODEL: Ask = Ask::MODEL.in_forms("a preset name, a saved config, or a listing of its variables");

fn loads_preset(call: &Call) -> bool {
    const NO_MODELS: [&str; 4] = ["Tokenizer", "Preprocessor", "Converter", "Sampler"];
    call.name() == "from_preset" && !NO_MODELS.iter().any(|suffix| call.owner().ends_with(suffix))
}

fn builds_by_hand(call: &Call) -> bool {
    let from_keras = !call.callee.path.contains('.')
        || call.callee.path.split('.').any(|part| part.starts_with("keras") || part == "models");
    call.callee.root.is_none()
        && is_keras(call)
        && from_keras
        && (matches!(call.name(), "Sequential" | "Model" | "Functional") || call.name().ends_with("Backbone"))
}

pub(in crate::read) fn has_model(trace: &Trace) -> bool {
    let uses_keras = |call: &Call| call.callee.path.contains("keras");
    trace.calls.iter().any(|call| loads_preset(call) || (builds_by_hand(call) && uses_keras(call)))
}

/// The calls that make a model, less those whose model is only a part of a later one.
pub(super) fn creations(trace: &Trace) -> Vec<CallId> {
    let matching =
        |test: fn(&Call) -> bool| trace.calls.iter().enumerate().filter(move |(_, call)| test(call)).map(|(id, _)| id);
    let mut made: Vec<CallId> = matching(loads_preset).collect();
    if made.is_empty() {
        made.extend(matching(builds_by_hand));
        let last = made.last().copied().unwrap_or(0);
        let passed = |call: &Call| {
            call.arguments
                .iter()
                .flat_map(|value| value.items().unwrap_or_else(|| vec![value.clone()]))
                .filter_map(|value| value.result_of())
                .collect::<Vec<_>>()
        };
        let nests = |call: &&Call| builds_by_hand(call) || matches!(call.name(), "add" | "");
        let mut parts: HashSet<_> = trace.calls.iter().filter(nests).flat_map(passed).collect();
        parts.extend(
            trace
                .calls
                .iter()
                .take(last)
                .filter(|call| call.callee.path.is_empty())
                .filter_map(|call| call.callee.root),
        );
        made.retain(|id| !parts.contains(id));
    }
    if made.iter().any(|id| !trace.calls[*id].at.uncalled) {
        made.retain(|id| !trace.calls[*id].at.uncalled);
    }
    made
}

/// The class and family whose `get_layout_map` this is: named outright, or that of a loaded model.
pub(super) fn family_behind(call: &Call, trace: &Trace, setup: &mut Setup) -> Option<(String, &'static str)> {
    let made = call.callee.root.map_or(Some(call), |id| trace.calls.get(trace.lineage(Some(id)).last()?))?;
    let class = if made.name().ends_with("Backbone") { made.name() } else { made.owner() };
    let of_preset = || keras::preset(made.argument(0, "preset")?.as_str()?, &mut setup.clone()).ok()?.family;
    Some((class.to_owned(), keras::family_of(class).or_else(of_preset)?))
}

/// The calls of a method on the model that `made` makes, or on one that we lost track of.
pub(super) fn methods<'a>(
    trace: &'a Trace,
    made: Option<CallId>,
    all: &'a [CallId],
    names: &'a [&str],
) -> impl Iterator<Item = (CallId, &'a Call)> {
    let on_model = move |id: CallId, call: &Call| {
        let owner = trace.lineage(call.callee.root).take(50).find(|root| all.binary_search(root).is_ok());
        made.is_none()
            || owner.or_else(|| all.iter().copied().rfind(|other| *other < id)).or(all.last().copied()) == made
    };
    trace.calls.iter().enumerate().filter(move |(id, call)| {
        names.contains(&call.name()) && call.callee.path != "re.compile" && on_model(*id, call)
    })
}

/// Dates the variables from the copy that the script goes on with, if it makes one.
pub(super) fn follow_copies(built: &mut HandBuilt, calls: &[(CallId, &Call)], trace: &Trace) {
    let copies = |id: &CallId| {
        matches!(trace.calls[*id].name(), "clone_model" | "from_config" | "load_model" | "model_from_json")
    };
    let copy = calls.iter().rev().find_map(|(_, call)| trace.lineage(call.callee.root).take(50).find(copies));
    built.created.iter_mut().for_each(|created| *created = copy.max(*created));
}

/// The model that `made` makes, or `None` with a finding that says what is missing.
pub(super) fn build(made: CallId, trace: &Trace, setup: &mut Setup) -> Result<Option<HandBuilt>> {
    let call = &trace.calls[made];
    let preset = keras::preset_handle(call, trace).or(call.hidden.as_ref()).filter(|_| loads_preset(call));
    if let Some(outer) = trace.instances.iter().rfind(|made_in| made_in.calls.contains(&made) && made_in.is_a("Model"))
    {
        // A backbone's paths are fixed when it is made; other layers' follow from how `call` uses them.
        if preset.is_none() && !call.name().ends_with("Backbone") {
            let message = "this model is a subclass of `keras.Model`, whose variables depend on its `call`";
            setup.report(needs_input::missing(message, GIVE_MODEL).at(outer.span));
            return Ok(None);
        }
        setup.skip("the layers of this model, apart from the backbone's own", Some(outer.span));
    }
    if let Some(unknown) = preset.filter(|preset| preset.is_opaque()) {
        setup.report(needs_input::unknown("the model", unknown, trace, GIVE_MODEL));
        return Ok(None);
    }
    let wraps = |other: &&Call| preset.is_some() && builds_by_hand(other) && !other.at.uncalled;
    if let Some(wrapper) = trace.calls[made..].iter().find(wraps) {
        setup.skip("the layers of this model, apart from the preset's own", Some(wrapper.span));
    }
    let span = preset.map_or(call.span, |preset| preset.span);
    match keras::from_script(trace, made, setup) {
        Ok(built) => {
            setup.assume("model", &built.model.name, Origin::Text(span));
            Ok(Some(HandBuilt { model: built.model.checked()?, ..built }))
        }
        Err(error) if error.is_limit() => Err(error),
        Err(error) => {
            setup.report(needs_input::missing(error.to_string(), GIVE_MODEL).at(span));
            Ok(None)
        }
    }
}

/// A model whose variables are all created by one call.
pub(super) fn whole(model: Model, made: Option<CallId>) -> HandBuilt {
    HandBuilt { constructed: Vec::new(), created: vec![made; model.variables.len()], model }
}

pub(super) fn no_model(trace: &Trace, setup: &mut Setup) {
    let loaded = trace.calls.iter().find(|call| matches!(call.name(), "load_model" | "model_from_json"));
    setup.report(
        needs_input::missing("there is a plan, but no model to check it against", GIVE_MODEL)
            .at(loaded.map(|call| call.span)),
    );
}

/// The layers at and below what the attributes `path` of a call's result name, if that can be told.
pub(super) fn layers_of(root: CallId, path: &str, built: &HandBuilt, trace: &Trace) -> Option<Vec<usize>> {
    let (call, model) = (trace.calls.get(root)?, &built.model);
    let all = 0..model.layers.len();
    let named = |name: &str| all.clone().find(|layer| model.layers[*layer].name() == name);
    let top = match path.rsplit('.').next()? {
        "backbone" => {
            return Some(all.filter(|layer| model.notes.get(*layer).is_some_and(|note| note.in_backbone)).collect());
        }
        "" if call.name() == "get_layer" => named(call.argument(0, "name")?.as_str()?)?,
        "" if loads_preset(call) || builds_by_hand(call) || call.name() == "load_model" => return Some(all.collect()),
        "" => built.constructed.iter().position(|made| *made == Some(root))?,
        attribute => named(attribute)?,
    };
    let prefix = format!("{}/", model.layers[top].path);
    Some(all.filter(|layer| *layer == top || model.layers[*layer].path.starts_with(&prefix)).collect())
}
