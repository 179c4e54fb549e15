//! NumPy recomputes what `--dump` writes.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::{Scratch, fixture};
use crate::{BACKENDS, TP_PLAN, layout_map, run_in};

/// The scale and the shapes in the dump, once NumPy has agreed with its results on both back ends.
fn recomputed(plan: (&str, &str), model: &str, options: &str) -> Value {
    let shapes = BACKENDS.map(|backend| {
        let scratch = Scratch::new(&[plan]);
        let options = format!("{options} --lora-rank 4 --tokens 6 --backend {backend} --dump out.safetensors");
        let run = run_in(&scratch, "validate", plan.0, model, &options);
        assert_eq!(run.status, 0, "{}{}", run.stdout, run.stderr);
        let output = Command::new(std::env::var("SHARDLENS_PYTHON").unwrap_or_else(|_| "python3".to_owned()))
            .arg(fixture("validate/recompute.py"))
            .arg(scratch.path("out.safetensors"))
            .args(model.split('/').next())
            .output()
            .expect("a Python with numpy and safetensors is on the path, or named by SHARDLENS_PYTHON");
        assert!(output.status.success(), "{backend}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    });
    assert_eq!(shapes[0], shapes[1]);
    shapes[0].clone()
}

#[test]
fn a_pytorch_row_layer() {
    let options = "--devices 2 --lora-targets up_proj,down_proj --layer model.layers.0.mlp.down_proj";
    let expected = json!({
        "scale": 2.0, "x": [6, 176], "kernel": [64, 176], "lora_a": [4, 176], "lora_b": [64, 4], "dy": [6, 64],
        "y": [6, 64], "dx": [6, 176], "d_lora_a": [4, 176], "d_lora_b": [64, 4],
    });
    assert_eq!(recomputed(TP_PLAN, "torch/tiny_llama", options), expected);
}

#[test]
fn a_pytorch_embedding() {
    let options = "--devices 4 --lora-targets embed_tokens --layer model.embed_tokens";
    let shapes = recomputed(TP_PLAN, "torch/tiny_llama", options);
    assert_eq!((&shapes["x"], &shapes["lora_a"], &shapes["dx"]), (&json!([6]), &json!([4, 256]), &Value::Null));
}

#[test]
fn a_conv1d_in_padded_flat_partitions() {
    let plan = ("zero.json", r#"{"zero_optimization": {"stage": 3}}"#);
    let shapes = recomputed(plan, "torch/tiny_gpt2", "--devices 5 --layer transformer.h.0.attn.c_attn");
    assert_eq!(shapes["kernel"][0], shapes["lora_a"][1]);
}

#[test]
fn keras_attention_kernels_on_a_mesh_of_two_axes() {
    let plan = layout_map(2, 4, "");
    let dump = |name: &str| {
        let options = format!("--devices 8 --lora-targets {name} --layer decoder_block_1/attention/{name}");
        recomputed(("plan.py", &plan), "keras/gemma_tiny", &options)
    };
    let query = dump("query");
    assert_eq!(
        (&query["kernel"], &query["lora_a"], &query["y"]),
        (&json!([8, 64, 16]), &json!([8, 64, 4]), &json!([6, 8, 16]))
    );
    assert_eq!(dump("attention_output")["x"], json!([6, 8, 16]));
}
