//! Whose recipe a mapping is.

use super::keys::Keys;
use super::table::{TABLES, Table};
use crate::error::{Error, Result};
use crate::python::Value;

/// The trainers that are not read, each with the keys that tell its recipes. A key may lie in any section.
const OTHERS: [(&str, &str); 11] = [
    ("torchtune", "_component_"),
    ("NeMo", "exp_manager restore_from_path step_scheduler"),
    ("MaxText", "base_config ici_fsdp_parallelism ici_tensor_parallelism logical_axis_rules base_emb_dim"),
    ("Levanter", "per_device_parallelism initialize_from_hf tensor_parallel_axes model_axis_size train_urls"),
    ("LitGPT", "lora_query lora_projection"),
    ("verl", "actor_rollout_ref"),
    ("Oumi", "trainer_type"),
    ("LLM Foundry", "global_train_batch_size"),
    ("Nanotron", "pp_engine"),
    ("Megatron", "tensor_model_parallel_size recompute_granularity"),
    ("LLaMA-Factory v1", "dist_config kernel_config"),
];

/// A mapping that names a model and says how to train it is somebody's recipe.
const MODEL_KEYS: &str =
    "model model_name model_id model_path base_model model_name_or_path pretrained_model_name_or_path";
const STEP_KEYS: &str =
    "learning_rate lr epochs num_epochs num_train_epochs max_steps dataset dataset_name datasets data";

pub(super) const INSTEAD: &str = "shardlens reads the recipes of Axolotl, LLaMA-Factory, ms-swift and TRL. To check this run, give \
    the script or the DeepSpeed, accelerate or adapter config that it uses, or describe it with the options";

pub(super) fn table_of_keys(keys: &Keys) -> Option<&'static Table> {
    let names = || keys.all.iter().map(|key| &key.name).filter(|name| !name.contains(['.', '$']));
    // People's own scripts have such keys too, so most of the others must be the trainer's as well.
    let fits = |table: &&Table, kind, percent: usize| {
        table.rows(kind).any(|row| keys.holds(row.condition) == Some(true))
            && 100 * names().filter(|name| table.knows(name)).count() >= percent * names().count()
    };
    let with = |kind, percent| TABLES.iter().find(|table| fits(table, kind, percent));
    with("when", 50).or_else(|| with("maybe", 75))
}

pub(super) fn table_of(data: &Value) -> Option<&'static Table> {
    let mut keys = Keys::default();
    for (key, value) in data.entries()? {
        keys.add(key.as_str()?, value);
    }
    table_of_keys(&keys)
}

/// Whether a mapping is a recipe that we read. That of another trainer is an `Err`.
pub(crate) fn recognise(data: &Value) -> Result<bool> {
    let (table, mut sections) = (table_of(data), vec![data.clone()]);
    for _ in 0..2 {
        let inner: Vec<_> = sections.iter().filter_map(Value::entries).flatten().map(|(_, value)| value).collect();
        sections.extend(inner.into_iter().filter(|value| value.entries().is_some()));
    }
    // ms-swift's recipes for Megatron share most keys with its others, but not their meaning.
    let is_foreign = |key: &&str| table.is_none_or(|table| !table.knows(key));
    let has = |keys: &str| {
        keys.split(' ').filter(is_foreign).any(|key| sections.iter().any(|section| section.get(key).is_some()))
    };
    let is_config = ["distributed_type", "zero_optimization", "peft_type"].iter().any(|key| data.get(key).is_some());
    match OTHERS.iter().find(|(_, keys)| has(keys)) {
        None if table.is_some() => Ok(true),
        _ if is_config => Ok(table.is_some()),
        Some((name, _)) => Err(Error::new(format!("this is a recipe for {name}, which is not read: {INSTEAD}"))),
        None if has(MODEL_KEYS) && has(STEP_KEYS) => {
            Err(Error::new(format!("this is a training recipe in a format that is not known: {INSTEAD}")))
        }
        None => Ok(false),
    }
}
