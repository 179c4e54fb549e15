//! Variables, the layers that own them, and what their dimensions mean.

use std::sync::Arc;

use super::DType;

/// What a dimension counts.
///
/// PyTorch flattens heads and head size into one dimension. It then has the role of the heads, and
/// a size that is a multiple of `Architecture::query_heads` or `kv_heads`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Vocabulary,
    Hidden,
    QueryHeads,
    KvHeads,
    HeadSize,
    /// Query, key and value heads in one dimension.
    FusedQkv,
    Mlp,
    /// The gate and up halves of an MLP in one dimension.
    FusedGateUp,
    Expert,
    LoraRank,
    Position,
    Other,
}

impl Role {
    /// A dimension of this role and size, for messages: "1 KV head".
    pub fn describe(self, size: u64) -> String {
        use crate::words::count;
        match self {
            Self::QueryHeads => count(size, "query head"),
            Self::KvHeads => count(size, "KV head"),
            Self::Expert => count(size, "expert"),
            Self::Position => count(size, "position"),
            Self::Vocabulary => format!("a vocabulary of {size}"),
            Self::Hidden => format!("a hidden size of {size}"),
            Self::HeadSize => format!("a head size of {size}"),
            Self::FusedQkv => format!("a fused query, key and value width of {size}"),
            Self::Mlp => format!("an MLP width of {size}"),
            Self::FusedGateUp => format!("a fused gate and up width of {size}"),
            Self::LoraRank => format!("a LoRA rank of {size}"),
            Self::Other => format!("a dimension of size {size}"),
        }
    }
}

/// What a variable is to its layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    /// The kernel, embedding table or norm scale.
    Weight,
    Bias,
    /// The factor on the input side. Keras: the weight's shape, its last dimension the rank. PEFT: `[r, in]`.
    LoraA,
    /// The factor on the output side. Keras: `(r, last dimension)`. PEFT: `[out, r]`.
    LoraB,
    /// Another adapter variable: DoRA's magnitude, a LoRA bias, a `modules_to_save` copy.
    Adapter,
    /// A scale, zero point or group index of a quantized weight.
    Quantization,
    Other,
}

impl Part {
    pub fn is_adapter(self) -> bool {
        matches!(self, Self::LoraA | Self::LoraB | Self::Adapter)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Variable {
    /// As the framework spells it. Paths need not be unique.
    pub path: String,
    pub shape: Vec<u64>,
    /// One for each dimension.
    pub roles: Vec<Role>,
    pub dtype: DType,
    pub trainable: bool,
    pub part: Part,
    /// Index into `Model::layers`.
    pub layer: usize,
}

impl Variable {
    pub fn elements(&self) -> u64 {
        elements(&self.shape)
    }

    pub fn bytes(&self) -> u64 {
        self.dtype.bytes(self.elements())
    }

    /// Whether it is its layer's weight, or the untied head that Keras keeps beside an embedding's table.
    pub fn is_weight(&self) -> bool {
        self.part == Part::Weight || (self.part == Part::Other && self.roles == [Role::Hidden, Role::Vocabulary])
    }

    pub fn role(&self, dimension: usize) -> Role {
        self.roles.get(dimension).copied().unwrap_or(Role::Other)
    }
}

/// The product of a shape. It saturates, and `Model::checked` refuses a model where it does.
pub(crate) fn elements(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |product, size| times(product, *size))
}

/// A saturating product. Wasm has no instruction that detects the overflow, which small factors cannot have.
pub(crate) fn times(a: u64, b: u64) -> u64 {
    if (a | b) >> 32 == 0 { a * b } else { a.saturating_mul(b) }
}

/// The path of the layer above, and the last part.
pub(crate) fn split_path(path: &str) -> (&str, &str) {
    let last = path.bytes().rposition(|byte| byte == b'/' || byte == b'.');
    last.map_or(("", path), |at| (&path[..at], &path[at + 1..]))
}

/// Whether a path is `above`, or lies below it.
#[cfg(any(feature = "web", all(command_line, feature = "native")))]
pub(crate) fn is_within(path: &str, above: &str) -> bool {
    path.strip_prefix(above).is_some_and(|rest| above.is_empty() || rest.is_empty() || rest.starts_with(['.', '/']))
}

/// How a layer uses its weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LayerKind {
    /// A matrix product: Dense, EinsumDense, Linear, GPT-2's Conv1D.
    Linear,
    Embedding,
    Convolution,
    Norm,
    /// Matrices stacked along a dimension of experts.
    Experts,
    /// A layer that holds other layers.
    Container,
    Other,
}

/// A layer's job in a transformer, which tells which layers feed which.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Job {
    TokenEmbedding,
    Query,
    Key,
    Value,
    FusedQkv,
    AttentionOutput,
    Gate,
    Up,
    FusedGateUp,
    Down,
    Router,
    Head,
    Other,
}

/// A Keras layer or torch module.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layer {
    /// In the base model: PEFT's `base_model.model.` and `.base_layer` are only in variables' paths.
    pub path: String,
    /// The framework's class, where known: `EinsumDense`, `Linear`, `LlamaDecoderLayer`.
    pub class: Arc<str>,
    pub kind: LayerKind,
    pub job: Job,
    /// The dimensions of its weight that the input is contracted with, or that an embedding looks up.
    pub contracts: Vec<usize>,
    /// The `s` of `W + sAB`, when the layer has an adapter.
    pub lora_scale: Option<f64>,
}

impl Layer {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        split_path(&self.path).1
    }
}
