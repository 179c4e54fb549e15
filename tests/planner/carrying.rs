//! A plan in the language of another framework.

use crate::common::{self, Scratch};
use crate::json;

const KERAS: &str = r#"import keras, keras_hub
mesh = keras.distribution.DeviceMesh((2, 4), ["batch", "model"])
layout_map = keras.distribution.LayoutMap(mesh)
layout_map[".*self_attention/(query|key|value)/kernel$"] = (None, "model", None)
layout_map[".*attention_output/kernel$"] = ("model", None, None)
layout_map[".*feedforward_output_dense/kernel$"] = (None, "model")
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map, batch_dim_name="batch"))
model = keras_hub.models.CausalLM.from_preset("llama3_8b_en")
"#;

#[test]
fn a_layout_map_becomes_a_tp_plan_and_says_what_it_loses() {
    let suggestion = json(&Scratch::new(&[("train.py", KERAS)]), "suggest train.py --target tp-plan");
    let (source, reasons) = (suggestion["source"].as_str().unwrap(), suggestion["reasons"].to_string());
    for rule in [
        r#"q_proj": "colwise""#,
        r#"o_proj": "rowwise""#,
        r#"up_proj": "replicate""#,
        r#"down_proj": "colwise_gather_output""#,
    ] {
        assert!(source.contains(rule), "{source}{reasons}");
    }
    assert!(suggestion["devices"] == 4 && reasons.contains("2 replicas of 4 devices have no equivalent"), "{reasons}");
}

#[test]
fn a_tp_plan_becomes_a_layout_map_with_the_same_roles() {
    let plan = r#"tp_plan = {"model.embed_tokens": "embedding_colwise"}"#;
    let options = "--model meta-llama/Llama-3.1-8B --devices 4 --lora-rank 8 --lora-targets k_proj";
    for target in ["keras", "jax"] {
        let suggestion =
            json(&Scratch::new(&[("plan.py", plan)]), &format!("suggest plan.py {options} --target {target}"));
        let source = suggestion["source"].as_str().unwrap();
        assert!(
            source.contains("key/lora_kernel_a") && !suggestion["reasons"].to_string().contains("no equivalent"),
            "{suggestion:#}"
        );
        let report = common::check(&[("plan.py", source)], &["--model", "llama3_8b_en"]);
        assert_eq!(report.variable("token_embedding/embeddings")["spec"].to_string(), r#"[null,"model"]"#);
        assert_eq!(
            report.variable("transformer_layer_0/self_attention/key/kernel")["spec"].to_string(),
            r#"[null,"model",null]"#
        );
    }
}

#[test]
fn zero_3_becomes_weights_that_are_stored_along_the_batch() {
    let scratch = Scratch::new(&[("ds.json", r#"{"zero_optimization": {"stage": 3}}"#)]);
    let suggestion = json(&scratch, "suggest ds.json --model meta-llama/Llama-3.1-8B --devices 8 --target keras");
    assert_eq!(suggestion["plan"], "batch=8,model=1,stored");
}
