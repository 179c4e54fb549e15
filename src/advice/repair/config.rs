//! The `adapter_config.json` that goes with a repaired adapter.

use serde_json::{Map, Value};

use crate::Options;

/// The text of a given config, as PEFT needs it.
///
/// `None` if it is not JSON, or if the options describe another adapter, whose `lora_alpha` nothing records.
pub(crate) fn adapter_config(text: &str, options: &Options) -> Option<String> {
    let mut config: Map<String, Value> = serde_json::from_str(text).ok()?;
    let has_rank = |rank| config.get("r").and_then(Value::as_u64) == Some(rank);
    let has_targets = |names: &Vec<String>| match config.get("target_modules") {
        Some(Value::Array(given)) => {
            given.len() == names.len() && names.iter().all(|name| given.contains(&name[..].into()))
        }
        given => given.and_then(Value::as_str) == Some(&names.join(",")),
    };
    if !options.lora_rank.is_none_or(has_rank) || !options.lora_targets.as_ref().is_none_or(has_targets) {
        return None;
    }
    if config.contains_key("peft_type") {
        return Some(text.to_owned());
    }
    config.insert("peft_type".to_owned(), "LORA".into());
    Some(format!("{:#}\n", Value::Object(config)))
}
