//! How a model's parameters are stored: their dtype, and quantization.

use serde_json::Value as Json;

use crate::basis::{Aspects, Basis, Origin};
use crate::model::{DType, Job, Layer, LayerKind, Model, Part, Quantization};
use crate::words;

/// Gives the parameters the dtype that `from_pretrained(dtype=...)` would. Quantized ones and adapters keep theirs.
pub(crate) fn set_dtype(model: &mut Model, dtype: DType) {
    let mut kept = Vec::new();
    if let Some(class) = model.class.as_ref().filter(|_| dtype.bits() == 16) {
        kept.extend(&class.always_float32);
        kept.extend(class.float32_under_float16.iter().filter(|_| dtype == DType::Float16));
    }
    for variable in model.variables.iter_mut().filter(|v| v.dtype.is_float() && !v.part.is_adapter()) {
        let is_kept = kept.iter().any(|part| has_segments(&variable.path, part));
        variable.dtype = if is_kept { DType::Float32 } else { dtype };
    }
}

/// Whether `part` is one or more whole segments of `path`.
fn has_segments(path: &str, part: &str) -> bool {
    path.match_indices(part).any(|(start, _)| {
        let (before, after) = (&path[..start], &path[start + part.len()..]);
        (before.is_empty() || before.ends_with('.')) && (after.is_empty() || after.starts_with('.'))
    })
}

/// Stores the Linear weights as bitsandbytes would. Shapes stay logical; dtypes, and so bytes, change.
pub(crate) fn quantize(model: &mut Model, mode: Quantization) {
    let dtype = if mode == Quantization::Int8 { DType::Int8 } else { DType::Packed4 };
    let skipped = usually_skipped(model);
    // Transformers 5 replaces only `nn.Linear` itself, so Falcon's subclass stays as it is.
    let takes_subclasses = model.class.as_ref().is_none_or(|class| !class.transformers_5);
    compress(model, dtype, &skipped, |layer| {
        is_linear(layer) && (takes_subclasses || matches!(&*layer.class, "Linear" | "Conv1D"))
    });
}

/// Packs the stacks of experts too, as Unsloth does and Transformers does not.
pub(crate) fn quantize_experts(model: &mut Model) {
    let is_stack = |layer: usize| model.layers.get(layer).is_some_and(|layer| layer.kind == LayerKind::Experts);
    for variable in model.variables.iter_mut().filter(|variable| variable.shape.len() == 3 && is_stack(variable.layer))
    {
        (variable.dtype, variable.trainable) = (DType::Packed4, false);
    }
}

/// The routers that derive from `nn.Linear`.
const LINEAR_ROUTERS: [&str; 2] = ["Llama4Router", "PhimoeTopKRouter"];

/// Whether torch and PEFT take it for a linear layer. A router that holds a bare matrix is none.
pub(crate) fn is_linear(layer: &Layer) -> bool {
    let class = &*layer.class;
    let is_bare = (layer.job == Job::Router || class.ends_with("Router")) && !LINEAR_ROUTERS.contains(&class);
    layer.kind == LayerKind::Linear && (class.is_empty() || class.contains("Linear") || !is_bare)
}

/// What the config lists, or else the head and the last module; and whatever the class keeps in float32.
fn usually_skipped(model: &Model) -> Vec<String> {
    let listed = model.config.get("quantization_config").and_then(|saved| saved["llm_int8_skip_modules"].as_array());
    let mut skipped: Vec<String> = match listed {
        Some(names) => names.iter().filter_map(Json::as_str).map(str::to_owned).collect(),
        None => {
            let last =
                model.variables.last().filter(|v| v.part == Part::Weight).and_then(|v| model.layers.get(v.layer));
            let heads = model.layers.iter().filter(|layer| layer.job == Job::Head);
            heads.chain(last).map(|layer| layer.path.clone()).collect()
        }
    };
    skipped.extend(model.class.iter().flat_map(|class| class.float32_under_float16.clone()));
    skipped
}

fn compress(model: &mut Model, dtype: DType, skipped: &[String], takes: impl Fn(&Layer) -> bool) {
    for variable in model.variables.iter_mut().filter(|variable| variable.part == Part::Weight) {
        let layer = model.layers.get(variable.layer);
        if layer.is_some_and(|layer| takes(layer) && !skipped.iter().any(|name| has_segments(&layer.path, name))) {
            variable.dtype = dtype;
            variable.trainable = false;
        }
    }
}

/// Applies the config's `quantization_config`, if it has one.
pub(crate) fn quantize_as_saved(model: &mut Model, basis: &Basis) {
    let Some(saved) = model.config.get("quantization_config").filter(|saved| saved.is_object()).cloned() else {
        return;
    };
    let asks = |name: &str| saved[name] == true || saved[format!("_{name}")] == true;
    let method = saved["quant_method"].as_str().unwrap_or("bitsandbytes").to_lowercase();
    let in_blocks = |layer: &Layer| is_linear(layer) && layer.job != Job::Head;
    match (method.as_str(), saved["bits"].as_u64()) {
        ("bitsandbytes" | "bitsandbytes_4bit" | "bitsandbytes_8bit", _) => {
            if asks("load_in_4bit") || asks("load_in_8bit") {
                let mode = if asks("load_in_4bit") { Quantization::Int4 } else { Quantization::Int8 };
                quantize(model, mode);
                basis.assume("quantization", mode, Origin::Assumed);
            }
            return;
        }
        ("gptq" | "awq", Some(4) | None) => compress(model, DType::Packed4, &[], in_blocks),
        ("gptq" | "awq", Some(8)) => compress(model, DType::Int8, &[], in_blocks),
        ("fp8", _) => compress(model, DType::Float8, &[], |layer| in_blocks(layer) || layer.kind == LayerKind::Experts),
        ("mxfp4", _) => compress(model, DType::Packed4, &[], |layer| layer.kind == LayerKind::Experts),
        _ => {
            let what = format!("quantization by {}: the weights are counted as unquantized", words::code(&method));
            return basis.doubt(Aspects::PRECISION, what, None);
        }
    }
    basis.assume("quantization", &method, Origin::Assumed);
    basis.note(
        format!(
            "the packed weights and scales of {method}: the weights are shown with their unpacked names and shapes"
        ),
        None,
    );
}
