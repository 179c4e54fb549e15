//! `ModelParallel` and `DataParallel`, and which of them is in force when.

use super::objects::{DeviceMesh, Distribution, Objects, is_keras};
use crate::basis::Found;
use crate::checks::{invalid_call, needs_input, version_dependent};
use crate::error::Result;
use crate::placement::Mesh;
use crate::python::{Call, CallId, Reply, Trace, Value};
use crate::read::jax;
use crate::read::libraries::Event;
use crate::versions::KEYWORD_MODEL_PARALLEL;

impl Objects {
    pub(super) fn model_parallel(&mut self, event: &mut Event) -> Reply {
        let call = event.call;
        let by_keyword = event.setup.has(&KEYWORD_MODEL_PARALLEL);
        let old_mesh = call
            .argument(0, "device_mesh")
            .filter(|mesh| mesh.result_of().is_some_and(|id| self.meshes.contains_key(&id)));
        // The map is taken from wherever it stands, so that its rules are checked even if the call is refused.
        let misplaced = call.arguments.iter().find(|value| value.result_of().is_some_and(|id| self.is_map(id)));
        let given = call.keyword("layout_map").or(misplaced).or(call.arguments.last()).or(call.hidden.as_ref());
        let map = given.and_then(Value::result_of).filter(|id| self.is_map(*id));

        let reply = match (by_keyword, call.arguments.is_empty(), given) {
            (true, false, _) => {
                self.refuse(event, "TypeError", invalid_call::positional_model_parallel(call, event.setup))
            }
            (false, _, _)
                if call.argument(0, "device_mesh").is_none()
                    || (old_mesh.is_none() && misplaced.is_some() && call.arguments.len() == 1) =>
            {
                self.refuse(
                    event,
                    "TypeError",
                    invalid_call::missing_argument(
                        call,
                        if call.arguments.is_empty() { "device_mesh" } else { "layout_map" },
                    )
                    .help("before Keras 3.4 it is `ModelParallel(device_mesh, layout_map)`"),
                )
            }
            (_, _, Some(given)) if map.is_none() && given.is_opaque() => {
                self.fault(
                    event,
                    needs_input::unknown("the layout map", given, event.trace, "paste the code that builds the map")
                        .at(call.span),
                );
                Reply::Opaque
            }
            _ if map.is_none() => self.refuse(event, "ValueError", invalid_call::not_a_layout_map(given, call.span)),
            (false, false, _) => {
                self.fault(event, version_dependent::positional_call(call, event.setup));
                Reply::Opaque
            }
            _ => Reply::Opaque,
        };
        let batch = call.argument(2, "batch_dim_name").filter(|name| name.truth() != Some(false));
        if let Some(unknown) = batch.filter(|name| name.is_opaque()) {
            event
                .setup
                .skip(format!("the batch axis, which depends on {}", event.trace.cause(unknown)), Some(call.span));
        }
        let batch_axis = batch.and_then(|name| Some(Found { value: name.as_str()?.to_owned(), span: name.span }));
        let mesh = old_mesh.filter(|_| !by_keyword).map(|mesh| self.mesh_of(mesh, event));
        if map.is_some() && !matches!(reply, Reply::Raise(_)) {
            self.distributions.insert(event.id, Distribution { map, mesh, batch_axis });
        }
        reply
    }

    pub(super) fn data_parallel(&mut self, event: &mut Event, jax: &jax::Objects) -> Result<Reply> {
        let call = event.call;
        // Without its import, `DataParallel(model)` is torch's.
        if call.callee.is("DataParallel")
            && call
                .arguments
                .first()
                .is_some_and(|first| first.result_of().is_none_or(|id| !self.meshes.contains_key(&id)))
        {
            return Ok(Reply::Opaque);
        }
        let mesh = match call.argument(0, "device_mesh").filter(|mesh| !mesh.is_none()) {
            Some(mesh) => self.mesh_of(mesh, event),
            None => {
                event.devices.list(event.trace, call.span)?;
                let listed = call
                    .argument(1, "devices")
                    .and_then(|devices| jax.device_shape(devices))
                    .map(|(shape, _)| crate::model::elements(&shape));
                DeviceMesh {
                    mesh: Some(Mesh::new([(
                        "batch",
                        listed.filter(|count| *count > 0).unwrap_or(event.devices.count),
                    )])?),
                    span: call.span,
                }
            }
        };
        let reply = match mesh.mesh.as_ref().filter(|mesh| mesh.axes().len() > 1) {
            Some(mesh) => Some(self.refuse(event, "TypeError", invalid_call::data_parallel_mesh(mesh, call.span))),
            None => self.check_signature(event, &["device_mesh", "devices", "auto_shard_dataset"]),
        };
        self.distributions.insert(event.id, Distribution { map: None, mesh: Some(mesh), batch_axis: None });
        Ok(reply.unwrap_or(Reply::Opaque))
    }
}

/// What is in force at some point of the script.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Active {
    Nothing,
    /// A distribution, by the call that made it.
    Known(CallId),
    /// Something that we could not follow.
    Unknown,
}

/// The calls of `set_distribution`, `scope` and `clear_session`, in order.
pub(super) struct Timeline<'a> {
    trace: &'a Trace,
    pub switches: Vec<(CallId, Active)>,
}

impl<'a> Timeline<'a> {
    pub fn new(trace: &'a Trace, objects: &Objects) -> Self {
        let known = |id: Option<CallId>| id.filter(|id| objects.distributions.contains_key(id)).map(Active::Known);
        let switch = |(id, call): (CallId, &Call)| match call.callee.path.as_str() {
            "scope" => Some((id, known(call.callee.root)?)),
            "?.scope" if !objects.distributions.is_empty() => Some((id, Active::Unknown)),
            _ if call.name() == "clear_session" => Some((id, Active::Nothing)),
            _ if call.name() == "set_distribution" && is_keras(call) => {
                let value = call.argument(0, "value")?;
                Some((
                    id,
                    if value.is_none() { Active::Nothing } else { known(value.result_of()).unwrap_or(Active::Unknown) },
                ))
            }
            _ => None,
        };
        let switches = trace.calls.iter().enumerate().filter_map(switch);
        Self { trace, switches: switches.skip_while(|(id, _)| trace.calls[*id].name() == "clear_session").collect() }
    }

    /// What is in force during the call `id`, and the call that put it there.
    pub fn at(&self, id: CallId) -> (Active, Option<CallId>) {
        let Some(call) = self.trace.calls.get(id) else { return (Active::Nothing, None) };
        let applies = |(switch, _): &&(CallId, Active)| {
            let other = &self.trace.calls[*switch];
            match other.name() {
                "scope" => call.at.within.iter().any(|manager| {
                    manager.result_of() == Some(*switch) || (manager.is_unknown() && other.callee.root.is_none())
                }),
                "clear_session" => other.at.entry == call.at.entry && other.at.doubt_beyond(&call.at).is_none(),
                _ => !other.at.excludes(&call.at),
            }
        };
        let before = &self.switches[..self.switches.partition_point(|(switch, _)| *switch < id)];
        before.iter().rfind(applies).map_or((Active::Nothing, None), |(switch, active)| (*active, Some(*switch)))
    }

    /// The first call that puts this distribution in force.
    pub fn activation(&self, distribution: CallId) -> Option<CallId> {
        self.switches.iter().find(|(_, active)| *active == Active::Known(distribution)).map(|(id, _)| *id)
    }
}
