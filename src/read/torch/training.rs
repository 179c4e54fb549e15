//! What a PyTorch script and its configs claim about the training step.

use super::script::Script;
use crate::basis::{Basis, Origin};
use crate::model::DType;
use crate::python::{Call, Value};
use crate::read::facts::{fact, unknown};
use crate::read::slots;
use crate::run::torch::arguments::{self, Arguments};
use crate::run::torch::fsdp::Fsdp;
use crate::run::torch::zero::{Zero, is_auto};
use crate::run::torch::{DEFAULT_BATCH, Plans, Strategy};
use crate::run::{Buckets, Fact, Step, Voice};

const LENGTHS: [&str; 5] = ["max_seq_length", "max_length", "model_max_length", "block_size", "cutoff_len"];
/// Their `max_length` is that of what they write.
const GENERATORS: [&str; 3] = ["generate", "pipeline", "GenerationConfig"];
/// Tokenizers give a huge number to mean no limit.
const NO_LIMIT: u64 = 1 << 24;

/// DeepSpeed's defaults, in elements.
const REDUCE_BUCKET: u64 = 500_000_000;
const LIVE_PARAMETERS: u64 = 1_000_000_000;

/// The optimizers' classes, each under the name that the trainer's `optim` would have.
const OPTIMIZERS: [(&str, &str); 20] = [
    ("Adam", "adam"),
    ("AdamW", "adamw"),
    ("Adamax", "adamax"),
    ("NAdam", "nadam"),
    ("RAdam", "radam"),
    ("SGD", "sgd"),
    ("Adafactor", "adafactor"),
    ("Adagrad", "adagrad"),
    ("RMSprop", "rmsprop"),
    ("Lion", "lion"),
    ("FusedAdam", "adam"),
    ("DeepSpeedCPUAdam", "adam"),
    ("Adam8bit", "adam_8bit"),
    ("AdamW8bit", "adamw_8bit"),
    ("Adam32bit", "adam"),
    ("AdamW32bit", "adamw"),
    ("PagedAdamW", "paged_adamw"),
    ("PagedAdamW32bit", "paged_adamw_32bit"),
    ("PagedAdam8bit", "paged_adam_8bit"),
    ("PagedAdamW8bit", "paged_adamw_8bit"),
];

/// The claims of the script and its trainer.
pub(super) fn of_script(run: &Script, step: &mut Step) {
    let of_call = |name, keyword| run.count(run.trace.named(name).find_map(|(_, call)| call.keyword(keyword)));
    step.batch_size.claim(Voice::Hint, of_call("DataLoader", "batch_size"));
    step.sequence_length.claim(Voice::Hint, tokenized_length(run));
    step.sequence_length.claim(Voice::Script, run.count(run.trainers().find_map(length)));
    step.accumulation.claim(Voice::Script, of_call("Accelerator", "gradient_accumulation_steps"));
    if let Some((call, name)) = optimizer(run) {
        step.optimizer.claim(Voice::Script, Fact::at(name.to_owned(), call.span));
        step.extra_slots = slots::extra(call, 2, run.trace);
    }

    let none = Arguments::default();
    let given = run.trainer.as_ref().map_or(&none, |trainer| &trainer.given);
    // What is not given may be among the arguments that we cannot see.
    let argument = |names: &[&str]| given.any(names).or(given.hidden.as_ref());
    let is_called = run.trainer.as_ref().is_some_and(|trainer| trainer.call.is_some());
    let by_default = || if is_called { Fact::at(DEFAULT_BATCH, given.span) } else { Fact::Absent };
    step.batch_size.claim(Voice::Trainer, run.count(argument(&["per_device_train_batch_size"])).or_else(by_default));
    step.sequence_length.claim(Voice::Trainer, run.count(given.any(&LENGTHS)));
    step.accumulation.claim(Voice::Trainer, run.count(argument(&["gradient_accumulation_steps"])));
    step.optimizer.claim(Voice::Trainer, fact(run.trace, argument(&["optim"]), optimizer_name));
    for name in ["activation_checkpointing", "gradient_checkpointing"] {
        let flag = fact(run.trace, given.get(name), arguments::flag);
        if step.checkpointing.by(Voice::Trainer).value() != Some(&true) {
            step.checkpointing.claim(Voice::Trainer, flag);
        }
    }
    // A trainer never switches off what the script has switched on.
    let called = checkpointing(run);
    step.checkpointing.claim(if called.value() == Some(&true) { Voice::Engine } else { Voice::Script }, called);
    step.compute_dtype = mixed_precision(run, given);
}

/// The claims of the plan that runs the step on so many `devices`.
pub(super) fn of_plans(run: &Script, plans: &Plans, devices: u64, step: &mut Step, basis: &Basis) {
    step.checkpointing.claim(Voice::Engine, plans.fsdp.as_ref().and_then(|fsdp| fsdp.checkpointing.clone()));
    match plans.strategy() {
        Strategy::Zero(zero) => of_zero(run, zero, devices, step),
        Strategy::Fsdp(fsdp) if fsdp.is_on_xla() => of_xla(fsdp, devices, step, basis),
        Strategy::Fsdp(fsdp) => {
            let offloads = fsdp.settings.is_on("offload_params") || fsdp.settings.is_on("cpu_offload");
            (step.offload_parameters, step.offload_optimizer) = (offloads, offloads);
        }
        Strategy::Tensor(_) | Strategy::Copies => {}
    }
}

fn of_zero(run: &Script, zero: &Zero, devices: u64, step: &mut Step) {
    let offloads = |name: &str, legacy: &str| {
        let device = zero.get(&format!("zero_optimization.{name}.device"));
        device.is_some_and(|device| matches!(device.as_str(), Some("cpu" | "nvme")))
            || zero.get(&format!("zero_optimization.{legacy}")).and_then(|on| arguments::flag(&on)) == Some(true)
    };
    step.offload_optimizer = zero.stage > 0 && offloads("offload_optimizer", "cpu_offload");
    step.offload_parameters = zero.stage == 3 && offloads("offload_param", "cpu_offload_param");
    let size = |name: &str| zero.get(&format!("zero_optimization.{name}"));
    step.buckets = (zero.stage > 0).then(|| Buckets {
        reduce: size("reduce_bucket_size").map_or(Some(REDUCE_BUCKET), |size| arguments::whole(&size)),
        overlaps: size("overlap_comm").and_then(|on| arguments::flag(&on)) == Some(true),
        live: zero.stage3("max_live_parameters").and_then(|most| arguments::whole(&most)).unwrap_or(LIVE_PARAMETERS),
    });

    // A number that DeepSpeed refuses is a finding, and no claim.
    let own = |path| zero.get(path).filter(|value| value.is_opaque() || arguments::count(value).is_some());
    step.accumulation.claim(Voice::Engine, run.count(own("gradient_accumulation_steps").as_ref()));
    step.batch_size.claim(Voice::Engine, run.count(own("train_micro_batch_size_per_gpu").as_ref()));
    let steps = step.accumulation.fact().value().copied().unwrap_or(1);
    let shared_out = run.count(own("train_batch_size").as_ref()).map(|all| (all / steps / devices).max(1));
    step.batch_size.claim(Voice::Default, shared_out);
    let name = zero.get("optimizer.type").filter(|name| !is_auto(name));
    step.optimizer.claim(Voice::Engine, fact(run.trace, name.as_ref(), optimizer_name));
}

fn of_xla(fsdp: &Fsdp, devices: u64, step: &mut Step, basis: &Basis) {
    step.checkpointing.claim(Voice::Engine, fsdp.settings.flag("xla_fsdp_grad_ckpt").filter(|flag| flag.value));
    // One process drives all the devices, so `per_device_train_batch_size` is the batch of them all.
    if let Fact::Known(batch, origin @ Origin::Text(_)) = step.batch_size.fact()
        && fsdp.settings.is_on("xla_fsdp_v2")
    {
        basis.assume("batch of all devices", batch, origin);
        step.batch_size.claim(Voice::Engine, Fact::Known(batch.div_ceil(devices), origin));
    }
}

fn length(call: &Call) -> Option<&Value> {
    LENGTHS.iter().find_map(|name| call.keyword(name))
}

/// The longest that a tokenizer cuts to. A length that cannot be read counts only where none can.
fn tokenized_length(run: &Script) -> Fact<u64> {
    let calls = run.trace.calls.iter().filter(|call| !GENERATORS.contains(&call.name()));
    let lengths: Vec<_> = calls.filter_map(|call| Some((call, length(call)?))).collect();
    let known = lengths.iter().filter_map(|(_, value)| arguments::count(value)).filter(|n| n.value < NO_LIMIT);
    let unread = || lengths.iter().find(|(call, value)| value.is_opaque() && !call.at.uncalled);
    Fact::from(known.max_by_key(|n| n.value))
        .or_else(|| unread().map_or(Fact::Absent, |(_, value)| Fact::Unknown(unknown(run.trace, value))))
}

fn checkpointing(run: &Script) -> Fact<bool> {
    const CALLS: [&str; 4] = [
        "gradient_checkpointing_enable",
        "activation_checkpointing_enable",
        "apply_activation_checkpointing",
        "checkpoint_wrapper",
    ];
    let called = CALLS.into_iter().find_map(|name| run.last(name));
    let for_kbit = || {
        let call = run.last("prepare_model_for_kbit_training")?;
        let given = call.argument(1, "use_gradient_checkpointing").or(call.hidden.as_ref());
        Some((call, fact(run.trace, given, Value::truth).or_else(|| Fact::at(true, call.span))))
    };
    match called.map(|call| (call, Fact::at(true, call.span))).or_else(for_kbit) {
        Some((call, on)) => run.doubt_about(call).map_or(on, Fact::Unknown),
        None => Fact::Absent,
    }
}

/// Text, or a member of `OptimizerNames`.
fn optimizer_name(value: &Value) -> Option<String> {
    let member = || value.as_external()?.path.rsplit_once("OptimizerNames.").map(|(_, name)| name);
    Some(value.as_str().or_else(member)?.to_lowercase())
}

fn optimizer<'a>(run: &Script<'a>) -> Option<(&'a Call, &'static str)> {
    let name = |call: &Call| OPTIMIZERS.iter().find(|(class, _)| *class == call.name()).map(|(_, name)| *name);
    run.trace.calls.iter().rev().find_map(|call| Some((call, name(call)?)))
}

fn mixed_precision(run: &Script, given: &Arguments) -> Fact<DType> {
    let switches = [("bf16", DType::BFloat16), ("fp16", DType::Float16)].map(|(name, dtype)| (given.get(name), dtype));
    let on = switches.iter().find_map(|(value, dtype)| {
        value.filter(|value| arguments::flag(value) == Some(true)).map(|value| Fact::at(*dtype, value.span))
    });
    on.unwrap_or_default().or_else(|| match switches.map(|(value, _)| value.filter(|value| value.is_opaque())) {
        // `bf16=supported, fp16=not supported` is one or the other, and they are of one size.
        [Some(first), Some(_)] => Fact::at(DType::BFloat16, first.span),
        [Some(only), None] | [None, Some(only)] => Fact::Unknown(unknown(run.trace, only)),
        [None, None] => {
            let in_code = run.accelerator.as_ref().and_then(|given| given.get("mixed_precision"));
            let autocast = || run.last("autocast")?.keyword("dtype");
            let chosen = in_code.or(run.accelerate.get("mixed_precision")).or_else(autocast);
            let dtype = |value: &Value| super::loading::dtype_of(value).map(|found| found.value);
            fact(run.trace, chosen.filter(|value| value.is_opaque() || dtype(value).is_some()), dtype)
        }
    })
}
