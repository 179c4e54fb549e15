//! Checkpoints: their headers, and how they compare with the model.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::input::Input;
use crate::model::Model;
use crate::setup::Setup;

/// The names and shapes in one checkpoint file.
#[derive(Clone, Debug)]
pub(crate) struct Checkpoint {}

/// Whether the input's head looks like a binary checkpoint, sound or not.
pub(crate) fn recognise(_input: &Input) -> bool {
    false
}

/// The next bytes needed to read the header.
pub(crate) fn wanted(_input: &Input) -> Option<Range<u64>> {
    None
}

pub(crate) fn read(_input: &Input, _file: u32) -> Result<Checkpoint> {
    Err(Error::new("checkpoints are not read yet"))
}

/// Reads a `*.index.json`, or gives `None` for other JSON.
pub(crate) fn from_index(_json: &serde_json::Value, _name: &str, _file: u32) -> Option<Result<Checkpoint>> {
    None
}

/// Reports what is wrong with the checkpoints. `model` has its adapters when an adapter config was given.
pub(crate) fn inspect(
    _checkpoints: &[Checkpoint],
    _data: &[crate::python::Value],
    _model: Option<&Model>,
    _setup: &mut Setup,
) -> Result<()> {
    Ok(())
}
