//! Keras's own layers: the variables that each makes, and the shape that it gives.

mod attention;
mod convolution;
mod dense;
mod normalization;
mod recurrent;
mod reshaping;
mod spec;

pub(crate) use reshaping::{broadcast, dimension, total_size};
pub(crate) use spec::{Spec, unknown_argument};

use super::assembly::{Assembly, Shape};
use super::lines::Lines;
use super::policy::Policy;
use super::{backbone, lora};
use crate::error::Result;
use crate::model::LayerKind;

/// Adds a layer, and gives the shape of its output where that is known.
type Add = fn(&mut Assembly, &Spec) -> Result<Option<Shape>>;

/// Classes, without their `1D`, `2D` or `3D`, each with its positional arguments.
#[rustfmt::skip]
const CLASSES: &[(&str, &str, Add)] = &[
    ("Dense", "units activation use_bias", dense::dense),
    ("EinsumDense", "equation output_shape activation bias_axes", dense::einsum),
    ("Embedding", "input_dim output_dim", dense::embedding),
    ("ReversibleEmbedding", "input_dim output_dim tie_weights", dense::embedding),
    ("Conv", "filters kernel_size strides padding data_format dilation_rate groups activation use_bias", convolution::convolution),
    ("ConvTranspose", "filters kernel_size strides padding", convolution::transposed),
    ("DepthwiseConv", "kernel_size strides padding depth_multiplier", convolution::depthwise),
    ("SeparableConv", "filters kernel_size strides padding", convolution::separable),
    ("MaxPooling AveragePooling", "pool_size strides padding", convolution::pooling),
    ("GlobalMaxPooling GlobalAveragePooling", "data_format keepdims", convolution::global_pooling),
    ("UpSampling", "size", convolution::upsampling),
    ("ZeroPadding", "padding", convolution::padding),
    ("Cropping", "cropping", convolution::padding),
    ("Resizing RandomCrop CenterCrop", "height width", convolution::resizing),
    ("LayerNormalization", "axis epsilon center scale", normalization::layer),
    ("RMSNormalization", "axis", normalization::layer),
    ("BatchNormalization", "axis momentum epsilon center scale", normalization::batch),
    ("GroupNormalization", "groups axis epsilon center scale", normalization::layer),
    ("Normalization", "axis mean variance", normalization::adapted),
    ("PReLU", "alpha_initializer alpha_regularizer alpha_constraint shared_axes", normalization::prelu),
    ("MultiHeadAttention CachedMultiHeadAttention", "num_heads key_dim value_dim dropout use_bias output_shape", attention::multi_head),
    ("GroupedQueryAttention", "head_dim num_query_heads num_key_value_heads dropout use_bias", attention::grouped),
    ("Attention AdditiveAttention", "use_scale score_mode", attention::unprojected),
    ("SimpleRNN LSTM GRU", "units activation", recurrent::recurrent),
    ("Bidirectional", "layer merge_mode", recurrent::bidirectional),
    ("TimeDistributed", "layer", recurrent::time_distributed),
    ("TransformerEncoder TransformerDecoder", "intermediate_dim num_heads dropout", hub_layer),
    ("TokenAndPositionEmbedding", "vocabulary_size sequence_length embedding_dim tie_weights", hub_layer),
    ("PositionEmbedding", "sequence_length", hub_layer),
    ("Flatten", "data_format", reshaping::flatten),
    ("Reshape", "target_shape", reshaping::reshape),
    ("Permute", "dims", reshaping::permute),
    ("RepeatVector", "n", reshaping::repeat),
    ("Concatenate", "axis", reshaping::concatenate),
    ("Add Subtract Multiply Average Maximum Minimum", "", reshaping::merge),
    ("Dropout SpatialDropout GaussianDropout AlphaDropout", "rate", reshaping::dropout),
    ("Activation ReLU LeakyReLU ELU Softmax Identity Masking Rescaling UnitNormalization ActivityRegularization \
      GaussianNoise RandomFlip RandomRotation RandomZoom RandomContrast RandomBrightness RandomTranslation \
      RotaryEmbedding SinePositionEncoding", "", reshaping::unchanged),
    ("Lambda Dot TextVectorization StringLookup IntegerLookup Hashing CategoryEncoding Discretization \
      TFOpLambda SlicingOpLambda", "", reshaping::opaque),
];

fn find(class: &str) -> Option<(&'static str, Add)> {
    let bare = ["1D", "2D", "3D"].iter().fold(real_class(class), |class, rank| class.replace(rank, ""));
    let row = CLASSES.iter().find(|(names, ..)| names.split(' ').any(|name| name == bare))?;
    Some((row.1, row.2))
}

/// The names of a known class's positional arguments, as far as they can bear on a shape.
pub(crate) fn arguments(class: &str) -> Option<impl Iterator<Item = &'static str>> {
    find(class).map(|(names, _)| names.split_whitespace())
}

/// Adds a layer. One that we do not know is recorded as such, and gives no shape.
pub(crate) fn add(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (path, first) = (spec.path(), assembly.pending.len());
    let Some((_, add)) = find(spec.class) else {
        assembly.plain_layer(&path, spec.class, LayerKind::Other);
        assembly.unknown.push((path, spec.class.to_owned()));
        return Ok(None);
    };
    let outer = assembly.inherited;
    if let Some(policy) = spec.get("dtype")?.map(Policy::read).transpose()?.flatten() {
        assembly.inherited.policy = policy;
    }
    assembly.inherited.frozen |= !spec.flag("trainable", true).unwrap_or(true);
    let transients = assembly.model.transients.len();
    let output = add(assembly, spec)?;
    assembly.inherited = outer;

    if assembly.pending.len() == first {
        assembly.plain_layer(&path, spec.class, LayerKind::Other);
    }
    if let (Some(rank), Some(pending)) = (spec.optional_size("lora_rank")?, assembly.pending.get_mut(first)) {
        pending.adapter = Some(lora::Adapter { rank, alpha: spec.get("lora_alpha")?.and_then(|alpha| alpha.as_f64()) });
    }
    let own_output = super::assembly::join(&path, "output");
    let recorded = assembly.model.transients.iter().skip(transients).any(|known| known.path == own_output);
    if let Some(shape) = output.clone().filter(|_| !recorded) {
        assembly.output(&path, shape);
    }
    Ok(output)
}

/// KerasHub's general layers are described as data, with the blocks that its backbones use.
fn hub_layer(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let file = backbone::shared_file("_hub_layers")?;
    for field in file.fields()?.into_iter().filter(|field| *field != "dropout") {
        spec.get(field)?;
    }
    let mut output = spec.input()?.clone();
    let width = if spec.class == "TokenAndPositionEmbedding" { spec.size("embedding_dim")? } else { spec.features()? };
    if spec.class != "TokenAndPositionEmbedding" {
        output.pop();
    }
    let mut config = spec.config.clone();
    config.insert("dropout".into(), u8::from(spec.drops("dropout")).into());
    config.insert("class_name".into(), spec.class.into());
    config.insert("name".into(), spec.name.into());
    config.insert("inputs".into(), spec.inputs.iter().map(|shape| serde_json::Value::from(shape.clone())).collect());
    // Cross-attention runs over two sequences, so no length is claimed for either.
    let tokens = output.iter().map(|size| size.filter(|_| spec.inputs.len() == 1)).collect();
    file.build(config, &mut Lines::new(assembly, spec.scope, tokens))?;
    output.push(Some(width));
    Ok(Some(output))
}

/// Where a keyword of a layer's call stands among its input tensors. Masks and flags are none.
pub(crate) fn input_position(keyword: &str) -> Option<usize> {
    const INPUTS: [&str; 7] = ["inputs", "x", "query", "value", "key", "decoder_sequence", "encoder_sequence"];
    INPUTS.iter().position(|known| *known == keyword)
}

/// The class behind an alias, which is what names a layer.
pub(crate) fn real_class(class: &str) -> String {
    const ALIASES: [(&str, &str); 4] = [
        ("GroupQuery", "GroupedQuery"),
        ("Convolution", "Conv"),
        ("MaxPool", "MaxPooling"),
        ("AvgPool", "AveragePooling"),
    ];
    let alias = ALIASES.iter().find(|(alias, _)| class.contains(alias) && !class.contains("Pooling"));
    alias.map_or_else(|| class.to_owned(), |(alias, real)| class.replace(alias, real))
}

/// The name that Keras gives the first layer of a class: `Conv2DTranspose` as `conv2d_transpose`.
pub(crate) fn snake_case(class: &str) -> String {
    let letters: Vec<char> = class.chars().collect();
    let mut name = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).and_then(|at| letters.get(at));
        let starts_word =
            before.is_some_and(|b| b.is_lowercase() || letters.get(at + 1).is_some_and(|a| a.is_lowercase()));
        if letter.is_uppercase() && starts_word {
            name.push('_');
        }
        name.extend(letter.to_lowercase());
    }
    name
}
