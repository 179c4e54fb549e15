//! # device-mismatch
//!
//! The plan's number of devices differs from the number that the accelerator has.
//!
//! A mesh with too many devices cannot be built there, and one with too few leaves the rest idle. TPU names can
//! mislead: from v4 to v5p they count cores, of which JAX sees two as one device, so a v4-8 has 4 devices while a v3-8
//! and a v5e-8 have 8.
//!
//! ```text
//! shardlens check plan.py --mesh batch=1,model=8 --accelerator v4-8
//! ```
//!
//! Size the mesh from `len(keras.distribution.list_devices())`, or name the right slice:
//!
//! ```text
//! shardlens check plan.py --mesh batch=1,model=8 --accelerator v4-16
//! ```
//!
//! A name without a count, such as `H100`, suits any number of devices.

use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding};
use crate::placement::Dialect;
use crate::words;

pub(crate) const CODE: Code = Code("device-mismatch");

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Some((placement, accelerator)) = analysis.placement().zip(analysis.run.accelerator.as_ref()) else { return };
    let used = placement.mesh.devices();
    let Some(present) = accelerator.devices.filter(|present| *present != used) else { return };
    if placement.dialect == Dialect::Replicated && used == 1 {
        return;
    }
    let name = words::code(analysis.assumed("accelerator").unwrap_or_default());
    let outcome = if used > present { "so it cannot run there" } else { "so the rest stay idle" };
    let message = format!("the plan is for {}, but {name} has {present}, {outcome}", words::count(used, "device"));
    let help = format!(
        "use a mesh of {}; the memory figures are for the plan as it is written",
        words::count(present, "device")
    );
    findings.report(Finding::warning(CODE, message).help(help));
}
