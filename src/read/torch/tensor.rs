//! Finds what a script or a config asks of tensor parallelism.

use super::data::Data;
use super::script::Script;
use crate::basis::{Aspects, Basis, Found, Gap};
use crate::help::Ask;
use crate::python::Value;
use crate::read::facts::needed;
use crate::run::torch::arguments::{self, Arguments};
use crate::run::torch::tensor::{Degrees, Experts, Request, Route};
use crate::run::torch::{PlanKind, Plans};
use crate::versions::{self, Library};

const SIZES: [&str; 2] = Request::SIZES;

/// The request that takes effect. One that does not is added to `plans`.
pub(super) fn find(run: &Script, plans: &mut Plans, basis: &Basis) -> Option<Request> {
    let asked = in_load(run, basis).or_else(|| for_neuron(run)).or_else(|| standing(run, plans));
    let (route, given) = asked.or_else(|| of_accelerate(run))?;
    let size = given.any(&SIZES);
    // Without `ep_size`, this switch gives the devices of `tp_size` to the experts alone.
    let for_experts = given.get("enable_expert_parallel").filter(|on| on.truth() != Some(false));
    let for_experts = for_experts.filter(|_| size.is_some() && given.get("ep_size").is_none());
    let plan = given.get("tp_plan").cloned().or(for_experts.map(|on| Value::dict([], on.span)));
    let is_several = |size: &&Value| arguments::whole(size).is_none_or(|size| size > 1);
    if let Some(size) = given.any(&["pp_size", "pipeline_parallel_size"]).filter(is_several) {
        basis.doubt(Aspects::PLACEMENT, "pipeline parallelism", size.span);
    }
    let by_switch = size.filter(|_| for_experts.is_some_and(|on| !on.is_opaque()) && basis.has(&versions::EXPERT_SIZE));
    let of_experts = given.get("ep_size").or(by_switch).filter(is_several);
    plans.experts = of_experts.and_then(arguments::count).map(|of_experts| Experts {
        size: of_experts,
        tensor: size
            .map_or(plan.is_none().then_some(1), |size| Some(arguments::count(size)?.value))
            .filter(|_| given.get("fsdp_size").is_none_or(|size| !size.is_opaque())),
        shards: Degrees::read(&given).shards,
        uses_own_plan: given.get("ep_plan").is_none(),
    });
    match (&plans.experts, of_experts.or(given.get("enable_expert_parallel").filter(|on| on.truth() != Some(false)))) {
        (Some(experts), _) if experts.uses_own_plan => {
            basis.doubt(
                Aspects::MEMORY,
                "the memory for sending tokens to experts on other devices",
                experts.size.span,
            );
        }
        (_, Some(asked)) => basis.doubt(Aspects::PLACEMENT, "expert parallelism of this kind", asked.span),
        (_, None) => {}
    }
    for name in ["fsdp_plan", "device_mesh"] {
        if let Some(value) = given.get(name).filter(|value| value.truth() != Some(false)) {
            basis.doubt(Aspects::PLACEMENT, format!("`{name}`"), value.span);
        }
    }
    let is_base_plan = |path: &str| path.rsplit('.').next() == Some("base_model_tp_plan");
    let base_plan = run.trace.stores.iter().rfind(|store| is_base_plan(&store.target.path)).map(|s| s.value.clone());
    let beside = run.load().filter(|_| route == Route::DistributedConfig).and_then(|load| {
        let is_given = |name: &&str| load.keyword(name).is_some_and(|value| !value.is_none() && !value.is_unknown());
        Some(Found { value: ["tp_plan", "tp_size"].into_iter().find(is_given)?, span: load.span })
    });
    let own = read_degrees(run, &given, basis);
    let request = Request {
        route,
        span: plan.as_ref().or(size).map_or(given.span, |value| value.span),
        size: size.and_then(arguments::count),
        degrees: if own.product() > 1 { own } else { degrees(run, basis) },
        beside,
        plan,
        base_plan,
        given,
    };
    if let Some(unknown) = request.unknown() {
        let help =
            "write the plan out, as `\"auto\"` or a dict of styles, with `True` or `False` in place of any condition";
        basis.open(needed(Aspects::PLACEMENT, "the `tp_plan`", &unknown, run.trace, help));
    }
    Some(request)
}

/// Says what is not modelled of a plan that splits tensors over `size` devices.
pub(super) fn list_unchecked(run: &Script, request: &Request, size: u64, basis: &Basis) {
    if size == 1 || !request.route.has_plan() {
        return;
    }
    let (version, newest) = (basis.version(Library::Transformers), Library::Transformers.newest());
    if basis.has(&versions::TRANSFORMERS_5) && (version.0, version.1) < (newest.0, newest.1) {
        let what = format!("how transformers {version} differs from {newest} in its styles and its models' own plans");
        basis.note(what, request.span);
    }
    if let Some(span) = run.loading.precision.quantization.span() {
        basis.doubt(Aspects::ACCEPTANCE, "whether quantized weights can be split by a `tp_plan`", span);
    }
}

/// The sizes of accelerate's `ParallelismConfig`.
pub(super) fn degrees(run: &Script, basis: &Basis) -> Degrees {
    read_degrees(run, &parallelism_config(run), basis)
}

fn read_degrees(run: &Script, given: &Arguments, basis: &Basis) -> Degrees {
    for name in ["fsdp_size", "dp_shard_size", "dp_replicate_size", "cp_size", "sp_size"] {
        if let Some(size) = given.get(name).filter(|size| size.is_opaque()) {
            let what = format!("`{name}`, which depends on {}", run.trace.cause(size));
            basis.open(Gap::new(Aspects::MODEL.and(Aspects::PLACEMENT), what).at(size.span).help(Ask::MESH));
        }
    }
    Degrees::read(given)
}

fn parallelism_config(run: &Script) -> Arguments {
    let in_code = run.last("ParallelismConfig").map(Arguments::of_call);
    let in_code = in_code.or_else(|| Some(Arguments::of_mapping(run.job.recipe.as_ref()?.fields.get("mesh")?)));
    in_code.unwrap_or_else(|| run.accelerate.clone().without_prefix("parallelism_config_"))
}

fn in_load(run: &Script, basis: &Basis) -> Option<(Route, Arguments)> {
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
        basis.open(needed(Aspects::PLACEMENT, "the `distributed_config`", hidden, run.trace, remedy));
    }
    Some((Route::DistributedConfig, given))
}

fn distributed_config(call: &crate::python::Call) -> Arguments {
    let mut given = Arguments::of_call(call);
    given.entries.extend(["tp_size", "tp_plan"].map(str::to_owned).into_iter().zip(call.arguments.iter().cloned()));
    given
}

/// vLLM's `LLM(tensor_parallel_size=...)` has the same name, and is no training plan.
fn for_neuron(run: &Script) -> Option<(Route, Arguments)> {
    let of_trainer = run.trainer.as_ref().map(|trainer| &trainer.given).filter(|given| given.get(SIZES[1]).is_some());
    let of_call = || {
        let packages = ["optimum", "neuronx_distributed"];
        let is_neuron = |call: &&crate::python::Call| {
            run.trace.is_from(&call.callee, &packages)
                && !matches!(call.name(), "LLM" | "EngineArgs" | "AsyncEngineArgs")
        };
        run.trace.calls.iter().filter(is_neuron).find(|call| call.keyword(SIZES[1]).is_some()).map(Arguments::of_call)
    };
    let alone =
        || Some(globals(run, &SIZES[1..])).filter(|given| !given.entries.is_empty() && run.trace.calls.is_empty());
    let route = if run.job.recipe.is_some() { Route::Vllm } else { Route::Neuron };
    of_trainer.cloned().or_else(of_call).or_else(alone).map(|given| (route, given))
}

/// A request that no `from_pretrained` is seen to receive. It takes effect only where the load is out of sight.
fn standing(run: &Script, plans: &mut Plans) -> Option<(Route, Arguments)> {
    let (route, given) = written_alone(run)?;
    let is_passed_on = |plan: &Value| run.is_handed_on(plan, &["DistributedConfig"]);
    let made =
        run.trace.named("DistributedConfig").next_back().map(|(id, _)| Value::external(Some(id), "", given.span));
    let escapes = made.as_ref().or(given.get("tp_plan")).is_some_and(is_passed_on);
    if run.load().is_none_or(|load| load.hidden.is_some()) || escapes {
        return Some((route, given));
    }
    let span = given.get("tp_plan").map_or(given.span, |plan| plan.span);
    plans.unused.push(Found { value: PlanKind::Tensor, span });
    None
}

fn written_alone(run: &Script) -> Option<(Route, Arguments)> {
    if let Some(call) = run.last("DistributedConfig") {
        return Some((Route::DistributedConfig, distributed_config(call)));
    }
    let whole_files = || run.job.data.iter().chain(&run.trace.bare);
    if let Some(fields) = whole_files().find(|data| Data::of(data) == Some(Data::Distributed)) {
        return Some((Route::Alone, Arguments::of_mapping(fields)));
    }
    let is_plan = |data: &&Value| Data::of(data) == Some(Data::TpPlan);
    let is_empty = |data: &&Value| data.truth() == Some(false);
    let dict = whole_files().find(is_plan).or_else(|| run.job.data.iter().find(is_empty)).cloned();
    // Where nothing is loaded, `tp_plan = …` and `tp_size = …` are keywords that were pasted without their call.
    let mut given = if run.load.is_none() { globals(run, &["tp_plan", SIZES[0]]) } else { Arguments::default() };
    let dict = dict.or_else(|| given.get("tp_plan").cloned()).or_else(|| run.mappings(Data::TpPlan).pop());
    given.entries.push(("tp_plan".to_owned(), dict.filter(|_| run.last("parallelize_module").is_none())?));
    Some((Route::Alone, given))
}

fn of_accelerate(run: &Script) -> Option<(Route, Arguments)> {
    let config = parallelism_config(run);
    let splits = config.get("tp_size").is_some_and(|size| arguments::whole(size).map_or(size.is_opaque(), |n| n > 1));
    splits.then_some((Route::Accelerate, config))
}

fn globals(run: &Script, names: &[&str]) -> Arguments {
    let entries = names.iter().filter_map(|name| Some(((*name).to_owned(), run.trace.global(name)?.clone())));
    Arguments { entries: entries.collect(), ..Arguments::default() }
}
