//! The playground.

pub fn start() {}
