//! # unscalable-gradient
//!
//! Parameters are trained in 16 bits under float16 mixed precision.
//!
//! With `fp16=True`, a gradient scaler multiplies the loss and divides the gradients again. It refuses float16
//! gradients, and has no GPU kernel for bfloat16 ones, so the first optimizer step fails. PEFT makes LoRA's factors
//! float32, but a `modules_to_save` copy keeps the dtype that the model is loaded in:
//!
//! ```python
//! model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float16)
//! model = get_peft_model(model, LoraConfig(modules_to_save=["lm_head"]))
//! Trainer(model=model, args=TrainingArguments("out", fp16=True), train_dataset=data).train()
//! ```
//!
//! Use `bf16=True` where the GPU has it, or make what is trained float32 before the trainer gets the model:
//!
//! ```python
//! for parameter in model.parameters():
//!     if parameter.requires_grad:
//!         parameter.data = parameter.data.float()
//! ```
//!
//! The factors themselves are 16-bit before peft 0.12, with `autocast_adapter_dtype=False`, and after Transformers'
//! `add_adapter`. From TRL 0.26 to 1.17, the trainers make those of a quantized model bfloat16. DeepSpeed and FSDP keep
//! float32 copies of their own, and are not affected.

use super::edit;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Edit, Finding, Fix, Safety};
use crate::model::{DType, Variable};
use crate::run::torch::{Strategy, Workload, arguments};
use crate::source::Span;
use crate::{versions, words};

pub(crate) const CODE: Code = Code("unscalable-gradient");

pub(super) fn check(work: &Workload, analysis: &Analysis, findings: &mut Findings) {
    let handling = &work.handling;
    let Some((start, model)) = handling.start.zip(analysis.run.model.as_ref()) else { return };
    let is_plain = handling.knows_dtypes && matches!(work.plans.strategy(), Strategy::Copies);
    let Some(scaler) = scaler(work).filter(|_| is_plain) else { return };
    let dtype = |variable: &Variable| handling.trained_in.as_ref().map_or(variable.dtype, |cast| cast.value);
    let narrow: Vec<_> = model.variables.iter().filter(|v| v.trainable && dtype(v).bits() == 16).collect();
    let Some(first) = narrow.first() else { return };
    let others = match narrow.len() - 1 {
        0 => " is".to_owned(),
        more => format!(" and {} are", words::count(more as u64, "other parameter")),
    };
    let (name, dtype) = (words::code(&first.path), dtype(first));
    let message = format!("{name}{others} trained in {dtype}, which the gradient scaler of `fp16` refuses");
    let finding = Finding::new(start.severity(), CODE, message)
        .at(scaler)
        .about(narrow.iter().map(|variable| &variable.path))
        .raises(match dtype {
            DType::Float16 => errors::UNSCALE_FLOAT16,
            _ => errors::UNSCALE_BFLOAT16,
        });
    let finding = match &handling.trained_in {
        Some(cast) => finding
            .see(cast.span, "this trainer casts them")
            .help(format!("use `bf16`, or install trl {}", versions::TRL_NARROWS_FOR_BF16.since))
            .propose(super::upgrade(&versions::TRL_NARROWS_FOR_BF16, analysis.sources, analysis)),
        None => finding.help("make what is trained float32, or use `bf16` where the GPU has it"),
    };
    let call = work.harness.trainer.as_ref().and_then(|trainer| trainer.call);
    let has_both = work.harness.trainer_value("bf16").is_some();
    let rename = call.filter(|_| !has_both).and_then(|call| edit::keyword(call.span, "fp16", analysis.sources));
    let edits = rename.map(|(name, _)| vec![Edit { span: name, text: "bf16".to_owned() }]);
    findings.report(finding.propose(edits.map(|edits| Fix::new("use `bf16`", Safety::Unsafe, edits))));
}

/// Where the run asks for a gradient scaler. Transformers' own arguments leave the choice to `accelerate launch`.
fn scaler(work: &Workload) -> Option<Span> {
    let harness = &work.harness;
    let Some(trainer) = &harness.trainer else { return work.handling.scaler };
    if let Some(on) = trainer.given.get("fp16").filter(|on| arguments::flag(on) == Some(true)) {
        return Some(on.span);
    }
    let defers = trainer.has_defaults && trainer.method.is_none() && trainer.given.any(&["fp16", "bf16"]).is_none();
    let chosen = harness.accelerate.get("mixed_precision").filter(|_| defers && harness.may_use_accelerate())?;
    (chosen.as_str() == Some("fp16")).then_some(chosen.span)
}
