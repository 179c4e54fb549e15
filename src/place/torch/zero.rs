//! DeepSpeed ZeRO. Stages 1 and 2 leave the parameters whole; stage 3 flattens, pads and cuts each one.

use super::axis_names;
use crate::basis::{Basis, Origin};
use crate::model::Model;
use crate::placement::{Dialect, Engine, Layout, Partitioned, Placed, Placement};
use crate::python::Value;
use crate::run::torch::arguments;
use crate::run::torch::zero::{Reader, Zero, is_auto};
use crate::versions::Library;

const DEFAULT_PERSISTENCE: u64 = 100_000;

pub(super) fn place(zero: &Zero, loads_whole: bool, placement: &mut Placement, basis: &Basis) {
    placement.batch_axes = axis_names(&placement.mesh);
    placement.partitioned = match zero.stage {
        0 => return placement.engine.keeps_master_weights = true,
        1 => Partitioned::OptimizerState,
        2 => Partitioned::Gradients,
        _ => Partitioned::Parameters,
    };
    placement.dialect = Dialect::Zero(zero.stage);
    let loads_shards = zero.stage == 3 && !loads_whole;
    placement.engine =
        Engine { keeps_master_weights: true, gathers_by_module: true, loads_shards, ..Engine::default() };
    if zero.stage < 3 {
        return;
    }
    let threshold = persistence_threshold(zero, &placement.model, basis);
    let mut room =
        zero.stage3("model_persistence_threshold").and_then(|most| arguments::whole(&most)).unwrap_or(u64::MAX);
    let layout = Layout::Flat { pieces: placement.mesh.devices() };
    for (variable, placed) in placement.model.variables.iter().zip(&mut placement.placed) {
        let persistent = variable.elements() <= threshold.min(room);
        room -= if persistent { variable.elements() } else { 0 };
        *placed = Placed { layout: layout.clone(), persistent: Some(persistent), ..Placed::REPLICATED };
    }
}

fn persistence_threshold(zero: &Zero, model: &Model, basis: &Basis) -> u64 {
    let filled = |value: &Value| {
        let by_trainer = zero.get("zero_optimization.stage3_param_persistence_threshold").is_some();
        let hidden = model.architecture.hidden.filter(|_| by_trainer && zero.reader != Reader::DeepSpeed);
        if is_auto(value) { hidden.map(|hidden| hidden.saturating_mul(10)) } else { arguments::whole(value) }
    };
    let written = zero.stage3("param_persistence_threshold");
    // The reader has opened a gap for it.
    if written.as_ref().is_some_and(Value::is_opaque) {
        return DEFAULT_PERSISTENCE;
    }
    let (threshold, origin) = written
        .and_then(|value| Some((filled(&value)?, Origin::Text(value.span))))
        .unwrap_or((DEFAULT_PERSISTENCE, Origin::LibraryDefault(Library::DeepSpeed)));
    basis.assume("persistence_threshold", threshold, origin);
    threshold
}
