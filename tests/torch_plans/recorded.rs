//! Random plans that went wrong on real ranks, as `tests/frameworks/torch/random_plans.py` recorded them.

use serde_json::Value;

use crate::common::{self, Checked};

fn check(row: &Value) -> Checked {
    let model = common::fixture(&format!("truth/torch/{}", row["model"].as_str().unwrap()));
    let mut config: Value = serde_json::from_str(&std::fs::read_to_string(model).unwrap()).unwrap();
    config.as_object_mut().unwrap().extend(row["config"].as_object().cloned().unwrap_or_default());
    let (config, adapter) = (config.to_string(), row["adapter"].to_string());
    let files = [("plan.py", row["layout"].as_str().unwrap()), ("config.json", &config), ("adapter.json", &adapter)];
    common::check(&files[..if row["adapter"].is_null() { 2 } else { 3 }], &["--devices", &row["devices"].to_string()])
}

#[test]
fn a_run_that_fails_is_an_error_and_one_that_only_trains_wrongly_a_warning() {
    let rows = common::json_lines(common::fixture("torch_plans/failures.jsonl"));
    assert!(rows.len() > 50);
    for row in rows {
        let report = check(&row);
        let warned = |codes: &[&str]| report.status == 0 && codes.iter().any(|code| report.has(code));
        let agrees = match row["outcome"].as_str().unwrap() {
            "gradients" => warned(&["wrong-gradient", "unsupported-lora"]),
            "padding" => warned(&["unpaired-styles"]),
            _ => report.status == 1,
        };
        assert!(agrees, "{row}: {:#}", report.json["findings"]);
    }
}
