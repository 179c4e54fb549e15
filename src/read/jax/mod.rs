//! JAX partition rules: ordered (pattern, `PartitionSpec`) pairs, with the mesh and the model that they are for.

mod habit;
mod objects;
mod rules;

use std::sync::Arc;

pub(super) use objects::{Objects, is_partition_spec};

use super::{Script, facts};
use crate::basis::{Aspects, Basis, Gap, Origin};
use crate::error::Result;
use crate::help::Ask;
use crate::maps::IndexSet;
use crate::model::{DType, Framework, Model, listing};
use crate::placement::Mesh;
use crate::python::{Trace, Value};
use crate::run::Options;
use crate::run::layouts::{JaxRun, Refusal};
use crate::run::setting::DTYPE;
use crate::run::{Parallelism, Run, Setting};
use crate::words;

pub(super) fn has_plan(trace: &Trace) -> bool {
    trace.calls.iter().any(|call| is_partition_spec(call, trace))
}

/// A run for each list of rules, the likeliest to be in use first. Each starts out as `blank`.
pub(super) fn runs(script: &Script, given: Option<Model>, blank: &Run, options: &Options) -> Result<Vec<Run>> {
    let (trace, basis) = (&script.trace, &blank.basis);
    let lists = rules::lists(trace);
    let Some(main) = lists.first() else {
        let first = trace.calls.iter().find(|call| is_partition_spec(call, trace)).map(|call| call.span);
        let message = "there are partition specs here, but no list of (pattern, spec) rules could be worked out";
        let gap = Gap::needed(Aspects::PLACEMENT, message, "write the rules as a list of pairs");
        basis.open(gap.help(Ask { what: "the values that choose among them", ..Ask::VALUE }).at(first));
        return Ok(vec![blank.clone()]);
    };
    let mut refusals = Vec::new();
    let mesh = mesh(script, main, options, basis, &mut refusals);
    let model = given.map_or_else(|| model(trace, options, basis), |model| Ok(Some(model)))?.map(Arc::new);
    let run = |list: &Value| {
        let run = Run { model: model.clone(), ..blank.clone() };
        let lack = |unknown: &Value| {
            run.basis.open(facts::needed(Aspects::PLACEMENT, "this list of rules", unknown, trace, Ask::VALUE));
        };
        let pairs = rules::read(list, script).inspect_err(lack).ok();
        let habit = habit::of(list, pairs.as_deref().unwrap_or_default(), trace);
        let jax = JaxRun { mesh: mesh.clone(), pairs, span: list.span, habit, refusals: std::mem::take(&mut refusals) };
        Run { parallelism: Parallelism::Jax(Box::new(jax)), ..run }
    };
    Ok(lists.into_iter().map(run).collect())
}

fn mesh(script: &Script, rules: &Value, options: &Options, basis: &Basis, refusals: &mut Vec<Refusal>) -> Option<Mesh> {
    let pairs = rules::read(rules, script).unwrap_or_default();
    let axes: IndexSet<_> = pairs.iter().flat_map(|pair| pair.spec.iter().flatten()).collect();
    let mut meshes = script.jax.meshes.values();
    let suits = |mesh: &Mesh| axes.iter().all(|axis| mesh.size(axis).is_some());
    let chosen = meshes.clone().rfind(|(mesh, _)| mesh.as_ref().map_or(true, suits)).or(meshes.next_back());
    let lack = |message: &str, span| {
        let sizes = words::join(axes.iter().take(8).map(|axis| format!("{axis}=SIZE")), ",");
        let ask = Ask { example: Some(sizes.into()).filter(|_| !axes.is_empty()).or(Ask::MESH.example), ..Ask::MESH };
        basis.open(Gap::needed(Aspects::PLACEMENT, message, ask).at(span));
        None
    };
    let (mesh, span) = match (&options.mesh, chosen) {
        (Some(mesh), _) => (mesh.clone(), None),
        (None, Some((Ok(mesh), span))) => {
            refusals.clone_from(&script.jax.refusals);
            (mesh.clone(), Some(*span))
        }
        (None, Some((Err(Some(refusal)), _))) => {
            refusals.push(refusal.clone());
            return None;
        }
        (None, Some((Err(None), span))) => return lack("the sizes of this mesh could not be worked out", *span),
        (None, None) => {
            return lack("these rules name axes, but there is no mesh to give their sizes", rules.span.start());
        }
    };
    script.devices.show(mesh.devices(), span, basis);
    basis.assume("mesh", &mesh, span.map_or(Origin::Option, Origin::Text));
    Some(mesh)
}

fn model(trace: &Trace, options: &Options, basis: &Basis) -> Result<Option<Model>> {
    let Some((name, shapes)) = rules::shapes(trace) else {
        let remedy = Ask::MODEL.in_forms("a listing, as printed by `for path, leaf in flax.traverse_util.flatten_dict(params, sep=\"/\").items(): print(path, leaf.shape)`");
        let message = "there are rules, but no model: each JAX library names its parameters in its own way";
        basis.open(Gap::needed(Aspects::MODEL, message, remedy));
        return Ok(None);
    };
    basis.assume("model", &name.value, Origin::Text(name.span));
    let mut model = Model { name: name.value, ..listing::from_shapes(shapes, Framework::Jax)?.checked()? };
    if let Some(dtype) = Setting::new(&DTYPE, options.dtype).resolve_or(DType::Float32, Origin::Assumed, basis) {
        model.variables.iter_mut().for_each(|variable| variable.dtype = dtype);
    }
    Ok(Some(model))
}
