//! Each kind of memory, and what it follows.

use crate::{GEMMA, bytes, check, layout};

const GEMMA_2B: u64 = 2_506_172_416;
const LLAMA_1B: u64 = 1_235_814_400;
const LLAMA: &str = "--model meta-llama/Llama-3.2-1B --dtype bfloat16";

fn zero(section: &str) -> String {
    format!(
        r#"{{"train_micro_batch_size_per_gpu": 1, "bf16": {{"enabled": true}}, "zero_optimization": {{{section}}}}}"#
    )
}

#[test]
fn frozen_weights_have_no_gradients_or_optimizer_state() {
    let report = check(&[], "--model gemma_2b_en --lora-rank 4");
    let adapters = 4 * 1_363_968;
    let kinds = ["base", "adapters", "gradients", "optimizer"].map(|kind| bytes(&report, kind));
    assert_eq!(kinds, [4 * GEMMA_2B, adapters, adapters, 2 * adapters]);
    assert_eq!(report.json["memory"]["estimated"], serde_json::json!(["activations", "logits", "buffers"]));
}

#[test]
fn each_optimizer_has_its_own_slots() {
    for (options, slots) in [("adamw", 2), ("SGD", 0), ("lion", 1), ("adafactor", 1), ("adam --accumulation 4", 3)] {
        let report = check(&[], &format!("--model gemma_2b_en --optimizer {options}"));
        assert_eq!(bytes(&report, "optimizer"), slots * 4 * GEMMA_2B, "{options}");
    }
    for (options, each) in [("adamw_torch --accumulation 4", 4), ("paged_adamw_8bit", 2), ("adafactor", 0)] {
        let report = check(&[], &format!("{LLAMA} --optimizer {options}"));
        assert_eq!(bytes(&report, "optimizer"), each * LLAMA_1B, "{options}");
    }
}

#[test]
fn an_unknown_optimizer_is_not_counted_in_silence() {
    let report = check(&[], "--model gemma_2b_en --optimizer shampoo");
    assert!(report.json["unchecked"].to_string().contains("shampoo"));
    assert!(report.json["memory"]["estimated"].to_string().contains("optimizer"));
}

#[test]
fn every_default_is_an_assumption() {
    let report = check(&[], "--model gemma_2b_en --batch-size 4");
    assert_eq!(report.assumption("batch_size")["value"], "4");
    for name in ["sequence_length", "accumulation", "checkpointing", "optimizer"] {
        assert_eq!(report.assumption(name)["source"], "default", "{name}");
    }
    assert_eq!(check(&[], "--model bert_base_en").assumption("sequence_length")["value"], "512");
}

#[test]
fn logits_follow_the_vocabulary_split_and_the_batch() {
    let logits = |mesh, rules, batch: u64| {
        let options = format!("--model gemma_7b_en --devices 8 --batch-size {batch}");
        bytes(&check(&[("plan.py", &layout(mesh, rules))], &options), "logits") as f64
    };
    let split = logits((1, 8), GEMMA, 8);
    for (other, times) in
        [(logits((1, 8), &GEMMA[1..], 8), 8.0), (logits((1, 8), GEMMA, 16), 2.0), (logits((8, 1), &[], 8), 1.0)]
    {
        assert!((other / split - times).abs() < 1e-6, "{other} is not {times} times {split}");
    }
}

#[test]
fn checkpointing_and_a_narrow_dtype_save_activations() {
    let activations =
        |options| bytes(&check(&[], &format!("--model gemma_2b_en --lora-rank 4 {options}")), "activations");
    assert!(activations("--checkpointing on") < activations("") / 3);
    assert!(activations("--dtype bfloat16") < activations("") * 2 / 3);
}

#[test]
fn zero_stages_partition_one_kind_after_another() {
    let state = |section: &str| {
        let report = check(&[("ds.json", &zero(section))], &format!("{LLAMA} --devices 8"));
        ["weights", "gradients", "optimizer"].map(|kind| bytes(&report, kind))
    };
    let part = LLAMA_1B / 8;
    assert_eq!(state(r#""stage": 1"#), [2 * LLAMA_1B, 2 * LLAMA_1B, 12 * part]);
    assert_eq!(state(r#""stage": 2"#), [2 * LLAMA_1B, 4 * part, 12 * part]);
    // Together 18 bytes a parameter, as in DeepSpeed's own estimator.
    assert_eq!(state(r#""stage": 3"#), [2 * part, 4 * part, 12 * part]);
    assert_eq!(state(r#""stage": 3, "offload_optimizer": {"device": "cpu"}"#), [2 * part, 0, 0]);
}

#[test]
fn the_host_holds_a_copy_for_each_process_or_what_is_offloaded() {
    let host = |section: &str| bytes(&check(&[("ds.json", &zero(section))], &format!("{LLAMA} --devices 8")), "host");
    assert_eq!(host(r#""stage": 2"#), 8 * 2 * LLAMA_1B);
    assert_eq!(host(r#""stage": 3"#), 2 * LLAMA_1B);
    let offloaded = r#""stage": 3, "offload_optimizer": {"device": "cpu"}, "offload_param": {"device": "cpu"}"#;
    assert_eq!(host(offloaded), 18 * LLAMA_1B);
}

#[test]
fn the_largest_steps_do_not_overflow() {
    let options = "--batch-size 4294967295 --sequence-length 4294967295 --accumulation 4294967295 --accelerator T4";
    let report = check(&[], &format!("--model llama3_8b_en --devices 1048576 {options}"));
    assert!(report.has("out-of-memory"));
}
