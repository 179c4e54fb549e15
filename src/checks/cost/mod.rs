//! Checks of memory and communication.

pub(crate) mod device_mismatch;
pub(crate) mod out_of_memory;
pub(crate) mod tight_memory;
pub(crate) mod wasteful_layout;
