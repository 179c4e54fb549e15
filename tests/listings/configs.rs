//! A listing and a config, given together.

use std::fs;

use serde_json::json;

use crate::common::{Checked, check, fixture, refusal};
use crate::printed;

const LISTING: &str = "model.embed_tokens.weight (128, 48)
model.layers.0.attn.q_proj.weight (48, 48)
model.layers.0.attn.k_proj.weight (16, 48)
model.layers.0.attn.v_proj.weight (16, 48)
model.layers.0.attn.o_proj.weight (48, 48)
";
const PLAN: &str = r#"tp_plan = {"model.layers.*.attn.q_proj": "colwise", "model.layers.*.attn.k_proj": "colwise",
    "model.layers.*.attn.v_proj": "colwise", "model.layers.*.attn.o_proj": "rowwise"}"#;

fn config(heads: u64, hidden: u64) -> String {
    json!({"model_type": "homemade", "hidden_size": hidden, "num_attention_heads": heads, "dtype": "bfloat16"})
        .to_string()
}

fn split(config: &str, devices: &str) -> Checked {
    check(&[("plan.py", PLAN), ("weights.txt", LISTING), ("config.json", config)], &["--devices", devices])
}

#[test]
fn shapes_come_from_the_listing_and_heads_from_the_config() {
    let (config, options) = (config(6, 48), ["--devices", "4"]);
    let passed = split(&config, "2");
    assert_eq!(passed.json["status"], "passed");
    assert_eq!(passed.variable("model.layers.0.attn.k_proj.weight")["dtype"], "bfloat16");
    assert_eq!(split(&config, "4").codes("error"), ["head-split"]);
    let paste = format!("{config}\n\n{LISTING}");
    assert_eq!(check(&[("plan.py", PLAN), ("paste.txt", &paste)], &options).codes("error"), ["head-split"]);
}

#[test]
fn advice_never_asks_for_what_was_given() {
    let alone = check(&[("plan.py", PLAN), ("weights.txt", LISTING)], &["--devices", "4"]);
    assert!(alone.json["unchecked"].to_string().contains("`config.json` together with the listing"));
    let unfit = split(&config(7, 48), "4");
    assert_eq!(unfit.json["status"], "incomplete");
    assert!(unfit.json["unchecked"].to_string().contains("no `num_attention_heads` that fits"));
}

#[test]
fn another_models_config_is_refused() {
    assert!(refusal(&[("weights.txt", LISTING), ("config.json", &config(6, 96))], &[]).contains("different models"));
}

#[test]
fn a_known_config_shows_what_print_model_hides() {
    let config = fs::read_to_string(fixture("truth/torch/models/tiny_mixtral.config.json")).unwrap();
    let both = check(&[("model.txt", &printed("mixtral")), ("config.json", &config)], &[]);
    assert!(!both.has("needs-input"));
    assert_eq!(both.json["variables"], check(&[("config.json", &config)], &[]).json["variables"]);
}

#[test]
fn a_listed_models_norms_of_each_head_are_known_for_that() {
    let listing = std::fs::read_to_string(crate::common::fixture("truth/torch/models/tiny_qwen3.vars.tsv")).unwrap();
    let rules = [
        "q_proj': 'colwise",
        "k_proj': 'colwise",
        "v_proj': 'colwise",
        "o_proj': 'rowwise",
        "k_norm': 'SUM",
        "q_norm': 'STYLE",
    ];
    let plan = format!("tp_plan = {{{}}}", rules.map(|rule| format!("'model.layers.*.self_attn.{rule}'")).join(", "));
    for (style, is_wrong) in [("SUM", false), ("replicate", true)] {
        let plan = plan.replace("STYLE", style).replace("SUM", "replicated_with_grad_allreduce");
        let report = crate::common::check(&[("plan.py", &plan), ("model.tsv", &listing)], &["--devices", "2"]);
        assert_eq!(report.has("wrong-gradient"), is_wrong, "{:#}", report.json["findings"]);
    }
}
