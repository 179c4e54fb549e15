//! A log with its script: as two files, or in one paste among sentences.

use super::{TRACEBACK, check, log_with};

const SCRIPT: &str = r#"from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments
model = AutoModelForCausalLM.from_pretrained("Qwen/Qwen2.5-7B")
model = get_peft_model(model, LoraConfig(r=8))
Trainer(model=model, args=TrainingArguments("out"), train_dataset=data).train()
"#;

#[test]
fn a_log_makes_an_error_of_the_scripts_warning() {
    let script = SCRIPT.replace("\"out\"", "\"out\", no_cuda=False, evaluation_strategy=\"no\"");
    assert_eq!(check(&[("train.py", &script)], &[]).codes("warning"), ["invalid-call"]);
    let error = "TypeError: TrainingArguments.__init__() got an unexpected keyword argument 'evaluation_strategy'";
    let checked = check(&[("train.py", &script), ("log", &format!("{TRACEBACK}{error}\n"))], &[]);
    let errors: Vec<_> = checked.list("findings").iter().filter(|finding| finding["severity"] == "error").collect();
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert!(errors[0]["message"].to_string().contains("evaluation_strategy"));
    assert!(errors[0].to_string().contains("the log shows this error"));
}

#[test]
fn an_error_that_any_program_raises_is_tied_only_by_its_very_words() {
    let yaml = "distributed_type: FSDP\nfsdp_config:\n  fsdp_version: 1\n  fsdp_sharding_strategy: FULL_SHRAD\n";
    let codes = |key: &str| {
        let log = format!("{TRACEBACK}KeyError: '{key}'\n");
        check(&[("fsdp.yaml", yaml), ("log", &log)], &["--model", "Qwen/Qwen2.5-7B"]).codes("error").join(" ")
    };
    assert_eq!(codes("FULL_SHRAD"), "invalid-config");
    assert_eq!(codes("labels"), "invalid-config unknown-log");
}

#[test]
fn a_whole_thread_gets_the_cause_of_its_traceback() {
    let log = log_with("one of 2 shards");
    let formula = "$$\nh = W_0 x + B A x\n$$\nscale = \\frac{\\alpha}{r}";
    let launch = "torchrun --nproc_per_node 2 train.py";
    let prefixed: String = log.lines().map(|line| format!("Jan  5 10:00:01 gpu1 python[42]: {line}\n")).collect();
    for paste in [
        format!(
            "### The bug\nIt doesn't load (why?).\nlr = 2e-4 with cosine decay\nfrom_pretrained(name) works fine\n{formula}\n\n{SCRIPT}\n{launch}\n\n{log}\nAny idea?\n"
        ),
        format!("```math\nh = W_0 x\n```\n```python\n{SCRIPT}```\nI ran `{launch}`:\n```\n{log}```\nThanks!\n"),
        format!("{SCRIPT}\n{prefixed}"),
    ] {
        let checked = check(&[("thread.txt", &paste)], &[]);
        assert_eq!(checked.codes("error"), ["partial-tensor"], "{paste}");
        assert!(!checked.has("syntax-error"), "{paste}");
    }
}

#[test]
fn dots_among_arguments_are_unknown() {
    for arguments in ["target_modules=[\"q_proj\"], ...", "..., r=8", "\n    r=8,\n    ...\n    lora_alpha=4,\n"] {
        let checked = check(&[("train.py", &SCRIPT.replace("r=8", arguments))], &[]);
        assert!(!checked.has("syntax-error"), "{arguments}");
        assert_eq!(checked.json["status"], "incomplete", "{arguments}");
    }
}
