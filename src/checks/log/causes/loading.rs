//! A checkpoint that does not load. The shapes in the message are judged as those in a file are.

use super::{Cause, Scene, naming, of_all, of_one};
use crate::checkpoint::key::Key;
use crate::checkpoint::tensor::show;
use crate::checks::checkpoint::judge::inventory::Inventory;
use crate::checks::checkpoint::judge::is_adapted_weight;
use crate::checks::checkpoint::judge::misfit::{self, Comparison, Fault};
use crate::checks::checkpoint::{missing_key, of_misfits, partial_tensor, stray_prefix, unexpected_key};
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::{quoted, sizes};
use crate::finding::{Code, Finding};
use crate::maps::IndexMap;
use crate::words;

const FILE: &str = "the checkpoint";

table! {
    SIZE_MISMATCH = of_all(
        "RuntimeError: «size mismatch for {}: copying a param with shape torch.Size([{}]) from checkpoint, \
         the shape in current model is torch.Size([{}])»",
        |hits, scene| size_mismatches(hits, [0, 1, 2], scene),
    ),
    _ = of_all(
        "Trying to set a tensor of shape torch.Size([{}]) in \"{}\" (which has shape torch.Size([{}])",
        |hits, scene| size_mismatches(hits, [1, 0, 2], scene),
    ),
    _ = of_one("Unexpected key(s) in state_dict: \"", unexpected_keys),
    _ = of_one("Missing key(s) in state_dict: \"", missing_keys),
    _ = of_one("Found missing adapter keys{}['", missing_adapter_keys),
}

/// `holes` says which hold the name, the shape in the file and the shape in the model.
fn size_mismatches(hits: &[Hit], holes: [usize; 3], scene: &Scene) -> Vec<Finding> {
    let inventory = scene.model().map(Inventory::new);
    let mut tensors = IndexMap::default();
    for hit in hits {
        let [name, found, expected] = holes.map(|hole| hit.hole(hole));
        let (Some(found), Some(expected)) = (sizes(found), sizes(expected)) else { continue };
        // A longer match has run on into another line's shapes.
        if name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c)) && !name.contains("sizemismatch") {
            let key = Key::new(name);
            let known = inventory.as_ref().and_then(|inventory| inventory.find(&key, 0));
            let roles = known.map(|known| known.expected.roles).unwrap_or_default();
            let comparison = Comparison { name: name.to_owned(), key, found, expected: Some(expected), roles };
            tensors.entry(name).or_insert((comparison, hit.span));
        }
    }
    let comparisons: Vec<Comparison> = tensors.values().map(|(comparison, _)| comparison.clone()).collect();
    let misfits = misfit::find(&comparisons);
    let partitioned = misfits.iter().filter(|misfit| misfit.fault == Fault::EmptyModel).map(|misfit| misfit.tensor);
    let findings = of_misfits(FILE, &misfits).into_iter().chain(partitioned_model(&partitioned.collect::<Vec<_>>()));
    let place = |finding: Finding| {
        let Some((first, span)) = finding.variables.first().and_then(|name| tensors.get(name.as_str())) else {
            return finding;
        };
        // Transformers loads module by module, and then calls every tensor `weight`.
        let is_suspect = |shape: &Vec<u64>| !first.name.contains('.') && Some(shape) == first.expected.as_ref();
        naming(finding.at(*span), &scene.variables(|variable, _| is_suspect(&variable.shape)))
    };
    findings.map(place).collect()
}

fn partitioned_model(tensors: &[&Comparison]) -> Option<Finding> {
    let first = tensors.first()?;
    let message = format!(
        "the checkpoint is fine, but the model was already partitioned when it was loaded: {} is {} in the file and \
         [0] in the model",
        words::code(&first.name),
        show(&first.found)
    );
    let help = "load the weights before ZeRO-3 partitions them, or inside \
        `deepspeed.zero.GatheredParameters(parameters, modifier_rank=0)`";
    let fsdp = "FSDP1 empties parameters too; with it, load the weights before wrapping the model";
    Some(
        Finding::error(Code::LOAD_BEFORE_ZERO, message)
            .about(tensors.iter().map(|tensor| &tensor.name))
            .help(help)
            .help(fsdp),
    )
}

/// The names in `a","b","c".`, whose first quotation mark is part of the message.
fn listed(text: &str) -> Vec<&str> {
    text.split_once("\".").map_or(text, |(list, _)| list).split("\",\"").collect()
}

fn unexpected_keys(hit: &Hit, _: &Scene) -> Option<Finding> {
    let keys: Vec<(&str, Key)> = listed(hit.after).into_iter().map(|name| (name, Key::new(name))).collect();
    let keys: Vec<(&str, &Key)> = keys.iter().map(|(name, key)| (*name, key)).collect();
    if let Some((name, _)) = keys.iter().find(|(_, key)| key.is_flat_parameter()) {
        return Some(partial_tensor::flat_parameter(FILE, name));
    }
    let is_training_state = keys.iter().any(|(name, _)| is_adapted_weight(name));
    stray_prefix::find(FILE, keys.iter().copied(), is_training_state).or_else(|| unexpected_key::find(FILE, &keys))
}

/// Names that are missing because the file spells them otherwise are reported with the unexpected ones.
fn missing_keys(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let (names, is_respelled) = (listed(hit.after), hit.after.contains("Unexpectedkey(s)instate_dict"));
    let is_frozen =
        |name: &&str| name.starts_with("base_model.") && !name.contains("lora_") && !name.contains("_to_save");
    if !is_respelled && names.iter().all(is_frozen) {
        return missing_key::of_frozen_base(FILE, &names, scene.mentions(&["deepspeed/runtime/engine.py"]));
    }
    missing_key::in_model(FILE, &names).filter(|_| !is_respelled)
}

fn missing_adapter_keys(hit: &Hit, _: &Scene) -> Option<Finding> {
    let list = format!("'{}", hit.after.split(']').next()?);
    let help = "if the file has them under other names, such as `_orig_mod.`, `shardlens repair` renames them";
    Some(missing_key::in_adapter(FILE, &quoted(&list))?.help(help))
}
