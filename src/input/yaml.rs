//! YAML as values with spans.

use crate::error::{Error, Result};
use crate::python::Value;

/// Reads the first document of `text`, which is the whole text of source `file`.
pub(crate) fn parse(_text: &str, _file: u32) -> Result<Value> {
    Err(Error::new("YAML is not read yet"))
}
