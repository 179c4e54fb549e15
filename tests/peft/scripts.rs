//! A `LoraConfig` in a script and in options, and the warnings that PEFT does not give.

use super::common::{self, Checked};
use super::totals;

const LLAMA: &str = "meta-llama/Llama-2-7b-hf";
const QUERY_A: &str = "base_model.model.model.layers.0.self_attn.q_proj.lora_A.default.weight";

fn check(model: &str, arguments: &str, options: &[&str]) -> Checked {
    let script = format!(
        "import os\nfrom peft import LoraConfig, TaskType, get_peft_model\nfrom transformers import AutoModelForCausalLM\n\
         model = AutoModelForCausalLM.from_pretrained('{model}')\nmodel = get_peft_model(model, LoraConfig({arguments}))\n"
    );
    common::check(&[("train.py", &script)], options)
}

#[test]
fn the_defaults_give_the_totals_that_peft_prints() {
    let report = check(LLAMA, "task_type=TaskType.CAUSAL_LM", &[]);
    assert_eq!(totals(&report), [4_194_304, 6_742_609_920]);
    assert_eq!(report.assumption("lora_targets")["value"], "q_proj,v_proj");
    assert_eq!(report.status, 0);
}

#[test]
fn options_outrank_the_script_and_rank_zero_turns_lora_off() {
    let report = check(LLAMA, "r=64, target_modules=['up_proj']", &["--lora-rank", "2", "--lora-targets", "q_proj"]);
    assert_eq!(totals(&report)[0], 32 * 2 * 2 * 4096);
    assert_eq!(report.assumption("lora_rank")["source"], "option");
    assert_eq!(totals(&check(LLAMA, "r=64", &["--lora-rank", "0"]))[1], 6_738_415_616);
}

#[test]
fn options_alone_use_the_default_targets_or_ask_for_some() {
    assert_eq!(
        totals(&common::check(&[], &["--model", "mistralai/Mixtral-8x7B-v0.1", "--lora-rank", "8"]))[0],
        3_407_872
    );
    let phi = common::check(&[], &["--model", "microsoft/phi-4", "--lora-rank", "8"]);
    assert_eq!(phi.codes("error"), ["needs-input"]);
}

#[test]
fn only_an_unknown_value_that_matters_needs_input() {
    for arguments in
        ["r=int(os.environ['R'])", "target_modules=find_targets(model)", "use_dora=flags.dora", "**settings"]
    {
        assert_eq!(check(LLAMA, arguments, &[]).codes("error"), ["needs-input"], "{arguments}");
    }
    assert_eq!(check(LLAMA, "r=int(os.environ['R'])", &["--lora-rank", "4"]).status, 0);
    assert_eq!(check(LLAMA, "lora_alpha=flags.alpha, lora_dropout=flags.dropout", &[]).status, 0);
}

#[test]
fn entries_that_match_nothing_are_warned_of() {
    for arguments in [
        "target_modules=['q_proj', 'v_porj']",
        "modules_to_save=['head']",
        "modules_to_save='lm_head'",
        "exclude_modules=['vision_tower']",
        "rank_pattern={'up_proj': 4}",
        "target_parameters=['experts.down_proj']",
        "inference_mode=True",
    ] {
        let report = check(LLAMA, arguments, &[]);
        assert!(report.codes("warning").contains(&"no-lora-target") && report.status == 0, "{arguments}");
    }
    let fused = check("microsoft/phi-4", "target_modules=['q_proj', 'o_proj']", &[]);
    assert!(fused.finding("no-lora-target").to_string().contains("fuses"));
}

#[test]
fn entries_that_match_stay_quiet() {
    for (model, arguments) in [
        (
            LLAMA,
            "target_modules=('self_attn.q_proj',), rank_pattern={r'layers\\.[0-3]\\..*': 4}, layers_to_transform=range(8)",
        ),
        (LLAMA, "target_modules='all-linear', exclude_modules='.*mlp.*', modules_to_save=['score', 'norm']"),
        ("Qwen/Qwen3-30B-A3B", "target_modules=['q_proj', 'gate_proj', 'up_proj', 'down_proj']"),
        ("mistralai/Mixtral-8x7B-v0.1", "target_modules=['w1', 'w2', 'w3', 'gate']"),
    ] {
        let report = check(model, arguments, &[]);
        assert!(!report.has("no-lora-target") && report.status == 0, "{arguments}: {}", report.json["findings"]);
    }
}

#[test]
fn a_wrong_keyword_is_refused_by_the_versions_that_lack_it() {
    assert!(check(LLAMA, "rank=8", &[]).finding("invalid-call")["raises"].to_string().contains("argument 'rank'"));
    assert_eq!(check(LLAMA, "exclude_modules=['o_proj']", &["--pin", "peft==0.13.2"]).codes("error"), ["invalid-call"]);
    assert_eq!(check(LLAMA, "exclude_modules=['o_proj']", &["--pin", "peft==0.14.0"]).status, 0);
}

#[test]
fn factors_are_float32_from_peft_0_12() {
    assert_eq!(check(LLAMA, "", &[]).variable(QUERY_A)["dtype"], "float32");
    assert_eq!(check(LLAMA, "", &["--pin", "peft==0.11.1"]).variable(QUERY_A)["dtype"], "float16");
}

#[test]
fn transformers_4_adapts_each_expert_as_a_module() {
    let report = check(
        "mistralai/Mixtral-8x7B-v0.1",
        "target_modules=['w1'], lora_dropout=0.1",
        &["--pin", "transformers==4.57.6"],
    );
    assert_eq!(totals(&report)[0], 32 * 8 * 8 * (4096 + 14336));
}

#[test]
fn a_saved_adapter_counts_as_trainable_and_other_methods_are_named() {
    let saved = r#"{"peft_type": "LORA", "r": 8, "inference_mode": true, "target_modules": ["q_proj", "v_proj"]}"#;
    assert_eq!(totals(&common::check(&[("adapter_config.json", saved)], &["--model", LLAMA]))[0], 4_194_304);
    assert!(
        common::refusal(&[("adapter_config.json", r#"{"peft_type": "IA3"}"#)], &["--model", LLAMA]).contains("IA3")
    );
}
