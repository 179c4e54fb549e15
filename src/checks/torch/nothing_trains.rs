//! # nothing-trains
//!
//! The model is trained while none of its parameters requires a gradient.
//!
//! By default, PEFT loads a saved adapter for inference, and freezes it:
//!
//! ```python
//! model = PeftModel.from_pretrained(base, "first-round")
//! Trainer(model=model, args=arguments, train_dataset=data).train()
//! ```
//!
//! The first backward pass then fails. With gradient checkpointing there may be no error, and the run ends with the
//! adapter unchanged. Say that the adapter is to be trained:
//!
//! ```python
//! model = PeftModel.from_pretrained(base, "first-round", is_trainable=True)
//! ```
//!
//! The same happens with `inference_mode=True` in a `LoraConfig`, with `prepare_model_for_kbit_training` after
//! `get_peft_model`, and when you train a model after `merge_and_unload` without a new adapter. The trainer also
//! refuses a model that bitsandbytes has quantized and that has no adapter.

use super::edit;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding, Fix, Safety};
use crate::run::torch::Workload;
use crate::run::torch::handling::Freeze;

pub(crate) const CODE: Code = Code("nothing-trains");

pub(super) fn check(work: &Workload, analysis: &Analysis, findings: &mut Findings) {
    let (handling, run) = (&work.handling, analysis.run);
    let Some((start, model)) = handling.start.zip(run.model.as_ref()) else { return };
    let has_adapter = run.adapter.as_ref().is_some_and(|adapter| adapter.is_applied)
        || model.variables.iter().any(|variable| variable.part.is_adapter());
    let is_bare = !has_adapter && work.harness.has_trainer && analysis.options.lora_rank.is_none();
    if let Some(span) = handling.storage.span().filter(|_| is_bare && handling.freeze.is_none()) {
        let finding = Finding::new(start.severity(), CODE, "the model is quantized, and has no adapter to train")
            .raises(errors::PURELY_QUANTIZED)
            .help("give it one with `get_peft_model`, or with a TRL trainer's `peft_config`");
        return findings.report(finding.at(span).see(start.span, "training starts here"));
    }
    let Some(freeze) = handling.freeze.as_ref().filter(|_| model.trainable_parameters() == 0) else { return };
    let (cause, help, edit) = match freeze.value {
        Freeze::Loaded => (
            "the adapter is loaded frozen",
            "pass `is_trainable=True`",
            edit::set_keyword(freeze.span, "is_trainable", "True", analysis.sources),
        ),
        Freeze::Config => (
            "`inference_mode=True` freezes the adapter",
            "pass `inference_mode=False`",
            edit::set_keyword(freeze.span, "inference_mode", "False", analysis.sources),
        ),
        Freeze::Prepared => (
            "`prepare_model_for_kbit_training` freezes the adapter with the rest of the model",
            "call it before `get_peft_model`",
            None,
        ),
        Freeze::Merged => (
            "the model is still frozen after its adapter is merged",
            "give it a new adapter, or call `requires_grad_(True)` to train all of it",
            None,
        ),
    };
    let finding = Finding::new(start.severity(), CODE, format!("{cause}, so training changes nothing"))
        .at(freeze.span)
        .see(start.span, "training starts here")
        .raises(errors::NO_GRADIENT)
        .help(help);
    findings.report(finding.propose(edit.map(|edit| Fix::new(help, Safety::Unsafe, vec![edit]))));
}
