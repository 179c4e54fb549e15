use serde_json::json;

use crate::common::{self, Checked};
use crate::{NONE, leaves_unchecked, mended, model, script, value};

fn config(json: &str, options: &[&str]) -> Checked {
    common::check(&[("ds.json", json)], &[&["--model", &model("tiny_llama")], options].concat())
}

fn with_section(section: &str) -> String {
    format!(r#"{{"train_micro_batch_size_per_gpu": 1, "zero_optimization": {{{section}}}}}"#)
}

#[test]
fn stages_1_and_2_leave_parameters_whole() {
    for (stage, shape) in [(0, json!([256, 64])), (1, json!([256, 64])), (2, json!([256, 64])), (3, json!([5462]))] {
        let report = config(&with_section(&format!(r#""stage": {stage}"#)), &["--devices", "3"]);
        assert_eq!(report.variable("lm_head.weight")["shard_shape"], shape);
    }
}

#[test]
fn half_precision_casts_the_adapters_too() {
    let json = r#"{"train_batch_size": 2, "fp16": {"enabled": true}, "zero_optimization": {"stage": 2}}"#;
    let report = config(json, &["--devices", "2", "--lora-rank", "2"]);
    assert!(report.list("variables").iter().all(|variable| variable["dtype"] == "float16"));
}

#[test]
fn batch_sizes_must_agree() {
    let cases = [
        (r#""train_batch_size": 32, "train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 2"#, "8", true),
        (
            r#""train_batch_size": 32, "train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 2"#,
            "4",
            false,
        ),
        (r#""train_batch_size": 32, "train_micro_batch_size_per_gpu": 2"#, "4", true),
        (r#""train_batch_size": 32, "train_micro_batch_size_per_gpu": 3"#, "4", false),
        (r#""train_batch_size": 4"#, "8", false),
        (r#""train_batch_size": "auto", "train_micro_batch_size_per_gpu": 3"#, "7", true),
    ];
    for (sizes, devices, agree) in cases {
        let json = format!(r#"{{{sizes}, "zero_optimization": {{"stage": 2}}}}"#);
        assert_eq!(config(&json, &["--devices", devices]).has("batch-mismatch"), !agree, "{json} on {devices}");
        mended(&[("ds.json", &json)], &["--model", &model("tiny_llama"), "--devices", devices]);
    }
}

#[test]
fn an_assumed_device_count_is_no_ground_for_an_error() {
    let report = config(r#"{"train_batch_size": 6, "zero_optimization": {"stage": 2}}"#, &[]);
    assert_eq!(report.codes("error"), NONE);
    let sizes = r#""train_batch_size": 6, "train_micro_batch_size_per_gpu": 1, "gradient_accumulation_steps": 2"#;
    assert_eq!(value(&config(&format!(r#"{{{sizes}, "zero_optimization": {{"stage": 3}}}}"#), &[]), "devices"), "3");
}

#[test]
fn refused_values_are_named() {
    let cases = [
        (r#""stage": 4"#, "not `4`"),
        (r#""stage": 3, "offload_params": {"device": "cpu"}"#, "no setting `offload_params`"),
        (r#""stage": 3, "offload_param": {"device": "gpu"}"#, "not `gpu`"),
        (r#""stage": 3, "offload_param": true"#, "must be a mapping"),
        (r#""stage": 3, "stage3_prefetch_bucket_size": 15099494.4"#, "must be a whole number"),
        (r#""stage": 3, "mics_shard_size": 2"#, "no longer has"),
    ];
    for (section, words) in cases {
        let report = config(&with_section(section), &[]);
        assert!(report.status == 1 && report.message("invalid-config").contains(words), "{section}");
    }
    let quiet = r#""stage": 3, "param_persistence_threshold": 1e4, "mics_shard_size": 2"#;
    let report = config(&with_section(quiet), &["--pin", "deepspeed==0.14.2"]);
    assert_eq!((report.status, value(&report, "persistence_threshold")), (0, "10000"));
    assert!(leaves_unchecked(&report, "mics_shard_size"));
}

const TRAINER: &str =
    "arguments = TrainingArguments('out', deepspeed='configs/ds.json', bf16=True, per_device_train_batch_size=2)
model = AutoModelForCausalLM.from_pretrained('gpt2')
";

#[test]
fn the_trainer_and_the_config_are_one_set_up() {
    let json =
        r#"{"train_micro_batch_size_per_gpu": 4, "bf16": {"enabled": false}, "zero_optimization": {"stage": 3}}"#;
    let files = [("ds.json", json), ("train.py", TRAINER)];
    assert_eq!(common::check(&files, &[]).codes("error"), ["batch-mismatch", "conflicting-setup"]);
    assert_eq!(mended(&files, &[]), json.replace('4', "\"auto\"").replace("false", "\"auto\""));
}

#[test]
fn a_config_that_is_named_and_not_given_is_asked_for() {
    assert_eq!(script(TRAINER, &[]).message("needs-input"), "the DeepSpeed config `configs/ds.json` was not given");
}

#[test]
fn deepspeed_itself_fills_in_no_batch_size() {
    let text = "model = AutoModelForCausalLM.from_pretrained('gpt2')
deepspeed.initialize(model=model, config={'train_batch_size': 'auto', 'zero_optimization': {'stage': 2}})";
    assert_eq!(script(text, &[]).codes("error"), ["invalid-config"]);
}

#[test]
fn accelerate_writes_a_config_of_its_own() {
    let yaml =
        "distributed_type: DEEPSPEED\nnum_processes: 4\nmixed_precision: bf16\ndeepspeed_config:\n  zero_stage: 3\n";
    let options = ["--model", &model("tiny_llama")];
    let report = common::check(&[("accelerate.yaml", yaml)], &options);
    let head = report.variable("lm_head.weight");
    assert_eq!((report.status, &head["shard_shape"], &head["dtype"]), (0, &json!([4096]), &json!("bfloat16")));

    let both = format!("{yaml}  deepspeed_config_file: ds.json\n");
    let report = common::check(&[("accelerate.yaml", &both), ("ds.json", &with_section(r#""stage": 3"#))], &options);
    assert!(report.message("conflicting-setup").contains("`zero_stage` and `mixed_precision`"));
}
