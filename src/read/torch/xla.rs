//! The trainer's FSDP on XLA devices. It goes round accelerate, and only its batch and checkpointing are modelled.

use super::arguments::Arguments;
use super::devices;
use crate::basis::Origin;
use crate::model::Model;
use crate::placement::{Dialect, Layout, Mesh, Partitioned, Placed, Placement};
use crate::setup::Setup;

/// `settings` is the trainer's `fsdp_config`.
pub(super) fn lower(settings: &Arguments, model: Option<Model>, mesh: Mesh, setup: &mut Setup) -> Option<Placement> {
    setup.skip(
        "XLA's FSDP: each variable is shown as if split evenly, and memory as PyTorch uses it without XLA",
        settings.get("xla").map(|switch| switch.span),
    );
    if let Some(checkpointing) = settings.flag("xla_fsdp_grad_ckpt").filter(|flag| flag.value) {
        setup.training.checkpointing = Some(checkpointing);
    }
    if settings.is_on("xla_fsdp_v2") {
        share_out_batch(mesh.devices(), setup);
    }
    let layout = Layout::Flat { pieces: mesh.devices() };
    let mut placement = Placement::replicated(model?, mesh);
    placement.dialect = Dialect::Fsdp;
    placement.batch_axes = devices::axis_names(&placement.mesh);
    placement.partitioned = Partitioned::Parameters;
    placement.placed.fill(Placed { layout, ..Placed::REPLICATED });
    Some(placement)
}

/// One process drives all the devices, so `per_device_train_batch_size` is the batch of them all.
fn share_out_batch(devices: u64, setup: &mut Setup) {
    let Some(mut batch) = setup.training.batch_size.take().filter(|_| setup.options.batch_size.is_none()) else {
        return;
    };
    setup.assume("batch of all devices", batch.value, Origin::Text(batch.span));
    batch.value = batch.value.div_ceil(devices);
    setup.training.batch_size = Some(batch);
}
