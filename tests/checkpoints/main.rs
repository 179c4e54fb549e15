//! `shardlens check` on checkpoints.

#[path = "../common/mod.rs"]
mod common;
mod files;
mod formats;

use std::collections::BTreeMap;

use common::{Checked, Scratch, fixture, json_lines};
use files::{EMBEDDING, HEAD, Tensors, adapter_config, encode, healthy, load, lora, recorded, renamed, zeros};
use serde_json::{Value, json};

/// Checks the tensors against the recorded model, and its adapter config with `changes`.
fn check_with(tensors: &Tensors, changes: Value) -> Checked {
    let scratch = Scratch::new(&[("adapter_config.json", &adapter_config(changes))]);
    scratch.write("adapter", encode(tensors));
    scratch.check(&["adapter", "adapter_config.json", "--model", &recorded("healthy/config.json")])
}

fn check_alone(tensors: &Tensors, options: &[&str]) -> Checked {
    let scratch = Scratch::new(&[]);
    scratch.write("adapter", encode(tensors));
    scratch.check(&[&["adapter"], options].concat())
}

fn with(additions: &[(&str, &[usize])]) -> Tensors {
    healthy().into_iter().chain(additions.iter().map(|(name, shape)| ((*name).to_owned(), zeros(shape)))).collect()
}

#[track_caller]
fn assert_only(checked: &Checked, code: &str, phrase: &str) {
    assert_eq!(checked.codes("error"), [code], "{:#}", checked.json["findings"]);
    assert!(checked.message(code).contains(phrase), "{}", checked.message(code));
}

#[test]
fn whatever_save_pretrained_writes_is_clean() {
    let mut failures = Vec::new();
    for row in json_lines(fixture("checkpoints/saved.jsonl")) {
        let shapes: BTreeMap<String, Vec<usize>> = serde_json::from_value(row["tensors"].clone()).unwrap();
        let scratch = Scratch::new(&[("adapter.json", &row["adapter"].to_string())]);
        scratch.write("weights", encode(&shapes.into_iter().map(|(name, shape)| (name, zeros(&shape))).collect()));
        let model = fixture(&format!("truth/torch/models/{}.config.json", row["model"].as_str().unwrap()));
        let arguments = ["weights", "--model", &model, "adapter.json"];
        for given in [1, 3, if row["adapter"].is_null() { 3 } else { 4 }] {
            let checked = scratch.check(&arguments[..given]);
            let findings = checked.list("findings").iter().filter(|finding| finding["severity"] != "note");
            let findings = findings.filter(|finding| {
                finding["message"].to_string().contains("`weights`") || finding["severity"] == "error"
            });
            failures.extend(
                findings.map(|finding| format!("{} with {given} arguments: {}", row["id"], finding["message"])),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn recorded_faults_show_with_or_without_configs() {
    for (folder, code, phrase) in [
        ("half_lm_head", "partial-tensor", "one of 2 shards, with 64 of the 128 rows (dimension 0)"),
        ("zero3_ungathered", "empty-tensor", "28 tensors are empty"),
        ("zero3_partly_gathered", "empty-tensor", "6 tensors are empty"),
    ] {
        let tensors = load(recorded(&format!("{folder}/adapter_model.safetensors")));
        assert_only(&check_with(&tensors, json!({})), code, phrase);
        assert_only(&check_alone(&tensors, &["--model", &recorded("healthy/config.json")]), code, phrase);
        assert_only(&check_alone(&tensors, &[]), code, phrase);
    }
}

#[test]
fn says_what_it_could_not_check() {
    let checked = check_alone(&healthy(), &[]);
    assert_eq!(checked.status, 0);
    assert!(checked.json.to_string().contains("give its `config.json`"));
    assert!(!check_with(&healthy(), json!({})).json.to_string().contains("give its `config.json`"));
}

#[test]
fn names_the_dimension_and_the_number_of_shards() {
    let down = lora("mlp.down_proj", 'A');
    for (shape, phrase) in [
        (&[4, 12][..], "one of 4 shards, with 12 of the 48 columns (dimension 1)"),
        (&[4, 10], "one of 5 shards, with 10 of the 48 columns (dimension 1)"),
        (&[2, 48], "one of 2 shards, with 2 of the 4 rows (dimension 0)"),
        (&[64], "one of 3 flat partitions, with 64 of the 192 elements"),
    ] {
        assert_only(&check_with(&with(&[(&down, shape)]), json!({})), "partial-tensor", phrase);
    }
    let ranks = [recorded("tp2_shards/rank0.safetensors"), recorded("tp2_shards/rank1.safetensors")];
    let checked = Scratch::new(&[]).check(&[&ranks[0], &ranks[1], "--model", &recorded("tp2_shards/config.json")]);
    assert_only(&checked, "partial-tensor", "14 tensors are partial");
    assert_eq!(checked.list("findings").iter().filter(|finding| finding["code"] == "partial-tensor").count(), 1);
}

#[test]
fn a_resized_vocabulary_is_no_shard() {
    for tokens in [130, 256, 100] {
        let checked = check_with(&with(&[(HEAD, &[tokens, 32]), (EMBEDDING, &[tokens, 32])]), json!({}));
        assert_eq!(checked.status, 0);
        assert!(checked.message("resized-vocabulary").contains(&format!("from 128 to {tokens} tokens")));
    }
    let half_of_resized = with(&[(HEAD, &[70, 32]), (EMBEDDING, &[140, 32])]);
    assert_only(&check_with(&half_of_resized, json!({})), "partial-tensor", "one of 2 shards");
}

#[test]
fn another_rank_or_model_is_no_shard() {
    assert_only(&check_with(&healthy(), json!({"r": 8})), "wrong-rank", "LoRA rank 4, not 8");
    let narrow = with(&[(&lora("self_attn.q_proj", 'A'), &[4, 16]), (&lora("self_attn.q_proj", 'B'), &[16, 4])]);
    assert_only(&check_with(&narrow, json!({})), "shape-mismatch", "does not fit this model");
}

#[test]
fn finds_missing_and_unexpected_keys() {
    let mut lacking = healthy();
    lacking.remove(&lora("mlp.up_proj", 'B'));
    assert_only(&check_with(&lacking, json!({})), "missing-key", "layers.0.mlp.up_proj.lora_B.weight");
    assert_only(&check_alone(&lacking, &[]), "missing-key", "without the other LoRA factor");
    assert_only(&check_with(&healthy(), json!({"modules_to_save": ["lm_head"]})), "missing-key", "lm_head.weight");
    assert_only(
        &check_with(&healthy(), json!({"target_modules": ["q_proj"]})),
        "unexpected-key",
        "and 23 more tensors",
    );

    let with_head = check_with(&with(&[("base_model.model.score.weight", &[2, 32])]), json!({}));
    assert_eq!((with_head.status, with_head.has("unexpected-key")), (0, true));
    let only_rank = check_alone(&healthy(), &["--model", &recorded("healthy/config.json"), "--lora-rank", "4"]);
    assert_eq!(only_rank.status, 0);
}

#[test]
fn a_stray_prefix_is_one_finding() {
    for (from, to, phrase) in [
        ("base_model", "_orig_mod.base_model", "carry `_orig_mod.`"),
        ("base_model", "module.base_model", "carry `module.`"),
        ("base_model", "base_model.model.base_model", "carry `base_model.model.`"),
        (".mlp", "._fsdp_wrapped_module.mlp", "carry `_fsdp_wrapped_module.`"),
        ("base_model.model.", "", "lack `base_model.model.`"),
        (".weight", ".french.weight", "adapter's name `french`"),
    ] {
        assert_only(&check_with(&renamed(healthy(), |name| name.replace(from, to)), json!({})), "stray-prefix", phrase);
    }
    let in_memory = check_with(&renamed(healthy(), |name| name.replace(".weight", ".default.weight")), json!({}));
    assert_eq!((in_memory.status, in_memory.has("stray-prefix")), (0, true));
}

#[test]
fn shards_and_their_index_are_one_checkpoint() {
    let (first, second): (Tensors, Tensors) = healthy().into_iter().partition(|(name, _)| name.contains("layers.0"));
    let shards = ["part-00001-of-00002.safetensors", "part-00002-of-00002.safetensors"];
    let map: BTreeMap<_, _> =
        first.keys().map(|name| (name, shards[0])).chain(second.keys().map(|name| (name, shards[1]))).collect();
    let index = json!({"weight_map": map}).to_string();
    let scratch = Scratch::new(&[("index.json", &index), ("adapter.json", &adapter_config(json!({})))]);
    scratch.write(shards[0], encode(&first));
    scratch.write(shards[1], encode(&second));
    let model = recorded("healthy/config.json");
    let check = |files: &[&str]| scratch.check(&[files, &["adapter.json", "--model", &model]].concat());
    for (files, unchecked) in [
        (&shards[..], "only names and shapes"),
        (&shards[..1], "give the other shards"),
        (&["index.json"], "an index file holds only names"),
    ] {
        let checked = check(files);
        assert_eq!(checked.status, 0, "{files:?}");
        assert!(checked.json.to_string().contains(unchecked), "{files:?}");
    }
    scratch.write(shards[1], encode(&second.into_iter().skip(1).collect()));
    assert_only(&check(&["index.json", shards[0], shards[1]]), "missing-key", "which its shards do not hold");
}
