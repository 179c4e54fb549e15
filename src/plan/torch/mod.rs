//! PyTorch plans: tensor parallelism, ZeRO and FSDP.

mod data;

use crate::error::Result;
use crate::input::Documents;
use crate::model::Model;
use crate::placement::Placement;
use crate::python::{Trace, Value};
use crate::setup::{Found, Setup};

/// Whether a whole-file mapping is a `tp_plan`, or a DeepSpeed, accelerate or adapter config.
pub(crate) fn recognise_data(data: &Value) -> bool {
    data::Data::of(data).is_some()
}

/// Whether the scripts or commands are PyTorch's.
pub(crate) fn recognise_script(_trace: &Trace, _commands: &[Found<String>]) -> bool {
    false
}

/// The device count that launch lines and accelerate's YAML give, which scripts are evaluated with.
pub(crate) fn launched_devices(_documents: &Documents) -> Option<Found<u64>> {
    None
}

/// Builds the model with its adapter, and places it. `model` is the one given apart from the plan.
pub(crate) fn lower(
    _documents: &Documents,
    _trace: &Trace,
    _model: Option<Model>,
    _setup: &mut Setup,
) -> Result<Option<Placement>> {
    Ok(None)
}
