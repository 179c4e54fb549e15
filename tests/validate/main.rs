//! `validate` and `probe`, through the real binary. The numeric property tests are in `src/native/tests`.
#![cfg(feature = "native")]

#[path = "../common/mod.rs"]
mod common;
mod dump;
mod plans;
mod probe;
mod recorded;
mod usage;

use common::{Checked, Run, Scratch, fixture};

const BACKENDS: [&str; 2] = ["cpu", "gpu"];
const TP_PLAN: (&str, &str) = ("plan.py", "tp_plan = \"auto\"\n");

/// Gemma's layout map on a mesh of `batch` by `model`. With `.*` as the `ending`, the rules catch the adapters too.
fn layout_map(batch: u32, model: u32, ending: &str) -> String {
    format!(
        r#"import keras
mesh = keras.distribution.DeviceMesh(({batch}, {model}), ["batch", "model"])
layout_map = keras.distribution.LayoutMap(mesh)
layout_map["token_embedding/embeddings"] = ("model", "batch")
layout_map["decoder_block.*attention/query/.*kernel{ending}"] = ("model", "batch", None)
layout_map["decoder_block.*attention_output/kernel"] = ("model", None, "batch")
layout_map["decoder_block.*ffw_gating.*/kernel"] = ("batch", "model")
layout_map["decoder_block.*ffw_linear/kernel"] = ("model", "batch")
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map))
"#
    )
}

/// Runs a subcommand on one plan and a recorded model, such as `torch/tiny_llama`.
fn run_in(scratch: &Scratch, command: &str, plan: &str, model: &str, options: &str) -> Run {
    let model = fixture(&format!("truth/{}.config.json", model.replace('/', "/models/")));
    scratch.run(&[command, plan, "--model", &model].into_iter().chain(options.split_whitespace()).collect::<Vec<_>>())
}

fn run(command: &str, plan: (&str, &str), model: &str, options: &str) -> Run {
    run_in(&Scratch::new(&[plan]), command, plan.0, model, options)
}

fn parsed(run: &Run) -> Checked {
    let json = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("no report: {}", run.stderr));
    Checked { status: run.status, json }
}

fn validate(plan: (&str, &str), model: &str, options: &str) -> Checked {
    parsed(&run("validate", plan, model, &format!("--format json {options}")))
}
