//! "Will it fit?": memory by kind, accelerators, verdicts, and the estimate against recordings.

#[path = "../common/mod.rs"]
mod common;

mod accelerators;
mod calibration;
mod libraries;
mod published;
mod shares;
mod verdicts;
mod waste;

use common::Checked;

const GIB: u64 = 1 << 30;

/// Checks these files with options written as on a command line.
fn check(files: &[(&str, &str)], options: &str) -> Checked {
    common::check(files, &options.split_whitespace().collect::<Vec<_>>())
}

fn bytes(report: &Checked, kind: &str) -> u64 {
    report.json["memory"][kind].as_u64().unwrap_or_else(|| panic!("no {kind} in {:#}", report.json["memory"]))
}

fn fit<'a>(report: &'a Checked, field: &str) -> &'a serde_json::Value {
    &report.json["memory"]["fit"][field]
}

/// A Keras script with these rules on a mesh of `batch` by `model` devices.
fn layout((batch, model): (u64, u64), rules: &[(&str, &str)]) -> String {
    let rules: String = rules.iter().map(|(key, spec)| format!("layout_map[\"{key}\"] = {spec}\n")).collect();
    format!(
        "import keras\n\
         mesh = keras.distribution.DeviceMesh(({batch}, {model}), (\"batch\", \"model\"))\n\
         layout_map = keras.distribution.LayoutMap(mesh)\n\
         {rules}\
         keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map))\n"
    )
}

/// Gemma by vocabulary, heads and MLP width.
const GEMMA: &[(&str, &str)] = &[
    ("token_embedding/embeddings", r#"("model", None)"#),
    (".*/(query|key|value|attention_output)/kernel", r#"("model", None, None)"#),
    (".*/ffw_gating.*/kernel", r#"(None, "model")"#),
    (".*/ffw_linear/kernel", r#"("model", None)"#),
];
