//! The devices that one model is spread over, and the batches that they share.

use super::pairing::Pairing;
use super::timeline::Active;
use super::{Context, Reader, batches};
use crate::basis::{Aspects, Basis, Found, Gap, Origin};
use crate::error::Result;
use crate::placement::Mesh;
use crate::python::{Call, CallId};
use crate::run::layouts::KerasRun;
use crate::run::{Fact, Step, Unknown};
use crate::source::Span;

impl Context<'_> {
    pub(super) fn show_mesh(&self, mesh: &Mesh, span: Option<Span>, basis: &Basis) {
        self.devices.show(mesh.devices(), span, basis);
        let origin = if self.options.mesh.is_some() { Some(Origin::Option) } else { span.map(Origin::Text) };
        origin.into_iter().for_each(|origin| basis.assume("mesh", mesh, origin));
    }

    /// A script's model stays on one device. One that is given alone is shown whole on every device of the options.
    pub(super) fn read_without_mesh(&self, pairing: &Pairing, reader: &Reader, keras: &mut KerasRun) -> Result<()> {
        let count = if self.devices.known { self.devices.count } else { 1 };
        if pairing.made.is_none() && reader.calls.is_empty() {
            let mesh = self.options.mesh.clone().map_or_else(|| Mesh::new([("batch", count)]), Ok)?;
            self.show_mesh(&mesh, None, reader.basis);
            keras.mesh = Some(mesh);
            return Ok(());
        }
        self.devices.show(1, None, reader.basis);
        let has_no_plan =
            self.objects.maps.is_empty() && self.objects.distributions.is_empty() && keras.ignoring_backend.is_none();
        keras.unplanned_devices = (has_no_plan && !self.objects.has_faults()).then_some(count);
        Ok(())
    }

    pub(super) fn read_batches(&self, pairing: &Pairing, reader: &Reader, step: &mut Step, keras: &mut KerasRun) {
        let distribution = pairing.distribution.and_then(|id| self.objects.distributions.get(&id));
        match distribution.map(|distribution| &distribution.batch_axis) {
            Some(Fact::Known(name, Origin::Text(span))) => {
                keras.batch_axis = Some(Found { value: name.clone(), span: *span });
            }
            Some(Fact::Unknown(Unknown { cause, span })) => {
                let gap = Gap::new(Aspects::STEP, format!("the batch axis, which depends on {cause}"));
                return reader.basis.open(gap.at(*span).help("write its name into the script"));
            }
            _ => {}
        }
        let Some(mesh) = &keras.mesh else { return };
        let named = keras.batch_axis.as_ref().and_then(|axis| mesh.size(&axis.value));
        let replicas = named.or(mesh.axes().first().map(|axis| axis.size)).unwrap_or(1);
        let hosts = Some(&self.devices.hosts).filter(|hosts| !hosts.is_absent() && hosts.value() != Some(&1));
        let is_under =
            |id: CallId| pairing.distribution.is_some_and(|own| self.timeline.at(id).0 == Active::Known(own));
        // On several hosts, only these take their data through the adapters that we know.
        let is_known = |call: &Call| hosts.is_none() || matches!(call.name(), "fit" | "evaluate" | "predict");
        let fed = reader.calls.iter().filter(|(id, call)| is_known(call) && is_under(*id)).map(|(_, call)| *call);
        let fed: Vec<_> = fed.take(100).collect();
        if replicas > 1 {
            keras.batches = Some(fed.iter().flat_map(|call| batches::fed(call, self.trace, reader.basis)).collect());
        }
        if let (Some(hosts), Some(id), Some(distribution)) = (hosts, pairing.distribution, distribution) {
            reader.follow_hosts(hosts, (id, distribution, replicas), &fed, step, keras);
        }
    }
}
