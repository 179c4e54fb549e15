//! Plans on families whose forward pass is only partly known.

use super::{Checked, common, leaves_unchecked};

const VISION: &str = r#"{"model_type": "qwen2_5_vl", "num_hidden_layers": 1, "hidden_size": 3584,
    "num_attention_heads": 28, "num_key_value_heads": 4, "vision_config": {"depth": 1}}"#;
const HYBRID: &str = r#"{"model_type": "qwen3_5_text", "num_hidden_layers": 4}"#;
const EXPERTS: &str = r#"{"model_type": "qwen3_moe", "num_hidden_layers": 1, "num_experts": 6}"#;

fn load(config: &str, arguments: &str) -> Checked {
    let script = format!(
        "from transformers import AutoModel\nfrom transformers.distributed import DistributedConfig\n\
        model = AutoModel.from_pretrained(path, distributed_config=DistributedConfig({arguments}))\n"
    );
    common::check(&[("train.py", &script), ("config.json", config)], &[])
}

fn errors(report: &Checked) -> Vec<String> {
    let errors = report.list("findings").iter().filter(|finding| finding["severity"] == "error");
    errors.map(|finding| finding["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_text_tower_has_its_own_heads() {
    assert_eq!(load(VISION, "tp_size=4").json["status"], "passed");
    assert!(errors(&load(VISION, "tp_size=8"))[0].starts_with("28 query heads and 4 KV heads cannot be split 8"));
}

#[test]
fn a_block_with_fewer_heads_than_the_first_is_found() {
    let config = r#"{"model_type": "gemma4_text", "num_hidden_layers": 6, "attention_k_eq_v": true,
        "num_global_key_value_heads": 2}"#;
    assert_eq!(errors(&load(config, "tp_size=2")), super::NONE);
    assert!(errors(&load(config, "tp_size=4"))[0].starts_with("2 KV heads cannot be split 4"));
}

#[test]
fn a_style_on_an_unusual_module_is_a_gap_and_on_a_plain_mlp_is_judged() {
    assert_eq!(load(HYBRID, "tp_size=2").json["status"], "passed");
    let unusual = load(HYBRID, "tp_size=2, tp_plan={'layers.*.linear_attn.out_proj': 'rowwise'}");
    assert!(errors(&unusual).is_empty() && leaves_unchecked(&unusual, "forward pass works with `out_proj`"));
    let plain = load(HYBRID, "tp_size=2, tp_plan={'layers.*.mlp.down_proj': 'replicate'}");
    assert!(errors(&plain)[0].contains("`down_proj` (`replicate`) takes its input whole"));
}

#[test]
fn an_expert_size_needs_a_plan_and_must_divide_the_experts() {
    assert_eq!(errors(&load(EXPERTS, "tp_size=2, ep_size=2")), super::NONE);
    assert_eq!(errors(&load(EXPERTS, "tp_size=4, ep_size=4")), ["6 experts cannot be divided evenly among 4 devices"]);
    assert_eq!(errors(&load(HYBRID, "tp_size=2, ep_size=2")), ["`qwen3_5_text` models have no `ep_plan` of their own"]);
}

#[test]
fn gemma3s_head_norms_and_falcons_one_kv_head_are_known() {
    let run = |plan: &str, name: &str| crate::script(plan, &["--model", &crate::model(name), "--devices", "2"]);
    let gemma = run(r#"tp_plan = {"model.layers.*.self_attn.q_proj": "colwise"}"#, "tiny_gemma3");
    assert!(gemma.status == 0 && !gemma.has("wrong-gradient"));
    let plan = r#"tp_plan = {"transformer.h.*.self_attention.query_key_value": "unit_colwise",
        "transformer.h.*.self_attention.dense": "unit_rowwise"}"#;
    let falcon = run(plan, "tiny_falcon");
    assert_eq!(falcon.codes("error"), crate::NONE);
    assert_eq!(falcon.variable("transformer.h.0.self_attention.query_key_value.weight")["shard_shape"][0], 72);
}
