//! The estimate and its range against what XLA and torch's memory tracker measured.

use std::fs;

use serde_json::Value;

use crate::common::{fixture, json_lines};
use crate::{bytes, check};

const FSDP: &str =
    "distributed_type: FSDP\nfsdp_config:\n  fsdp_version: 2\n  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP\n";
const STOCK_TP: &str = "from transformers import AutoModelForCausalLM\n\
                        model = AutoModelForCausalLM.from_pretrained(\"model\", tp_plan=\"auto\")\n";

/// Recordings that the estimate misses by more than a fifth. The range still holds them.
const KNOWN_MISSES: &[&str] = &["mistral_7b-2l-1x8-2x256-r0", "mistral_7b-4l-1x8-bfloat16-4x512-r8"];

struct Row {
    id: String,
    measured: u64,
    estimated: u64,
}

impl Row {
    fn percent(&self) -> i64 {
        ((self.estimated as f64 / self.measured as f64 - 1.0) * 100.0).round() as i64
    }
}

fn estimate(recording: &Value) -> Row {
    let text = |field: &str| recording[field].as_str();
    let model = fs::read_to_string(fixture(&format!("truth/memory/{}", text("model").unwrap()))).unwrap();
    let mut model: Value = serde_json::from_str(&model).unwrap();
    let fields = if model["class_name"].is_string() { &mut model["config"] } else { &mut model };
    fields.as_object_mut().unwrap().extend(recording["config"].as_object().unwrap().clone());
    let model = model.to_string();

    let mut options = String::new();
    for name in
        ["devices", "dtype", "lora_rank", "lora_targets", "checkpointing", "optimizer", "batch_size", "sequence_length"]
    {
        let value = recording.get(name).map(|value| value.to_string().replace(['"', '[', ']'], ""));
        options.extend(value.map(|value| format!(" --{} {value}", name.replace('_', "-"))));
    }
    let plan = text("layout").or(text("strategy").map(|strategy| if strategy == "tp" { STOCK_TP } else { FSDP }));
    let files: Vec<_> = [("config.json", model.as_str())].into_iter().chain(plan.map(|plan| ("plan", plan))).collect();
    let report = check(&files, &options);
    let id = text("id").unwrap().to_owned();
    assert_eq!(report.codes("error"), [""; 0], "{id}");

    if let Some(state) = recording["state_bytes"].as_u64() {
        // XLA's arguments also hold the batch and a few scalars.
        let exact = bytes(&report, "weights") + bytes(&report, "optimizer");
        assert!((exact..exact + (1 << 20)).contains(&state), "{id}: {exact} bytes of state, but XLA has {state}");
    }
    let measured = recording["bytes"].as_u64().unwrap();
    let range = bytes(&report, "low")..=bytes(&report, "high");
    assert!(range.contains(&measured), "{id}: {measured} bytes lie outside {range:?}");
    Row { id, measured, estimated: bytes(&report, "total") }
}

fn holds(recordings: &str) {
    let rows: Vec<_> = json_lines(fixture(&format!("truth/memory/{recordings}.jsonl"))).iter().map(estimate).collect();
    for row in &rows {
        let is_known = KNOWN_MISSES.contains(&row.id.as_str());
        assert_eq!(row.percent().abs() > 20, is_known, "{} is off by {}%", row.id, row.percent());
    }
}

#[test]
fn keras_steps_are_within_a_fifth_of_xla() {
    holds("keras");
}

#[test]
fn torch_steps_are_within_a_fifth_of_the_memory_tracker() {
    holds("torch");
}
