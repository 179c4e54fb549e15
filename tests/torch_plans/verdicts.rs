//! The status of a report: what makes it incomplete, and what leaves it alone.

use crate::common::{self, Checked};
use crate::{NONE, script, value};

const LOAD: &str = "model = AutoModelForCausalLM.from_pretrained('meta-llama/Llama-3.2-1B', dtype='bfloat16')\n";
const PLAN: &str = "plan = {'model.layers.*.mlp.up_proj': 'colwise', 'model.layers.*.mlp.down_proj': 'rowwise'}\n";
const ZERO: &str = r#"{"train_micro_batch_size_per_gpu": "auto", "zero_optimization": {"stage": 3}}"#;

fn trained(arguments: &str, options: &[&str]) -> Checked {
    let train = format!("Trainer(model, TrainingArguments('out', {arguments})).train()\n");
    script(&format!("import acme\n{LOAD}model = get_peft_model(model, LoraConfig(r=8))\n{train}"), options)
}

#[test]
fn a_setting_that_cannot_be_read_names_its_line_its_effect_and_its_option() {
    let sound = trained("per_device_train_batch_size=1", &["--accelerator", "H100"]);
    assert_eq!((&sound.json["status"], &sound.json["memory"]["fit"]["verdict"]), (&"passed".into(), &"fits".into()));

    let settings = [
        ("per_device_train_batch_size", "batch-size", "2"),
        ("gradient_accumulation_steps", "accumulation", "2"),
        ("gradient_checkpointing", "checkpointing", "on"),
        ("optim", "optimizer", "sgd"),
    ];
    for (keyword, flag, given) in settings {
        let argument = format!("{keyword}=acme.choose()");
        let report = trained(&argument, &["--accelerator", "H100"]);
        assert_eq!((report.status, &report.json["status"]), (0, &"incomplete".into()), "{keyword}");
        assert_eq!(report.json["memory"]["fit"]["verdict"], "unknown");
        let (verdict, gap) = (report.json["verdict"].as_str().unwrap(), &report.list("unchecked")[0]);
        assert!(verdict.contains("train.py:4") && verdict.contains("how large a training step is"), "{verdict}");
        assert!(gap["what"].to_string().contains("choose()") && gap["help"].to_string().contains(flag), "{gap}");
        assert_eq!(trained(&argument, &[&format!("--{flag}={given}")]).json["status"], "passed", "{keyword}");
    }
}

#[test]
fn weights_that_overflow_are_an_error_whatever_the_step() {
    let unknown = "per_device_train_batch_size=acme.choose()";
    assert_eq!(trained(unknown, &["--accelerator", "2GiB"]).codes("error"), ["out-of-memory"]);
    assert_eq!(trained(unknown, &["--accelerator", "3GiB"]).codes("error"), NONE);
}

#[test]
fn a_plan_counts_only_where_the_script_uses_it() {
    let is_split = |report: &Checked| report.variable("model.layers.0.mlp.up_proj.weight")["shard_shape"][0] != 8192;
    let unused = script(&format!("{PLAN}{LOAD}"), &["--devices", "2"]);
    assert!(unused.has("unused-plan") && !is_split(&unused));
    let passed = format!("{PLAN}{}", LOAD.replace("dtype=", "tp_plan=plan, dtype="));
    for used in
        [script(&passed, &["--devices", "2"]), script(PLAN, &["--devices=2", "--model=meta-llama/Llama-3.2-1B"])]
    {
        assert!(!used.has("unused-plan") && is_split(&used));
    }

    let beside = |arguments: &str| {
        let text =
            format!("arguments = TrainingArguments('out'{arguments})\n{LOAD}Trainer(model, arguments).train()\n");
        common::check(&[("train.py", &text), ("zero.json", ZERO)], &["--devices", "4"])
    };
    assert!(beside("").has("unused-plan") && beside("").json["plan"]["dialect"] != "ZeRO-3");
    let used = beside(", deepspeed='zero.json'");
    assert!(!used.has("unused-plan") && used.json["plan"].to_string().contains("ZeRO-3"));
    assert_eq!(value(&used, "devices"), "4");
}
