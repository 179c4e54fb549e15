//! What `enable_lora` does, on a backbone and on single layers.

use super::assembly::{Note, edit_layers, join, name_of};
use super::quantize::dimensions;
use crate::checks::lora::no_lora_target;
use crate::error::Result;
use crate::input::Span;
use crate::limits;
use crate::maps::HashSet;
use crate::model::family::KERAS;
use crate::model::{DType, Layer, LayerKind, Model, Part, Role, Variable};
use crate::setup::Setup;
use crate::versions::{FLOAT32_LORA, LORA_FULL_PATHS};

/// Arguments of `enable_lora`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lora {
    pub rank: u64,
    pub alpha: Option<f64>,
    pub targets: LoraTargets,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LoraTargets {
    /// `Backbone.enable_lora` with the family's own names.
    Default,
    /// Layers by their own name.
    Names(Vec<String>),
    /// Layers, by index, whose own `enable_lora` is called.
    Layers(Vec<usize>),
}

/// The adapter of one layer.
#[derive(Clone, Copy)]
pub(super) struct Adapter {
    pub rank: u64,
    pub alpha: Option<f64>,
}

/// Every backbone's targets; a family's `@lora` adds to them.
const DEFAULT_TARGETS: [&str; 4] = ["query_dense", "value_dense", "query", "value"];

/// Does what `enable_lora` does, and reports targets that it silently skips at `span`.
pub(crate) fn enable_lora(model: &mut Model, lora: &Lora, span: Option<Span>, setup: &mut Setup) -> Result<()> {
    if lora.rank == 0 {
        return Ok(());
    }
    let chosen: HashSet<usize> = match &lora.targets {
        LoraTargets::Layers(layers) => layers.iter().copied().collect(),
        LoraTargets::Names(names) => {
            by_name(model, &names.iter().map(String::as_str).collect::<Vec<_>>(), false, span, setup)
        }
        LoraTargets::Default => {
            let family = model.family.and_then(|name| KERAS.get(name));
            let names = DEFAULT_TARGETS.into_iter().chain(family.into_iter().flat_map(|family| family.words("lora")));
            by_name(model, &names.collect::<Vec<_>>(), true, span, setup)
        }
    };
    let adapter = Adapter { rank: lora.rank, alpha: lora.alpha };
    add_adapters(model, |layer| chosen.contains(&layer).then_some(adapter), setup);
    limits::ELEMENTS.check(model.parameters(), "the model with its adapters")
}

/// The layers that `names` reach. Like `Backbone.enable_lora`, it freezes the rest of the backbone.
fn by_name(
    model: &mut Model,
    names: &[&str],
    are_defaults: bool,
    span: Option<Span>,
    setup: &mut Setup,
) -> HashSet<usize> {
    // A listing has no notes, and is taken for a backbone's.
    let in_backbone = |notes: &[Note], layer: usize| notes.get(layer).is_none_or(|note| note.in_backbone);
    let is_plain = !model.notes.iter().any(|note| note.in_backbone);
    let mut adaptable = vec![false; model.layers.len()];
    for own in model.variables.chunk_by(|a, b| a.layer == b.layer) {
        let index = own.first().map_or(0, |variable| variable.layer);
        if let (Some(layer), Some(slot)) = (model.layers.get(index), adaptable.get_mut(index)) {
            *slot |= weight_of(layer, own).is_some() && (is_plain || in_backbone(&model.notes, index));
        }
    }
    let layers = || model.layers.iter().zip(adaptable.iter().copied());
    setup.findings.extend(no_lora_target::check(names, are_defaults, &layers().collect::<Vec<_>>(), span));

    let names: HashSet<_> = names.iter().collect();
    let named = layers().enumerate().filter(|(_, (layer, adaptable))| *adaptable && names.contains(&layer.name()));
    let chosen: HashSet<_> = named.map(|(index, _)| index).collect();
    for variable in model.variables.iter_mut().filter(|variable| in_backbone(&model.notes, variable.layer)) {
        let can_train = variable.dtype.is_float() && variable.part != Part::Quantization;
        variable.trainable = can_train && chosen.contains(&variable.layer);
    }
    chosen
}

/// Which of a layer's variables LoRA would adapt, if its class has `enable_lora`.
pub(super) fn weight_of(layer: &Layer, own: &[Variable]) -> Option<usize> {
    let lacks_it = ["PositionEmbedding", "Depthwise", "Transpose"].iter().any(|part| layer.class.contains(part));
    let name = match layer.kind {
        _ if lacks_it => return None,
        LayerKind::Linear | LayerKind::Convolution => "kernel",
        LayerKind::Embedding => "embeddings",
        _ => return None,
    };
    own.iter().position(|variable| name_of(variable) == name)
}

/// Gives each layer its adapter, unless it has one or supports none.
pub(super) fn add_adapters(model: &mut Model, adapter_of: impl Fn(usize) -> Option<Adapter>, setup: &mut Setup) {
    let (float32, full_paths) = (setup.has(&FLOAT32_LORA), setup.has(&LORA_FULL_PATHS));
    edit_layers(model, |index, layer, note, own| {
        let Some(Adapter { rank, alpha }) = adapter_of(index) else { return };
        let Some(weight) = weight_of(layer, own).and_then(|at| own.get_mut(at)) else { return };
        let was_trainable = std::mem::replace(&mut weight.trainable, false) || !weight.dtype.is_float();
        let name = name_of(weight).to_owned();
        let mut inputs = note.unpacked.clone().unwrap_or_else(|| dimensions(weight));
        if own.iter().any(|variable| variable.part == Part::LoraA) {
            return;
        }
        let Some(output) = inputs.pop() else { return };
        inputs.push((rank, Role::LoraRank));
        let layer_dtype = own.iter().map(|variable| variable.dtype).find(|dtype| dtype.is_float());
        let factor = |letter: &str, dimensions: Vec<(u64, Role)>, part| {
            let (shape, roles) = dimensions.into_iter().unzip();
            Variable {
                path: join(if full_paths { &layer.path } else { layer.name() }, &format!("lora_{name}_{letter}")),
                shape,
                roles,
                dtype: layer_dtype.filter(|_| !float32).unwrap_or(DType::Float32),
                trainable: was_trainable,
                part,
                layer: index,
            }
        };
        let factors =
            [factor("a", inputs, Part::LoraA), factor("b", vec![(rank, Role::LoraRank), output], Part::LoraB)];
        // Keras lists what was made trainable before what a quantized layer stores.
        let at = own.iter().position(|variable| !variable.dtype.is_float()).unwrap_or(own.len());
        own.splice(at..at, factors);
        layer.lora_scale = Some(alpha.map_or(1.0, |alpha| alpha / rank as f64));
    });
}
