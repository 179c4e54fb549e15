//! Checks of memory and communication.

pub(crate) mod device_mismatch;
pub(crate) mod out_of_memory;
pub(crate) mod tight_memory;
pub(crate) mod wasteful_layout;

use super::{Check, check};
use crate::basis::Aspects;

pub(super) static CHECKS: &[Check] = &[
    check!(Aspects::MODEL.and(Aspects::PLACEMENT), wasteful_layout::check),
    check!(Aspects::NONE, device_mismatch::check),
    check!(Aspects::NONE, out_of_memory::reservations),
    check!(Aspects::PEAK, out_of_memory::of_step),
    check!(Aspects::WEIGHTS, out_of_memory::of_weights),
    check!(Aspects::PEAK, tight_memory::check),
];
