//! `DeviceMesh(shape, axis_names, devices=None)`.

use super::objects::{DeviceMesh, Objects, missing_argument};
use crate::basis::{Aspects, Gap};
use crate::error::Result;
use crate::help::Ask;
use crate::placement::Mesh;
use crate::python::{Kind, Reply, Trace, Value};
use crate::read::libraries::Event;
use crate::read::{facts, jax};
use crate::run::layouts::{BadCall, Refusal};

pub(super) const GIVE_MESH: Ask = Ask::MESH.in_forms("each axis by its own name, with its size");

/// Why there is no mesh, or why Keras refuses the one that was meant.
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
enum Problem {
    Unknown(Value),
    Raises(&'static str, Refusal),
}

/// The items of a tuple, a list, or a string, which Python also takes for a sequence.
pub(super) fn sequence(value: &Value) -> Option<Vec<Value>> {
    value
        .items()
        .or_else(|| Some(value.as_str()?.chars().take(1000).map(|c| Value::str(c.to_string(), value.span)).collect()))
}

/// The first part of a sequence that we cannot see into.
pub(super) fn opaque_part(value: &Value) -> Option<Value> {
    std::iter::once(value.clone()).chain(value.items().unwrap_or_default()).find(Value::is_opaque)
}

fn unknown_mesh(value: &Value, trace: &Trace) -> Gap {
    facts::needed(Aspects::PLACEMENT, "the device mesh", value, trace, GIVE_MESH)
}

impl Objects {
    /// The mesh that an argument stands for. `--mesh` outranks it, and stands in for one that is unknown.
    pub(super) fn mesh_of(&mut self, value: &Value, event: &mut Event) -> DeviceMesh {
        if let Some(known) = value.result_of().and_then(|id| self.meshes.get(&id)) {
            return known.clone();
        }
        let mesh = event.options.mesh.clone();
        if mesh.is_none() {
            self.open(event, unknown_mesh(value, event.trace).at(event.call.span));
        }
        DeviceMesh { mesh, span: value.span }
    }

    pub(super) fn device_mesh(&mut self, event: &mut Event, jax: &jax::Objects) -> Result<Reply> {
        let (mesh, problem) = match event.options.mesh.clone() {
            Some(mesh) => (Some(mesh), None),
            None => read(event, jax)?,
        };
        self.meshes.insert(event.id, DeviceMesh { mesh, span: event.call.span });
        if let Some(reply) = self.check_signature(event, &["shape", "axis_names", "devices"]) {
            return Ok(reply);
        }
        Ok(match problem {
            None => Reply::Opaque,
            Some(Problem::Raises(class, refusal)) => self.refuse(event, class, refusal),
            Some(Problem::Unknown(value)) => {
                self.open(event, unknown_mesh(&value, event.trace));
                Reply::Opaque
            }
        })
    }
}

/// The mesh that was meant, if that is clear, and what Keras finds wrong with the call, in its own order.
fn read(event: &mut Event, jax: &jax::Objects) -> Result<(Option<Mesh>, Option<Problem>)> {
    let call = event.call;
    let raises = |class, refusal| Ok((None, Some(Problem::Raises(class, refusal))));
    let (shape, names) = match (
        call.argument(0, "shape").or(call.hidden.as_ref()),
        call.argument(1, "axis_names").or(call.hidden.as_ref()),
    ) {
        (Some(shape), Some(names)) => (shape, names),
        (shape, _) => {
            return raises("TypeError", missing_argument(call, if shape.is_none() { "shape" } else { "axis_names" }));
        }
    };
    if let Some(unknown) = opaque_part(shape).or_else(|| opaque_part(names)) {
        return Ok((None, Some(Problem::Unknown(unknown))));
    }
    let (Some(sizes), Some(axes)) = (shape.items(), sequence(names)) else {
        let wrong = if shape.items().is_none() { shape } else { names };
        return raises("TypeError", BadCall::NotASequence(wrong.clone()).at(wrong.span));
    };
    if sizes.is_empty() || sizes.len() != axes.len() {
        return raises(
            "ValueError",
            BadCall::MeshLengths { shape: shape.clone(), names: names.clone(), sizes: sizes.len(), axes: axes.len() }
                .at(call.span),
        );
    }

    let given = call.argument(2, "devices").filter(|devices| !devices.is_none());
    let devices = given.cloned().map_or_else(|| event.devices.list(event.trace, call.span), Ok)?;
    let available = jax.device_shape(&devices);
    let whole = |size: &Value| size.as_f64().filter(|size| *size >= 1.0 && size.fract() == 0.0).map(|size| size as u64);
    let Some(numbers) = sizes.iter().map(whole).collect::<Option<Vec<_>>>() else {
        let found = available.as_ref().map_or(vec![event.devices.count], |(shape, _)| shape.clone());
        return raises("ValueError", BadCall::MeshSize { shape: shape.clone(), found }.at(call.span));
    };
    let mesh = match Mesh::new(
        axes.iter().map(|axis| axis.as_str().map_or_else(|| axis.repr(), str::to_owned)).zip(numbers),
    ) {
        Ok(mesh) => mesh,
        Err(error) if error.is_limit() => return Err(error),
        Err(error) => return raises("ValueError", BadCall::MeshAxes(error.to_string()).at(names.span)),
    };
    let problem = match available {
        Some((found, listed))
            if crate::model::elements(&found) != mesh.devices()
                && (!listed || event.devices.is_at_fault(mesh.devices(), call.span)) =>
        {
            Some(Problem::Raises("ValueError", BadCall::MeshSize { shape: shape.clone(), found }.at(call.span)))
        }
        _ => sizes
            .iter()
            .find(|size| matches!(size.kind, Kind::Float(_)))
            .map(|size| Problem::Raises("TypeError", BadCall::FloatSize(size.clone()).at(size.span))),
    };
    Ok((Some(mesh), problem))
}
