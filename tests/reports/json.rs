//! The fields that scripts rely on.

use serde_json::{Value, json};

use crate::common::{self, Checked};
use crate::{MODEL, PLAN, notebook};

fn check(plan: &str) -> Checked {
    common::check(&[("plan.py", plan), ("model.txt", MODEL)], &["--devices", "8"])
}

/// The offset of a line and column.
fn offset(text: &str, position: &Value) -> usize {
    let number = |name: &str| position[name].as_u64().unwrap() as usize - 1;
    let start: usize = text.split_inclusive('\n').take(number("line")).map(str::len).sum();
    start + text[start..].chars().take(number("column")).map(char::len_utf8).sum::<usize>()
}

#[test]
fn a_variable_has_its_rule_spec_shard_and_bytes() {
    let report = check(PLAN);
    let expected = json!({
        "path": "block_1/dense/kernel", "shape": [16, 64], "dtype": "float32", "trainable": true,
        "rule": 0, "spec": [null, "model"], "shard_shape": [16, 8], "bytes": 512,
    });
    assert_eq!(*report.variable("block_1/dense/kernel"), expected);
    assert_eq!(report.variable("block_0/dense/bias")["spec"], json!([null]));
    let faulty = report.variable("embedding/embeddings");
    assert_eq!((&faulty["shard_shape"], &faulty["fault"]), (&Value::Null, &json!("indivisible")));

    assert_eq!(report.json["mesh"], json!([{"name": "batch", "size": 1}, {"name": "model", "size": 8}]));
    assert_eq!(report.json["parameters"]["total"], 1600 + 2 * (1024 + 64));
    assert_eq!(report.json["memory"]["weights"], 6400 + 2 * (512 + 256));
    assert_eq!(report.list("rules").iter().map(|rule| &rule["matches"]).collect::<Vec<_>>(), [2, 1, 0]);
}

#[test]
fn places_count_cells_and_lines_within_them() {
    let (script, notebook) = (check(PLAN), check(&notebook()));
    let place = |report: &Checked| {
        let location = &report.finding("indivisible")["location"];
        json!([location["file"], location["cell"], location["line"], report.assumption("mesh")["source"]])
    };
    assert_eq!(place(&script), json!(["plan.py", null, 6, "plan.py:3"]));
    assert_eq!(place(&notebook), json!(["plan.py", 3, 2, "plan.py:cell 2:3"]));
    assert_eq!(script.assumption("keras")["source"], "default");
}

#[test]
fn a_script_can_apply_the_edits() {
    let mut plan = PLAN.replace("layout_map[\"embedding", "note = '模型 🦀'; layout_map[\"embedding");
    let report = check(&plan);
    let fix = &report.finding("indivisible")["fixes"][0];
    let mut edits = fix["edits"].as_array().unwrap().clone();
    edits.sort_by_key(|edit| offset(&plan, &edit["location"]));
    for edit in edits.iter().rev() {
        let range = offset(&plan, &edit["location"])..offset(&plan, &edit["location"]["end"]);
        plan.replace_range(range, edit["text"].as_str().unwrap());
    }
    let mended = check(&plan);
    assert_eq!((mended.status, &mended.json["memory"]["weights"]), (0, &fix["weights"]));
}

#[test]
fn the_kinds_of_memory_add_up() {
    let report = common::check(&[], &["--model=gemma_2b_en", "--lora-rank=4", "--accelerator=t4"]);
    let memory = &report.json["memory"];
    let kinds = ["exact", "estimated"].into_iter().flat_map(|list| memory[list].as_array().unwrap());
    assert_eq!(memory["total"], kinds.map(|kind| memory[kind.as_str().unwrap()].as_u64().unwrap()).sum::<u64>());
    assert!(memory["fit"]["limit"].as_u64().unwrap() <= 16 << 30);
}

#[test]
fn the_manual_names_every_field() {
    fn keys<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
        found.extend(value.as_object().into_iter().flat_map(|object| object.keys().map(String::as_str)));
        let fields = value.as_object().into_iter().flat_map(|object| object.values());
        fields.chain(value.as_array().into_iter().flatten()).for_each(|inner| keys(inner, found));
    }
    let reports = [check(PLAN), common::check(&[], &["--model=gemma_2b_en", "--devices=2", "--accelerator=t4"])];
    let mut found = Vec::new();
    reports.iter().for_each(|report| keys(&report.json, &mut found));
    found.retain(|key| !include_str!("../../docs/json.md").contains(&format!("`{key}`")));
    assert_eq!(found, [""; 0]);
}
