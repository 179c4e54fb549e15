//! Recipes as files: their defaults, gaps and fixes, and the files that they name.

use super::*;

#[test]
fn what_is_left_out_takes_the_trainers_default() {
    let report = recipe(LLAMAFACTORY, &[]);
    assert_eq!((assumed(&report, "trainer"), assumed(&report, "sequence_length")), ("LLaMA-Factory", "2048"));
    assert!(report.assumption("batch_size")["location"].is_null());
    assert_eq!((trainable(&report), &report.json["status"]), (8 * PER_RANK, &"passed".into()));
}

#[test]
fn a_key_that_is_not_modelled_is_a_gap() {
    assert_eq!(recipe(AXOLOTL, &[]).json["status"], "passed");
    assert_eq!(recipe(&format!("{AXOLOTL}wandb_project: x\nlisa_n_layers:\n"), &[]).json["status"], "passed");
    for more in ["lisa_n_layers: 4", "a_key_of_tomorrow: true", "plugins:\n  - mine.Plugin"] {
        let report = recipe(&format!("{AXOLOTL}{more}\n"), &[]);
        assert_eq!((report.status, &report.json["status"]), (0, &"incomplete".into()), "{more}");
    }
}

#[test]
fn a_refusal_points_at_its_key_and_is_fixed_there() {
    let text = AXOLOTL.replace("adapter: lora", "adapter: qlora  # small");
    assert_eq!(recipe(&text, &[]).finding("invalid-config")["location"]["line"], 6);
    assert_eq!(fixed("recipe.yaml", &text, &[]), format!("{text}load_in_4bit: true\n"));
    let windows = text.replace('\n', "\r\n");
    assert_eq!(fixed("recipe.yaml", &windows, &[]), format!("{windows}load_in_4bit: true\r\n"));
}

#[test]
fn fixes_rename_and_take_out_keys() {
    let with = |more: &str| format!("{LLAMAFACTORY}{more}template: qwen\n");
    assert_eq!(fixed("recipe.yaml", &with("lora_rnak: 4\n"), &[]), with("lora_rank: 4\n"));
    assert_eq!(fixed("recipe.yaml", &with("bf16: true\nfp16: true\n"), &[]), with("bf16: true\n"));
    let slip = recipe(&with("lora_target: q_proj,dwon_proj\n"), &[]);
    assert_eq!(slip.finding("no-lora-target")["fixes"][0]["edits"][0]["text"], "down_proj");
    let json = r#"{"model": "Qwen/Qwen3-8B", "tuner_type": "lora", "dataset": "data", "quant_method": "bnb"}"#;
    assert_eq!(fixed("recipe.json", json, &[]), json.replace('}', r#", "quant_bits": 4}"#));
}

#[test]
fn memory_is_saved_in_the_trainers_own_keys() {
    let text = fixed("recipe.yaml", &format!("{AXOLOTL}sample_packing: true\n"), &["--accelerator", "16GiB"]);
    assert!(text.contains("adapter: qlora\n") && text.contains("load_in_4bit: true\n"), "{text}");
}

#[test]
fn a_key_of_an_older_release_is_an_error_only_with_a_pin() {
    let text = format!("{AXOLOTL}fsdp:\n  - full_shard\n  - auto_wrap\n");
    assert!(recipe(&text, &[]).codes("warning").contains(&"invalid-config"));
    assert!(recipe(&text, &["--pin", "axolotl==0.21.0"]).codes("error").contains(&"invalid-config"));
    assert!(!recipe(&text, &["--pin", "axolotl==0.18.0"]).has("invalid-config"));
}

#[test]
fn a_named_config_is_found_or_asked_for() {
    let text = format!("{LLAMAFACTORY}deepspeed: configs/zero.json\n");
    assert!(recipe(&text, &[]).message("needs-input").contains("configs/zero.json"));
    for place in ["repo/recipes/configs/zero.json", "configs/zero.json"] {
        let scratch = Scratch::new(&[("repo/recipes/a.yaml", &text), (place, ZERO3)]);
        let report = scratch.check(&["repo/recipes/a.yaml", "--devices", "4"]);
        assert_eq!(report.variable("base_model.model.lm_head.weight")["shard_shape"][0], 151_936 * 4096 / 4, "{place}");
    }
}

#[test]
fn a_recipe_is_read_in_a_report_and_in_a_notebook() {
    let pastes = [
        format!("It fails with this config:\n\n```yaml\n{AXOLOTL}```\n\nAny idea?\n"),
        format!("%%writefile config.yaml\n{AXOLOTL}"),
        format!("---\n{AXOLOTL}"),
    ];
    for text in pastes {
        assert_eq!(trainable(&common::check(&[("paste", &text)], &[])), 16 * PER_RANK, "{text}");
    }
}

#[test]
fn a_broken_recipe_is_refused_with_its_line() {
    let message = common::refusal(&[("recipe.yaml", &AXOLOTL.replace("lora_r: 16", "lora_r:16"))], &[]);
    assert!(message.contains("not valid YAML at line 7"), "{message}");
}

#[test]
fn another_trainers_recipe_is_refused_by_name() {
    let others = [
        ("torchtune", "model:\n  _component_: torchtune.models.llama3.lora_llama3_8b\n  lora_rank: 8\nbatch_size: 2\n"),
        ("NeMo", "trainer:\n  devices: 8\nexp_manager:\n  name: run\nmodel:\n  micro_batch_size: 1\n"),
        ("MaxText", "base_config: base.yml\nmodel_name: llama3-8b\nici_fsdp_parallelism: 8\n"),
        ("Levanter", "model:\n  type: llama\ntrainer:\n  per_device_parallelism: 4\n"),
        (
            "Megatron",
            "rlhf_type: grpo\nmodel: Qwen/Qwen3-8B\ndataset: d\nmax_length: 8\npadding_free: true\ntrain:\n  tensor_model_parallel_size: 2\n",
        ),
        ("not known", "model_id: Qwen/Qwen3-8B\nepochs: 3\nfsdp_config:\n  fsdp_version: 2\n"),
    ];
    for (name, text) in others {
        let message = common::refusal(&[("recipe.yaml", text)], &[]);
        assert!(message.contains(name), "{name}: {message}");
    }
    assert!(
        line("tune run lora_finetune_distributed --config llama3/8B_lora\n")
            .message("needs-input")
            .contains("tune run")
    );
}

#[test]
fn brackets_may_hold_lines_of_any_indentation() {
    let text = format!("{AXOLOTL}lora_modules_to_save: [\n'model.norm', # déjà\n]\nsequence_len: 64\n");
    let report = recipe(&text, &[]);
    assert_eq!((trainable(&report), assumed(&report, "sequence_length")), (16 * PER_RANK + 4096, "64"));
}

#[test]
fn a_trainers_error_is_known_in_a_log_and_tied_to_its_key() {
    let log = "Traceback (most recent call last):\n  File \"/x/llamafactory/hparams/parser.py\", line 9, in f\n\
        ValueError: Quantization is only compatible with the LoRA or OFT method.\n";
    assert!(common::check(&[("log", log)], &[]).message("invalid-config").contains("LLaMA-Factory"));
    let text = format!("{LLAMAFACTORY}finetuning_type: full\nquantization_bit: 4\n");
    let report = common::check(&[("a.yaml", &text), ("log", log)], &[]);
    assert_eq!(report.list("findings").iter().filter(|it| it["severity"] == "error").count(), 1);
}
