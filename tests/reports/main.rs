//! What the four formats say. To accept a changed snapshot: `INSTA_UPDATE=always cargo test --test reports`

#[path = "../common/mod.rs"]
mod common;

mod escaping;
mod json;
mod layout;
mod privacy;
mod tools;

use common::Scratch;

const MODEL: &str = "embedding/embeddings (100, 16)\n\
                     block_0/dense/kernel (16, 64)\nblock_0/dense/bias (64,)\n\
                     block_1/dense/kernel (16, 64)\nblock_1/dense/bias (64,)\n";

/// One rule that works, one that does not divide, and one that reaches nothing.
const PLAN: &str = r#"import keras

mesh = keras.distribution.DeviceMesh((1, 8), ["batch", "model"], keras.distribution.list_devices())
layout_map = keras.distribution.LayoutMap(mesh)
layout_map[".*dense/kernel"] = (None, "model")
layout_map["embedding/embeddings"] = ("model", None)
layout_map[".*dense/bais"] = ("model",)
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map))
"#;

fn render(plan: &str, model: &str, more: &[&str]) -> String {
    let scratch = Scratch::new(&[("plan.py", plan), ("model.txt", model)]);
    let run = scratch.run(&[&["check", "plan.py", "--model", "model.txt", "--devices", "8"], more].concat());
    assert!(run.status < 2, "{}", run.stderr);
    run.stdout
}

/// The plan as a notebook: prose, the mesh, then the rules.
fn notebook() -> String {
    let (mesh, rules) = PLAN.split_at(PLAN.find("layout_map[").unwrap());
    let cell = |kind: &str, source: &str| serde_json::json!({"cell_type": kind, "source": source, "outputs": []});
    let cells = [cell("markdown", "# Tuning"), cell("code", mesh), cell("code", rules)];
    serde_json::json!({"nbformat": 4, "metadata": {}, "cells": cells}).to_string()
}
