//! The objects of `keras.distribution`, built call by call as the script is evaluated.

use std::collections::BTreeMap;

use super::map::{Entry, LayoutMap};
use crate::basis::Found;
use crate::checks::invalid_call;
use crate::error::Result;
use crate::finding::{Finding, Severity};
use crate::input::Span;
use crate::placement::Mesh;
use crate::python::{Call, CallId, Reply, Trace, Value};
use crate::read::jax;
use crate::read::libraries::Event;

#[derive(Clone, Debug)]
pub(super) struct DeviceMesh {
    /// `None` when it could not be made, which a finding says.
    pub mesh: Option<Mesh>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(super) struct TensorLayout {
    pub axes: Value,
    pub mesh: Option<DeviceMesh>,
}

#[derive(Clone, Debug)]
pub(super) struct Distribution {
    /// The map of a `ModelParallel`.
    pub map: Option<CallId>,
    /// The mesh of a `DataParallel`, or one given in the old way.
    pub mesh: Option<DeviceMesh>,
    pub batch_axis: Option<Found<String>>,
}

/// Each kind of object, by the call that made it.
#[derive(Debug, Default)]
pub(in crate::read) struct Objects {
    pub(super) meshes: BTreeMap<CallId, DeviceMesh>,
    pub(super) layouts: BTreeMap<CallId, TensorLayout>,
    pub(super) maps: BTreeMap<CallId, LayoutMap>,
    pub(super) distributions: BTreeMap<CallId, Distribution>,
    /// What Keras refuses, or we could not read, with the call at fault.
    pub(super) faults: Vec<(CallId, Finding)>,
}

/// torch and TensorFlow have classes of the same names.
pub(super) fn is_keras(call: &Call) -> bool {
    !call
        .callee
        .path
        .split('.')
        .any(|part| matches!(part, "torch" | "nn" | "dtensor" | "paddle" | "transformers" | "device_mesh"))
}

impl Objects {
    pub fn has_plan(&self) -> bool {
        !self.maps.is_empty() || !self.distributions.is_empty() || !self.meshes.is_empty() || !self.faults.is_empty()
    }

    pub fn is_map(&self, id: CallId) -> bool {
        self.maps.contains_key(&id)
    }

    pub fn call(&mut self, event: &mut Event, jax: &jax::Objects) -> Result<Reply> {
        let call = event.call;
        if let Some(map) = call.callee.root.filter(|id| self.is_map(*id)) {
            return self.map_method(map, event);
        }
        match call.name() {
            _ if !is_keras(call) => {}
            "DeviceMesh" => return self.device_mesh(event, jax),
            "LayoutMap" => return Ok(self.layout_map(event)),
            "get_layout_map" => return Ok(self.stock_map(event)),
            "ModelParallel" => return Ok(self.model_parallel(event)),
            "DataParallel" => return self.data_parallel(event, jax),
            "TensorLayout" => {
                let mesh = call
                    .argument(1, "device_mesh")
                    .filter(|mesh| !mesh.is_none())
                    .map(|mesh| self.mesh_of(mesh, event));
                if let Some(axes) = call.argument(0, "axes").or(call.hidden.as_ref()) {
                    self.layouts.insert(event.id, TensorLayout { axes: axes.clone(), mesh });
                }
            }
            _ => self.escape(event),
        }
        Ok(Reply::Opaque)
    }

    /// Keras raises `class` here. That is a finding unless the script catches it.
    pub(super) fn refuse(&mut self, event: &Event, class: &'static str, finding: Finding) -> Reply {
        if (event.caught)(class) {
            return Reply::Raise(class);
        }
        self.fault(event, finding);
        Reply::Opaque
    }

    pub(super) fn fault(&mut self, event: &Event, finding: Finding) {
        // A loop would repeat its fault in every round.
        if self.faults.len() < 1000
            && !self.faults.iter().any(|(_, known)| known.span == finding.span && known.code == finding.code)
        {
            self.faults.push((event.id, finding));
        }
    }

    /// A `TypeError` for the first argument that the constructor does not take.
    pub(super) fn check_signature(&mut self, event: &Event, parameters: &[&str]) -> Option<Reply> {
        let (name, value) = event.call.keywords.iter().find(|(name, _)| !parameters.contains(&&**name))?;
        Some(self.refuse(
            event,
            "TypeError",
            invalid_call::unexpected_keyword(event.call, name, value.span, parameters),
        ))
    }

    pub fn attribute(&self, id: CallId, name: &str, span: Span) -> Option<Value> {
        let axes = || Some(self.meshes.get(&id)?.mesh.as_ref()?.axes().iter());
        match name {
            "shape" => {
                Some(Value::tuple(axes()?.map(|axis| Value::int(axis.size.cast_signed(), span)).collect(), span))
            }
            "axis_names" => {
                Some(Value::tuple(axes()?.map(|axis| Value::str(axis.name.as_str(), span)).collect(), span))
            }
            "axes" => Some(Value::tuple(self.layouts.get(&id)?.axes.items()?, span)),
            "device_mesh" => {
                let map = self
                    .maps
                    .get(&self.distributions.get(&id).and_then(|distribution| distribution.map).unwrap_or(id))?;
                let (id, _) = self.meshes.iter().rfind(|(_, mesh)| mesh.span == map.mesh.span)?;
                Some(Value::external(Some(*id), "", span))
            }
            _ => None,
        }
    }

    pub fn keys(&self, id: CallId) -> Option<Vec<Value>> {
        Some(self.maps.get(&id)?.live().map(Entry::key_value).collect())
    }

    /// The faults, softened where the script has a sound way round them that we cannot rule out.
    pub(super) fn findings(&self, trace: &Trace) -> Vec<Finding> {
        let soften = |(id, finding): &(CallId, Finding)| {
            let call = &trace.calls[*id];
            let sound = |other: CallId| !self.faults.iter().any(|(faulty, _)| *faulty == other);
            let avoidable = finding.code == crate::finding::Code::INVALID_CALL
                && !call.at.doubts.is_empty()
                && trace.named(call.name()).any(|(other, sibling)| sibling.at.excludes(&call.at) && sound(other));
            if !avoidable {
                return finding.clone();
            }
            Finding { severity: Severity::Warning, ..finding.clone() }
                .help("this matters only if its branch is taken, which the text does not decide")
        };
        self.faults.iter().map(soften).collect()
    }
}
