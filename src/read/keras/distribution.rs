//! `ModelParallel` and `DataParallel`.

use super::objects::{DeviceMesh, Distribution, Objects};
use crate::basis::{Aspects, Gap};
use crate::error::Result;
use crate::help::Ask;
use crate::placement::Mesh;
use crate::python::{Reply, Value};
use crate::read::libraries::Event;
use crate::read::{facts, jax};
use crate::run::Fact;
use crate::run::layouts::{BadCall, Positional, Reason};
use crate::versions::KEYWORD_MODEL_PARALLEL;

fn shares_data(event: &Event, position: usize) -> Fact<bool> {
    let given = event.call.argument(position, "auto_shard_dataset").or(event.call.hidden.as_ref());
    facts::fact(event.trace, given, Value::truth)
}

impl Objects {
    pub(super) fn model_parallel(&mut self, event: &mut Event) -> Reply {
        let call = event.call;
        let by_keyword = event.basis.has(&KEYWORD_MODEL_PARALLEL);
        let old_mesh = call
            .argument(0, "device_mesh")
            .filter(|mesh| mesh.result_of().is_some_and(|id| self.meshes.contains_key(&id)));
        // The map is taken from wherever it stands, so that its rules are checked even if the call is refused.
        let misplaced = call.arguments.iter().find(|value| value.result_of().is_some_and(|id| self.is_map(id)));
        let given = call.keyword("layout_map").or(misplaced).or(call.arguments.last()).or(call.hidden.as_ref());
        let map = given.and_then(Value::result_of).filter(|id| self.is_map(*id));

        let positional = || Positional {
            places: call.places.clone(),
            starts_with_mesh: call.places.len() > 1 || call.keyword("layout_map").is_some(),
        };
        let reply = match (by_keyword, call.arguments.is_empty(), given) {
            (true, false, _) => self.refuse(event, "TypeError", BadCall::Positional(positional()).at(call.span)),
            (false, _, _)
                if (call.argument(0, "device_mesh").is_none() && call.hidden.is_none())
                    || (old_mesh.is_none() && misplaced.is_some() && call.arguments.len() == 1) =>
            {
                let name = if call.arguments.is_empty() { "device_mesh" } else { "layout_map" };
                self.refuse(event, "TypeError", BadCall::OldSignature(name).at(call.span))
            }
            (_, _, Some(given)) if map.is_none() && given.is_opaque() => {
                let help = "paste the code that builds the map";
                self.open(
                    event,
                    facts::needed(Aspects::PLACEMENT, "the layout map", given, event.trace, help).at(call.span),
                );
                Reply::Opaque
            }
            _ if map.is_none() => {
                self.refuse(event, "ValueError", BadCall::NotALayoutMap(given.cloned()).at(call.span))
            }
            (false, false, _) => {
                self.record(event, Reason::Outdated(positional()).at(call.span));
                Reply::Opaque
            }
            _ => Reply::Opaque,
        };
        let batch = call.argument(2, "batch_dim_name").or(call.hidden.as_ref());
        let batch = batch.filter(|name| name.truth() != Some(false));
        let batch_axis = facts::fact(event.trace, batch, |name| Some(name.as_str()?.to_owned()));
        let mesh = old_mesh.filter(|_| !by_keyword).map(|mesh| self.mesh_of(mesh, event));
        if map.is_some() && !matches!(reply, Reply::Raise(_)) {
            self.distributions
                .insert(event.id, Distribution { map, mesh, batch_axis, shares_data: shares_data(event, 3) });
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
                let given = call.argument(1, "devices").or(call.hidden.as_ref()).filter(|devices| !devices.is_none());
                let listed = given.and_then(|devices| jax.device_shape(devices));
                let listed = listed.map(|(shape, _)| crate::model::elements(&shape));
                if let Some(unknown) = given.filter(|_| listed.is_none()) {
                    let what =
                        format!("the devices of this distribution, which depend on {}", event.trace.cause(unknown));
                    self.open(event, Gap::new(Aspects::PLACEMENT, what).at(unknown.span).help(Ask::VALUE));
                }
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
            Some(mesh) => Some(self.refuse(
                event,
                "TypeError",
                BadCall::DataParallelMesh { axes: mesh.axes().len() }.at(call.span),
            )),
            None => self.check_signature(event, &["device_mesh", "devices", "auto_shard_dataset"]),
        };
        self.distributions.insert(
            event.id,
            Distribution { map: None, mesh: Some(mesh), batch_axis: Fact::Absent, shares_data: shares_data(event, 2) },
        );
        Ok(reply.unwrap_or(Reply::Opaque))
    }
}
