//! Finds FSDP in accelerate's config, the trainer's arguments or the script's own calls.

use super::data::Data;
use super::script::Script;
use super::{changes, tensor};
use crate::basis::{Aspects, Basis, Found, Gap};
use crate::help::Ask;
use crate::model::{DType, Model};
use crate::python::{Call, Value};
use crate::run::torch::arguments::{self, Arguments};
use crate::run::torch::events::Events;
use crate::run::torch::fsdp::{Fsdp, Source};
use crate::run::torch::tensor::Request;
use crate::run::torch::zero::class_name;
use crate::run::{Fact, Step, Unknown};
use crate::source::Span;
use crate::versions;

/// `request` is what transformers is asked for, which may be FSDP2 that it applies by itself while loading.
pub(super) fn find(run: &Script, request: Option<&Request>, basis: &Basis) -> Option<Fsdp> {
    let asked = of_accelerate(run).or_else(|| of_trainer(run, basis)).or_else(|| of_plugin(run));
    let mut fsdp = match asked.or_else(|| of_code(run, basis)) {
        Some(fsdp) => Fsdp { copies: fsdp.copies.max(tensor::degrees(run, basis).copies), ..fsdp },
        None => {
            let Request { degrees, span, .. } = request.filter(|it| it.degrees.shards > 1 && !it.splits_tensors())?;
            let devices = Some(Found { value: degrees.shards.saturating_mul(degrees.copies), span: *span });
            Fsdp { copies: degrees.copies, devices, ..by_hand(*span) }
        }
    };
    if fsdp.strategy().is_some_and(|name| name.contains("HYBRID_SHARD") || name == "4" || name == "5") {
        // It shards within each machine.
        let on_line = run.launch().and_then(|launch| launch.flags.any(&["nnodes", "num_nodes"]));
        let machines = run.count(on_line.or(run.accelerate.get("num_machines")));
        if let Fact::Unknown(Unknown { cause, span }) = &machines {
            let what = format!("how many machines hold a copy under hybrid sharding, which depends on {cause}");
            basis.open(Gap::new(Aspects::PLACEMENT, what).at(*span).help(Ask::VALUE));
        }
        fsdp.copies = fsdp.copies.max(machines.value().copied().unwrap_or(1));
    }
    fsdp.checkpointing = checkpointing(&fsdp, run);
    fsdp.stores_4bit_as_floats = run.loading.precision.storage.value().is_none_or(|dtype| dtype.is_float());
    fsdp.has_peft_policy = run.last("fsdp_auto_wrap_policy").is_some();
    Some(fsdp)
}

fn new(settings: Arguments, default_version: u64, source: Source) -> Fsdp {
    let settings = settings.without_prefix("fsdp_");
    Fsdp {
        version: settings.count("version").map_or(default_version, |version| version.value),
        span: settings.span,
        settings,
        wraps_by_default: false,
        source,
        copies: 1,
        devices: None,
        checkpointing: None,
        plugin: None,
        stores_4bit_as_floats: true,
        own_classes: None,
        has_peft_policy: false,
        dtypes_met: Vec::new(),
    }
}

fn by_hand(span: Span) -> Fsdp {
    Fsdp { wraps_by_default: true, ..new(Arguments { span, ..Arguments::default() }, 2, Source::Code) }
}

fn of_accelerate(run: &Script) -> Option<Fsdp> {
    let kind = run.accelerate.get("distributed_type");
    let chosen = match kind {
        Some(kind) => kind.as_str()?.eq_ignore_ascii_case("FSDP").then_some(kind)?,
        None => run.accelerate.any(&["fsdp_config", "fsdp_version"])?,
    };
    Some(Fsdp { span: chosen.span, ..new(run.accelerate.clone(), 1, Source::Launch) })
}

fn of_trainer(run: &Script, basis: &Basis) -> Option<Fsdp> {
    let alone = run.job.data.iter().find(|data| run.trainer.is_none() && Data::of(data) == Some(Data::Fsdp));
    if let Some(file) = alone {
        let section = file.get("fsdp_config");
        let settings = Arguments { span: file.span.start(), ..Arguments::of_mapping(section.as_ref().unwrap_or(file)) };
        return Some(for_trainer(settings, basis));
    }
    let chosen = run.trainer_value("fsdp")?;
    if chosen.is_opaque() {
        let what = format!("whether the trainer uses FSDP, which depends on {}", run.trace.cause(chosen));
        basis.open(Gap::new(Aspects::PLACEMENT, what).at(chosen.span).help(Ask::VALUE));
    }
    let chosen =
        Some(chosen).filter(|chosen| chosen.truth() == Some(true) && arguments::flag(chosen) != Some(false))?;
    let config = trainers_config(run);
    if let Some(path) = run.trainer_value("fsdp_config").filter(|_| config.is_none()) {
        super::want(path, basis);
        basis.doubt(Aspects::PLACEMENT, "the trainer's `fsdp_config`, which is not written out here", path.span);
    }
    let mut settings = config.unwrap_or_default();
    if !basis.has(&versions::TRAINER_USES_FSDP2) {
        choose_policy(&mut settings, chosen, run);
    }
    if chosen.repr().to_lowercase().contains("offload") {
        settings.entries.insert(0, ("cpu_offload".to_owned(), Value::int(1, chosen.span)));
    }
    settings.entries.push(("sharding_strategy".to_owned(), chosen.clone()));
    Some(Fsdp { span: chosen.span, ..for_trainer(settings, basis) })
}

/// Before FSDP2 became its default, the trainer read no `auto_wrap_policy`, and wrapped only for the word `auto_wrap`.
fn choose_policy(settings: &mut Arguments, chosen: &Value, run: &Script) {
    for name in ["transformer_layer_cls_to_wrap", "min_num_params"] {
        let given = run.trainer_value(&format!("fsdp_{name}")).filter(|_| settings.get(name).is_none());
        settings.entries.extend(given.map(|value| (name.to_owned(), value.clone())));
    }
    let policy = match settings.count("min_num_params") {
        _ if !chosen.repr().to_lowercase().contains("auto_wrap") => "NO_WRAP",
        Some(_) => "SIZE_BASED_WRAP",
        None => "TRANSFORMER_BASED_WRAP",
    };
    settings.entries.push(("auto_wrap_policy".to_owned(), Value::str(policy, chosen.span)));
}

fn for_trainer(settings: Arguments, basis: &Basis) -> Fsdp {
    let default_version = if basis.has(&versions::TRAINER_USES_FSDP2) { 2 } else { 1 };
    Fsdp { wraps_by_default: true, ..new(settings, default_version, Source::Trainer) }
}

/// Where FSDP's own checkpointing is turned on. What the script gives its plugin overrides the launch's config.
fn checkpointing(fsdp: &Fsdp, run: &Script) -> Option<Found<bool>> {
    let in_trainer = run.trainer_value("fsdp").and_then(|_| trainers_config(run));
    let in_script = in_trainer.or_else(|| run.last("FullyShardedDataParallelPlugin").map(Arguments::of_call));
    let flag = in_script.iter().chain([&fsdp.settings]).find_map(|given| given.flag("activation_checkpointing"));
    flag.filter(|on| on.value)
}

fn of_plugin(run: &Script) -> Option<Fsdp> {
    let call = run.last("FullyShardedDataParallelPlugin")?;
    Some(Fsdp { plugin: Some(run.site(call)), ..new(Arguments::of_call(call), 1, Source::Plugin) })
}

fn of_code(run: &Script, basis: &Basis) -> Option<Fsdp> {
    if let Some(wrapper) = run.last("FullyShardedDataParallel").or_else(|| run.last("FSDP")) {
        let is_only = run.trace.calls.iter().filter(|call| call.callee.path == wrapper.callee.path).count() == 1;
        let is_seen = is_only && wrapper.hidden.is_none() && wrapper.arguments.len() < 2;
        let own_classes = wrapped_classes(wrapper.keyword("auto_wrap_policy"), run).filter(|_| is_seen);
        return Some(Fsdp { own_classes, ..new(Arguments::of_call(wrapper), 1, Source::Code) });
    }
    let call = run.last("fully_shard")?;
    let is_whole_model = |call: &Call| {
        call.argument(0, "module").and_then(Value::as_external).is_some_and(|module| match module.root {
            Some(id) if let Some(own) = &run.loading.own => {
                let maker = &run.trace.calls[id];
                module.path.is_empty() && (maker.span == own.span || maker.name() == "get_peft_model")
            }
            Some(id) => module.path.is_empty() && run.trace.calls.get(id).is_some_and(|c| !c.name().starts_with("__")),
            None => !module.path.contains('.'),
        })
    };
    if !run.trace.named("fully_shard").any(|(_, call)| is_whole_model(call)) {
        basis.doubt(
            Aspects::PLACEMENT,
            "which modules `fully_shard` is applied to: all are shown as sharded",
            call.span,
        );
    }
    for keyword in ["shard_placement_fn", "ignored_params"] {
        if let Some(value) = call.keyword(keyword) {
            basis.doubt(Aspects::PLACEMENT, format!("`{keyword}` of `fully_shard`"), value.span);
        }
    }
    let mut fsdp = by_hand(call.span);
    let reshards =
        |call: &Call| call.keyword("reshard_after_forward").is_none_or(|on| arguments::flag(on) != Some(false));
    if !run.trace.named("fully_shard").any(|(_, call)| reshards(call)) {
        fsdp.settings.entries.push(("reshard_after_forward".to_owned(), Value::int(0, call.span)));
    }
    let offload = call.keyword("offload_policy").and_then(|policy| run.trace.call_of(policy));
    if let Some(policy) = offload.filter(|policy| policy.name() == "CPUOffloadPolicy") {
        fsdp.settings.entries.push(("cpu_offload".to_owned(), Value::int(1, policy.span)));
    }
    if let Some(mesh) = call.keyword("mesh").filter(|mesh| !mesh.is_none()) {
        match mesh_sizes(run, mesh).as_deref() {
            Some(&[shards]) => fsdp.devices = Some(Found { value: shards, span: mesh.span }),
            Some(&[copies, shards]) => {
                (fsdp.copies, fsdp.devices) = (copies, Some(Found { value: copies * shards, span: mesh.span }));
            }
            _ => basis.doubt(
                Aspects::PLACEMENT,
                "the mesh given to `fully_shard`: it is taken to span all devices",
                mesh.span,
            ),
        }
    }
    Some(fsdp)
}

/// The classes that one of torch's policies by class is given.
fn wrapped_classes(policy: Option<&Value>, run: &Script) -> Option<Vec<String>> {
    let Some(policy) = policy.filter(|policy| !policy.is_none()) else { return Some(Vec::new()) };
    let classes = match policy.as_partial() {
        Some((function, keywords)) if function.as_external()?.name() == "transformer_auto_wrap_policy" => {
            keywords.get("transformer_layer_cls")?
        }
        Some(_) => return None,
        None => {
            let call = run.trace.call_of(policy).filter(|call| call.name() == "ModuleWrapPolicy")?;
            call.argument(0, "module_classes")?.clone()
        }
    };
    classes.items()?.iter().map(|class| Some(class_name(class)?.to_owned())).collect()
}

/// The settings that decide where things lie, what is kept in memory, or what is saved.
const DECISIVE: [&str; 12] = [
    "version",
    "sharding_strategy",
    "reshard_after_forward",
    "cpu_offload",
    "offload_params",
    "activation_checkpointing",
    "state_dict_type",
    "auto_wrap_policy",
    "transformer_layer_cls_to_wrap",
    "transformer_cls_names_to_wrap",
    "min_num_params",
    "xla",
];

pub(super) fn list_unchecked(fsdp: &Fsdp, run: &Script, events: &Events, basis: &Basis) {
    let settings = &fsdp.settings;
    if fsdp.is_on_xla() {
        let what = "XLA's FSDP: each variable is shown as if split evenly, and memory as PyTorch uses it without XLA";
        return basis.doubt(Aspects::MEMORY, what, settings.get("xla").map(|switch| switch.span));
    }
    if let Some(ignored) = settings.get("ignored_modules") {
        basis.doubt(Aspects::PLACEMENT, "FSDP's `ignored_modules`: they are shown as sharded", ignored.span);
    }
    if fsdp.version == 1 {
        basis.note("how FSDP1 flattens and splits each unit: each variable is shown as if split evenly", fsdp.span);
    }
    // torch's own enums, policies and offload settings are known by their names.
    let is_unread = |value: &&Value| {
        let maker = value.as_external().map(|own| run.trace.call_of(value).map_or(own, |call| &call.callee));
        value.is_unknown() || maker.is_some_and(|maker| !run.trace.is_from(maker, &["torch", "peft", "transformers"]))
    };
    let unread = DECISIVE.iter().filter_map(|name| settings.get(name)).find(is_unread).or(settings.hidden.as_ref());
    let switches = ["activation_checkpointing", "offload_params"].into_iter().filter_map(|name| settings.get(name));
    let unread = unread.into_iter().chain(switches.filter(|switch| switch.is_opaque())).next();
    if let Some(value) = unread {
        let what = format!("a setting of FSDP that depends on {}", run.trace.cause(value));
        basis.open(Gap::new(Aspects::PLACEMENT, what).at(value.span).help(Ask::VALUE));
    }
    if let Some(save) = events.saves.iter().rfind(|save| save.is_pretrained) {
        basis.doubt(Aspects::SAVING, "whether this save gathers FSDP's shards", save.event.site.span);
    }
}

/// Under mixed precision, accelerate keeps what is trained in float32. It gives the dtypes from before.
pub(super) fn cast(fsdp: &Fsdp, run: &Script, model: &mut Model, step: &Step) -> Vec<DType> {
    let met = model.variables.iter().map(|variable| variable.dtype).collect();
    let is_mixed = fsdp.source != Source::Code && !fsdp.is_on_xla() && step.compute_dtype.value().is_some();
    if is_mixed && run.loading.precision.quantization.value().is_none() {
        let trained = model.variables.iter_mut().filter(|variable| variable.trainable && variable.dtype.is_float());
        trained.for_each(|variable| variable.dtype = DType::Float32);
    }
    met
}

/// The trainer's `fsdp_config`: a dict, or the file that is given for its path.
fn trainers_config(run: &Script) -> Option<Arguments> {
    let given = run.trainer_value("fsdp_config")?;
    // ms-swift's file holds the trainer's `fsdp_config` as a section.
    let section = |data: &Value| data.get("fsdp_config").filter(|_| data.get("fsdp").is_some()).unwrap_or(data.clone());
    let file = || run.job.data.iter().map(section).find(|data| Data::of(data) == Some(Data::Fsdp));
    let config = given.entries().map_or_else(|| Some(changes::items(run, given, &file()?)), |_| Some(given.clone()))?;
    Some(Arguments::of_mapping(&config).without_prefix("fsdp_"))
}

/// The shape given to the `init_device_mesh` that returned `mesh`.
fn mesh_sizes(run: &Script, mesh: &Value) -> Option<Vec<u64>> {
    let call = run.trace.call_of(mesh).filter(|call| call.name() == "init_device_mesh")?;
    call.argument(1, "mesh_shape")?.items()?.iter().map(|size| Some(arguments::count(size)?.value)).collect()
}
