//! Finds the DeepSpeed config, wherever the run keeps it.

use super::{Reader, Zero, is_auto, lookup};
use crate::basis::Origin;
use crate::checks::needs_input;
use crate::checks::torch::{conflicting_setup, invalid_config};
use crate::finding::{Code, Finding};
use crate::python::{Kind, Value};
use crate::read::torch::arguments::{self, Arguments, dict};
use crate::read::torch::changes;
use crate::read::torch::data::Data;
use crate::read::torch::run::Run;
use crate::setup::Setup;
use crate::words;

const REMEDY: &str = "give the DeepSpeed config as another file, or write it into the script as a dict";

impl Zero {
    pub(in crate::read::torch) fn find(run: &Run, setup: &mut Setup) -> Option<Self> {
        let standing = run.mappings(Data::DeepSpeed);
        let named = reference(run);
        let reader = named.as_ref().map_or(Reader::Other, |(_, reader)| *reader);
        let is_accelerates = match &named {
            Some((given, _)) => run.accelerate.get("deepspeed_config_file").is_some_and(|path| path.span == given.span),
            None => standing.is_empty() && run.last("DeepSpeedPlugin").is_none(),
        };
        let through_accelerate = is_accelerates && run.accelerate_starts_deepspeed();
        let config = match named {
            Some((config, _)) if config.entries().is_some() => config,
            Some((path, _)) => resolve(&path, &standing, run, setup)?,
            None => standing.first().cloned().or_else(|| written_for_user(run))?,
        };
        for other in standing.iter().filter(|other| other.span != config.span) {
            setup.skip("a second DeepSpeed config", Some(other.span.start()));
        }
        let of_accelerate = run.accelerate.get("zero_stage");
        // `"zero_optimization": true` is the old way to ask for stage 1.
        let switch = lookup(&config, "zero_optimization").filter(|section| matches!(section.kind, Kind::Bool(_)));
        let written = config.get("zero_optimization").and_then(|section| section.get("stage")).or(switch);
        let stage = match written.clone().filter(|stage| !is_auto(stage)).or(of_accelerate.cloned()).or(written) {
            None => return Some(Self { span: config.span.start(), config, stage: 0, reader, through_accelerate }),
            Some(stage) if stage.is_opaque() || is_auto(&stage) => {
                setup.report(needs_input::unknown("the ZeRO stage", &stage, run.trace, "write the stage as a number"));
                return None;
            }
            Some(stage) => stage,
        };
        let Some(number) = arguments::whole(&stage).filter(|number| *number <= 3) else {
            setup.report(invalid_config::stage(&stage));
            return None;
        };
        if let Some(other) = of_accelerate.filter(|other| arguments::whole(other).is_some_and(|n| n != number)) {
            setup.report(conflicting_setup::stages(&stage, other));
        }
        Some(Self { config, stage: number as u8, reader, through_accelerate, span: stage.span })
    }
}

/// What the run hands over as its config: a dict, a path, or something unknown.
fn reference(run: &Run) -> Option<(Value, Reader)> {
    let passed = |name, keywords: &[&str]| {
        run.trace.named(name).rev().find_map(|(_, call)| Arguments::of_call(call).any(keywords).cloned())
    };
    let script = run.launch().map(|launch| &launch.script);
    let to_trainer =
        run.trainer_value("deepspeed").filter(|value| value.as_int().is_none() && value.truth() != Some(false));
    // A script's own `--deepspeed` may be a switch, or feed something other than a trainer.
    let to_script =
        script.and_then(|flags| flags.any(&["deepspeed_config", "deepspeed"])).filter(|v| v.as_int().is_none());
    let initialize = run.trace.named("initialize").rfind(|(_, call)| call.owner() == "deepspeed");
    let to_engine =
        initialize.and_then(|(_, call)| Arguments::of_call(call).any(&["config", "config_params"]).cloned());
    let to_other = || {
        passed("Init", &["config_dict_or_path", "config"])
            .or_else(|| passed("DeepSpeedPlugin", &["hf_ds_config"]))
            .or_else(|| passed("DeepSpeedStrategy", &["config"]))
            .or_else(|| run.last("HfDeepSpeedConfig")?.argument(0, "config_file_or_dict").cloned())
            .or_else(|| run.accelerate.get("deepspeed_config_file").cloned())
            .or_else(|| to_script.cloned())
    };
    let with = |reader| move |config| (config, reader);
    (to_engine.map(with(Reader::DeepSpeed)))
        .or_else(|| to_trainer.cloned().map(with(Reader::Trainer)))
        .or_else(|| to_other().map(with(Reader::Other)))
}

/// The config that a path stands for: the file of that name, else any that was given or that the script writes.
fn resolve(path: &Value, standing: &[Value], run: &Run, setup: &mut Setup) -> Option<Value> {
    let file_name = |path: &'_ str| path.rsplit(['/', '\\']).next().map(str::to_owned);
    let name_of = |path: &Value| changes::path_of(run, path).and_then(file_name);
    let dumps = || run.trace.named("dump").map(|(_, call)| call);
    // The script may read one file, change it, and write the one that it names.
    let rewritten = dumps().rfind(|dump| dump.arguments.get(1).is_some_and(|file| name_of(file) == name_of(path)));
    let is_loaded = |config: &&Value| {
        run.trace.call_of(config).is_some_and(|call| call.name().contains("load") || call.name().contains("copy"))
    };
    let path = rewritten.and_then(|dump| dump.arguments.first()).filter(is_loaded).unwrap_or(path);
    let source = |config: &Value| config.span.source(run.sources).map_or("", |source| &source.name);
    let is_named = |config: &&Value| file_name(source(config)) == name_of(path);
    let dumped =
        || dumps().filter_map(|call| call.arguments.first()).rfind(|config| Data::of(config) == Some(Data::DeepSpeed));
    let found = standing.iter().find(is_named).or_else(dumped).or_else(|| {
        let other = standing.first()?;
        let wanted = name_of(path).unwrap_or_else(|| "the one that the script is given".to_owned());
        setup.assume(
            "DeepSpeed config",
            format!("the one in {}, for {wanted}", source(other)),
            Origin::Text(path.span),
        );
        Some(other)
    });
    if found.is_none() {
        setup.report(match path.as_str() {
            Some(name) => {
                Finding::error(Code::NEEDS_INPUT, format!("the DeepSpeed config {} was not given", words::code(name)))
                    .at(path.span)
                    .help(REMEDY)
            }
            None => needs_input::unknown("the DeepSpeed config", path, run.trace, REMEDY),
        });
    }
    found.map(|file| changes::items(run, path, file))
}

/// The config that accelerate or Lightning writes from a few settings of their own.
fn written_for_user(run: &Run) -> Option<Value> {
    let kind = run.accelerate.get("distributed_type");
    let is_chosen = kind.map_or(run.accelerate.get("zero_stage").is_some(), |kind| {
        kind.as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("DEEPSPEED"))
    });
    let plugin = run.last("DeepSpeedPlugin").or_else(|| run.last("DeepSpeedStrategy")).map(Arguments::of_call);
    let settings = plugin.or_else(|| is_chosen.then(|| run.accelerate.clone())).or_else(|| lightning_strategy(run))?;
    let span = settings.span;
    let auto = || Some(Value::str("auto", span));
    let offload = |device: &str, switch: &str| {
        let device = settings.get(device).cloned().or_else(|| settings.is_on(switch).then(|| Value::str("cpu", span)));
        Some(dict([("device", device)], span))
    };
    let zero = [
        ("stage", Some(settings.any(&["zero_stage", "stage"]).cloned().unwrap_or_else(|| Value::int(2, span.start())))),
        ("offload_optimizer", offload("offload_optimizer_device", "offload_optimizer")),
        ("offload_param", offload("offload_param_device", "offload_parameters")),
        ("stage3_gather_16bit_weights_on_model_save", settings.get("zero3_save_16bit_model").cloned()),
    ];
    let config = [
        ("train_batch_size", auto()),
        ("train_micro_batch_size_per_gpu", auto()),
        ("gradient_accumulation_steps", settings.get("gradient_accumulation_steps").cloned().or_else(auto)),
        ("gradient_clipping", settings.get("gradient_clipping").cloned()),
        ("zero_optimization", Some(dict(zero, span))),
    ];
    Some(dict(config, span))
}

/// Lightning's `strategy="deepspeed_stage_3_offload"`.
fn lightning_strategy(run: &Run) -> Option<Arguments> {
    let strategy = run.trace.calls.iter().find_map(|call| call.keyword("strategy"))?;
    let rest = strategy.as_str()?.strip_prefix("deepspeed_stage_")?;
    let (stage, offloads) = (rest.get(..1)?.parse().ok()?, rest.contains("offload"));
    let entries = [
        ("stage", stage),
        ("offload_optimizer", offloads.into()),
        ("offload_parameters", (offloads && stage == 3).into()),
    ];
    let entries = entries.map(|(name, number)| (name.to_owned(), Value::int(number, strategy.span)));
    Some(Arguments { entries: entries.into(), span: strategy.span, hidden: None })
}
