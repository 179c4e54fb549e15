//! A recorded case, laid out as the files and options that a user would give.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::{Checked, Scratch, json_lines};

pub struct Case {
    pub json: Value,
    pub scratch: Scratch,
    /// The plan's file comes first.
    pub arguments: Vec<String>,
}

impl Case {
    /// The cases of a suite. One named `…-keras-3.13.jsonl` was recorded on that version.
    pub fn all(suite: &Path) -> impl Iterator<Item = Self> {
        json_lines(suite).into_iter().map(move |json| {
            let layout = json["layout"].as_str().unwrap();
            let model = suite.with_file_name(json["model"].as_str().unwrap()).display().to_string();
            let scratch = Scratch::new(&[("plan", layout)]);
            let mut arguments =
                vec!["plan".to_owned(), format!("--model={model}"), format!("--devices={}", json["devices"])];
            if json["adapter"].is_object() {
                scratch.write("adapter_config.json", json["adapter"].to_string());
                arguments.push("adapter_config.json".to_owned());
            }
            arguments.extend(json["lora_rank"].as_u64().map(|rank| format!("--lora-rank={rank}")));
            if let Some(targets) = json["lora_targets"].as_array() {
                let names: Vec<_> = targets.iter().filter_map(Value::as_str).collect();
                arguments.push(format!("--lora-targets={}", names.join(",")));
            }
            arguments.extend(
                suite.to_string_lossy().ends_with("keras-3.13.jsonl").then(|| "--pin=keras==3.13.2".to_owned()),
            );
            Self { json, scratch, arguments }
        })
    }

    pub fn check(&self) -> Checked {
        self.check_with(&[])
    }

    pub fn check_with(&self, more: &[&str]) -> Checked {
        self.scratch.check(&self.arguments.iter().map(String::as_str).chain(more.iter().copied()).collect::<Vec<_>>())
    }
}

/// What device 0 holds of each variable.
pub fn shards(report: &Checked) -> BTreeMap<String, Value> {
    report
        .list("variables")
        .iter()
        .map(|variable| (variable["path"].as_str().unwrap().to_owned(), variable["shard_shape"].clone()))
        .collect()
}
