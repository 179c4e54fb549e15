//! `shardlens defaults`, which the Python package asks so that a playground opens under the project's options.

use serde_json::json;

use super::{Shared, Status, print};
use crate::error::Result;
use crate::report::json;

/// Prints the project's model, and its other options as pairs of a name and a value.
pub(super) fn run(shared: &Shared) -> Result<Status> {
    let project = shared.inherited();
    let model = project.model.as_ref().map(|model| model.to_string_lossy());
    print(&json::write(&json!({"model": model, "options": project.spelt})))?;
    Ok(Status::Passed)
}
