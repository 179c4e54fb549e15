//! Tensor parallelism, as transformers applies a `tp_plan`.

mod flow;
mod place;
mod plan;
mod request;
mod restyle;
mod rules;
pub(crate) mod style;

pub(crate) use flow::{Block, Flow, Misfit, is_per_head};
use place::Grid;
pub(crate) use plan::{Module, Plan};
pub(crate) use request::{Degrees, Request, Route};
pub(crate) use restyle::Pairing;
pub(crate) use rules::{Entry, starred};

use super::devices::{self, Devices};
use super::run::Run;
use crate::basis::{Found, Origin};
use crate::checks::needs_input;
use crate::checks::torch::{self as checks, conflicting_setup};
use crate::error::Result;
use crate::finding::Finding;
use crate::input::Span;
use crate::limits;
use crate::maps::HashMap;
use crate::model::Model;
use crate::placement::{Dialect, Fault, Partitioned, Placement};
use crate::python::Value;
use crate::setup::Setup;

/// With no count given, the plan is checked on the fewest devices that split anything: what fails there fails nearly
/// everywhere.
const DEFAULT_SIZE: u64 = 2;
const TENSOR_AXES: [&str; 4] = ["tp", "model", "tensor", "mp"];

pub(super) fn lower(
    request: &Request,
    run: &Run,
    model: Option<Model>,
    setup: &mut Setup,
) -> Result<Option<Placement>> {
    let others = request.degrees.product();
    let implied = request.size.clone().map(|size| Found { value: size.value.saturating_mul(others), ..size });
    let devices = devices::settle(run, implied, DEFAULT_SIZE.saturating_mul(others), setup)?;
    if devices.origin == Origin::Assumed {
        setup.skip("the plan on other device counts: no count of devices is given", Some(request.span));
    }
    let grid = grid(request, devices, setup)?;
    let size = grid.mesh.size(&grid.tensor_axis).unwrap_or(1);
    checks::tp_call::check(request, run, size, setup);
    let Some(model) = model else { return Ok(None) };

    let mut rules = rules::Rules::default();
    if let Some(unknown) = request.unknown() {
        setup.report(unknown_plan(&unknown, run));
    } else if size > 1 {
        rules = rules::in_force(request, &model, size, setup);
        limits::RULES.check(rules.len() as u64, "the `tp_plan`")?;
    }
    let plan = Plan::new(&model, request, rules, size, setup.sources);
    let mut placed = plan.placed(&grid);
    let findings =
        if size > 1 && request.unknown().is_none() { checks::tensor_parallel(&plan, run, setup) } else { Vec::new() };
    let faults = faults(&findings);
    for (variable, placed) in model.variables.iter().zip(&mut placed).filter(|_| !faults.is_empty()) {
        placed.fault = faults.get(variable.path.as_str()).copied();
    }
    let (rules, boundaries) = (plan.placement_rules(&placed), plan.boundaries());
    setup.findings.extend(findings);
    Ok(Some(Placement {
        dialect: Dialect::TpPlan,
        engine: crate::placement::Engine { loads_shards: true, ..Default::default() },
        batch_axes: devices::axis_names(&grid.mesh).into_iter().filter(|axis| *axis != grid.tensor_axis).collect(),
        partitioned: if grid.shard_axis.is_some() { Partitioned::Parameters } else { Partitioned::Nothing },
        rules,
        placed,
        boundaries,
        ..Placement::replicated(model, grid.mesh)
    }))
}

fn unknown_plan(unknown: &Value, run: &Run) -> Finding {
    let line = unknown.span.source(run.sources).map_or(unknown.span, |source| source.lines(unknown.span));
    let before = Span { end: unknown.span.start, ..line }.text(run.sources);
    let keyword = before.split([' ', '\t', '(']).rfind(|word| matches!(*word, "if" | "elif" | "else"));
    let (what, remedy) = match keyword {
        Some("if" | "elif") => ("which `tp_plan` applies", "write `True` or `False` in place of this condition"),
        _ => ("the `tp_plan`", "write the plan out, as `\"auto\"` or a dict of styles, under no condition"),
    };
    needs_input::unknown(what, unknown, run.trace, remedy)
}

/// The placement error of each variable that has one.
fn faults(findings: &[Finding]) -> HashMap<&str, Fault> {
    let kinds = [Fault::RankMismatch, Fault::HeadSplit, Fault::Indivisible];
    let faults = findings.iter().filter_map(|f| Some((f, kinds.into_iter().find(|kind| kind.code() == f.code)?)));
    faults.flat_map(|(f, fault)| f.variables.iter().map(move |path| (path.as_str(), fault))).collect()
}

fn grid(request: &Request, devices: Devices, setup: &mut Setup) -> Result<Grid> {
    let Degrees { shards, copies, others } = request.degrees;
    let fitted = (devices.count / request.degrees.product()).max(1);
    // Neuron and accelerate give the devices that are left over to data parallelism; transformers refuses them.
    let has_spare =
        |size: u64| request.route == Route::Neuron && devices.count.is_multiple_of(size.saturating_mul(others));
    let size = match &request.size {
        Some(size) if devices.origin != Origin::Option || has_spare(size.value) => {
            if size.value.saturating_mul(request.degrees.product()) != devices.count && !has_spare(size.value) {
                conflicting_setup::mesh_size(request, size, devices, setup);
            }
            setup.assume("tp_size", size.value, Origin::Text(size.span));
            size.value
        }
        _ => fitted,
    };
    let copies = if has_spare(size) { devices.count / size / others } else { copies };
    let mesh = devices::mesh(&[("data", copies), ("fsdp", shards), ("tp", size)], setup)?;
    let names = devices::axis_names(&mesh);
    let named = names.iter().find(|name| TENSOR_AXES.contains(&name.as_str()));
    let tensor_axis = named.or(names.last()).cloned().unwrap_or_default();
    let shard_axis = names.iter().find(|name| *name == "fsdp" && **name != tensor_axis).cloned();
    Ok(Grid { mesh, tensor_axis, shard_axis })
}
