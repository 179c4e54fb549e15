//! Plans that hold, and plans that do not.

use serde_json::{Value, json};

use crate::common::Checked;
use crate::{BACKENDS, TP_PLAN, layout_map, run, validate};

const ZERO_3: (&str, &str) =
    ("zero.json", r#"{"zero_optimization": {"stage": 3, "stage3_param_persistence_threshold": 0}}"#);

fn paths(report: &Checked) -> Vec<&str> {
    report.list("layers").iter().filter_map(|layer| layer["path"].as_str()).collect()
}

fn collectives(layer: &Value) -> Vec<String> {
    let line = |c: &Value| format!("{} {} {} {}", c["pass"], c["collective"], c["tensor"], c["bytes"]).replace('"', "");
    layer["collectives"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_keras_plan_passes_with_one_layer_of_each_kind_and_both_pairs() {
    for backend in BACKENDS {
        let options = format!("--devices 8 --lora-rank 4 --backend {backend}");
        let report = validate(("plan.py", &layout_map(2, 4, "")), "keras/gemma_tiny", &options);
        assert_eq!(
            (report.status, &report.json["passed"], &report.json["backend"]),
            (0, &json!(true), &json!(backend))
        );
        let paths = paths(&report);
        for wanted in [
            "token_embedding",
            "decoder_block_0/attention/query",
            "decoder_block_0/attention/query, key, value → attention_output",
            "decoder_block_0/ffw_gating, ffw_gating_2 → ffw_linear",
        ] {
            assert!(paths.contains(&wanted), "{paths:?}");
        }
        assert!(!paths.contains(&"decoder_block_0/ffw_gating_2") && !paths.contains(&"decoder_block_1/ffw_gating"));
        assert!(paths.contains(&"decoder_block_0") && report.list("not_run").is_empty(), "{paths:?}");
        assert_eq!(report.json["method"], "compiler");
    }
}

#[test]
fn a_rule_that_catches_an_adapter_fails_at_the_cut_with_the_same_finding() {
    let plan = layout_map(1, 8, ".*");
    for backend in BACKENDS {
        let report =
            validate(("plan.py", &plan), "keras/gemma_tiny", &format!("--devices 8 --lora-rank 4 --backend {backend}"));
        assert_eq!((report.status, report.codes("error")), (1, vec!["rank-mismatch"]));
        let failure = json!({
            "code": "rank-mismatch",
            "path": "decoder_block_*/attention/query/lora_kernel_b",
            "count": 2,
            "reason": "the cut is for 3 dimensions, and the tensor is (4, 16)",
        });
        assert_eq!(report.list("cut_failures"), [failure]);
        assert!(report.list("disagreements").is_empty() && report.list("layers").is_empty());
    }
    let text = run("validate", ("plan.py", &plan), "keras/gemma_tiny", "--devices 8 --lora-rank 4").stdout;
    assert!(
        text.ends_with("Failed: the tensors cannot be split as the plan says, which `shardlens check` also reports.\n"),
        "{text}"
    );
}

#[test]
fn a_split_head_fails_and_a_layer_beside_it_can_still_be_run() {
    let report = validate(TP_PLAN, "torch/tiny_llama", "--devices 3 --layer model.layers.0.mlp");
    assert_eq!((report.status, &report.json["cut_failures"][0]["code"]), (1, &json!("head-split")));
    let gate = &report.json["layers"][0];
    let kernel = gate["tensors"].as_array().unwrap().iter().find(|tensor| tensor["name"] == "kernel").unwrap();
    assert_eq!((&gate["status"], &kernel["shard_shape"]), (&json!("passed"), &json!([59, 64])));
}

#[test]
fn a_row_layer_runs_in_pefts_scheme() {
    let options = "--devices 2 --lora-rank 4 --lora-targets down_proj --tokens 8 --layer model.layers.1.mlp.down_proj";
    let report = validate(TP_PLAN, "torch/tiny_llama", options);
    assert_eq!(
        collectives(&report.json["layers"][0]),
        ["forward all-reduce lora_hidden 128", "forward all-reduce y 2048"]
    );
}

#[test]
fn a_zero_3_layer_is_gathered_computed_and_scattered() {
    let options = "--devices 4 --lora-rank 4 --lora-targets q_proj --layer model.layers.0.self_attn.q_proj";
    let expected = [
        "forward all-gather kernel 12288",
        "forward all-gather lora_a 768",
        "forward all-gather lora_b 768",
        "backward all-gather kernel 12288",
        "backward all-gather lora_b 768",
        "backward reduce-scatter d_lora_b 768",
        "backward all-gather lora_a 768",
        "backward reduce-scatter d_lora_a 768",
    ];
    for backend in BACKENDS {
        let report = validate(ZERO_3, "torch/tiny_llama", &format!("{options} --backend {backend}"));
        assert_eq!((report.status, collectives(&report.json["layers"][0])), (0, expected.map(String::from).to_vec()));
    }
}

#[test]
fn the_communication_that_check_reports_is_what_the_run_moves() {
    let keras = layout_map(2, 4, "");
    // PyTorch's batch size is one device's, and Keras's is the whole batch.
    let cases = [
        (TP_PLAN, "torch/tiny_llama", "--devices 4 --lora-targets all-linear --batch-size 2"),
        (TP_PLAN, "torch/tiny_deepseek_v3", "--devices 2 --lora-targets q_b_proj,o_proj --batch-size 2"),
        (ZERO_3, "torch/tiny_mixtral", "--devices 2 --batch-size 1"),
        (("plan.py", keras.as_str()), "keras/gemma_tiny", "--devices 8 --batch-size 2"),
    ];
    for (plan, model, options) in cases {
        let report =
            validate(plan, model, &format!("{options} --lora-rank 4 --dtype float32 --sequence-length 6 --tokens 12"));
        let bytes = |entries: &[Value], list: &str| -> u64 {
            // Norms and biases are not run.
            let is_run =
                |c: &&Value| !["weight", "bias"].iter().any(|name| c["tensor"].as_str().unwrap().ends_with(name));
            let each = |entry: &Value| {
                entry[list].as_array().unwrap().iter().filter(is_run).map(|c| c["bytes"].as_u64().unwrap()).sum::<u64>()
            };
            entries
                .iter()
                .filter(|entry| entry["in_place"] != false)
                .map(|entry| entry["count"].as_u64().unwrap() * each(entry))
                .sum()
        };
        let predicted = bytes(report.json["communication"]["layers"].as_array().unwrap(), "transfers");
        assert!(predicted > 0 && report.status == 0, "{model}: {:#}", report.json["findings"]);
        assert_eq!(bytes(report.list("layers"), "collectives"), predicted, "{model}");
    }
}

const FUSED: (&str, &str) = (
    "plan.py",
    r#"tp_plan = {"model.layers.*.mlp.gate_up_proj": "colwise", "model.layers.*.mlp.down_proj": "rowwise"}"#,
);

#[test]
fn a_silently_wrong_plan_fails_and_names_the_first_tensor_that_differs() {
    for backend in BACKENDS {
        let report = validate(FUSED, "torch/tiny_phi3", &format!("--devices 2 --backend {backend}"));
        let (block, training) = (&report.json["layers"][0], &report.json["layers"][1]);
        assert_eq!((report.status, &block["status"], &training["status"]), (1, &json!("failed"), &json!("failed")));
        assert_eq!(block["first_difference"]["layer"], "model.layers.0.mlp.down_proj");
        assert!(block["first_difference"]["error"].as_f64().unwrap() > 0.1 && report.list("disagreements").is_empty());
        assert_ne!(training["losses"]["sharded"], training["losses"]["unsharded"]);
    }
}

#[test]
fn a_wrong_gradient_fails_although_check_only_warns() {
    let rules = [
        "q_proj\": \"colwise",
        "k_proj\": \"colwise",
        "v_proj\": \"colwise",
        "o_proj\": \"rowwise",
        "q_norm\": \"replicate",
    ];
    let plan = format!("tp_plan = {{{}}}", rules.map(|rule| format!("\"model.layers.*.self_attn.{rule}\"")).join(", "));
    let run = run("validate", ("plan.py", &plan), "torch/tiny_qwen3", "--devices 2");
    assert_eq!(run.status, 1);
    assert!(run.stdout.contains("_norm.weight` have drifted apart"), "{}", run.stdout);
    assert!(run.stdout.ends_with("Failed: the sharded model computes different results from the unsharded one.\n"));
}

#[test]
fn the_html_report_plots_both_losses() {
    let page = run("validate", FUSED, "torch/tiny_phi3", "--devices 2 --format html").stdout;
    assert!(page.contains("<svg") && page.contains("nsharded") && page.contains("The first tensor that differs"));
}

#[test]
fn bfloat16_widens_the_tolerance_and_halves_the_bytes() {
    let options = "--devices 2 --lora-rank 4 --layer model.layers.0.mlp.down_proj --dtype";
    let [exact, rounded] =
        ["float32", "bfloat16"].map(|dtype| validate(TP_PLAN, "torch/tiny_llama", &format!("{options} {dtype}")));
    assert_eq!((exact.status, rounded.status, &rounded.json["dtype"]), (0, 0, &json!("bfloat16")));
    let figure = |report: &Checked, name: &str| report.json["layers"][0][name].as_f64().unwrap();
    assert!(figure(&rounded, "error") > figure(&exact, "tolerance"));
    assert_eq!(2.0 * figure(&rounded, "bytes"), figure(&exact, "bytes"));
}
