//! A model from printed paths and shapes.

use super::{Framework, Model};
use crate::error::{Error, Result};
use crate::input::Span;
use crate::setup::Setup;

/// Whether the text is a listing rather than code or prose.
pub(crate) fn recognise(_text: &str) -> bool {
    false
}

pub(crate) fn read(_span: Span, _setup: &mut Setup) -> Result<Model> {
    Err(Error::new("listings are not read yet"))
}

/// A model from paths and shapes alone, with layers, parts and roles inferred from them.
pub(crate) fn from_shapes(_shapes: Vec<(String, Vec<u64>)>, _framework: Framework) -> Result<Model> {
    Err(Error::new("listings are not read yet"))
}
