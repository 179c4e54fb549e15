//! What the text says about the training step.

use super::arguments::{self, Arguments};
use super::run::Run;
use crate::basis::Found;
use crate::model::DType;
use crate::python::Call;
use crate::setup::Training;

/// `per_device_train_batch_size` in `TrainingArguments` and all its kin.
pub(crate) const DEFAULT_BATCH: u64 = 8;
const LENGTHS: [&str; 5] = ["max_seq_length", "max_length", "model_max_length", "block_size", "cutoff_len"];

pub(super) fn read(run: &Run) -> Training {
    let none = Arguments::default();
    let given = run.trainer.as_ref().map_or(&none, |trainer| &trainer.given);
    let of_call = |name, keyword| arguments::count(run.trace.named(name).find_map(|(_, call)| call.keyword(keyword))?);
    let default_batch = || {
        let is_absent = given.get("per_device_train_batch_size").is_none() && given.hidden.is_none();
        run.trainer.as_ref()?.call.filter(|_| is_absent).map(|_| Found { value: DEFAULT_BATCH, span: given.span })
    };
    Training {
        batch_size: (given.count("per_device_train_batch_size").or_else(default_batch))
            .or_else(|| of_call("DataLoader", "batch_size")),
        sequence_length: given.any(&LENGTHS).and_then(arguments::count).or_else(|| sequence_length(run)),
        accumulation: (given.count("gradient_accumulation_steps"))
            .or_else(|| of_call("Accelerator", "gradient_accumulation_steps")),
        checkpointing: checkpointing(run, given),
        optimizer: optimizer(run, given),
        compute_dtype: mixed_precision(run, given),
        ..Training::default()
    }
}

/// The length that a trainer is given, else the longest that a tokenizer cuts to.
fn sequence_length(run: &Run) -> Option<Found<u64>> {
    let length = |call: &Call| arguments::count(LENGTHS.iter().find_map(|name| call.keyword(name))?);
    let calls =
        || run.trace.calls.iter().filter(|call| !matches!(call.name(), "generate" | "pipeline" | "GenerationConfig"));
    let of_trainer = calls().filter(|call| call.name().ends_with("Trainer")).find_map(length);
    // Tokenizers give a huge number to mean no limit.
    of_trainer.or_else(|| calls().filter_map(length).filter(|n| n.value < 1 << 24).max_by_key(|n| n.value))
}

fn checkpointing(run: &Run, given: &Arguments) -> Option<Found<bool>> {
    let for_kbit = run
        .last("prepare_model_for_kbit_training")
        .filter(|call| call.argument(1, "use_gradient_checkpointing").is_none_or(|value| value.truth() == Some(true)));
    let called = [
        "gradient_checkpointing_enable",
        "activation_checkpointing_enable",
        "apply_activation_checkpointing",
        "checkpoint_wrapper",
    ];
    let called = called.into_iter().find_map(|name| run.last(name)).or(for_kbit);
    let flags = [
        called.map(|call| Found { value: true, span: call.span }),
        given.flag("gradient_checkpointing"),
        given.flag("activation_checkpointing"),
    ];
    flags.into_iter().flatten().max_by_key(|flag| flag.value)
}

fn optimizer(run: &Run, given: &Arguments) -> Option<Found<String>> {
    let named =
        given.get("optim").and_then(|name| Some(Found { value: name.as_str()?.to_lowercase(), span: name.span }));
    named.or_else(|| {
        let is_optimizer =
            |name: &str| name.contains("Adam") || ["SGD", "Adafactor", "RMSprop", "Lion"].contains(&name);
        let call = run.trace.calls.iter().rfind(|call| is_optimizer(call.name()))?;
        let name = call.name().to_lowercase().replace("8bit", "_8bit").replace("paged", "paged_");
        Some(Found { value: name.replace("deepspeedcpu", "").replace("fused", ""), span: call.span })
    })
}

fn mixed_precision(run: &Run, given: &Arguments) -> Option<Found<DType>> {
    let switched = ["bf16", "fp16"].into_iter().find_map(|name| {
        let flag = given.flag(name).filter(|flag| flag.value)?;
        Some(Found { value: DType::parse(name)?, span: flag.span })
    });
    switched.or_else(|| {
        let in_code = run.last("Accelerator").and_then(|call| call.keyword("mixed_precision"));
        let autocast = || run.last("autocast")?.keyword("dtype");
        super::loading::dtype_of(in_code.or(run.accelerate.get("mixed_precision")).or_else(autocast)?)
    })
}
