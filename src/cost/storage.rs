//! What a PyTorch model's weights take beyond their shapes and dtypes, and how far that is in doubt.

use super::step::Step;
use crate::model::{DType, Framework, Job, LayerKind, Model, Part, Variable};
use crate::placement::{Partitioned, Placement};

/// bitsandbytes has a float32 scale for each block of 4-bit weights.
const BLOCK: u64 = 64;

/// Unsloth's dynamic 4-bit copies leave some layers in 16 bits, and only the copy's own config says which. This is an
/// allowance for them.
const DYNAMIC_SHARE: f64 = 0.08;

/// Bytes on the fullest device.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Storage {
    /// The constants of quantized weights, which are no parameters.
    pub scales: u64,
    /// One quantized weight, while it is unpacked for use.
    pub unpacked: u64,
    /// What may be stored in fewer bits than is shown, or off this device.
    pub movable: u64,
    /// What is added if some weights stay in 16 bits.
    pub widened: u64,
    /// DeepSpeed's buffers for communication.
    pub buckets: u64,
}

impl Storage {
    pub fn of(placement: &Placement, step: &Step) -> Self {
        let (model, kernels, mut storage) = (&placement.model, &step.kernels, Self::default());
        if model.framework != Framework::Torch {
            return storage;
        }
        let saved = model.config.get("quantization_config");
        let is_double =
            kernels.double_quantization || saved.is_some_and(|saved| saved["bnb_4bit_use_double_quant"] == true);
        let name = model.name.to_lowercase();
        let is_published_smaller = model.config.contains_key("published_as") && !name.ends_with("bf16");
        let is_dynamic = name.ends_with("unsloth-bnb-4bit") || (kernels.is_unsloth && !name.ends_with("bnb-4bit"));
        let has_copies = model.variables.iter().any(|variable| variable.part == Part::Adapter);

        for (variable, placed) in placement.iter().filter(|(variable, _)| variable.part == Part::Weight) {
            let Some(layer) = model.layers.get(variable.layer) else { continue };
            let bytes = if step.offload_parameters { 0 } else { placed.bytes(variable, 0) };
            let is_stack = layer.kind == LayerKind::Experts;
            if !variable.dtype.is_float() {
                // They are not sharded with their weight.
                storage.scales += scales(variable, is_double);
                // Unsloth gives each of gpt-oss's experts layers of its own.
                let is_apart = is_stack && kernels.is_unsloth && is_gpt_oss(model);
                let pieces = variable.shape.first().filter(|_| is_apart).map_or(1, |experts| (*experts).max(1));
                storage.unpacked = storage.unpacked.max(step.compute_dtype.bytes(variable.elements() / pieces));
            }
            match variable.dtype {
                // Whether Unsloth can quantize a stack of experts depends on the model and the release.
                DType::Packed4 if is_stack && kernels.is_unsloth && !is_gpt_oss(model) => storage.widened += 3 * bytes,
                DType::Packed4 if is_dynamic && !is_stack => {
                    storage.widened += (3.0 * DYNAMIC_SHARE * bytes as f64) as u64
                }
                _ if variable.trainable || !variable.dtype.is_float() => {}
                _ if is_published_smaller && (is_stack || layer.kind == LayerKind::Linear) => {
                    storage.movable += bytes / 4 * 3
                }
                // Unsloth moves the frozen embedding to the host when it is short, and whatever it trains a copy of.
                _ if kernels.is_unsloth => {
                    let is_spare = layer.job == Job::TokenEmbedding && !model.architecture.tied_head;
                    let is_copied = has_copies && matches!(layer.job, Job::TokenEmbedding | Job::Head);
                    storage.movable += if is_spare || is_copied { bytes } else { 0 };
                }
                _ => {}
            }
        }
        if kernels.is_dispatched {
            // A model that is only run may lie on the host too.
            let (whole, devices) = (placement.weights(0), placement.mesh.devices());
            storage.movable = storage.movable.max(if step.trains { whole - whole / devices } else { whole });
        }
        Self { buckets: buckets(placement, step), ..storage }
    }
}

fn is_gpt_oss(model: &Model) -> bool {
    model.family == Some("gpt_oss")
}

/// Double quantization makes each scale a byte, with a float32 for each 256 of those. An 8-bit weight has one a row.
fn scales(variable: &Variable, is_double: bool) -> u64 {
    let blocks = variable.elements().div_ceil(BLOCK);
    match variable.dtype {
        DType::Packed4 if is_double => blocks + 4 * blocks.div_ceil(256),
        DType::Packed4 => 4 * blocks,
        DType::Int8 => variable.shape.first().map_or(0, |rows| rows.saturating_mul(4)),
        _ => 0,
    }
}

fn buckets(placement: &Placement, step: &Step) -> u64 {
    let Some(buckets) = step.buckets else { return 0 };
    let hidden = placement.model.architecture.hidden.unwrap_or(0);
    let reduce = buckets.reduce.unwrap_or(hidden.saturating_mul(hidden));
    let more = match placement.partitioned {
        Partitioned::Parameters => buckets.live.min(placement.model.parameters()),
        _ if buckets.overlaps => reduce,
        _ => 0,
    };
    reduce.saturating_add(more).saturating_mul(step.activation_bytes())
}
