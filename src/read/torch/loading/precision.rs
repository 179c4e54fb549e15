//! The dtype and the quantization of the base model.

use crate::basis::{Found, Origin};
use crate::model::{DType, Model, Quantization, torch};
use crate::python::Value;
use crate::read::torch::run::Run;
use crate::run::torch::arguments::Arguments;
use crate::setup::Setup;
use crate::versions;

const DTYPE_NAMES: [&str; 2] = ["dtype", "torch_dtype"];

/// A floating dtype, as `torch.bfloat16` or as text.
pub(in crate::read::torch) fn dtype_of(value: &Value) -> Option<Found<DType>> {
    let name = value.as_str().or_else(|| value.as_external().map(|external| external.path.as_str()))?;
    DType::parse(name).filter(|dtype| dtype.is_float()).map(|dtype| Found { value: dtype, span: value.span })
}

/// The keywords of `from_pretrained`, or the flags that a script passes on to it.
fn load_arguments(run: &Run) -> Arguments {
    let mut given = run.launch().map(|launch| launch.script.clone()).unwrap_or_default();
    let keywords = run.load().map(Arguments::of_call).unwrap_or_default();
    let known: Vec<_> =
        keywords.entries.into_iter().filter(|(name, value)| !value.is_unknown() || given.get(name).is_none()).collect();
    given.entries.extend(known);
    given
}

pub(in crate::read::torch) fn set_precision(run: &Run, model: &mut Model, setup: &mut Setup) {
    let written = written_dtype(run, model, setup);
    if model.family.is_some() && setup.options.built_model.is_none() {
        let saved = torch::saved_dtype(&model.config).ok().flatten().unwrap_or(DType::Float32);
        setup.assume("dtype", saved, Origin::Assumed);
    }
    if let Some(dtype) = setup.choose("dtype", setup.options.dtype, written) {
        torch::set_dtype(model, dtype);
    }
    if setup.options.quantization.is_none() {
        torch::quantize_as_saved(model, setup);
    }
    let config = load_arguments(run).get("quantization_config").cloned();
    let written = quantization(run);
    if let Some(config) = config.filter(|_| written.is_none() && bits_and_bytes(run).is_none()) {
        setup.skip("the model's quantization: its weights are shown at full size", Some(config.span));
    }
    let mode = match setup.options.quantization {
        Some(None) => return setup.assume("quantization", "none", Origin::Option),
        chosen => setup.choose("quantization", chosen.flatten(), written),
    };
    if let Some(mode) = mode {
        torch::quantize(model, mode);
        if run.last("prepare_model_for_kbit_training").is_some() {
            model
                .variables
                .iter_mut()
                .filter(|v| v.dtype.is_float())
                .for_each(|variable| variable.dtype = DType::Float32);
        }
        let compute = bits_and_bytes(run).and_then(|config| dtype_of(config.get("bnb_4bit_compute_dtype")?));
        setup.training.compute_dtype = setup.training.compute_dtype.take().or(compute);
    }
}

/// `None` leaves the dtype that `from_pretrained` gives by itself.
fn written_dtype(run: &Run, model: &Model, setup: &mut Setup) -> Option<Found<DType>> {
    let cast = run.trace.calls.iter().rev().filter(|call| call.callee.root.is_some()).find_map(|call| {
        let dtype = match call.name() {
            "half" | "bfloat16" | "float" => Found { value: DType::parse(call.name())?, span: call.span },
            "to" => call.arguments.iter().chain(call.keyword("dtype")).find_map(dtype_of)?,
            _ => return None,
        };
        // Only a chain of casts counts: the model's outputs are cast with the same methods.
        let is_cast =
            |id: &usize| matches!(run.trace.calls[*id].name(), "to" | "cuda" | "half" | "bfloat16" | "eval" | "train");
        let receiver = run.trace.lineage(call.callee.root).find(|id| !is_cast(id));
        (receiver == run.load && call.owner().is_empty()).then_some(dtype)
    });
    let given = load_arguments(run);
    match (cast, given.any(&DTYPE_NAMES)) {
        (Some(cast), _) => Some(cast),
        (None, Some(value)) if value.as_str() == Some("auto") => {
            let saved = DTYPE_NAMES.iter().find_map(|name| DType::parse(model.config.get(*name)?.as_str()?))?;
            Some(Found { value: saved, span: value.span })
        }
        (None, Some(value)) => {
            if dtype_of(value).is_none() {
                setup.skip("the dtype that the model is loaded in", Some(value.span));
            }
            dtype_of(value)
        }
        // Before version 5 the saved dtype is ignored: the model is float32, or float16 around bitsandbytes' weights.
        (None, None) => {
            let quantized = quantization(run).map(|mode| Found { value: DType::Float16, span: mode.span });
            let plain = run.load().map(|load| Found { value: DType::Float32, span: load.span });
            quantized.or(plain).filter(|_| !setup.has(&versions::TRANSFORMERS_5))
        }
    }
}

fn bits_and_bytes(run: &Run) -> Option<Arguments> {
    let call = match run.load() {
        Some(load) if load.hidden.is_none() => run.trace.call_of(load.keyword("quantization_config")?),
        _ => run.last("BitsAndBytesConfig"),
    };
    call.filter(|call| call.name() == "BitsAndBytesConfig").map(Arguments::of_call)
}

/// The quantization that the text asks bitsandbytes for.
pub(crate) fn quantization(run: &Run) -> Option<Found<Quantization>> {
    let given = bits_and_bytes(run).unwrap_or_else(|| load_arguments(run));
    let modes = [("load_in_4bit", Quantization::Int4), ("load_in_8bit", Quantization::Int8)];
    modes
        .into_iter()
        .find_map(|(name, value)| given.flag(name).filter(|on| on.value).map(|on| Found { value, span: on.span }))
}

pub(in crate::read::torch) fn stores_4bit_as_floats(run: &Run) -> bool {
    let given = bits_and_bytes(run).unwrap_or_else(|| load_arguments(run));
    // With `--quantization` alone, we take it that the storage is set as FSDP needs it.
    let storage = given.any(&["bnb_4bit_quant_storage", "bnb_4bit_quant_storage_dtype"]);
    quantization(run).is_none() || storage.is_some_and(|dtype| dtype.is_unknown() || dtype_of(dtype).is_some())
}
