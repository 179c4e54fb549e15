//! Drafts DeepSpeed configs for Transformers' `Trainer`, which fills in each `"auto"`.

use serde_json::{Value, json};

use super::subject::Subject;
use super::{Checked, Draft, best_of};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Stage2,
    Stage3,
    OffloadOptimizer,
    OffloadParameters,
}

/// The lowest level that fits, since each one moves more data than the last.
pub(super) fn best(subject: &Subject) -> Result<Checked> {
    if !subject.has_accelerator() {
        return subject.check(draft(subject, Level::Stage3));
    }
    let mut tried = Vec::new();
    for level in [Level::Stage2, Level::Stage3, Level::OffloadOptimizer, Level::OffloadParameters] {
        // Offloading is slow, so a tight fit without it is better.
        if level > Level::Stage3 && tried.iter().flatten().any(|plan: &Checked| plan.score.fits()) {
            break;
        }
        match subject.check(draft(subject, level)) {
            Ok(plan) if plan.score.is_comfortable() => return Ok(plan),
            other => tried.push(other),
        }
    }
    best_of(tried)
}

fn draft(subject: &Subject, level: Level) -> Draft {
    let config = json!({
        "train_batch_size": "auto",
        "train_micro_batch_size_per_gpu": "auto",
        "gradient_accumulation_steps": "auto",
        "gradient_clipping": "auto",
        "bf16": {"enabled": "auto"},
        "fp16": {"enabled": "auto"},
        "zero_optimization": zero_section(level),
    });
    let reason = match level {
        Level::Stage2 => {
            "ZeRO-2 cuts gradients and optimizer state, and leaves the weights whole so that none is gathered."
        }
        Level::Stage3 => "ZeRO-3 cuts every weight, so create `TrainingArguments` before you load the model.",
        Level::OffloadOptimizer => "ZeRO-3 alone does not fit, so the optimizer's state moves to the host.",
        Level::OffloadParameters => {
            "ZeRO-3 alone does not fit, so weights and optimizer state move to the host, which is slow."
        }
    };
    let spread = if level == Level::Stage2 { 1 } else { subject.devices };
    Draft { file: "ds_config.json", source: format!("{config:#}\n"), reason: reason.to_owned(), spread }
}

fn zero_section(level: Level) -> Value {
    let stage = if level == Level::Stage2 { 2 } else { 3 };
    let mut section = json!({"stage": stage, "overlap_comm": true, "reduce_bucket_size": "auto"});
    if level >= Level::Stage3 {
        section["stage3_prefetch_bucket_size"] = json!("auto");
        section["stage3_param_persistence_threshold"] = json!("auto");
        section["stage3_gather_16bit_weights_on_model_save"] = json!(true);
    }
    let host = json!({"device": "cpu", "pin_memory": true});
    if level >= Level::OffloadOptimizer {
        section["offload_optimizer"] = host.clone();
    }
    if level >= Level::OffloadParameters {
        section["offload_param"] = host;
    }
    section
}
