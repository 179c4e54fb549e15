//! FSDP2 cuts every parameter by rows. FSDP1's flat units, and XLA's, are shown as if each variable were split evenly.

use super::axis_names;
use crate::model::DType;
use crate::placement::{Dialect, Layout, Partitioned, Placed, Placement};
use crate::run::torch::fsdp::Fsdp;

/// Mesh axes with these names hold copies, not shards.
const COPY_AXES: [&str; 4] = ["replicate", "dp_replicate", "ddp", "replica"];

pub(super) fn place(fsdp: &Fsdp, placement: &mut Placement) {
    placement.dialect = Dialect::Fsdp;
    placement.batch_axes = axis_names(&placement.mesh);
    if fsdp.is_on_xla() {
        placement.partitioned = Partitioned::Parameters;
        let layout = Layout::Flat { pieces: placement.mesh.devices() };
        return placement.placed.fill(Placed { layout, ..Placed::REPLICATED });
    }
    placement.partitioned = partitioned(fsdp);
    if placement.partitioned != Partitioned::Parameters {
        return;
    }
    let reshards = fsdp.settings.flag("reshard_after_forward").filter(|_| fsdp.version == 2);
    placement.engine.keeps_gathered = reshards.is_some_and(|on| !on.value);
    let axes: Vec<_> =
        placement.batch_axes.iter().filter(|axis| !COPY_AXES.contains(&axis.as_str())).cloned().collect();
    let layout = match fsdp.version {
        1 => Layout::Flat { pieces: placement.mesh.extent(&axes) },
        _ => Layout::tiled(&placement.mesh, [axes]),
    };
    // accelerate leaves 4-bit weights whole unless they are stored in a floating dtype.
    let shards_packed = fsdp.version == 1 || fsdp.stores_4bit_as_floats;
    for (variable, placed) in placement.model.variables.iter().zip(&mut placement.placed) {
        if !variable.shape.is_empty() && (variable.dtype != DType::Packed4 || shards_packed) {
            *placed = Placed { layout: layout.clone(), ..Placed::REPLICATED };
        }
    }
}

/// FSDP1's strategies other than full sharding keep the parameters whole.
fn partitioned(fsdp: &Fsdp) -> Partitioned {
    match fsdp.strategy() {
        Some(name) if name.contains("NO_SHARD") || name == "3" => Partitioned::Nothing,
        Some(name) if name.contains("SHARD_GRAD_OP") || name.contains("ZERO2") || name == "2" => Partitioned::Gradients,
        _ => Partitioned::Parameters,
    }
}
