use serde_json::json;

use crate::common::{self, Checked};
use crate::{NONE, leaves_unchecked, mended, model, script};

fn yaml(settings: &str) -> String {
    format!("distributed_type: FSDP\nnum_processes: 4\nfsdp_config:\n  fsdp_version: 2\n  {settings}\n")
}

fn by_class(classes: &str) -> String {
    yaml(&format!(
        "fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP\n  fsdp_transformer_layer_cls_to_wrap: {classes} # blocks"
    ))
}

fn check(text: &str, more: &[&str]) -> Checked {
    common::check(&[("fsdp.yaml", text)], &[&["--model", &model("tiny_mistral")], more].concat())
}

#[test]
fn a_class_that_the_model_lacks_is_replaced() {
    assert_eq!(check(&by_class("MistralDecoderLayer,Embedding"), &[]).codes("error"), NONE);
    for wrong in ["LlamaDecoderLayer", "mistraldecoderlayer"] {
        assert_eq!(check(&by_class(wrong), &[]).codes("error"), ["fsdp-wrap"]);
        let fixed = mended(&[("fsdp.yaml", &by_class(wrong))], &["--model", &model("tiny_mistral")]);
        assert_eq!(fixed, by_class("MistralDecoderLayer"));
    }
}

#[test]
fn a_size_policy_must_not_select_the_list_of_layers() {
    let by_size = |least| yaml(&format!("fsdp_auto_wrap_policy: SIZE_BASED_WRAP\n  fsdp_min_num_params: {least}"));
    assert_eq!(check(&by_size(1000), &[]).codes("error"), ["fsdp-wrap"]);
    assert_eq!(check(&by_size(100_000_000), &[]).codes("error"), NONE);
}

#[test]
fn fsdp1_settings_are_refused_by_fsdp2() {
    assert_eq!(check(&yaml("fsdp_reshard_after_forward: FULL_SHARD"), &[]).codes("error"), ["invalid-config"]);
    let first = check(&yaml("fsdp_reshard_after_forward: FULL_SHARD").replace("version: 2", "version: 1"), &[]);
    assert!(first.status == 0 && leaves_unchecked(&first, "FSDP1"));
}

#[test]
fn a_rank_below_the_device_count_leaves_devices_empty() {
    let text = by_class("MistralDecoderLayer");
    assert!(check(&text, &["--lora-rank", "2"]).message("empty-shard").starts_with("2 of 4 devices hold no part"));
    assert!(!check(&text, &["--lora-rank", "4"]).has("empty-shard"));
}

#[test]
fn code_gives_the_mesh() {
    let text = "mesh = init_device_mesh('cuda', (2, 4), mesh_dim_names=('copies', 'shards'))
model = AutoModelForCausalLM.from_pretrained('gpt2')
for block in model.transformer.h:
    fully_shard(block, mesh=mesh)
fully_shard(model, mesh=mesh)
";
    let report = script(text, &[]);
    assert_eq!(report.variable("transformer.wte.weight")["shard_shape"], json!([12565, 768]));
    assert!(!leaves_unchecked(&report, "fully_shard"));
    assert!(leaves_unchecked(&script(&text.replace("fully_shard(model, mesh=mesh)", ""), &[]), "fully_shard"));
}

#[test]
fn another_launcher_disagrees_with_the_config() {
    let run = |line: &str| {
        let files = [("fsdp.yaml", &*by_class("MistralDecoderLayer")), ("run.sh", &*format!("#!/bin/bash\n{line}\n"))];
        common::check(&files, &["--model", &model("tiny_mistral")])
    };
    assert_eq!(run("torchrun --nproc_per_node 8 train.py").codes("warning"), ["conflicting-setup"]);
    let overridden = run("accelerate launch --config_file fsdp.yaml --num_processes 8 train.py");
    assert_eq!(overridden.codes("warning"), NONE);
    assert_eq!(overridden.variable("lm_head.weight")["shard_shape"], json!([32, 64]));
}

#[test]
fn an_unknown_distributed_type_is_named() {
    assert!(check("distributed_type: FSPD\nnum_processes: 4\n", &[]).message("invalid-layout").contains("'FSPD'"));
    for known in ["MULTI_GPU", "NO", "'NO'"] {
        assert!(!check(&format!("distributed_type: {known}\nnum_processes: 1\n"), &[]).has("invalid-layout"));
    }
}

#[test]
fn the_class_of_the_whole_model_is_found_and_wraps_nothing() {
    let report = check(&by_class("MistralForCausalLM"), &[]);
    assert_eq!((report.codes("error"), report.codes("warning")), (vec![], vec!["fsdp-wrap"]));
    assert!(!check(&by_class("MistralForCausalLM,MistralDecoderLayer"), &[]).has("fsdp-wrap"));
    assert_eq!(check(&by_class("LlamaForCausalLM"), &[]).codes("error"), ["fsdp-wrap"]);
}
