//! The run agrees with the engine, and so with the real frameworks, on the recorded plans.

use serde_json::Value;

use crate::common::{Scratch, fixture, json_lines};
use crate::parsed;

/// Enough for the tiny models. The others are cut, and their layers are then refused as too large.
const MEMORY: &str = "0.003";

fn replay(framework: &str, case: &Value) {
    let scratch = Scratch::new(&[("plan", case["layout"].as_str().unwrap())]);
    let model = fixture(&format!("truth/{framework}/{}", case["model"].as_str().unwrap()));
    let mut arguments = vec!["plan".to_owned(), format!("--model={model}"), format!("--devices={}", case["devices"])];
    if case["adapter"].is_object() {
        scratch.write("adapter_config.json", case["adapter"].to_string());
        arguments.push("adapter_config.json".to_owned());
    }
    arguments.extend(case["lora_rank"].as_u64().map(|rank| format!("--lora-rank={rank}")));
    let targets =
        case["lora_targets"].as_array().map(|names| names.iter().filter_map(Value::as_str).collect::<Vec<_>>());
    arguments.extend(targets.map(|names| format!("--lora-targets={}", names.join(","))));
    let fixed = ["validate", "--format=json", "--tokens=4", "--memory", MEMORY];
    let report =
        parsed(&scratch.run(&fixed.into_iter().chain(arguments.iter().map(String::as_str)).collect::<Vec<_>>()));

    let id = &case["id"];
    assert_eq!(report.list("disagreements"), &[] as &[Value], "{id}");
    let errors = case["expect"]["errors"].as_object().unwrap();
    assert_eq!(report.status == 1, !errors.is_empty(), "{id}");
    for code in errors.values().filter(|code| !["ambiguous-rule", "unknown-axis"].contains(&code.as_str().unwrap())) {
        assert!(report.list("cut_failures").iter().any(|failure| failure["code"] == *code), "{id}: {code}");
    }
}

#[test]
fn layout_maps() {
    json_lines(fixture("truth/keras/cases.jsonl")).iter().for_each(|case| replay("keras", case));
}

#[test]
fn tensor_parallel_zero_and_fsdp_plans() {
    json_lines(fixture("truth/torch/cases.jsonl")).iter().for_each(|case| replay("torch", case));
}
