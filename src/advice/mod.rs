//! From diagnosis to cure: fixes, the planner, and the repair of checkpoints.

pub(crate) mod fixes;
pub(crate) mod planner;
#[cfg(command_line)]
pub(crate) mod repair;
