//! Keras models, held against what real Keras built.

#[path = "../common/mod.rs"]
mod common;
mod configs;
mod lora;
mod presets;
mod scripts;

use serde_json::{Value, json};

/// A path in the folder of further recordings.
fn extra(name: &str) -> String {
    common::fixture(&format!("truth/keras/models-extra/{name}"))
}

/// The rows of a file of details that have this field.
fn details(file: &str, field: &str) -> Vec<Value> {
    let rows: Vec<_> = common::json_lines(extra(file)).into_iter().filter(|row| row.get(field).is_some()).collect();
    assert!(rows.len() > 10, "{file} has too few rows with {field}");
    rows
}

/// The first difference between a report's variables and a row's weights, order included.
fn difference(checked: &common::Checked, row: &Value) -> Option<String> {
    let ours = checked.list("variables").iter().map(|v| json!([v["path"], v["shape"], v["dtype"], v["trainable"]]));
    let (ours, real): (Vec<_>, _) = (ours.collect(), row["weights"].as_array().expect("a row has weights"));
    let at = (0..ours.len().max(real.len())).find(|at| ours.get(*at) != real.get(*at))?;
    Some(format!("{}: {} instead of {}", row["model"], json!(ours.get(at)), json!(real.get(at))))
}

#[track_caller]
fn assert_none(differences: impl Iterator<Item = String>) {
    let differences: Vec<_> = differences.collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn paths(checked: &common::Checked) -> Vec<&str> {
    checked.list("variables").iter().filter_map(|variable| variable["path"].as_str()).collect()
}
