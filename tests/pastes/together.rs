//! Rules and a model in one paste give what the two give as separate files.

use serde_json::{Value, json};

use crate::common::{self, Checked, fixture, json_lines};
use crate::forms::FORMS;
use crate::{LISTING, MESH, RULE, notes, paste, recorded};

fn verdict(report: &Checked) -> Value {
    let variables = report.list("variables").iter().map(|row| json!([row["path"], row["shape"], row["shard_shape"]]));
    json!([report.codes("error"), report.codes("warning"), variables.collect::<Vec<_>>()])
}

/// The two in either order: bare, glued, with titles and Windows's line endings, and in fences.
fn joined(rules: &str, model: &str) -> Vec<String> {
    let orders = [(rules.trim_end(), model.trim_end()), (model.trim_end(), rules.trim_end())];
    let ways = |(a, b): (&str, &str)| {
        [
            format!("{a}\n{b}"),
            format!("First:\n\n{a}\n\nAnd here's the other one:\n{b}\n\nWhy does it fail?\n").replace('\n', "\r\n"),
            format!("```\n{a}\n```\n{b}\n"),
            format!("{a}\n```\n{b}\n```\n"),
            format!("```python\n{a}\n\n{b}\n```\n"),
        ]
    };
    orders.into_iter().flat_map(ways).collect()
}

fn assert_alike(rules: &str, model: &str, options: &[&str], ways: usize) {
    let apart = common::check(&[("rules", rules), ("model", model)], options);
    assert!(apart.list("variables").iter().any(|row| row["shape"] != row["shard_shape"]), "{rules}\n{model}");
    for text in joined(rules, model).into_iter().step_by(5 / ways) {
        assert_eq!(verdict(&paste(&text, options)), verdict(&apart), "{text}");
    }
}

#[test]
fn every_kind_of_keras_rules_goes_with_a_config_or_a_listing() {
    let kinds = [
        "layout_map[\".*query/kernel\"] = (\"model\", None, None)\nlayout_map['.*linear/kernel']=(\n  'model',\n)",
        "rules={\n    \".*query/kernel\": (\"model\", None, None),\n}",
        "{'.*query/kernel': ('model', None, None)}",
        "{\n  // heads\n  \".*query/kernel\": [\"model\", null, null]\n}",
        "'.*query/kernel': [model, null, null]\ntoken_embedding/embeddings: [model, null]",
    ];
    for rules in kinds {
        for model in ["config.json", "vars.tsv"] {
            assert_alike(rules, &recorded(&format!("keras/models/gemma_2b_2l.{model}")), &MESH, 5);
        }
    }
}

#[test]
fn every_form_of_listing_goes_with_rules() {
    for (first, second) in FORMS {
        let listing = format!(
            "{}\n{}",
            first.replace("{p}", "block_0/query/kernel"),
            second.replace("{p}", "block_0/norm/scale")
        );
        for rules in ["rules = {'.*query/kernel': ('model',)}", r#"{".*query/kernel": ["model", null]}"#] {
            assert_alike(rules, &listing, &MESH, 1);
        }
    }
}

#[test]
fn jax_rules_go_with_a_tree_of_shapes() {
    let pairs = "[\n    (\"Dense_0/kernel\", P(\"model\", None)),\n    (\".*\", P()),\n]";
    let import = "from jax.sharding import PartitionSpec as P";
    for rules in [format!("{import}\nrules = {pairs}"), format!("{import}\n{pairs}")] {
        for model in ["{'params': {'Dense_0': {'bias': (4,),\n 'kernel': (8, 4)}}}", "params/Dense_0/kernel (8, 4)"] {
            assert_alike(&rules, model, &MESH, 5);
        }
    }
}

#[test]
fn a_torch_plan_goes_with_a_config_a_listing_or_a_printed_model() {
    let cases = json_lines(fixture("listings/printed.jsonl"));
    let qwen = cases.iter().find(|case| case["model"] == "qwen3").unwrap();
    let config = recorded("torch/models/tiny_qwen3.config.json");
    let titled = format!("Qwen3Config {config}");
    let plan = r#"{"model.layers.*.mlp.gate_proj": "colwise", "model.layers.*.mlp.up_proj": "colwise", "model.layers.*.mlp.down_proj": "rowwise"}"#;
    let fsdp = "distributed_type: FSDP\nfsdp_config:\n  fsdp_version: 2\n";
    for rules in [plan, &format!("tp_plan = {plan}"), "tp_plan=\"auto\"", fsdp] {
        for model in [&config, &titled, qwen["printed"].as_str().unwrap(), qwen["parameters"].as_str().unwrap()] {
            assert_alike(rules, model, &["--devices", "2"], 2);
        }
    }
}

#[test]
fn code_on_both_sides_of_a_listing_is_one_script_and_is_mended_in_place() {
    let text = |spec: &str| {
        format!(
            "axis = 'model'\nfor v in model.weights:\n    print(v.path, v.shape)\n{LISTING}layout_map['.*kernel'] = {spec}\n"
        )
    };
    let scratch = common::Scratch::new(&[("paste", &text("[axis, None]"))]);
    assert_eq!(scratch.run(&["check", "paste", "--fix", MESH[0], MESH[1]]).status, 0);
    assert_eq!(scratch.read("paste"), text("(axis, None)"));
    assert_eq!(paste(&scratch.read("paste"), &MESH).variable("block/dense/kernel")["shard_shape"], json!([4, 4]));
}

#[test]
fn a_traceback_may_follow_them() {
    let log = "Traceback (most recent call last):\nRuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n";
    for rules in [RULE, "{\".*dense/kernel\": [\"model\", null]}\n"] {
        let report = paste(&format!("{rules}{LISTING}{log}"), &MESH);
        assert_eq!(report.variable("block/dense/kernel")["shard_shape"], json!([4, 4]));
        assert_eq!(report.codes("error"), ["out-of-memory"]);
    }
}

#[test]
fn what_only_looks_like_a_model_stays_code() {
    let config = recorded("keras/models/gemma_2b_2l.config.json");
    for code in [
        format!("text = '''\n{LISTING}'''\n"),
        format!("saved = json.loads(\"\"\"\n{config}\n\"\"\")\n"),
        "config.scale = 2\nfc.weight = (4, 8)\nmodel.layers[0].build()\n".to_owned(),
        "class Settings:\n    fsdp_config: dict\n    distributed_type: str\n".to_owned(),
        "x_train.shape (60000, 28)\n{'vocab_size': 100, 'lr': 0.1}\n".to_owned(),
    ] {
        let report = paste(&format!("{RULE}{code}"), &MESH);
        assert!(report.message("needs-input").contains("no model"), "{code}");
    }
}

#[test]
fn printed_rows_do_not_replace_a_model_that_the_script_loads() {
    let script =
        |name: &str| format!("import keras_hub\nlm = keras_hub.models.GemmaCausalLM.from_preset({name})\n{LISTING}");
    let known = paste(&script("'gemma_2b_en'"), &[]);
    assert_eq!(known.assumption("model")["value"], "gemma_2b_en");
    assert_eq!(notes(&known), ["the model at lines 3 to 4 of `paste`, since another model is given or loaded"]);
    assert_eq!(paste(&script("'./mine')  # was ('gemma_2b_en'"), &[]).list("variables").len(), 2);

    let config = recorded("keras/models/gemma_2b_2l.config.json");
    let beside = common::check(&[("paste", &format!("{RULE}{LISTING}")), ("config.json", &config)], &MESH);
    assert_eq!(beside.assumption("model")["value"], "config.json");
}
