//! # idle-devices
//!
//! The machine has several devices, and the script uses only one.
//!
//! Keras does not use several devices unless you tell it to. Without a distribution, every variable and the whole batch
//! stay on the first device, and shardlens gives the memory for that device:
//!
//! ```python
//! model = keras_hub.models.Gemma3CausalLM.from_preset("gemma3_1b")
//! model.fit(data, batch_size=8)
//! ```
//!
//! If the model fits on one device, give each device a part of the batch:
//!
//! ```python
//! keras.distribution.set_distribution(keras.distribution.DataParallel())
//! model = keras_hub.models.Gemma3CausalLM.from_preset("gemma3_1b")
//! model.fit(data, batch_size=8)
//! ```
//!
//! If it does not, `shardlens suggest` writes a layout map. The finding needs a number of devices,
//! from an option, an accelerator's name or the script.

use super::keras;
use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding};

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Some(devices) = keras(analysis).and_then(|keras| keras.unplanned_devices).filter(|count| *count > 1) else {
        return;
    };
    let message = format!("the script sets no distribution, so it uses 1 of the {devices} devices");
    let help = "call `keras.distribution.set_distribution(keras.distribution.DataParallel())` before the model is made, \
                or let `shardlens suggest` write a layout map";
    findings.report(Finding::warning(Code::IDLE_DEVICES, message).help(help));
}
