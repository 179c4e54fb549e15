//! What trainers, kernels and second models change in a step.

use crate::common::Checked;
use crate::{GIB, bytes, check, fit};

const QWEN: u64 = 494_032_768;

/// Trains Qwen2.5 0.5B with these further arguments for `from_pretrained`, the trainer's config and the trainer.
fn train(stem: &str, [load, config, trainer]: [&str; 3], options: &str) -> Checked {
    let config_class = if stem.is_empty() { "TrainingArguments".to_owned() } else { format!("{stem}Config") };
    let script = format!(
        "from transformers import AutoModelForCausalLM, BitsAndBytesConfig, Trainer, TrainingArguments\n\
         from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer\n\
         from peft import LoraConfig, PromptTuningConfig\n\
         model = AutoModelForCausalLM.from_pretrained('Qwen/Qwen2.5-0.5B', dtype='bfloat16', {load})\n\
         {stem}Trainer(model=model, args={config_class}('out', {config}), {trainer}).train()\n"
    );
    check(&[("train.py", &script)], options)
}

#[test]
fn a_maximum_length_is_a_ceiling_unless_the_text_is_packed_to_it() {
    let run =
        |more: &str| train("SFT", ["", &format!("max_length=8192, {more}"), ""], "--pin trl==0.21.0 --accelerator T4");
    let (cut, packed) = (run(""), run("packing=True"));
    assert_eq!(bytes(&cut, "high"), bytes(&packed, "high"));
    assert_eq!((cut.status, cut.codes("warning")), (0, vec!["tight-memory"]));
    assert_eq!(packed.codes("error"), ["out-of-memory"]);
}

#[test]
fn trl_s_defaults_follow_its_version() {
    let run = |version: &str| train("SFT", ["", "", ""], &format!("--pin trl=={version}"));
    let (old, middle, new) = (run("0.21.0"), run("1.6.0"), run("1.7.0"));
    assert_eq!(old.assumption("checkpointing")["value"], "false");
    assert_eq!(middle.assumption("checkpointing")["value"], "true");
    assert!(bytes(&new, "logits") < bytes(&middle, "logits") / 5);
}

#[test]
fn eager_attention_raises_both_ends_and_an_unknown_one_only_the_top() {
    let run = |name: &str| train("", [&format!("attn_implementation={name}"), "", ""], "--sequence-length 2048");
    let ends = |report: Checked| ["low", "high"].map(|end| bytes(&report, end));
    let (fused, eager) = (ends(run("'flash_attention_2'")), ends(run("'eager'")));
    assert!(eager[0] > fused[0] + 10 * GIB && eager[1] > fused[1] + 10 * GIB);
    assert_eq!(ends(run("input()")), [fused[0], eager[1]]);
}

#[test]
fn paged_state_counts_only_at_the_top() {
    let run = |name: &str| train("", ["", &format!("optim='{name}'"), ""], "");
    let (plain, paged) = (run("adamw_8bit"), run("paged_adamw_8bit"));
    assert_eq!(bytes(&plain, "low") - bytes(&paged, "low"), 2 * QWEN);
    assert_eq!(bytes(&plain, "high"), bytes(&paged, "high"));
}

#[test]
fn double_quantization_shrinks_the_scales() {
    let scales = |double: &str| {
        let load =
            format!("quantization_config=BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_use_double_quant={double})");
        bytes(&train("SFT", [&load, "", "peft_config=LoraConfig()"], ""), "scales")
    };
    let blocks = 24 * 896 * (2 * 896 + 2 * 128 + 3 * 4864) / 64;
    assert_eq!((scales("False"), scales("True")), (4 * blocks, blocks + blocks / 64));
}

#[test]
fn dpo_copies_the_model_unless_it_has_an_adapter() {
    assert_eq!(bytes(&train("DPO", ["", "", ""], ""), "others"), 2 * QWEN);
    for [config, trainer] in [["", "peft_config=LoraConfig()"], ["precompute_ref_log_probs=True", ""]] {
        assert!(train("DPO", ["", config, trainer], "").json["memory"]["others"].is_null());
    }
}

#[test]
fn what_is_not_modelled_never_fits() {
    for (stem, trainer) in [("GRPO", ""), ("DPO", "ref_model=input()")] {
        let report = train(stem, ["", "", trainer], "--accelerator H200");
        assert_eq!(
            (fit(&report, "verdict").as_str(), report.json["status"].as_str()),
            (Some("unknown"), Some("incomplete"))
        );
    }
}

#[test]
fn a_device_map_may_spread_weights_that_overflow_one_gpu() {
    let run = |load| {
        train("SFT", [load, "per_device_train_batch_size=1", "peft_config=LoraConfig()"], "--accelerator 2x0.8GiB")
    };
    assert!(run("").has("out-of-memory") && !run("device_map='auto'").has("out-of-memory"));
}

#[test]
fn a_remedy_that_is_pasted_makes_the_step_fit() {
    let options = "--sequence-length 1024 --accelerator T4";
    let short = train("", ["", "", ""], options);
    let pasted = fit(&short, "remedy").as_str().unwrap().split('`').nth(1).unwrap();
    assert!(pasted.starts_with("per_device_train_batch_size="), "{pasted}");
    assert_eq!(*fit(&train("", ["", pasted, ""], options), "verdict"), "fits");
}

#[test]
fn keras_is_neither_told_to_rematerialize_nor_passed_for_it() {
    let script = |scope: &str| {
        format!(
            "import keras, keras_hub\n{scope}\n    model = keras_hub.models.GemmaCausalLM.from_preset('gemma_2b_en')\n\
             model.backbone.enable_lora(rank=4)\nmodel.preprocessor.sequence_length = 1024\nmodel.fit(data, batch_size=1)\n"
        )
    };
    let plain = check(&[("tune.py", &script("if True:"))], "--accelerator v5e-1");
    assert!(fit(&plain, "remedy").as_str().unwrap().contains("`dtype=\"bfloat16\"` in `from_preset`"));
    let scoped = check(&[("tune.py", &script("with keras.RematScope(mode='full'):"))], "");
    assert_eq!(scoped.json["status"], "incomplete");
    assert!(scoped.json["unchecked"].to_string().contains("ReversibleEmbedding"));
}

#[test]
fn offloaded_weights_are_not_on_the_device() {
    let config = r#"{"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": 3, "offload_param": {"device": "cpu"}}}"#;
    let report = check(&[("ds.json", config)], "--model meta-llama/Llama-3.1-70B --lora-rank 8 --accelerator 2xL4");
    assert!(bytes(&report, "weights") == 0 && !report.has("out-of-memory"));
}

#[test]
fn unsloth_gives_stacked_experts_the_rank_that_is_asked_for() {
    let script = "from unsloth import FastLanguageModel\n\
                  model, _ = FastLanguageModel.from_pretrained('unsloth/Qwen3-30B-A3B', load_in_4bit=False)\n\
                  model = FastLanguageModel.get_peft_model(model, r=32)\n";
    // As the saved output of `nb/Qwen3_MoE.ipynb` in unslothai/notebooks prints it.
    assert_eq!(check(&[("train.py", script)], "").json["parameters"]["trainable"], 1_285_029_888);
}

#[test]
fn generation_keeps_keys_and_values_for_its_whole_length() {
    let script = "import keras_hub\nmodel = keras_hub.models.GemmaCausalLM.from_preset('gemma_2b_en', dtype='bfloat16')\n\
                  model.generate(['a'] * 4, max_length=512)\n";
    let report = check(&[("ask.py", script)], "");
    let cache = 4 * 512 * 18 * 2 * 256 * 2;
    assert_eq!((bytes(&report, "cache"), bytes(&report, "low")), (cache, bytes(&report, "weights") + cache));
}

#[test]
fn a_needless_reference_and_gathered_blocks_have_remedies_of_their_own() {
    let reference = "peft_config=LoraConfig(), \
                     ref_model=AutoModelForCausalLM.from_pretrained('Qwen/Qwen2.5-0.5B', dtype='bfloat16')";
    let run = |options: &str| train("DPO", ["", "", reference], options);
    let size = (bytes(&run(""), "high") - QWEN) as f64 / GIB as f64;
    assert!(fit(&run(&format!("--accelerator {size}GiB")), "remedy").as_str().unwrap().contains("`ref_model=None`"));

    let config = "distributed_type: FSDP\nfsdp_config:\n  fsdp_version: 2\n  fsdp_reshard_after_forward: false\n  \
                  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP\n";
    let run = |config: &str| {
        check(&[("fsdp.yaml", config)], "--model meta-llama/Llama-3.1-70B --lora-rank 8 --accelerator 8xH100")
    };
    assert!(fit(&run(config), "remedy").as_str().unwrap().contains("`fsdp_reshard_after_forward: true`"));
    assert_eq!(*fit(&run(&config.replace("false", "true")), "verdict"), "fits");
}

#[test]
fn a_launch_line_that_asks_for_lora_without_a_rank_is_no_full_fine_tuning() {
    for (flag, rank) in [("--finetuning_type lora", Some("8")), ("--use_peft", Some("16")), ("--use_lora", None)] {
        let line = format!("torchrun --nproc_per_node 4 train.py --model_name_or_path Qwen/Qwen3-14B {flag} --bf16\n");
        let report = check(&[("run.sh", &line)], "--accelerator A100-80GB");
        assert!(!report.has("out-of-memory"), "{flag}");
        match rank {
            Some(rank) => assert_eq!(report.assumption("lora_rank")["value"], rank),
            None => assert!(report.has("needs-input")),
        }
    }
}

#[test]
fn prompt_tuning_trains_only_its_table_and_stays_incomplete() {
    let config = "peft_config=PromptTuningConfig(task_type='CAUSAL_LM', num_virtual_tokens=4)";
    let report = train("SFT", ["", "", config], "--accelerator T4");
    assert_eq!(report.json["parameters"]["trainable"], 4 * 896);
    assert_eq!(report.json["status"], "incomplete");
}
