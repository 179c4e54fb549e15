//! PyTorch plans: tensor parallelism, ZeRO and FSDP.

pub(crate) mod adapter;
pub(crate) mod arguments;
mod changes;
mod data;
pub(crate) mod devices;
pub(crate) mod edit;
mod freezing;
pub(crate) mod fsdp;
pub(crate) mod launch;
pub(crate) mod loading;
mod lora_config;
mod plugins;
pub(crate) mod run;
pub(crate) mod tp;
pub(crate) mod training;
mod xla;
pub(crate) mod zero;

use data::Data;
use fsdp::Fsdp;
use run::Run;
use zero::Zero;

use crate::basis::Found;
use crate::checks::torch::{conflicting_setup, device_map_conflict, invalid_config, lone_gather, zero_init_recursion};
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::input::Documents;
use crate::model::Model;
use crate::placement::Placement;
use crate::python::{Call, Trace, Value};
use crate::setup::Setup;

const PACKAGES: [&str; 6] = ["peft", "trl", "deepspeed", "accelerate", "unsloth", "optimum"];
const CALLS: [&str; 8] = [
    "DistributedConfig",
    "LoraConfig",
    "get_peft_model",
    "fully_shard",
    "FullyShardedDataParallelPlugin",
    "DeepSpeedPlugin",
    "HfDeepSpeedConfig",
    "parallelize_module",
];
/// Calls that bear on where things lie, and what is then not checked.
const NOT_MODELLED: [(&str, &str); 8] = [
    ("parallelize_module", "torch's own `parallelize_module` plan"),
    ("tp_model_init", "DeepSpeed's own tensor parallelism"),
    ("init_inference", "DeepSpeed's inference engine"),
    ("PipelineModule", "pipeline parallelism"),
    ("PipelineStage", "pipeline parallelism"),
    ("dispatch_model", "the placement of whole layers by `dispatch_model`"),
    ("mark_sharding", "XLA's `mark_sharding`"),
    ("resize_token_embeddings", "the resized vocabulary: the model's own size is shown"),
];

/// Whether a whole-file mapping is a `tp_plan`, or a DeepSpeed, accelerate, FSDP or adapter config.
pub(crate) fn recognise_data(data: &Value) -> bool {
    Data::of(data).is_some()
}

/// Whether the scripts or commands are PyTorch's.
pub(crate) fn recognise_script(trace: &Trace, commands: &[crate::input::Command]) -> bool {
    let is_torch =
        |call: &Call| CALLS.contains(&call.name()) || run::is_trainer_arguments(call) || loading::is_load(call);
    let is_plan = |value: &Value| Data::of(value).is_some_and(|kind| !matches!(kind, Data::Distributed | Data::Fsdp));
    trace.calls.iter().any(is_torch)
        || PACKAGES.iter().any(|package| trace.imports(package))
        || ["tp_plan", "tensor_parallel_size"].iter().any(|name| trace.global(name).is_some())
        || trace.bare.iter().any(recognise_data)
        || trace.globals.iter().chain(&trace.returned).any(|(_, value)| is_plan(value))
        || !launch::read(commands, &[]).is_empty()
}

/// The device count that launch lines and accelerate's YAML give, which scripts are evaluated with.
pub(crate) fn launched_devices(documents: &Documents) -> Option<Found<u64>> {
    devices::launched(&Run::new(documents, &Trace::default(), &[]))
}

/// Builds the model with its adapter, and places it. `model` is the one given apart from the plan.
pub(crate) fn lower(
    documents: &Documents,
    trace: &Trace,
    model: Option<Model>,
    setup: &mut Setup,
) -> Result<Option<Placement>> {
    let run = Run::new(documents, trace, setup.sources);
    setup.training = training::read(&run);
    list_unchecked(&run, setup);

    let request = tp::Request::find(&run, setup);
    let zero = Zero::find(&run, setup);
    let fsdp = Fsdp::find(&run, setup).or_else(|| {
        let request = request.as_ref().filter(|request| request.degrees.shards > 1 && !request.splits_tensors())?;
        Some(Fsdp::of_degrees(&request.degrees, request.span))
    });
    let request = request.filter(tp::Request::splits_tensors);
    if let Some(checkpointing) = fsdp.as_ref().and_then(|fsdp| fsdp.checkpointing(&run)) {
        setup.training.checkpointing = Some(checkpointing);
    }
    invalid_config::trainer(&run, zero.as_ref(), fsdp.as_ref(), setup);
    invalid_config::accelerate(&run, setup);
    conflicting_setup::strategies(&run, request.as_ref(), zero.as_ref(), fsdp.as_ref(), setup);
    device_map_conflict::check(&run, request.as_ref(), zero.as_ref(), setup);
    zero_init_recursion::check(&run, zero.as_ref(), setup);

    let has_plan = request.is_some() || zero.is_some() || fsdp.is_some();
    plugins::list_uncertain(&run, has_plan, setup);
    if !has_plan {
        plugins::ask_for_config(&run, setup);
    }
    let mut model = loading::base_model(&run, model, has_plan, setup)?;
    if let Some(model) = &mut model {
        loading::set_precision(&run, model, setup);
        adapter::apply(&run, model, setup)?;
        freezing::apply(&run, model, setup);
    }
    let placement = match (request, zero, &fsdp, model) {
        (Some(request), _, _, model) => tp::lower(&request, &run, model, setup)?,
        (_, Some(zero), _, model) => return zero.lower(&run, model, setup),
        (_, _, Some(fsdp), model) => fsdp.lower(&run, model, setup)?,
        (.., Some(model)) => {
            let count = devices::settle(&run, None, 1, setup)?.count;
            Some(Placement::replicated(model, devices::mesh(&[("data", count)], setup)?))
        }
        _ => None,
    };
    Ok(placement.inspect(|placement| lone_gather::check(&run, fsdp.as_ref(), placement, setup)))
}

fn list_unchecked(run: &Run, setup: &mut Setup) {
    for (name, what) in NOT_MODELLED {
        if let Some(call) = run.last(name) {
            setup.skip(what, Some(call.span));
        }
    }
    let has_file = run.documents.data.iter().any(|data| Data::of(data) == Some(Data::Accelerate));
    if let Some(path) = run.accelerate.get("config_file").filter(|_| !has_file) {
        setup.skip(format!("accelerate's config {}, which was not given", path.repr()), Some(path.span));
    }
    if let Some(kind) = run.accelerate.get("distributed_type").filter(|kind| kind.as_str() == Some("MEGATRON_LM")) {
        setup.skip("Megatron-LM's parallelism", Some(kind.span));
    }
    // `TPU` and `TP` are the names of older releases.
    const KINDS: [&str; 7] = ["NO", "DEEPSPEED", "FSDP", "XLA", "TPU", "TP", "MEGATRON_LM"];
    let is_unknown = |kind: &str| !KINDS.contains(&kind) && !kind.starts_with("MULTI_");
    if let Some(kind) = run.accelerate.get("distributed_type").filter(|kind| kind.as_str().is_some_and(is_unknown)) {
        let message = format!("accelerate has no `distributed_type` {}, so the model is shown whole", kind.repr());
        let help = "it takes `FSDP`, `DEEPSPEED`, `MULTI_GPU` or `NO`, among others";
        setup.report(Finding::warning(Code::INVALID_LAYOUT, message).at(kind.span).help(help));
    }
    let hidden = run.trainer.iter().filter_map(|trainer| trainer.given.hidden.as_ref());
    let hidden = hidden.chain(run.launch().and_then(|launch| launch.script.hidden.as_ref()));
    for hidden in hidden.chain(run.load().and_then(|load| load.hidden.as_ref())) {
        setup.skip(format!("arguments that depend on {}", run.trace.cause(hidden)), Some(hidden.span));
    }
}
