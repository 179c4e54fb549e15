//! # invalid-config
//!
//! DeepSpeed, accelerate or the trainer refuses a setting, or ignores it.
//!
//! They read their configs only once the job has its devices, and often after the model has loaded. DeepSpeed refuses
//! an unknown key in `zero_optimization`, a size that is not a whole number, and `fp16` together with `bf16`. When you
//! call it directly, it does not fill in an `"auto"` batch size.
//!
//! ```json
//! {"zero_optimization": {"stage": 3, "offload_params": {"device": "cpu"}}}
//! ```
//!
//! ```json
//! {"zero_optimization": {"stage": 3, "offload_param": {"device": "cpu"}}}
//! ```
//!
//! At the top level DeepSpeed ignores any key that it does not know, so a misspelt one, or one that belongs in
//! `zero_optimization`, is a warning. The trainer and accelerate read the file as strict JSON, without comments.
//!
//! The trainer refuses some of its own arguments under sharding, such as `gradient_checkpointing` together with FSDP's
//! `activation_checkpointing`, even if it is TRL that turned it on. DeepSpeed's sections for logging, profiling and
//! compiling are not checked, nor are the parameters of its optimizer and scheduler.

mod accelerate;
mod deepspeed;
mod fsdp;
mod sections;
mod trainer;

pub(crate) use accelerate::check as accelerate;
pub(super) use deepspeed::check as deepspeed;
pub(crate) use fsdp::check as fsdp;
pub(super) use sections::check as sections;
pub(crate) use trainer::check as trainer;

use crate::checks::Analysis;
use crate::checks::errors;
use crate::checks::torch::edit;
use crate::finding::{Code, Finding, Fix, Safety};
use crate::python::Value;
use crate::words;

pub(crate) const CODE: Code = Code("invalid-config");

pub(crate) fn stage(stage: &Value) -> Finding {
    let message = format!("the ZeRO stage must be 0, 1, 2 or 3, not {}", words::code(stage.repr()));
    Finding::error(CODE, message).at(stage.span).raises(errors::INVALID_SECTION)
}

/// The finding for a text that is none of the `known` ones, with the nearest as its fix.
fn misspelt(message: String, written: &Value, known: &[&str], analysis: &Analysis) -> Finding {
    let text = written.as_str().unwrap_or_default();
    let finding = Finding::error(CODE, message).at(written.span);
    let Some(nearest) = words::nearest(text, known.iter().copied(), 1).pop() else { return finding };
    let safety = if nearest.eq_ignore_ascii_case(text) { Safety::Safe } else { Safety::Unsafe };
    let fix = edit::text(written, nearest, analysis.sources)
        .map(|edit| Fix::new(format!("write `{nearest}`"), safety, vec![edit]));
    finding.help(format!("the nearest is `{nearest}`")).propose(fix)
}

fn unfilled(name: &str, auto: &Value) -> Finding {
    let message =
        format!("`{name}` is \"auto\", which only the trainer and accelerate fill in, not `deepspeed.initialize`");
    Finding::error(CODE, message).at(auto.span).help("write a number")
}

fn is_in(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}
