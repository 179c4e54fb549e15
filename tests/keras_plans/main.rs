//! Keras and JAX plans, as people write and paste them.

#[path = "../common/mod.rs"]
mod common;

mod calls;
mod effect;
mod fixes;
mod jax;
mod limits;
mod order;
mod pastes;
mod python;
mod rules;
mod settings;
mod tuning;

use common::{Checked, check, fixture};

/// The start of most plans here: an empty map on a 1x8 mesh.
const HEAD: &str = r#"import keras, keras_hub
from keras.distribution import *
mesh = keras.distribution.DeviceMesh((1, 8), ("batch", "model"))
rules = keras.distribution.LayoutMap(mesh)
"#;

const QUERY: &str = "decoder_block_0/attention/query/kernel";

/// A Gemma of two blocks with 8 query heads, 1 KV head and a hidden size of 64.
fn tiny_gemma() -> String {
    fixture("truth/keras/models/gemma_tiny.config.json")
}

fn on_tiny(plan: &str, options: &[&str]) -> Checked {
    check(&[("plan.py", plan)], &[&["--model", &tiny_gemma()], options].concat())
}

/// Checks `lines` after [`HEAD`] on the tiny Gemma.
fn with_map(lines: &str, options: &[&str]) -> Checked {
    on_tiny(&format!("{HEAD}{lines}\n"), options)
}

/// Asserts that there is no error, and that the query kernel's heads are split.
#[track_caller]
fn assert_splits_query(report: &Checked, context: &str) {
    assert_eq!(report.status, 0, "{context}\n{:#}", report.json["findings"]);
    assert_eq!(
        report.variable(QUERY)["shard_shape"],
        serde_json::json!([1, 64, 16]),
        "{context}\n{:#}",
        report.json["findings"]
    );
}
