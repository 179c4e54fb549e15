//! From diagnosis to cure: fixes and the planner.

pub(crate) mod fixes;
pub(crate) mod planner;
