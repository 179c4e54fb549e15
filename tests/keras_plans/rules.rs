//! What the map does with its keys and values, and what we say about it.

use serde_json::json;

use crate::common::check;
use crate::{HEAD, QUERY, assert_splits_query, on_tiny, with_map};

const LOOSE: &str = r#"rules["decoder_block.*attention.*query.*kernel"] = ("model", None, None)"#;

#[test]
fn a_loose_key_reaches_the_adapter_only_on_old_keras() {
    let old = with_map(LOOSE, &["--lora-rank", "4", "--pin", "keras==3.13.2"]);
    let finding = old.finding("rank-mismatch");
    assert!(
        old.message("rank-mismatch")
            .contains("`decoder_block_*/attention/query/lora_kernel_b` (2 variables in 2 blocks)")
    );
    assert!(finding["raises"].as_str().unwrap().contains("rank at least 3, but was applied to a value of rank 2"));
    assert_eq!(finding["location"]["line"], 5);

    let new = with_map(LOOSE, &["--lora-rank", "4"]);
    assert_eq!(new.status, 0);
    assert!(
        new.message("version-dependent").starts_with("on Keras 3.13 and older this plan fails with `rank-mismatch`")
    );
    assert!(!with_map(r#"rules[".*query/kernel"] = ("model",)"#, &["--lora-rank", "4"]).has("version-dependent"));
}

#[test]
fn an_indivisible_head_count_is_named_with_the_meshes_that_work() {
    let report = with_map(r#"rules[".*key/kernel"] = ("model", None, None)"#, &[]);
    assert!(report.message("indivisible").starts_with("1 KV head cannot be split 8 ways"));
    assert!(report.finding("indivisible")["help"].to_string().contains("`batch=8,model=1`"));
}

#[test]
fn a_dead_rule_names_its_nearest_miss() {
    let help =
        |key: &str| with_map(&format!("rules['{key}'] = ('model',)"), &[]).finding("dead-rule")["help"].to_string();
    assert!(help("attention/query/kernel").contains(&format!("a part of `{QUERY}`")));
    assert!(help(".*attention/qeury/kernel").contains(&format!("nearest path is `{QUERY}`")));
}

#[test]
fn refused_keys_and_values() {
    for (line, raises) in [
        ("rules['a'] = ['model', None]", "got <class 'list'>"),
        ("rules['a'] = ('model')", "got <class 'str'>"),
        ("rules['a'] = None", "got <class 'NoneType'>"),
        ("rules['a'] = jax.sharding.PartitionSpec('model')", "should be a TensorLayout"),
        ("rules['a'] = ()\nrules['a'] = ()", "a already exist in the LayoutMap"),
        ("rules['*kernel'] = ()", "nothing to repeat at position 0"),
    ] {
        let report = with_map(line, &[]);
        assert_eq!(report.codes("error"), ["invalid-layout"], "{line}");
        assert!(report.finding("invalid-layout")["raises"].as_str().unwrap().contains(raises), "{line}");
    }
    assert_eq!(with_map("rules['a'] = jax.sharding.PartitionSpec('model')", &["--pin", "jax==0.4.26"]).status, 0);
}

#[test]
fn an_unknown_axis_is_refused_even_if_its_rule_is_dead() {
    assert_eq!(with_map("rules['nothing'] = ('modle',)", &[]).codes("error"), ["unknown-axis"]);
    assert_eq!(with_map("rules['nothing'] = TensorLayout('model')", &[]).codes("error"), ["unknown-axis"]);
}

#[test]
fn setdefault_adds_nothing_and_every_key_seems_present() {
    let report = with_map(
        "rules.setdefault('.*query/kernel', ('model',))\nif 'x' not in rules:\n    rules['.*'] = ('wrong',)",
        &[],
    );
    assert_eq!((report.status, &report.variable(QUERY)["shard_shape"]), (0, &json!([8, 64, 16])));
}

#[test]
fn a_layout_keeps_its_own_mesh() {
    let report = with_map(
        "other = DeviceMesh((4, 2), ('batch', 'model'))\nrules['.*query/kernel'] = TensorLayout(('model',), other)",
        &[],
    );
    assert_eq!(report.variable(QUERY)["shard_shape"], json!([4, 64, 16]));
}

#[test]
fn a_long_spec_passes_on_one_device() {
    let plan = format!("{HEAD}rules['.*scale'] = (None, None)");
    assert_eq!(on_tiny(&plan, &["--mesh", "batch=1,model=1"]).status, 0);
    assert_eq!(on_tiny(&plan, &[]).codes("error"), ["rank-mismatch"]);
}

#[test]
fn the_optimizer_and_layer_outputs_are_looked_up_too() {
    let report = with_map("rules['adam.*'] = ('model',)\nmodel.compile(optimizer='adam')", &[]);
    assert!(report.message("rank-mismatch").contains("`adam/iteration`"));
    let report = with_map("rules['.*decoder_block_0/output'] = ('batch', None, None, None)", &[]);
    assert!(report.message("rank-mismatch").contains("the layer output"));
    assert!(with_map("rules['.*decoder_block_0/output'] = ('batch', None, None)", &[]).list("findings").is_empty());
}

#[test]
fn old_keras_leaves_slots_whole_under_a_key_with_a_slash() {
    let state = |key: &str| with_map(&format!("rules['{key}'] = ('model',)"), &["--pin", "keras==3.8.0"]);
    assert!(state(".*query/kernel").message("version-dependent").contains("optimizer's state"));
    assert!(!state(".*query.kernel").has("version-dependent"));
}

#[test]
fn quantization_adds_variables_that_loose_keys_catch() {
    assert_eq!(
        with_map("rules['.*query/kernel.*'] = ('model', None, None)", &["--quantization", "int4"]).codes("error"),
        ["rank-mismatch"]
    );
    assert_splits_query(&with_map("rules['.*query/kernel'] = ('model', None, None)\nmodel.quantize('int8')", &[]), "");
}

#[test]
fn bare_rules_need_a_mesh() {
    for rules in [
        r#"{".*query/kernel": ["model", null]}"#,
        "{'.*query/kernel': ('model', None)}",
        "RULES = {'.*query/kernel': ('model',)}",
    ] {
        assert_splits_query(&on_tiny(rules, &["--mesh", "batch=1,model=8"]), rules);
        assert_eq!(on_tiny(rules, &[]).codes("error"), ["needs-input"], "{rules}");
    }
}

#[test]
fn large_replicas_are_pointed_out() {
    let stock = |class: &str, preset: &str| {
        let plan = format!(
            "{HEAD}rules = keras_hub.models.{class}.get_layout_map(mesh)\nset_distribution(ModelParallel(layout_map=rules))"
        );
        check(&[("plan.py", &plan)], &["--model", preset])
    };
    assert!(
        stock("Llama3Backbone", "llama3_8b_en")
            .message("large-replica")
            .contains("`token_embedding/reverse_embeddings`")
    );
    assert!(stock("GemmaBackbone", "gemma_7b_en").list("findings").is_empty());
    assert!(
        stock("GemmaBackbone", "llama3_8b_en").message("dead-rule").contains("5 of the 6 rules from `get_layout_map`")
    );
}
