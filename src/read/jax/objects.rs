//! Device arrays, meshes and partition specs, built call by call as the script is evaluated.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::maps::HashMap;
use crate::model::elements;
use crate::placement::Mesh;
use crate::python::{Call, CallId, Kind, Trace, Value};
use crate::read::libraries::Event;
use crate::run::layouts::{BadCall, Refusal};
use crate::source::Span;

/// JAX, and the libraries that pass its classes on.
const PACKAGES: [&str; 4] = ["jax", "eformer", "flax", "t5x"];

#[derive(Debug, Default)]
pub(in crate::read) struct Objects {
    /// The shape of each array of devices, and whether it holds the listed ones.
    arrays: HashMap<CallId, (Vec<u64>, bool)>,
    /// Each mesh with its span, or why JAX refuses it. Without a refusal, it could not be read.
    pub(super) meshes: BTreeMap<CallId, (Result<Mesh, Option<Refusal>>, Span)>,
    specs: HashMap<CallId, Vec<Value>>,
    pub(super) refusals: Vec<Refusal>,
}

pub(in crate::read) fn is_partition_spec(call: &Call, trace: &Trace) -> bool {
    (call.name() == "PartitionSpec" || matches!(call.callee.path.as_str(), "P" | "PS" | "jax.P"))
        && trace.is_from(&call.callee, &PACKAGES)
}

/// A shape given as one sequence or as several arguments.
fn sizes(arguments: &[Value]) -> Option<Vec<i64>> {
    let items =
        if let [only] = arguments { only.items().unwrap_or_else(|| vec![only.clone()]) } else { arguments.to_vec() };
    items.iter().map(Value::as_int).collect()
}

impl Objects {
    /// The shape of a list or array of devices, and whether they are the machine's own list.
    pub fn device_shape(&self, devices: &Value) -> Option<(Vec<u64>, bool)> {
        if let Kind::Range { start, stop, step } = devices.kind {
            return Some((vec![crate::python::range_length(start, stop, step)], true));
        }
        let Some(items) = devices.items().filter(|items| !items.iter().any(Value::is_unknown)) else {
            return self.arrays.get(&devices.result_of()?).cloned();
        };
        let row = items.first().and_then(Value::items).map(|row| row.len() as u64);
        Some((
            [items.len() as u64].into_iter().chain(row).collect(),
            items.iter().all(|device| device.as_int().is_some()),
        ))
    }

    pub fn call(&mut self, event: &mut Event) -> Result<()> {
        let (call, arguments) = (event.call, event.call.arguments.as_slice());
        let receiver = call.callee.root.and_then(|id| self.arrays.get(&id)).cloned();
        let first = || {
            self.device_shape(arguments.first().filter(|devices| {
                matches!(devices.kind, Kind::Range { .. } | Kind::External(_)) || call.name() != "array"
            })?)
        };
        let array = match (call.name(), receiver) {
            _ if is_partition_spec(call, event.trace) => {
                self.specs.insert(event.id, arguments.iter().chain(&call.hidden).cloned().collect());
                None
            }
            ("array" | "asarray", None) => first(),
            ("reshape", Some(array)) => self.reshape(array, sizes(arguments), event),
            ("reshape", None) if call.callee.root.is_none() => {
                first().and_then(|array| self.reshape(array, sizes(arguments.get(1..)?), event))
            }
            ("create_device_mesh", None) => {
                self.grid(call.argument(0, "mesh_shape"), call.argument(1, "devices"), event)?
            }
            ("make_mesh" | "Mesh" | "AbstractMesh", None) if event.trace.is_from(&call.callee, &PACKAGES) => {
                let mesh = self.mesh(event)?;
                self.meshes.insert(event.id, (mesh, call.span));
                None
            }
            _ => None,
        };
        self.arrays.extend(array.map(|array| (event.id, array)));
        Ok(())
    }

    /// NumPy's `reshape`, where one size may be -1. A shape that does not fit is recorded and kept as meant.
    fn reshape(
        &mut self,
        (shape, listed): (Vec<u64>, bool),
        wanted: Option<Vec<i64>>,
        event: &mut Event,
    ) -> Option<(Vec<u64>, bool)> {
        let (wanted, count, span) = (wanted?, elements(&shape), event.call.span);
        let fixed = elements(&wanted.iter().filter_map(|size| u64::try_from(*size).ok()).collect::<Vec<_>>());
        let sizes: Vec<u64> = wanted
            .iter()
            .map(|size| u64::try_from(*size).unwrap_or(count.checked_div(fixed).unwrap_or(0).max(1)))
            .collect();
        if elements(&sizes) != count
            && (!listed || event.devices.is_at_fault(elements(&sizes), span))
            && self.refusals.len() < 100
        {
            self.refusals.push(BadCall::Reshape { devices: count, shape: wanted }.at(span));
        }
        Some((sizes, false))
    }

    fn grid(
        &mut self,
        shape: Option<&Value>,
        devices: Option<&Value>,
        event: &mut Event,
    ) -> Result<Option<(Vec<u64>, bool)>> {
        let wanted = shape.and_then(|shape| sizes(std::slice::from_ref(shape)));
        let devices = devices
            .filter(|devices| !devices.is_none())
            .cloned()
            .map_or_else(|| event.devices.list(event.trace, event.call.span), Ok)?;
        let as_asked = || {
            Some((wanted.as_ref()?.iter().map(|size| u64::try_from(*size).ok()).collect::<Option<Vec<_>>>()?, false))
        };
        Ok(match self.device_shape(&devices) {
            // `make_mesh` takes as many devices as it needs.
            Some((found, _))
                if event.call.name() == "make_mesh"
                    && as_asked().is_some_and(|(asked, _)| elements(&asked) <= elements(&found)) =>
            {
                as_asked()
            }
            Some(array) => self.reshape(array, wanted.clone(), event),
            None => as_asked(),
        })
    }

    fn mesh(&mut self, event: &mut Event) -> Result<Result<Mesh, Option<Refusal>>> {
        let call = event.call;
        let first = call
            .arguments
            .first()
            .or(["devices", "axis_shapes", "axis_sizes"].iter().find_map(|name| call.keyword(name)));
        let shape = match call.name() {
            "Mesh" => first.and_then(|devices| self.device_shape(devices)),
            "make_mesh" => self.grid(first, call.keyword("devices"), event)?,
            _ => {
                first.and_then(|shape| Some((shape.items()?.iter().map(Value::as_u64).collect::<Option<_>>()?, false)))
            }
        };
        let given = call.argument(1, "axis_names");
        let names = given.map(|names| names.items().unwrap_or_else(|| vec![names.clone()]));
        let names = names
            .and_then(|names| names.iter().map(|name| Some(name.as_str()?.to_owned())).collect::<Option<Vec<_>>>());
        let (Some((shape, _)), Some(names)) = (shape, names) else {
            return Ok(Err(None));
        };
        if shape.len() != names.len() {
            let problem =
                format!("the device array has {} dimensions, but there are {} axis names", shape.len(), names.len());
            return Ok(Err(Some(BadCall::MeshAxes(problem).at(call.span))));
        }
        match Mesh::new(names.into_iter().zip(shape)) {
            Err(error) if error.is_limit() => Err(error),
            mesh => Ok(mesh.map_err(|error| Some(BadCall::MeshAxes(error.to_string()).at(call.span)))),
        }
    }

    pub fn attribute(&self, id: CallId, name: &str, span: Span) -> Option<Value> {
        let number = |size: u64| Value::int(size.cast_signed(), span);
        if let Some((shape, _)) = self.arrays.get(&id) {
            return match name {
                "shape" => Some(Value::tuple(shape.iter().copied().map(number).collect(), span)),
                "size" => Some(number(elements(shape))),
                _ => None,
            };
        }
        let axes = self
            .meshes
            .get(&id)?
            .0
            .as_ref()
            .ok()?
            .axes()
            .iter()
            .map(|axis| (Value::str(axis.name.as_str(), span), number(axis.size)));
        match name {
            "shape" => Some(Value::dict(axes, span)),
            "axis_names" => Some(Value::tuple(axes.map(|(name, _)| name).collect(), span)),
            _ => None,
        }
    }

    /// The entries of a `PartitionSpec`.
    pub fn entries(&self, id: CallId) -> Option<Vec<Value>> {
        self.specs.get(&id).cloned()
    }
}
