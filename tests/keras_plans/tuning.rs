//! What a script does to its model once it is made: LoRA, quantization and freezing.

use crate::QUERY;
use crate::common::{Checked, check};
use crate::order::script;

const VALUE: &str = "decoder_block_0/attention/value/kernel";
const TABLE: &str = "token_embedding/embeddings";

fn after_loading(lines: &str) -> Checked {
    script(&format!("set_distribution(DataParallel())\nLOAD\n{lines}"))
}

#[test]
fn calls_of_enable_lora_that_raise_are_named() {
    for (lines, message) in [
        ("model.enable_lora(4)", "has no `enable_lora`"),
        ("model.backbone.enable_lora(4, lora_alpha=8)", "no parameter `lora_alpha`"),
        ("model.backbone.enable_lora(4, target_names=['key'])", "no parameter `target_names`"),
        ("model.backbone.enable_lora(4)\nmodel.backbone.enable_lora(rank=8)", "a second time"),
    ] {
        assert!(after_loading(lines).message("invalid-call").contains(message), "{lines}");
    }
    for lines in [
        "!pip install keras-hub==0.21.1\nmodel.backbone.enable_lora(4, target_names=['key'])",
        "model.backbone.enable_lora(4)\nmodel.backbone.enable_lora(4, ['key'])",
        "if small():\n    model.backbone.enable_lora(4)\nelse:\n    model.backbone.enable_lora(8)",
        "model.backbone.enable_lora(4)\nLOAD\nmodel.backbone.enable_lora(8)",
    ] {
        assert!(!after_loading(lines).has("invalid-call"), "{lines}");
    }
}

#[test]
fn quantization_reaches_only_the_layers_that_it_names() {
    for (line, expected) in [
        ("model.quantize('int8')", [true, true, true]),
        ("model.quantize(config=keras.quantizers.Int8QuantizationConfig())", [true, true, true]),
        ("model.quantize('int8', filters=['que.y'])", [true, false, false]),
        ("model.backbone.token_embedding.quantize('int8')", [false, false, true]),
        ("model.backbone.get_layer('decoder_block_0').quantize('int8')", [true, true, false]),
    ] {
        let report = after_loading(line);
        assert_eq!([QUERY, VALUE, TABLE].map(|path| report.variable(path)["dtype"] == "int8"), expected, "{line}");
    }
    let unknown = after_loading("model.quantize('int8', filters=lambda layer: layer.big)");
    assert!(unknown.json["unchecked"].to_string().contains("this quantization"));
}

#[test]
fn frozen_layers_are_not_trained() {
    for (lines, expected) in [
        ("model.backbone.token_embedding.trainable = False", [true, false]),
        (
            "model.backbone.trainable = False\nmodel.backbone.get_layer('token_embedding').trainable = True",
            [false, true],
        ),
    ] {
        let report = after_loading(lines);
        assert_eq!([QUERY, TABLE].map(|path| report.variable(path)["trainable"] == true), expected, "{lines}");
    }
}

#[test]
fn a_step_is_not_certain_to_overflow_if_unknown_layers_are_frozen() {
    let status = |lines: &str| {
        let text = format!(
            "import keras_hub\nm = keras_hub.models.GemmaCausalLM.from_preset('gemma_2b_en')\n{lines}\nm.compile('adam')\nm.fit(x)"
        );
        check(&[("train.py", &text)], &["--accelerator", "L4"]).json["status"].clone()
    };
    assert_eq!(status(""), "failed");
    assert_eq!(status("for layer in m.backbone.layers[:-2]:\n    layer.trainable = False"), "incomplete");
}

#[test]
fn a_layer_deep_in_a_block_takes_an_adapter_of_its_own() {
    let report = after_loading(
        "model.trainable = False\nquery = model.backbone.get_layer('decoder_block_1').attention.query_dense\n\
         query.trainable = True\nquery.enable_lora(2)",
    );
    let trained = report.list("variables").iter().filter(|variable| variable["trainable"] == true);
    assert_eq!(
        trained.map(|variable| &variable["path"]).collect::<Vec<_>>(),
        ["decoder_block_1/attention/query/lora_kernel_a", "decoder_block_1/attention/query/lora_kernel_b"]
    );
}

#[test]
fn a_loop_over_the_layers_of_a_model_built_by_hand_is_followed() {
    let model = "set_distribution(DataParallel())\nx = keras.Input((8,))\nL = keras.layers\n\
                 m = keras.Model(x, L.Dense(4, name='b')(L.Dense(16, name='a')(x)))";
    for (lines, trained) in [
        ("for layer in m.layers[1:]:\n    layer.enable_lora(2)", 2 * (8 + 16) + 16 + 2 * (16 + 4) + 4),
        ("for layer in m.layers[:-1]:\n    layer.trainable = False", 16 * 4 + 4),
        ("for layer in m.layers:\n    layer.trainable = layer.name == 'a'", 8 * 16 + 16),
    ] {
        let report = script(&format!("{model}\n{lines}"));
        assert_eq!(report.json["status"], "passed", "{lines}");
        assert_eq!(report.json["parameters"]["trainable"], trained, "{lines}");
    }
}
