//! # conflicting-setup
//!
//! Two parts of the set-up say different things about the same run.
//!
//! A run is spread over a script, a launch line, and DeepSpeed's and accelerate's configs, and each
//! is edited alone. It is an error where a library compares them and stops: the trainer with
//! DeepSpeed's config, or `tp_size` with the number of processes. It is a warning where one silently
//! wins. With `TrainingArguments(bf16=True)`, the trainer refuses this:
//!
//! ```json
//! {"bf16": {"enabled": false}}
//! ```
//!
//! Say each thing once:
//!
//! ```json
//! {"bf16": {"enabled": "auto"}}
//! ```
//!
//! Batch sizes that disagree are reported as `batch-mismatch`.

use crate::basis::{Found, Origin};
use crate::finding::{Code, Edit, Finding, Fix, Safety, Severity};
use crate::python::Value;
use crate::read::torch::arguments::{self, Arguments};
use crate::read::torch::devices::Devices;
use crate::read::torch::edit;
use crate::read::torch::fsdp::Fsdp;
use crate::read::torch::run::Run;
use crate::read::torch::tp::{Request, Route};
use crate::read::torch::zero::{Reader, Zero};
use crate::setup::Setup;
use crate::{versions, words};

pub(crate) const CODE: Code = Code("conflicting-setup");
pub(super) const MISMATCH: &str =
    "ValueError: Please correct the following DeepSpeed config values that mismatch TrainingArguments values";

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

pub(crate) fn device_counts(started: &Found<u64>, configured: &Found<u64>) -> Finding {
    let message = format!(
        "the launch line starts {} processes, and accelerate's config says {}",
        started.value, configured.value
    );
    Finding::warning(CODE, message)
        .at(started.span)
        .see(configured.span, "accelerate's count")
        .help("only `accelerate launch` reads accelerate's config; the launch line's count is the one checked")
}

pub(crate) fn mesh_size(request: &Request, size: &Found<u64>, devices: Devices, setup: &mut Setup) {
    let (others, count) = (request.degrees.product(), devices.count);
    let needed = size.value.saturating_mul(others);
    let message = format!("the plan needs {}, and the launch starts {count}", words::count(needed, "device"));
    let refuses = needed > count || request.route == Route::Neuron || setup.has(&versions::DISTRIBUTED_CONFIG);
    let mut finding = match refuses {
        true => Finding::error(CODE, message)
            .raises(format!("RuntimeError: The parallel mesh requires {needed} processes, but world_size is {count}.")),
        false => Finding::warning(CODE, message),
    };
    let fix = |title: String, edit: Option<Edit>| edit.map(|edit| Fix::new(title, Safety::Unsafe, vec![edit]));
    finding = finding.propose(fix(
        format!("split the tensors over {} devices", count / others),
        edit::number(size.span, count / others, setup.sources),
    ));
    if let Origin::Text(span) = devices.origin {
        finding = finding
            .see(span, "the launch")
            .propose(fix(format!("start {needed} processes"), edit::number(span, needed, setup.sources)));
    }
    setup.report(finding.at(size.span).help("the parallel sizes must multiply to the number of processes"));
}

/// Several kinds of plan for one run. We check the first of tensor parallelism, ZeRO and FSDP.
pub(crate) fn strategies(run: &Run, tp: Option<&Request>, zero: Option<&Zero>, fsdp: Option<&Fsdp>, setup: &mut Setup) {
    let is_two_dimensional = tp.is_some_and(|request| request.degrees.shards > 1);
    let plans = [
        tp.map(|request| ("tensor parallelism", request.span)),
        zero.map(|zero| ("DeepSpeed", zero.span)),
        fsdp.filter(|_| !is_two_dimensional).map(|fsdp| ("FSDP", fsdp.span)),
    ];
    let mut plans = plans.into_iter().flatten();
    let Some((first, first_span)) = plans.next() else { return };
    for (other, span) in plans {
        let message = format!("the set-up asks for both {first} and {other}; only the first is checked");
        setup.report(Finding::warning(CODE, message).at(span).see(first_span, first));
        setup.skip(format!("the plan for {other}"), Some(span));
    }
    let is_named_by_trainer = run.trainer_value("deepspeed").is_some() || run.trainer_value("fsdp").is_some();
    let kind = run
        .accelerate
        .get("distributed_type")
        .filter(|kind| matches!(kind.as_str(), Some("NO" | "MULTI_GPU")) || kind.as_int() == Some(0));
    if let Some(kind) = kind.filter(|_| zero.is_some_and(|zero| zero.reader == Reader::Other) && !is_named_by_trainer) {
        let message = "accelerate's `distributed_type` is not `DEEPSPEED`, so it will not use the DeepSpeed config";
        setup.report(Finding::warning(CODE, message).at(kind.span).see(first_span, "the config"));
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
pub(super) fn with_accelerate(zero: &Zero, run: &Run, setup: &mut Setup) {
    let has_own = run.accelerate.get("deepspeed_config_file").is_some();
    if !run.accelerate_starts_deepspeed()
        || !(zero.reader == Reader::Trainer || (has_own && zero.reader == Reader::Other))
    {
        return;
    }
    // Only the file's fields count, and its `mixed_precision` only when no flag overrides it.
    let file = run.accelerate_file().map(Arguments::of_mapping).unwrap_or_default();
    let section = file.get("deepspeed_config");
    let nested = IN_FILE_ONLY.iter().filter_map(|name| Some((*name, section?.get(name)?)));
    let is_overridden =
        run.launch().is_some_and(|l| l.flags.get("mixed_precision").or(l.flags.hidden.as_ref()).is_some());
    let precision = file.get("mixed_precision").filter(|_| !is_overridden);
    let fields: Vec<_> = nested.chain(precision.map(|value| ("mixed_precision", value.clone()))).collect();
    if let Some((_, first)) = fields.first() {
        let names = words::list(fields.iter().map(|(name, _)| words::code(name)), "and");
        let config = if has_own { "a `deepspeed_config_file`" } else { "the trainer's `deepspeed` config" };
        let finding = Finding::error(CODE, format!("accelerate refuses {names} beside {config}"))
            .at(first.span)
            .raises("ValueError: When using `deepspeed_config_file`, the following accelerate config variables …")
            .help("set them in the DeepSpeed config instead");
        return setup.report(finding);
    }
    // A trainer's own precision overrides accelerate's.
    let Some(chosen) = run.accelerate.get("mixed_precision").filter(|_| run.trainer.is_none()) else { return };
    let is_set_in_code = run.last("Accelerator").is_some_and(|call| call.keyword("mixed_precision").is_some());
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
        setup.report(finding.raises("ValueError: `--mixed_precision` arg cannot be set to …"));
    }
}

/// How grave it is that a DeepSpeed setting differs from the trainer's: an error once we see the trainer get it.
pub(super) fn severity(zero: &Zero, run: &Run) -> Severity {
    // A script with the trainer's flags may have a loop of its own, for which accelerate lets DeepSpeed's values win.
    let has_trainer = run.trainer.as_ref().is_some_and(|trainer| trainer.call.is_some())
        || run.trace.calls.iter().any(|call| call.name().ends_with("Trainer"));
    if zero.reader == Reader::Trainer || (zero.through_accelerate && has_trainer) {
        Severity::Error
    } else {
        Severity::Warning
    }
}

/// Replaces a number or a switch in DeepSpeed's config with `"auto"`.
pub(super) fn make_auto(zero: &Zero, name: &str, value: &Value, other: Option<&Value>, setup: &Setup) -> Option<Fix> {
    let written = setup.text(value.span);
    let is_literal =
        written.replace('_', "").parse::<f64>().is_ok() || ["true", "false"].contains(&&*written.to_lowercase());
    let is_own = zero.config.span.contains(value.span) && other.is_none_or(|other| other.span != value.span);
    let auto = words::python_string("auto", edit::quote_in(setup.text(zero.config.span)));
    (is_literal && is_own)
        .then(|| Fix::replace(format!("let the trainer fill in `{name}`"), Safety::Unsafe, value.span, auto))
}
