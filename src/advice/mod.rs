//! From diagnosis to cure: fixes, the planner, and the repair of checkpoints.

pub(crate) mod fixes;
pub(crate) mod planner;
pub(crate) mod repair;
