//! Which calls build a model, and which values are that model under its wrappers.

use crate::maps::HashSet;
use crate::python::{Call, CallId, Trace, Value};
use crate::read::torch::run::Run;

/// Attributes of a model or a trainer that are saved like a model and are none.
const BYSTANDERS: [&str; 5] = ["tokenizer", "config", "process", "extractor", "state"];
/// How many calls back a model is looked for.
const REACH: usize = 200;

/// Whether the call builds a transformers model. Tokenizers, configs and adapters have a `from_pretrained` too.
pub(crate) fn is_load(call: &Call) -> bool {
    let has_head = |class: &str| class.split_once("For").is_some_and(|(_, head)| head.starts_with(char::is_uppercase));
    let is_foreign = ["keras", "flax", "diffusers", "peft"].iter().any(|package| call.callee.path.starts_with(package));
    let is_model = |class: &str| {
        let is_other =
            ["Peft", "TF", "Flax", "AutoPeft", "DataCollator"].iter().any(|prefix| class.starts_with(prefix));
        !is_foreign
            && !is_other
            && class.starts_with(char::is_uppercase)
            && (has_head(class) || class.contains("Model"))
    };
    match call.name() {
        "from_pretrained" | "from_config" | "_from_config" => is_model(call.owner()),
        class => {
            is_model(class)
                && (class.ends_with("LM")
                    || class.ends_with("LMHeadModel")
                    || (call.callee.path.starts_with("transformers") && has_head(class)))
        }
    }
}

/// The load of the model that is trained: one with a plan, else one that is wrapped or trained, else the first.
pub(in crate::read::torch) fn main_load(trace: &Trace) -> Option<CallId> {
    let loads = || trace.calls.iter().enumerate().filter(|(_, call)| is_load(call));
    let planned =
        loads().find(|(_, call)| ["tp_plan", "distributed_config"].iter().any(|name| call.keyword(name).is_some()));
    let trains =
        |call: &&Call| call.name().ends_with("Trainer") || matches!(call.name(), "get_peft_model" | "initialize");
    let trained = || {
        trace.calls.iter().filter(trains).find_map(|call| origin(trace, call.argument(0, "model")?.as_external()?.root))
    };
    planned.map(|(id, _)| id).or_else(trained).or_else(|| loads().map(|(id, _)| id).next())
}

/// The load that the result of a call goes back to, through receivers and through models passed as arguments.
fn origin(trace: &Trace, id: Option<CallId>) -> Option<CallId> {
    let (mut pending, mut seen) = (Vec::from_iter(id), HashSet::default());
    while let Some(id) = pending.pop().filter(|_| seen.len() < REACH) {
        let call = trace.calls.get(id)?;
        if is_load(call) {
            return Some(id);
        }
        let passed = [call.keyword("model"), call.keyword("module"), call.arguments.first()];
        let roots = passed.into_iter().flatten().filter_map(Value::as_external).filter_map(|value| value.root);
        pending.extend(call.callee.root.into_iter().chain(roots).filter(|id| seen.insert(*id)));
    }
    None
}

/// Whether a method is called on the trained model. Where the script loads none, on anything named like one.
pub(crate) fn is_on_model(run: &Run, call: &Call) -> bool {
    let owner = call.owner().to_lowercase();
    let is_bystander = |name: &str| BYSTANDERS.iter().any(|word| name.to_lowercase().contains(word));
    // As in `model.peft_config["default"]`, or a tokenizer that is loaded by the model's name.
    let receivers = run.trace.lineage(call.callee.root).take(REACH).map(|id| &run.trace.calls[id]);
    let mut receivers = receivers.take_while(|maker| !is_load(maker));
    if is_bystander(&owner) || receivers.any(|maker| is_bystander(maker.owner()) || is_bystander(maker.name())) {
        return false;
    }
    match (run.load, call.callee.root) {
        // Unsloth returns the model and its tokenizer as a pair.
        (Some(load), root) => origin(run.trace, root) == Some(load) && !is_second_of_pair(run.trace, root),
        (None, None) => owner.contains("model"),
        (None, root) => {
            owner == "model" || run.trace.lineage(root).any(|id| run.trace.calls[id].name().ends_with("_model"))
        }
    }
}

fn is_second_of_pair(trace: &Trace, id: Option<CallId>) -> bool {
    let item = id.and_then(|id| trace.calls.get(id)).filter(|call| call.name() == "__getitem__");
    item.and_then(|call| call.arguments.first()?.as_int()).is_some_and(|index| index > 0)
}
