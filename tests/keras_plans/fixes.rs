//! Fixes, tested by applying them.

use std::path::PathBuf;

use crate::common::cases::{Case, shards};
use crate::common::{Scratch, fixture};
use crate::{HEAD, jax, pastes, tiny_gemma};

/// The text after `--fix` with these options, which must leave no error and be at rest.
#[track_caller]
fn mended(text: &str, options: &[&str]) -> String {
    let scratch = Scratch::new(&[("plan", text)]);
    let arguments = [&["plan", "--fix"], options].concat();
    let report = scratch.check(&arguments);
    let result = scratch.read("plan");
    assert_eq!(report.status, 0, "{result}\n{:#}", report.json["findings"]);
    scratch.check(&arguments);
    assert_eq!(scratch.read("plan"), result, "fixing did not come to rest");
    result
}

#[track_caller]
fn assert_mends(before: &str, after: &str, options: &[&str]) {
    let result = mended(&format!("{HEAD}{before}\n"), &[&["--model", &tiny_gemma()], options].concat());
    assert_eq!(result.strip_prefix(HEAD).unwrap_or(&result).trim_end(), after);
}

#[test]
fn safe_fixes_keep_the_authors_style() {
    assert_mends("rules['.*scale'] = ['model']  # norms", "rules['.*scale'] = ('model',)  # norms", &[]);
    assert_mends("rules['.*scale'] = ('model')", "rules['.*scale'] = ('model',)", &[]);
    assert_mends("rules['.*scale'] = ('modle',)", "rules['.*scale'] = ('model',)", &[]);
    assert_mends("M = 'model'\nrules['.*scale'] = (M, None)", "M = 'model'\nrules['.*scale'] = (M,)", &[]);
    assert_mends("rules[r'query/kernel'] = ('model',)", "rules[r'.*query/kernel'] = ('model',)", &[]);
    assert_mends("rules['*query/kernel'] = ('model',)", "rules['.*query/kernel'] = ('model',)", &[]);
    assert_mends("ModelParallel(mesh, rules, 'batch')", "ModelParallel(layout_map=rules, batch_dim_name='batch')", &[]);
    assert_mends("DeviceMesh((2, 8 / 2), 'ab')", "DeviceMesh((2, 8 // 2), 'ab')", &[]);
}

#[test]
fn a_loose_key_is_tightened_for_both_versions() {
    let loose = "rules['.*query.*kernel'] = ('model', None, None)";
    // `lora_kernel_a` was fine where it was, so on old Keras it stays.
    assert_mends(
        loose,
        "rules['.*query.*kernel(_a)?$'] = ('model', None, None)",
        &["--lora-rank", "4", "--pin", "keras==3.13.2"],
    );
    assert_mends(loose, "rules['.*query.*kernel$'] = ('model', None, None)", &["--lora-rank", "4"]);
}

#[test]
fn versions_are_not_made_to_agree_on_a_failure() {
    let report = crate::with_map(
        "rules['.*query.*kernel'] = ('model', None, None)",
        &["--lora-rank", "4", "--pin", "keras==3.13.2"],
    );
    assert_eq!(report.finding("version-dependent")["fixes"], serde_json::json!([]));
}

#[test]
fn a_choice_needs_consent_and_keeps_the_tensor_split() {
    let plan = "rules['.*(query|key|value)/kernel'] = ('model', None, None)";
    let scratch = Scratch::new(&[("plan", &format!("{HEAD}{plan}"))]);
    assert_eq!(scratch.check(&["plan", "--fix", "--model", &tiny_gemma()]).status, 1);
    assert!(scratch.read("plan").ends_with(plan));
    let split =
        "rules['.*query/kernel'] = ('model', None, None)\nrules['.*(key|value)/kernel'] = (None, 'model', None)";
    assert_mends(plan, split, &["--unsafe-fixes"]);
}

#[test]
fn a_stock_rule_is_overridden_even_when_the_map_has_no_name() {
    let result = mended(
        &format!(
            "{HEAD}set_distribution(ModelParallel(layout_map=keras_hub.models.GemmaBackbone.get_layout_map(mesh)))\n"
        ),
        &["--unsafe-fixes", "--model", &tiny_gemma()],
    );
    assert!(
        result.contains("del layout_map[") && result.ends_with("ModelParallel(layout_map=layout_map))\n"),
        "{result}"
    );
}

#[test]
fn json_stays_json() {
    let result = mended(
        "{\r\n  \".*(query|key)/kernel\": [\"model\", null, null]\r\n}\r\n",
        &["--unsafe-fixes", "--mesh", "model=8", "--model", &tiny_gemma()],
    );
    assert_eq!(
        result,
        "{\r\n  \".*query/kernel\": [\"model\", null, null],\r\n  \".*key/kernel\": [null, \"model\", null]\r\n}\r\n"
    );
}

#[test]
fn a_notebook_changes_only_where_it_must() {
    let notebook = |rule: &str| pastes::notebook(&[HEAD, &format!("# é\n{rule}"), "print(rules)"]);
    assert_eq!(
        mended(&notebook("rules['.*scale'] = ['model']"), &["--model", &tiny_gemma()]),
        notebook("rules['.*scale'] = ('model',)")
    );
}

#[test]
fn lines_are_moved_under_the_distribution() {
    for scenario in ["model-before-distribution.py", "old-api-three-faults.py", "jax-first-match-rules.py"] {
        mended(&std::fs::read_to_string(fixture(&format!("truth/scenarios/{scenario}"))).unwrap(), &["--unsafe-fixes"]);
    }
    let scoped = "d = ModelParallel(layout_map=rules)\nwith d.scope():\n    m = keras_hub.models.GemmaCausalLM.from_preset('gemma_7b_en')\n";
    assert_mends(
        &format!("{scoped}m.backbone.enable_lora(4)"),
        &format!("{scoped}with d.scope():\n    m.backbone.enable_lora(4)"),
        &[],
    );
}

#[test]
fn jax_rules_gain_a_fallback() {
    let result = mended(&jax::script("rules = [\n    ('wq', P('fsdp')),\n]"), &["--unsafe-fixes"]);
    assert!(result.ends_with("    ('wq', P('fsdp')),\n    (\".*\", P()),\n]\n"), "{result}");
}

#[test]
fn advice_that_moves_working_variables_is_shown_but_not_applied() {
    let plan = format!("{HEAD}rules = keras_hub.models.Llama3Backbone.get_layout_map(mesh)\n");
    let scratch = Scratch::new(&[("plan", &plan)]);
    let report = scratch.check(&["plan", "--fix", "--unsafe-fixes", "--model", "llama3_8b_en"]);
    assert_eq!(report.finding("large-replica")["fixes"][0]["safety"], "optional");
    assert_eq!(scratch.read("plan"), plan);
}

#[test]
fn every_recorded_failure_is_mended_and_no_split_variable_moves() {
    for suite in ["cases.jsonl", "cases-keras-3.13.jsonl"].map(|name| PathBuf::from(fixture("truth/keras")).join(name))
    {
        for case in Case::all(&suite).filter(|case| case.json["expect"]["errors"] != serde_json::json!({})) {
            let report = case.check_with(&["--fix", "--unsafe-fixes"]);
            let (id, text, after) = (&case.json["id"], case.scratch.read("plan"), shards(&report));
            assert_eq!(report.status, 0, "{id}\n{text}");
            for (path, shard) in case.json["expect"]["shards"].as_object().unwrap() {
                // Only a dead rule that comes to life may move a variable, and that one was whole.
                assert!(after[path] == *shard || report.variable(path)["shape"] == *shard, "{id} moved {path}\n{text}");
            }
        }
    }
}

#[test]
fn each_plan_of_a_file_is_mended() {
    let plan = |spec: &str| {
        format!(
            "rules = LayoutMap(mesh)\nrules['.*scale'] = {spec}\nset_distribution(ModelParallel(layout_map=rules))\n\
             keras_hub.models.GemmaCausalLM.from_preset('gemma_2b_en')\n"
        )
    };
    let text = |first, second| format!("{HEAD}{}{}", plan(first), plan(second));
    assert_eq!(mended(&text("('model', None)", "('modle',)"), &[]), text("('model',)", "('model',)"));

    let lists = |axis| jax::script(&format!("a = [('kernel', P('{axis}')), ('.*', P())]\nb = [('.*', P())]"));
    assert_eq!(mended(&lists("fspd"), &[]), lists("fsdp"));
}
