//! Transformers configs and Hub ids as users give them. `record.py` remakes the recordings of their variables.

#[path = "../common/mod.rs"]
mod common;

use common::Checked;

fn of_config(config: &str, options: &[&str]) -> Checked {
    common::check(&[("config.json", config)], options)
}

fn of_id(id: &str) -> Checked {
    common::check(&[], &["--model", id])
}

fn weights(report: &Checked) -> u64 {
    report.json["memory"]["weights"].as_u64().unwrap()
}

#[test]
fn variants_mirrors_links_and_any_letter_case_find_the_same_sizes() {
    for id in [
        "meta-llama/Llama-3.1-8B",
        "meta-llama/Meta-Llama-3.1-8B-Instruct",
        "META-LLAMA/llama-3.1-8b-instruct",
        "unsloth/Meta-Llama-3.1-8B",
        "NousResearch/Meta-Llama-3-8B",
        "https://huggingface.co/meta-llama/Llama-3.1-8B",
    ] {
        assert_eq!(weights(&of_id(id)), 2 * 8_030_261_248, "{id}");
    }
    assert_eq!(weights(&of_id("gpt2")), 4 * 124_439_808);
    assert_eq!(weights(&of_id("Qwen/Qwen3-8B-Base")), weights(&of_id("Qwen/Qwen3-8B")));
}

#[test]
fn an_id_that_only_resembles_a_known_one_is_refused_with_the_nearest() {
    for id in ["someone/OLMo-2-1124-7B", "allenai/OLMo-2-1124-8B", "allenai/OLMo-2-1124-7B-RM"] {
        let message = common::refusal(&[], &["--model", id]);
        assert!(message.contains("`allenai/OLMo-2-1124-7B`") && message.contains("--fetch"), "{message}");
    }
}

#[test]
fn a_folder_named_after_a_known_id_is_taken_for_it_in_plain_sight() {
    for (folder, id) in [
        ("./Qwen2.5-7B-Instruct/", "Qwen/Qwen2.5-7B"),
        ("/data/llama3_8b", "meta-llama/Meta-Llama-3-8B"),
        ("models/Qwen_Qwen3-8B", "Qwen/Qwen3-8B"),
        ("C:\\models\\Qwen2___5-3B", "Qwen/Qwen2.5-3B"),
        ("/cache/models--google--gemma-2-9b-it/snapshots/0a1b", "google/gemma-2-9b-it"),
        ("/kaggle/input/gemma-2/transformers/gemma-2-2b/2", "google/gemma-2-2b"),
        ("/mnt/mixtral-8x22b-instruct-v0.1", "mistralai/Mixtral-8x22B-Instruct-v0.1"),
    ] {
        assert_eq!(of_id(folder).assumption("sizes")["value"], format!("those of {id}"), "{folder}");
    }
    for folder in ["/data/gemma-27b", "/data/llama3-8b-pro", "/data/Qwen2.5-7B/checkpoint-500", "/data/merged"] {
        assert!(common::refusal(&[], &["--model", folder]).contains("not a model that"), "{folder}");
    }
}

fn of_loading(before: &str, arguments: &str) -> common::Checked {
    let text = format!(
        "import huggingface_hub, kagglehub, transformers\n{before}\n\
         model = transformers.AutoModelForCausalLM.from_pretrained({arguments})\n"
    );
    common::check(&[("train.py", &text)], &[])
}

#[test]
fn a_folder_that_the_script_downloads_to_is_the_model_that_it_downloads() {
    for (before, name) in [
        ("folder = huggingface_hub.snapshot_download('google/gemma-2-2b')", "folder"),
        ("huggingface_hub.snapshot_download(repo_id='google/gemma-2-2b', local_dir='base')", "'./base/'"),
        ("folder = kagglehub.model_download('google/gemma-2/transformers/2b')", "folder"),
    ] {
        assert_eq!(of_loading(before, name).json["parameters"]["total"], 2_614_341_888_u64, "{before}");
    }
    let elsewhere = "huggingface_hub.snapshot_download('google/gemma-2-2b', local_dir='base')";
    assert!(of_loading(elsewhere, "'./other'").has("needs-input"));
}

#[test]
fn the_table_does_not_speak_for_a_models_own_code() {
    let is_open = |more| {
        let report = of_loading("", &format!("'deepseek-ai/DeepSeek-V3', {more}"));
        report.json["unchecked"].to_string().contains("own code")
    };
    assert!(is_open("trust_remote_code=True") && !is_open("trust_remote_code=False"));
}

#[test]
fn a_quantized_copy_is_stored_as_its_name_says_or_leaves_that_open() {
    let of_copy = |ending: &str| of_id(&format!("someone/Qwen2.5-7B-Instruct-{ending}"));
    let dtype = |ending| of_copy(ending).variable("model.layers.0.mlp.up_proj.weight")["dtype"].clone();
    let (four, eight) = (dtype("bnb-4bit"), dtype("bnb-8bit"));
    assert!(four != eight && eight == "int8", "{four} {eight}");
    for (ending, stored) in [("AWQ", &four), ("GPTQ-Int4", &four), ("BNB-NF4-BF16", &four), ("GPTQ-Int8", &eight)] {
        assert_eq!(dtype(ending), *stored, "{ending}");
    }
    assert_eq!(dtype("fp16"), "float16");
    for ending in ["NVFP4", "AQLM-2Bit-1x16", "4bit", "GPTQ-3bit"] {
        assert_eq!(of_copy(ending).json["status"], "incomplete", "{ending}");
    }
}

#[test]
fn what_is_unknown_or_impossible_in_a_config_is_named() {
    for (config, named) in [
        (r#"{"model_type": "lama"}"#, "`llama`"),
        (r#"{"model_type": "llama", "hidden_size": "big"}"#, "`hidden_size`"),
        (r#"{"model_type": "llama", "num_attention_heads": 0}"#, "`num_attention_heads`"),
        (r#"{"model_type": "llama", "num_attention_heads": 7}"#, "not a multiple"),
        (r#"{"model_type": "llama", "hidden_act": "sliu"}"#, "`sliu`"),
        (r#"{"model_type": "llama", "tie_word_embeddings": "false"}"#, "`tie_word_embeddings`"),
        (r#"{"model_type": "llama", "torch_dtype": "float17"}"#, "float17"),
        (r#"{"model_type": "llama", "num_hidden_layers": 1000000000}"#, "limit"),
        (r#"{"model_type": "llama", "vocab_size": 9000000000000000000}"#, "limit"),
        (r#"{"model_type": "qwen3", "head_dim": 9000000000000000000}"#, "overflows"),
    ] {
        let message = common::refusal(&[("config.json", config)], &[]);
        assert!(message.contains(named), "{config}: {message}");
    }
}

#[test]
fn transformers_4_loads_the_saved_dtype_only_when_asked() {
    let dtype = |arguments: &str, version: &str| {
        let script = format!(
            "from transformers import AutoModelForCausalLM\nmodel = AutoModelForCausalLM.from_pretrained('Qwen/Qwen3-0.6B'{arguments})\n"
        );
        let report = common::check(&[("load.py", &script)], &["--pin", &format!("transformers=={version}")]);
        report.variable("model.norm.weight")["dtype"].clone()
    };
    assert_eq!(dtype("", "5.0.0"), "bfloat16");
    assert_eq!(dtype("", "4.57.6"), "float32");
    assert_eq!(dtype(", torch_dtype='auto'", "4.57.6"), "bfloat16");
}

#[test]
fn a_class_keeps_some_modules_in_float32() {
    let router = "model.layers.3.mlp.gate.weight";
    assert_eq!(of_id("deepseek-ai/DeepSeek-V3").variable(router)["dtype"], "float32");
    let output = "encoder.block.0.layer.1.DenseReluDense.wo.weight";
    for (asked, kept) in [("float16", "float32"), ("bfloat16", "bfloat16")] {
        assert_eq!(common::check(&[], &["--model", "t5-small", "--dtype", asked]).variable(output)["dtype"], kept);
    }
}

#[test]
fn a_saved_quantization_shrinks_the_linear_layers_but_not_the_head() {
    let config = r#"{"model_type": "llama", "num_hidden_layers": 1, "dtype": "float16",
        "quantization_config": {"quant_method": "bitsandbytes", "load_in_4bit": true}}"#;
    let (linear, others) = (4 * 4096 * 4096 + 3 * 4096 * 11008, 2 * 32000 * 4096 + 3 * 4096);
    assert_eq!(weights(&of_config(config, &[])), linear / 2 + 2 * others);
    assert_eq!(of_config(config, &[]).json["memory"]["scales"], linear / 16);
    assert_eq!(weights(&of_config(config, &["--quantization", "int8"])), linear + 2 * others);
    assert_eq!(weights(&of_config(config, &["--quantization", "none"])), 2 * (linear + others));
}

/// timm is not among the frameworks that the tests install. The count is that of timm 1.0.32 on the meta device.
#[test]
fn gemma_3n_has_the_vision_tower_of_timm() {
    let report = of_config(r#"{"model_type": "gemma3n_vision"}"#, &[]);
    assert_eq!((weights(&report), &report.json["status"]), (4 * 294_126_912, &"passed".into()));
}

#[test]
fn what_the_generator_could_not_follow_is_a_gap() {
    let report = of_config(r#"{"model_type": "llava", "vision_config": {"model_type": "my_tower"}}"#, &[]);
    assert_eq!(report.json["status"], "incomplete");
    assert!(report.json["unchecked"].to_string().contains("`my_tower`"));
}

#[test]
fn an_old_class_name_gives_the_class_with_its_head() {
    let report =
        of_config(r#"{"model_type": "llama", "architectures": ["LLaMAForCausalLM"], "num_hidden_layers": 1}"#, &[]);
    assert_eq!(report.assumption("model class")["value"], "LlamaForCausalLM");
}

#[test]
fn a_head_that_transformers_4_may_tie_is_a_gap() {
    let status = |class: &str, version: &str| {
        let config = format!(r#"{{"model_type": "electra", "architectures": ["{class}"]}}"#);
        common::check(&[("config.json", &config)], &["--pin", &format!("transformers=={version}")]).json["status"]
            .clone()
    };
    assert_eq!(status("ElectraForCausalLM", "4.57.6"), "incomplete");
    assert_eq!([status("ElectraForMaskedLM", "4.57.6"), status("ElectraForCausalLM", "5.27.1")], ["passed"; 2]);
}
