//! # conflicting-setup
//!
//! Two settings for the same run contradict each other.
//!
//! A run is spread over a script, a launch line, and DeepSpeed's and accelerate's configs, and each is edited
//! separately. It is an error where a library compares them and stops: the trainer with DeepSpeed's config, or
//! `tp_size` with the number of processes. It is a warning where one silently wins. With
//! `TrainingArguments(bf16=True)`, the trainer refuses this:
//!
//! ```json
//! {"bf16": {"enabled": false}}
//! ```
//!
//! Set each value in one place only:
//!
//! ```json
//! {"bf16": {"enabled": "auto"}}
//! ```
//!
//! Batch sizes that disagree are reported as `batch-mismatch`.

use crate::basis::Aspects;
use crate::basis::Origin;
use crate::checks::torch::edit;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Edit, Finding, Fix, Safety, Severity};
use crate::python::Value;
use crate::run::torch::Harness;
use crate::run::torch::Processes;
use crate::run::torch::Workload;
use crate::run::torch::arguments::{self, Arguments};
use crate::run::torch::fsdp::Source;
use crate::run::torch::tensor::{Request, Route};
use crate::run::torch::zero::{Reader, Zero};
use crate::{versions, words};

pub(crate) const CODE: Code = Code("conflicting-setup");

/// What accelerate refuses in its file when DeepSpeed has a config of its own.
const IN_FILE_ONLY: [&str; 8] = [
    "zero_stage",
    "gradient_accumulation_steps",
    "gradient_clipping",
    "offload_optimizer_device",
    "offload_param_device",
    "offload_optimizer_nvme_path",
    "offload_param_nvme_path",
    "zero3_save_16bit_model",
];

/// `accelerate launch` is meant to override its own file; other launchers never read it.
pub(super) fn device_counts(work: &Workload) -> Option<Finding> {
    let launch =
        work.harness.launch.as_ref().filter(|launch| !launch.by_accelerate && work.processes.origin != Origin::Option);
    let started = launch?.processes.as_ref()?;
    let configured = work.harness.accelerate.count("num_processes").filter(|other| other.value != started.value)?;
    let message = format!(
        "the launch line starts {} processes, and accelerate's config says {}",
        started.value, configured.value
    );
    let finding = Finding::warning(CODE, message)
        .at(started.span)
        .see(configured.span, "accelerate's count")
        .help("only `accelerate launch` reads accelerate's config; shardlens uses the launch line's count");
    Some(finding)
}

pub(crate) fn mesh_size(request: &Request, devices: Processes, analysis: &Analysis, findings: &mut Findings) {
    let (others, count) = (request.degrees.product(), devices.count);
    let Some(size) = request.size_in_force(devices).filter(|_| devices.origin != Origin::Assumed) else { return };
    let needed = size.value.saturating_mul(others);
    if needed == count || request.has_spare(size.value, devices) {
        return;
    }
    let message = format!("the plan needs {}, and the launch starts {count}", words::count(needed, "device"));
    let refuses = needed > count || request.route == Route::Neuron || analysis.has(&versions::DISTRIBUTED_CONFIG);
    let mut finding = match refuses {
        true => Finding::error(CODE, message).raises(errors::WORLD_SIZE.with(&[&needed, &count])),
        false => Finding::warning(CODE, message),
    };
    let fix = |title: String, edit: Option<Edit>| edit.map(|edit| Fix::new(title, Safety::Unsafe, vec![edit]));
    finding = finding.propose(fix(
        format!("split the tensors over {} devices", count / others),
        edit::number(size.span, count / others, analysis.sources),
    ));
    if let Origin::Text(span) = devices.origin {
        finding = finding
            .see(span, "the launch")
            .propose(fix(format!("start {needed} processes"), edit::number(span, needed, analysis.sources)));
    }
    findings.report(finding.at(size.span).help("the parallel sizes must multiply to the number of processes"));
}

/// Several kinds of plan for one run. We check the first of tensor parallelism, ZeRO and FSDP.
pub(crate) fn strategies(work: &Workload, analysis: &Analysis, findings: &mut Findings) {
    let (harness, tp, zero, fsdp) =
        (&work.harness, work.plans.tensor.as_ref(), work.plans.zero.as_ref(), work.plans.fsdp.as_ref());
    let is_left_nothing = |request: &&Request| request.degrees.shards == 1 && request.degrees.others == 1;
    let by_accelerate =
        fsdp.filter(|fsdp| fsdp.version == 2 && fsdp.source == Source::Launch && harness.may_use_accelerate());
    let is_told = |request: &&Request| request.route == Route::Accelerate || harness.has_trainer;
    if let Some((request, fsdp)) = tp.filter(is_left_nothing).filter(is_told).zip(by_accelerate)
        && !analysis.in_doubt().meets(Aspects::PLACEMENT)
    {
        let finding = Finding::error(CODE, "tensor parallelism leaves FSDP no devices to shard over")
            .at(request.span)
            .see(fsdp.span, "FSDP")
            .raises(errors::NOTHING_TO_SHARD)
            .help("lower `tp_size` and raise `dp_shard_size` to 2 or more, or launch without FSDP");
        return findings.report(finding);
    }
    let is_two_dimensional = tp.is_some_and(|request| request.degrees.shards > 1);
    let plans = [
        tp.map(|request| ("tensor parallelism", request.span)),
        zero.map(|zero| ("DeepSpeed", zero.span)),
        fsdp.filter(|_| !is_two_dimensional).map(|fsdp| ("FSDP", fsdp.span)),
    ];
    let mut plans = plans.into_iter().flatten();
    let Some((first, first_span)) = plans.next() else { return };
    for (other, span) in plans {
        let message = format!("the run is set up for both {first} and {other}; shardlens checks only the first");
        findings.report(Finding::warning(CODE, message).at(span).see(first_span, first));
        analysis.doubt(Aspects::PLACEMENT, format!("the plan for {other}"), span);
    }
    let is_named_by_trainer = harness.trainer_value("deepspeed").is_some() || harness.trainer_value("fsdp").is_some();
    let kind = harness
        .accelerate
        .get("distributed_type")
        .filter(|kind| matches!(kind.as_str(), Some("NO" | "MULTI_GPU")) || kind.as_int() == Some(0));
    if let Some(kind) = kind.filter(|_| zero.is_some_and(|zero| zero.reader == Reader::Other) && !is_named_by_trainer) {
        let message = "accelerate's `distributed_type` is not `DEEPSPEED`, so it will not use the DeepSpeed config";
        findings.report(Finding::warning(CODE, message).at(kind.span).see(first_span, "the config"));
    }
}

pub(crate) fn stages(in_file: &Value, of_accelerate: &Value) -> Finding {
    let message = format!(
        "the DeepSpeed config has stage {}, and accelerate's has stage {}",
        in_file.repr(),
        of_accelerate.repr()
    );
    Finding::warning(CODE, message).at(of_accelerate.span).see(in_file.span, "the stage that is checked")
}

/// What `accelerate launch` refuses beside a DeepSpeed config that it does not write itself.
pub(super) fn with_accelerate(zero: &Zero, harness: &Harness, findings: &mut Findings) {
    let has_own = harness.accelerate.get("deepspeed_config_file").is_some();
    if !harness.accelerate_starts_deepspeed()
        || !(zero.reader == Reader::Trainer || (has_own && zero.reader == Reader::Other))
    {
        return;
    }
    // Only the file's fields count, and its `mixed_precision` only when no flag overrides it.
    let file = harness.accelerate_file.as_ref().map(Arguments::of_mapping).unwrap_or_default();
    let section = file.get("deepspeed_config");
    let nested = IN_FILE_ONLY.iter().filter_map(|name| Some((*name, section?.get(name)?)));
    let is_overridden =
        harness.launch.as_ref().is_some_and(|l| l.flags.get("mixed_precision").or(l.flags.hidden.as_ref()).is_some());
    let precision = file.get("mixed_precision").filter(|_| !is_overridden);
    let fields: Vec<_> = nested.chain(precision.map(|value| ("mixed_precision", value.clone()))).collect();
    if let Some((_, first)) = fields.first() {
        let names = words::list(fields.iter().map(|(name, _)| words::code(name)), "and");
        let config = if has_own { "a `deepspeed_config_file`" } else { "the trainer's `deepspeed` config" };
        let finding = Finding::error(CODE, format!("accelerate refuses {names} together with {config}"))
            .at(first.span)
            .raises(errors::BESIDE_CONFIG_FILE)
            .help("set them in the DeepSpeed config instead");
        return findings.report(finding);
    }
    // A trainer's own precision overrides accelerate's.
    let Some(chosen) = harness.accelerate.get("mixed_precision").filter(|_| harness.trainer.is_none()) else { return };
    let is_set_in_code = harness.accelerator.as_ref().is_some_and(|given| given.get("mixed_precision").is_some());
    let Some((_, other)) =
        [("bf16", "fp16"), ("fp16", "bf16")].into_iter().find(|(own, _)| chosen.as_str() == Some(own))
    else {
        return;
    };
    if let Some(on) =
        zero.get(&format!("{other}.enabled")).filter(|on| arguments::flag(on) == Some(true) && !is_set_in_code)
    {
        let message =
            format!("accelerate's `mixed_precision` is {}, and the DeepSpeed config enables `{other}`", chosen.repr());
        let finding = Finding::error(CODE, message).at(chosen.span).see(on.span, "the config");
        findings.report(finding.raises(errors::TWO_PRECISIONS));
    }
}

/// How grave it is that a DeepSpeed setting differs from the trainer's: an error once we see the trainer get it.
pub(super) fn severity(zero: &Zero, harness: &Harness) -> Severity {
    // A script with the trainer's flags may have a loop of its own, for which accelerate lets DeepSpeed's values win.
    let has_trainer = harness.trainer.as_ref().is_some_and(|trainer| trainer.call.is_some()) || harness.has_trainer;
    if zero.reader == Reader::Trainer || (zero.through_accelerate && has_trainer) {
        Severity::Error
    } else {
        Severity::Warning
    }
}

/// Replaces a number or a switch in DeepSpeed's config with `"auto"`.
pub(super) fn make_auto(
    zero: &Zero,
    name: &str,
    value: &Value,
    other: Option<&Value>,
    analysis: &Analysis,
) -> Option<Fix> {
    let written = analysis.text(value.span);
    let is_literal =
        written.replace('_', "").parse::<f64>().is_ok() || ["true", "false"].contains(&&*written.to_lowercase());
    let is_own = zero.config.span.contains(value.span) && other.is_none_or(|other| other.span != value.span);
    let auto = words::python_string("auto", edit::quote_in(analysis.text(zero.config.span)));
    (is_literal && is_own)
        .then(|| Fix::replace(format!("let the trainer fill in `{name}`"), Safety::Unsafe, value.span, auto))
}
