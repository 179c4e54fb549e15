//! What the run asks of tensor parallelism: which plan, over how many devices.

use crate::basis::Found;
use crate::checks::needs_input;
use crate::input::Span;
use crate::python::Value;
use crate::read::torch::arguments::{self, Arguments};
use crate::read::torch::data::Data;
use crate::read::torch::run::Run;
use crate::setup::Setup;

/// The sizes of the parallel dimensions other than the tensor one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Degrees {
    /// FSDP's shards.
    pub shards: u64,
    pub copies: u64,
    /// Pipeline stages, and context or sequence parallel ranks.
    pub others: u64,
}

impl Degrees {
    fn read(given: &Arguments) -> Self {
        let size = |names: &[&str]| given.any(names).and_then(arguments::count).map_or(1, |size| size.value);
        Self {
            shards: size(&["fsdp_size", "dp_shard_size"]),
            copies: size(&["dp_replicate_size"]),
            others: size(&["pp_size", "pipeline_parallel_size"]).saturating_mul(size(&["cp_size", "sp_size"])),
        }
    }

    pub fn of_accelerate(run: &Run) -> Self {
        Self::read(&parallelism_config(run))
    }

    pub fn product(&self) -> u64 {
        self.shards.saturating_mul(self.copies).saturating_mul(self.others)
    }
}

/// How the plan reaches the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// It stands alone: a file, a dict or a `tp_plan = ...` line.
    Alone,
    /// `from_pretrained(tp_plan=..., tp_size=...)`.
    Keywords,
    DistributedConfig,
    /// accelerate's `ParallelismConfig`.
    Accelerate,
    /// optimum-neuron, which has its own layers and no plan.
    Neuron,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub route: Route,
    pub given: Arguments,
    /// `"auto"` or a dict, if it is written.
    pub plan: Option<Value>,
    /// A dict put in the config's `base_model_tp_plan`, whose keys lack the base model's prefix.
    pub base_plan: Option<Value>,
    pub size: Option<Found<u64>>,
    pub degrees: Degrees,
    pub span: Span,
}

const SIZES: [&str; 2] = ["tp_size", "tensor_parallel_size"];

impl Request {
    pub(in crate::read::torch) fn find(run: &Run, setup: &mut Setup) -> Option<Self> {
        let (route, given) = in_load(run, setup).or_else(|| for_neuron(run)).or_else(|| standing(run))?;
        let size = given.any(&SIZES);
        // Without `ep_size`, this switch gives the devices of `tp_size` to the experts alone.
        let for_experts = given.get("enable_expert_parallel").filter(|on| on.truth() != Some(false));
        let for_experts = for_experts.filter(|_| size.is_some() && given.get("ep_size").is_none());
        let plan = given.get("tp_plan").cloned().or(for_experts.map(|on| Value::dict([], on.span)));
        if let Some(size) = size.filter(|size| size.is_opaque()) {
            setup.skip("the tensor-parallel size: it is taken to be the device count", Some(size.span));
        }
        for (name, what) in [("ep_size", "expert"), ("pp_size", "pipeline"), ("pipeline_parallel_size", "pipeline")] {
            if let Some(size) = given.count(name).filter(|size| size.value > 1) {
                setup.skip(format!("{what} parallelism"), Some(size.span));
            }
        }
        for name in ["enable_expert_parallel", "fsdp_plan", "device_mesh"] {
            if let Some(value) = given.get(name).filter(|value| value.truth() != Some(false)) {
                setup.skip(format!("`{name}`"), Some(value.span));
            }
        }
        let is_base_plan = |path: &str| path.rsplit('.').next() == Some("base_model_tp_plan");
        let base_plan =
            run.trace.stores.iter().rfind(|store| is_base_plan(&store.target.path)).map(|s| s.value.clone());
        let own = Degrees::read(&given);
        Some(Self {
            route,
            span: plan.as_ref().or(size).map_or(given.span, |value| value.span),
            size: size.and_then(arguments::count),
            degrees: if own.product() > 1 { own } else { Degrees::of_accelerate(run) },
            plan,
            base_plan,
            given,
        })
    }

    /// Whether it asks for tensor parallelism at all, not only for another kind.
    pub fn splits_tensors(&self) -> bool {
        self.plan.is_some() || self.given.any(&SIZES).is_some() && self.size.as_ref().is_none_or(|size| size.value > 1)
    }

    /// The part of the plan that could not be worked out.
    pub fn unknown(&self) -> Option<Value> {
        self.plan.iter().chain(&self.base_plan).find_map(|plan| {
            let parts = plan.entries().unwrap_or_default().into_iter().flat_map(|(key, style)| [key, style]);
            parts.chain([plan.clone()]).find(Value::is_opaque).or_else(|| arguments::hidden_entries(plan))
        })
    }
}

fn parallelism_config(run: &Run) -> Arguments {
    let in_code = run.last("ParallelismConfig").map(Arguments::of_call);
    in_code.unwrap_or_else(|| run.accelerate.clone().without_prefix("parallelism_config_"))
}

fn in_load(run: &Run, setup: &mut Setup) -> Option<(Route, Arguments)> {
    let keywords = Arguments::of_call(run.load()?);
    let Some(config) = keywords.get("distributed_config") else {
        return keywords.any(&["tp_plan", "tp_size"]).is_some().then_some((Route::Keywords, keywords));
    };
    let given = match run.trace.call_of(config).filter(|call| call.name() == "DistributedConfig") {
        Some(call) => distributed_config(call),
        None if config.entries().is_some() => Arguments::of_mapping(config),
        None => Arguments { hidden: Some(config.clone()), ..Arguments::default() },
    };
    if let Some(hidden) = &given.hidden {
        let remedy = "write the `DistributedConfig` out, with its `tp_size` and `tp_plan`";
        setup.report(needs_input::unknown("the `distributed_config`", hidden, run.trace, remedy));
    }
    Some((Route::DistributedConfig, given))
}

fn distributed_config(call: &crate::python::Call) -> Arguments {
    let mut given = Arguments::of_call(call);
    given.entries.extend(["tp_size", "tp_plan"].map(str::to_owned).into_iter().zip(call.arguments.iter().cloned()));
    given
}

/// vLLM's `LLM(tensor_parallel_size=...)` has the same name, and is no training plan.
fn for_neuron(run: &Run) -> Option<(Route, Arguments)> {
    let of_trainer = run.trainer.as_ref().map(|trainer| &trainer.given).filter(|given| given.get(SIZES[1]).is_some());
    let of_call = || {
        let is_neuron = |path: &str| path.to_lowercase().contains("neuron");
        let call = run.trace.calls.iter().find(|call| is_neuron(&call.callee.path) && call.keyword(SIZES[1]).is_some());
        call.map(Arguments::of_call)
    };
    let alone =
        || Some(globals(run, &SIZES[1..])).filter(|given| !given.entries.is_empty() && run.trace.calls.is_empty());
    of_trainer.cloned().or_else(of_call).or_else(alone).map(|given| (Route::Neuron, given))
}

/// A request that no `from_pretrained` is seen to receive.
fn standing(run: &Run) -> Option<(Route, Arguments)> {
    if let Some(call) = run.last("DistributedConfig") {
        return Some((Route::DistributedConfig, distributed_config(call)));
    }
    let whole_files = || run.documents.data.iter().chain(&run.trace.bare);
    if let Some(fields) = whole_files().find(|data| Data::of(data) == Some(Data::Distributed)) {
        return Some((Route::Alone, Arguments::of_mapping(fields)));
    }
    // A script that loads its model without the plan means it for something else, unless it has the very name.
    let is_plan = |data: &&Value| Data::of(data) == Some(Data::TpPlan);
    let is_empty = |data: &&Value| data.truth() == Some(false);
    let dict = whole_files().find(is_plan).or_else(|| run.documents.data.iter().find(is_empty)).cloned();
    let dict = dict.or_else(|| run.trace.global("tp_plan").filter(|plan| !plan.is_none()).cloned());
    let dict = dict.or_else(|| run.mappings(Data::TpPlan).pop().filter(|_| run.load.is_none()));
    let mut given = globals(run, &SIZES[..1]);
    if let Some(plan) = dict.filter(|_| run.last("parallelize_module").is_none()) {
        given.entries.push(("tp_plan".to_owned(), plan));
        return Some((Route::Alone, given));
    }
    let config = parallelism_config(run);
    config.count("tp_size").filter(|size| size.value > 1).map(|_| (Route::Accelerate, config))
}

fn globals(run: &Run, names: &[&str]) -> Arguments {
    let entries = names.iter().filter_map(|name| Some(((*name).to_owned(), run.trace.global(name)?.clone())));
    Arguments { entries: entries.collect(), ..Arguments::default() }
}
