//! What a PyTorch script asks of attention, the loss, padding and storage, as far as memory depends on it.

use super::catalog::is_call;
use super::script::Script;
use crate::python::{Call, Value};
use crate::read::facts::fact;
use crate::run::torch::arguments;
use crate::run::{Driver, Fact, Loss, Step};

pub(super) fn read(run: &Script, step: &mut Step) {
    step.driver = match &run.trainer {
        Some(trainer) if trainer.call.is_none() => Driver::Flags,
        Some(_) => Driver::Trainer,
        None if run.has_trainer => Driver::Trainer,
        None => Driver::Script,
    };
    let (loaded, kernels) = (&run.loading.keywords, &mut step.kernels);
    let flags = run.launch().map(|launch| &launch.script);
    let attention = flags.and_then(|flags| flags.get("attn_implementation")).or(loaded.get("attn_implementation"));
    kernels.eager_attention = fact(run.trace, attention, |name| Some(name.as_str()? == "eager"));

    match liger(run) {
        Fact::Known(true, _) => kernels.loss = Loss::Liger,
        Fact::Unknown(_) => kernels.may_save_more = true,
        _ => {}
    }
    // A script that is out of sight has defaults of its own.
    let is_unseen = run.launch().is_some() && run.loading.loader.is_none() && !run.has_trainer;
    let may_be_on = |name| run.trainer_value(name).is_some_and(|on| arguments::flag(on) != Some(false));
    kernels.may_save_more |= is_unseen || may_be_on("activation_offloading") || may_be_on("auto_find_batch_size");

    let config = loaded.get("quantization_config").and_then(|config| run.trace.call_of(config));
    let double = config.map_or(loaded.get("bnb_4bit_use_double_quant"), |it| it.keyword("bnb_4bit_use_double_quant"));
    kernels.double_quantization = double.and_then(arguments::flag) == Some(true);
    let is_spread = |map: &Value| matches!(map.as_str(), Some("auto" | "balanced" | "balanced_low_0" | "sequential"));
    kernels.is_dispatched = loaded.get("device_map").is_some_and(is_spread) && run.launch().is_none();
    step.padded_to = step.padded_to.or_else(|| padded_to(run));
}

/// Whether Liger's fused loss takes the place of the model's own.
fn liger(run: &Script) -> Fact<bool> {
    let patches = |call: &&Call| {
        run.trace.is_from(&call.callee, &["liger_kernel"])
            && (call.owner() == "AutoLigerKernelForCausalLM"
                || call.name().trim_start_matches('_').starts_with("apply_liger_kernel"))
    };
    let flag = |value: Option<&Value>| fact(run.trace, value, arguments::flag);
    if let Some(call) = run.trace.calls.iter().find(patches) {
        let on = flag(call.keyword("fused_linear_cross_entropy")).or_else(|| Fact::at(true, call.span));
        return run.doubt_about(call).map_or(on, Fact::Unknown);
    }
    let on = flag(run.trainer_value("use_liger_kernel").or(run.trainer_value("use_liger")));
    let fused = run.trainer_value("liger_kernel_config").and_then(|config| config.get("fused_linear_cross_entropy"));
    if on.value() == Some(&true) { flag(fused.as_ref()).or_else(|| on) } else { on }
}

/// The length that every batch has. Of several, only the shortest is sure to be that of the training text.
fn padded_to(run: &Script) -> Option<u64> {
    let pads = |call: &&Call| call.keyword("padding").and_then(Value::as_str) == Some("max_length");
    let packs = |call: &&Call| is_call(run.trace, call, "trl", "ConstantLengthDataset");
    let padded = run.trace.calls.iter().filter(pads).map(|call| call.keyword("max_length"));
    let packed = run.trace.calls.iter().filter(packs).map(|call| call.keyword("seq_length"));
    padded.chain(packed).map(|length| Some(arguments::count(length?)?.value)).min().flatten()
}
