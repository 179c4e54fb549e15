//! Which module or parameter of the trained model an expression such as `model.model.layers[0]` is.

use super::lineage::is_load;
use crate::model::{Job, Model};
use crate::python::{External, Value};
use crate::read::torch::run::Run;

/// Methods that return the model itself.
const SAME: [&str; 8] = ["to", "cuda", "cpu", "half", "bfloat16", "float", "train", "eval"];
/// Functions that return the model that they are given, or wrap it.
const WRAPPERS: [&str; 6] =
    ["get_peft_model", "prepare_model_for_kbit_training", "compile", "fully_shard", "unwrap_model", "prepare"];
const LONGEST_CHAIN: usize = 32;

/// The path in the base model: empty for the model itself, `Some(None)` for a part that we cannot name, and `None` for
/// what is no part of it.
pub(in crate::read::torch) fn member_path(run: &Run, member: &External, model: &Model) -> Option<Option<String>> {
    let (mut path, mut root, mut is_exact) = (member.path.clone(), member.root, true);
    for _ in 0..LONGEST_CHAIN {
        let Some((id, call)) = root.and_then(|id| Some((id, run.trace.calls.get(id)?))) else {
            // Where the script loads none, the model is a name that it does not define.
            let inner = path.strip_prefix("model").filter(|rest| rest.is_empty() || rest.starts_with('.'));
            return Some(resolve(inner.filter(|_| run.load.is_none())?, model).filter(|_| is_exact));
        };
        if is_load(call) {
            return (run.load == Some(id)).then(|| resolve(&path, model).filter(|_| is_exact));
        }
        let owner = call.receiver_path();
        let first = call.arguments.first().or(call.keyword("model"));
        (root, path) = match call.name() {
            "__getitem__" => (call.callee.root, format!("{owner}.{}.{path}", first.map(Value::repr)?)),
            name if SAME.contains(&name) => (call.callee.root, format!("{owner}.{path}")),
            name if WRAPPERS.contains(&name) || call.owner().starts_with("PeftModel") => {
                let inner = first?.as_external()?;
                let is_peft = name == "get_peft_model" || name == "from_pretrained";
                let own = path.trim_start_matches('.');
                let own =
                    if is_peft { ["base_model", "model"].iter().fold(own, |own, step| after(own, step)) } else { own };
                (inner.root, format!("{}.{own}", inner.path))
            }
            name if name.starts_with("get_") => {
                let job = match name {
                    "get_input_embeddings" => Some(Job::TokenEmbedding),
                    "get_output_embeddings" => Some(Job::Head),
                    _ => None,
                };
                let layer = model.layers.iter().find(|layer| Some(layer.job) == job);
                if let Some(layer) = layer.filter(|_| is_exact) {
                    return super::is_on_model(run, call).then(|| resolve(&format!("{}.{path}", layer.path), model));
                }
                is_exact = false;
                (call.callee.root, owner.to_owned())
            }
            // A model of the user's own making.
            _ if run.load.is_none() && run.trace.global("model").and_then(Value::result_of) == Some(id) => {
                return Some(resolve(&path, model).filter(|_| is_exact));
            }
            _ => return None,
        };
    }
    None
}

/// The path without its first step, if that is `step`.
fn after<'a>(path: &'a str, step: &str) -> &'a str {
    path.strip_prefix(step)
        .filter(|rest| rest.is_empty() || rest.starts_with('.'))
        .map_or(path, |rest| rest.trim_start_matches('.'))
}

/// The module or parameter that these attributes and indices lead to.
fn resolve(steps: &str, model: &Model) -> Option<String> {
    let mut path = String::new();
    let mut steps = steps.split('.').filter(|step| !step.is_empty()).peekable();
    // Unsloth returns the model as the first of a pair.
    steps.next_if_eq(&"0");
    for step in steps {
        let below = if path.is_empty() { String::new() } else { format!("{path}.") };
        let children = model.layers.iter().filter_map(|layer| layer.path.strip_prefix(&below));
        let children: Vec<&str> = children.filter(|name| !name.is_empty() && !name.contains('.')).collect();
        let child = match (step, step.parse::<isize>()) {
            (_, Ok(index @ ..0)) => children.get(children.len().checked_add_signed(index)?)?,
            ("base_model", _) if path.is_empty() => {
                model.layers.iter().find(|layer| layer.job == Job::TokenEmbedding)?.path.split_once('.')?.0
            }
            ("weight" | "bias", _) => step,
            _ => children.iter().find(|name| **name == step)?,
        };
        path = below + child;
    }
    Some(path)
}
