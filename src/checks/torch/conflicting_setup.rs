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

use crate::finding::{Code, Edit, Finding, Fix, Safety, Severity};
use crate::plan::torch::arguments::{self, Arguments};
use crate::plan::torch::devices::Devices;
use crate::plan::torch::edit;
use crate::plan::torch::fsdp::Fsdp;
use crate::plan::torch::run::Run;
use crate::plan::torch::tp::{Request, Route};
use crate::plan::torch::zero::{Reader, Zero};
use crate::python::Value;
use crate::setup::{Found, Origin, Setup};
use crate::{versions, words};

pub(crate) const CODE: Code = Code("conflicting-setup");
pub(super) const MISMATCH: &str =
    "ValueError: Please correct the following DeepSpeed config values that mismatch TrainingArguments values";

/// DeepSpeed's settings that must equal a trainer argument, with that argument's default. A switch is 0 or 1.
const SHARED: [(&str, &str, f64); 7] = [
    ("bf16.enabled", "bf16", 0.0),
    ("fp16.enabled", "fp16", 0.0),
    ("gradient_clipping", "max_grad_norm", 1.0),
    ("optimizer.params.lr", "learning_rate", 5e-5),
    ("optimizer.params.eps", "adam_epsilon", 1e-8),
    ("optimizer.params.weight_decay", "weight_decay", 0.0),
    ("scheduler.params.warmup_max_lr", "learning_rate", 5e-5),
];
/// What accelerate refuses beside a `deepspeed_config_file`.
const IN_FILE_ONLY: [&str; 6] = [
    "zero_stage",
    "gradient_accumulation_steps",
    "gradient_clipping",
    "offload_optimizer_device",
    "offload_param_device",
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

pub(crate) fn ignored_accelerate_fields(accelerate: &Arguments, setup: &mut Setup) {
    let section = accelerate.get("deepspeed_config").map(Arguments::of_mapping).unwrap_or_default();
    let nested = IN_FILE_ONLY.iter().filter_map(|name| Some((*name, section.get(name)?)));
    let fields: Vec<_> =
        nested.chain(accelerate.get("mixed_precision").map(|value| ("mixed_precision", value))).collect();
    if let Some((_, first)) = fields.first() {
        let names = words::list(fields.iter().map(|(name, _)| words::code(name)), "and");
        let finding = Finding::error(CODE, format!("accelerate refuses {names} beside a `deepspeed_config_file`"))
            .at(first.span)
            .raises("ValueError: When using `deepspeed_config_file`, the following accelerate config variables …")
            .help("set them in the DeepSpeed config instead");
        setup.report(finding);
    }
}

/// How grave it is that a DeepSpeed setting differs from the trainer's: an error once we see the trainer get it.
pub(super) fn severity(zero: &Zero, run: &Run) -> Severity {
    let through_accelerate = run.accelerate.get("deepspeed_config_file").is_some();
    if zero.reader == Reader::Trainer || through_accelerate { Severity::Error } else { Severity::Warning }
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

pub(super) fn with_trainer(zero: &Zero, run: &Run, setup: &mut Setup) {
    let Some(trainer) = run.trainer.as_ref().filter(|_| zero.reader != Reader::DeepSpeed) else { return };
    let number = |value: &Value| value.as_f64().or_else(|| arguments::flag(value).map(f64::from));
    for (path, name, default) in SHARED {
        let Some((setting, ours)) = zero.get(path).and_then(|setting| setting.as_f64().map(|n| (setting, n))) else {
            continue;
        };
        let given = trainer.given.get(name);
        let is_decided = trainer.has_defaults
            && zero.reader == Reader::Trainer
            && trainer.given.get(&format!("{name}_full_eval")).is_none();
        let theirs = given.map_or(is_decided.then_some(default), number);
        if theirs.is_none_or(|theirs| theirs == ours) {
            continue;
        }
        let default = if path.ends_with("enabled") { "False".to_owned() } else { format!("{default:?}") };
        let theirs = given.map_or(format!("{default} by default"), Value::repr);
        let message = format!("DeepSpeed's `{path}` is {}, and the trainer's `{name}` is {theirs}", setting.repr());
        let finding = Finding::new(severity(zero, run), CODE, message)
            .at(setting.span)
            .see(given.map_or(trainer.given.span, |value| value.span), "the trainer's value")
            .raises(MISMATCH)
            .help(format!("write \"auto\" in the DeepSpeed config, and set `{name}` in the trainer's arguments"));
        setup.report(finding.propose(make_auto(zero, path, &setting, given, setup)));
    }
}
