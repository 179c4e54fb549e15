//! The settings of a Keras run: read where they are given, and never guessed where they cannot be.

use serde_json::json;

use crate::common::{Checked, check};
use crate::order::script;

fn on_a_gpu(lines: &str) -> Checked {
    let load = "import os, acme, keras, keras_hub\nmodel = keras_hub.models.GemmaCausalLM.from_preset('gemma_2b_en')";
    check(&[("train.py", &format!("{load}\n{lines}\n"))], &["--accelerator", "A100-80GB"])
}

#[test]
fn a_setting_that_cannot_be_read_leaves_the_verdict_open() {
    for lines in [
        "model.fit(x, batch_size=acme.size())",
        "model.fit(x, **acme.arguments())",
        "model.fit(x.batch(acme.size()))",
        "model.preprocessor.sequence_length = acme.length()",
        "if acme.short():\n    model.preprocessor.sequence_length = 64",
        "model.compile(optimizer=acme.Adam())",
        "model.compile(optimizer=keras.optimizers.Adam(gradient_accumulation_steps=acme.steps()))",
        "model.quantize(acme.mode())",
        "model.quantize('float8')",
        "if acme.small():\n    model.quantize('int8')",
        "model.backbone.enable_lora(acme.rank())",
        "model.backbone.enable_lora(4, **acme.targets())",
        "if acme.adapts():\n    model.backbone.enable_lora(4)",
        "model.backbone.trainable = acme.thaws()",
        "model.generate('a', max_length=acme.length())",
        "keras.config.set_dtype_policy(acme.pick('float32'))\nkeras_hub.models.GemmaBackbone.from_preset('gemma_2b_en')",
        "keras_hub.models.GemmaBackbone.from_preset('gemma_2b_en', dtype=acme.dtype())",
        "os.environ['XLA_CLIENT_MEM_FRACTION'] = acme.share()",
    ] {
        assert_eq!(on_a_gpu(lines).json["status"], "incomplete", "{lines}");
    }
}

#[test]
fn a_fault_of_an_adapter_that_may_not_be_added_is_a_warning() {
    let severity = |condition: &str| {
        let lines = "rules['.*lora_kernel_b'] = ('model', None, None)\nset_distribution(d)\nLOAD";
        let report = script(&format!("{lines}\nif {condition}:\n    model.backbone.enable_lora(4)"));
        report.finding("rank-mismatch")["severity"].clone()
    };
    assert_eq!((severity("True"), severity("adapts()")), (json!("error"), json!("warning")));
}

#[test]
fn an_unknown_call_that_is_given_the_model_is_a_gap() {
    for lines in [
        "model = acme.add_huge_head(model)",
        "acme.shrink(parts=[model.backbone])",
        "model.backbone.load_lora_weights(path)",
    ] {
        let report = on_a_gpu(lines);
        assert_eq!(report.json["status"], "incomplete", "{lines}");
        assert!(report.json["unchecked"].to_string().contains("does to the model"), "{lines}");
    }
    for lines in [
        "model.summary()\nprint(model)\nkeras.utils.plot_model(model)",
        "acme.show(model.generate('a', max_length=8), model.name)",
        "acme.count(model.preprocessor.tokenizer)",
        "model.backbone.enable_lora(4)\nmodel.backbone.load_lora_weights(path)\nmodel.generate('a')",
    ] {
        assert_eq!(on_a_gpu(lines).json["status"], "passed", "{lines}");
    }
}

#[test]
fn only_training_is_costed_as_training() {
    for (lines, trains) in [
        ("", false),
        ("model.compile(sampler='greedy')\nmodel.generate('a')", false),
        ("model.backbone.enable_lora(4)\nmodel.generate('a')", false),
        ("acme.Scaler().fit([1, 2])\nmodel.predict(x)", false),
        ("model.generate('a')\nmodel.backbone.enable_lora(4)", true),
        ("model.compile(optimizer='adam')", true),
        ("model.generate('a')\nmodel.fit(x)", true),
    ] {
        assert_eq!(on_a_gpu(lines).json["memory"]["gradients"] != 0, trains, "{lines}");
    }
    let report = on_a_gpu("model.generate(['a', 'b'], max_length=48)\nmodel.generate('c', max_length=16)");
    assert_eq!(["batch_size", "sequence_length"].map(|name| &report.assumption(name)["value"]), ["2", "48"]);
}

#[test]
fn jaxs_share_of_the_gpu_is_read_from_the_environment() {
    let share = |report: Checked| {
        let is_share = |row: &&serde_json::Value| row["name"].as_str().unwrap().ends_with("CLIENT_MEM_FRACTION");
        report.list("assumptions").iter().find(is_share).unwrap()["value"].clone()
    };
    for (lines, expected) in [
        ("os.environ['XLA_PYTHON_CLIENT_MEM_FRACTION'] = str(9 / 10)", "0.9"),
        ("os.environ['XLA_CLIENT_MEM_FRACTION'] = '.98'", "0.98"),
        ("# os.environ['XLA_PYTHON_CLIENT_MEM_FRACTION'] = '0.9'", "0.75"),
    ] {
        assert_eq!(share(on_a_gpu(lines)), expected, "{lines}");
    }
    let train = "import keras_hub\nkeras_hub.models.GemmaCausalLM.from_preset('gemma_2b_en')\n";
    for launch in [
        "export XLA_CLIENT_MEM_FRACTION=0.5\npython train.py\n",
        "XLA_PYTHON_CLIENT_MEM_FRACTION=0.5 python train.py\n",
    ] {
        assert_eq!(
            share(check(&[("train.py", train), ("run.sh", launch)], &["--accelerator", "H100"])),
            "0.5",
            "{launch}"
        );
    }
}

#[test]
fn a_class_of_another_library_is_not_taken_for_kerashubs() {
    for text in [
        "import kithara\nkithara.KerasHubModel.from_preset('gemma_2b_en', lora_rank=4)",
        "from acme.models import GemmaCausalLM\nGemmaCausalLM.from_preset('gemma_2b_en')",
    ] {
        let report = check(&[("train.py", text)], &[]);
        assert_eq!((&report.json["status"], report.list("variables").len()), (&json!("incomplete"), 0), "{text}");
    }
}

#[test]
fn bare_rules_are_known_by_what_they_hold() {
    for name in ["layout_rules", "x"] {
        let rules = |text: &str| {
            let report = crate::on_tiny(&format!("import keras\n{name} = {text}"), &["--mesh", "model=8"]);
            report.variable("final_normalization/scale")["shard_shape"] == json!([8])
        };
        assert!(rules("{'final_normalization/scale': ('model',)}"), "{name}");
        assert!(!rules("{'final_normalization/scale': ('red', 'green')}"), "{name}");
    }
}

#[test]
fn a_layers_own_settings_are_not_guessed_either() {
    for (argument, status) in
        [("dtype='bfloat16'", "passed"), ("dtype=pick()", "incomplete"), ("trainable=pick()", "incomplete")]
    {
        let model = format!("keras.Sequential([keras.Input((8,)), keras.layers.Dense(8, {argument})])");
        assert_eq!(script(&format!("set_distribution(d)\n{model}")).json["status"], status, "{argument}");
    }
}
