//! The range against the peaks that Unsloth's notebooks print after a run on a real GPU.

use serde_json::Value;

use crate::common::{fixture, json_lines};
use crate::{GIB, bytes, check, fit};

/// A script with the settings of a published run.
fn script(run: &Value) -> String {
    let flag = |name: &str| if run[name] == true { "True" } else { "False" };
    let [model, length, rank, batch, optimizer] =
        ["model", "max_length", "rank", "batch", "optimizer"].map(|name| &run[name]);
    let class = if run["trains_vision"] == true { "FastVisionModel" } else { "FastLanguageModel" };
    let checkpointing = if run["checkpointing"] == true { "'unsloth'" } else { "False" };
    let targets = match run["trains_embeddings"] == true {
        true => "'q_proj k_proj v_proj o_proj gate_proj up_proj down_proj embed_tokens lm_head'.split()",
        false => "None",
    };
    format!(
        "from unsloth import {class}\nfrom trl import SFTConfig, SFTTrainer\n\
         model, tokenizer = {class}.from_pretrained({model}, max_seq_length={length}, load_in_4bit={})\n\
         model = {class}.get_peft_model(model, r={rank}, target_modules={targets}, use_gradient_checkpointing={checkpointing})\n\
         SFTTrainer(model=model, args=SFTConfig(per_device_train_batch_size={batch}, optim={optimizer})).train()\n",
        flag("load_in_4bit")
    )
}

#[test]
fn published_runs_are_never_out_of_memory_and_mostly_within_the_range() {
    let runs = json_lines(fixture("truth/memory/published.jsonl"));
    let (mut within, mut fitting) = (0, 0);
    for run in &runs {
        let report = check(&[("train.py", &script(run))], &format!("--accelerator {}GiB", run["gpu_gib"]));
        let (source, peak) = (&run["source"], (run["peak_gib"].as_f64().unwrap() * GIB as f64) as u64);
        assert!(report.status == 0 && bytes(&report, "low") <= peak, "{source}: {:#}", report.json["findings"]);
        assert_eq!(report.json["parameters"]["trainable"], run["trainable"], "{source}");
        within += usize::from(peak <= bytes(&report, "high"));
        fitting += usize::from(*fit(&report, "verdict") == "fits");
    }
    assert!(within.min(fitting) * 10 >= runs.len() * 7, "{within} within the range and {fitting} said to fit");
    let manual = std::fs::read_to_string(fixture("../docs/memory.md")).unwrap();
    for claim in [format!("| {} | {within} |", runs.len()), format!("and {fitting} are said to")] {
        assert!(manual.contains(&claim), "the manual lacks {claim}");
    }
}
