//! The sections of a DeepSpeed config other than the keys of `zero_optimization`, and settings that exclude each other.

use super::{CODE, is_in, misspelt};
use crate::finding::Finding;
use crate::python::{Kind, Value};
use crate::run::torch::arguments;

use crate::checks::{Analysis, Findings, errors};
use crate::run::torch::zero::{Reader, Zero, is_auto};
use crate::versions::Library;
use crate::words;

/// Sections in which the newest release takes only these keys.
const CLOSED: [(&str, &str); 3] = [
    ("bf16", "enabled immediate_grad_update check_grad_overflow bf16_master_weights_and_grads bf16_optimizer_states"),
    (
        "fp16",
        "enabled auto_cast loss_scale initial_scale_power loss_scale_window hysteresis consecutive_hysteresis \
         min_loss_scale fp16_master_weights_and_grads",
    ),
    ("zero_optimization.leaf_module", "classes names name_suffixes"),
];
/// Settings that take one of a few names, in any case, in the newest release. The optimizers include torch's.
const CHOICES: [(&str, &str); 3] = [
    ("communication_data_type", "fp16 bf16 fp32"),
    ("gradient_allreduce_op", "mean sum"),
    (
        "optimizer.type",
        "adam adamw adagrad lamb lion muon muadam muadamw musgd adadelta adafactor adamax asgd lbfgs nadam radam \
         rmsprop rprop sgd sparseadam",
    ),
];
/// Keys of `zero_optimization`, each with the one that has replaced it.
const REPLACED: [(&str, &str); 3] = [
    ("cpu_offload", "offload_optimizer"),
    ("cpu_offload_param", "offload_param"),
    ("stage3_gather_fp16_weights_on_model_save", "stage3_gather_16bit_weights_on_model_save"),
];

pub(in crate::checks::torch) fn check(zero: &Zero, analysis: &Analysis, findings: &mut Findings) {
    shapes(zero, findings);
    for (old, new) in REPLACED {
        let written = |name| zero.get("zero_optimization")?.get(name).filter(|v| !is_auto(v) && !v.is_opaque());
        if let Some(value) = written(new).and(written(old)) {
            let finding =
                Finding::error(CODE, format!("`{old}` cannot be set together with `{new}`, which replaces it"));
            findings.report(finding.at(value.span).raises(errors::OLD_AND_NEW_KEY));
        }
    }
    if zero.reader == Reader::DeepSpeed {
        for_engine(zero, analysis, findings);
    }
    let strict = strict(zero, analysis);
    if !strict.is_empty() && analysis.version(Library::DeepSpeed) == Library::DeepSpeed.newest() {
        findings.extend(strict);
    }
}

/// Sections that are no mapping, or are missing.
fn shapes(zero: &Zero, findings: &mut Findings) {
    for name in ["zero_optimization", "fp16", "bf16"] {
        let Some(section) = zero.get(name).filter(|section| section.entries().is_none() && !section.is_opaque()) else {
            continue;
        };
        // DeepSpeed alone still reads the old switch.
        if name != "zero_optimization" || zero.meets_trainer() || !matches!(section.kind, Kind::Bool(_)) {
            let example = if name == "zero_optimization" { "\"stage\": 1" } else { "\"enabled\": true" };
            let message =
                format!("`{name}` must be a mapping such as {{{example}}}, not {}", words::code(section.repr()));
            findings.report(Finding::error(CODE, message).at(section.span));
        }
    }
    let is_missing =
        zero.config.get("zero_optimization").is_none() && arguments::hidden_entries(&zero.config).is_none();
    if is_missing && zero.meets_trainer() {
        let finding =
            Finding::error(CODE, "accelerate needs a `zero_optimization` section, even for stage 0").at(zero.span);
        findings.report(finding.raises(errors::NO_ZERO_SECTION));
    }
}

/// What only the trainer and accelerate would have mended.
fn for_engine(zero: &Zero, analysis: &Analysis, findings: &mut Findings) {
    let Some(engine) = &zero.engine else { return };
    let own = engine.optimizer.as_ref();
    let trains = own.is_some() || zero.get("optimizer").is_some();
    let used = [("gradient_clipping", trains), ("optimizer.params.lr", own.is_none() && !engine.is_open)];
    for (path, _) in used.into_iter().filter(|(_, is_used)| *is_used) {
        findings.extend(zero.get(path).filter(is_auto).map(|value| super::unfilled(path, &value)));
    }
    let is_forced = zero.get("zero_force_ds_cpu_optimizer").is_none_or(|on| on.truth() == Some(true));
    if let Some(own) = own.filter(|own| own.value && is_forced && analysis.run.step.offload_optimizer) {
        let finding = Finding::new(
            engine.site.severity(),
            CODE,
            "with `offload_optimizer`, DeepSpeed refuses torch's own optimizers",
        )
        .at(own.span)
        .raises(errors::OFFLOADED_OPTIMIZER)
        .help("use `DeepSpeedCPUAdam`, or set `zero_force_ds_cpu_optimizer` to false");
        findings.report(finding);
    }
}

/// What the newest release refuses, and others may take.
fn strict(zero: &Zero, analysis: &Analysis) -> Vec<Finding> {
    let mut findings = Vec::new();
    let choices = |known: &'static str| known.split(' ').collect::<Vec<_>>();
    for (path, known) in CLOSED {
        for (key, value) in zero.get(path).and_then(|section| section.entries()).unwrap_or_default() {
            let Some(name) = key.as_str().filter(|name| !is_in(known, name) && !is_auto(&value)) else { continue };
            let message = format!("`{path}` has no setting {}", words::code(name));
            findings.push(misspelt(message, &key, &choices(known), analysis).raises(errors::INVALID_SECTION));
        }
    }
    for (path, known) in CHOICES {
        // An optimizer that the script passes takes the place of the config's.
        let Some(value) = zero.get(path).filter(|_| path != "optimizer.type" || zero.meets_trainer()) else { continue };
        if let Some(name) = value.as_str().filter(|name| !is_in(known, &name.to_lowercase())) {
            findings.push(misspelt(
                format!("`{path}` cannot be {}", words::code(name)),
                &value,
                &choices(known),
                analysis,
            ));
        }
    }
    let is = |path, wanted: bool| zero.get(path).filter(|value| arguments::flag(value) == Some(wanted));
    let sums =
        zero.get("gradient_allreduce_op").filter(|op| op.as_str().is_some_and(|op| op.eq_ignore_ascii_case("sum")));
    let masters = is("fp16.fp16_master_weights_and_grads", true).or(is("bf16.bf16_master_weights_and_grads", true));
    let by_stage: [(Option<Value>, _, _); 4] = [
        (is("zero_optimization.compute_grad_norm", false), 1..=2, "turning `compute_grad_norm` off"),
        (sums, 0..=2, "summing gradients"),
        (masters, 1..=3, "keeping master weights in 16 bits"),
        (zero.get("zero_optimization.reflow").filter(|section| section.entries().is_some()), 3..=3, "`reflow`"),
    ];
    for (value, _, what) in by_stage.into_iter().filter(|(_, stages, _)| !stages.contains(&zero.stage)) {
        let message = format!("stage {} does not allow {what}", zero.stage);
        findings.extend(value.map(|value| Finding::error(CODE, message).at(value.span)));
    }
    findings
}
