//! Writes and reads safetensors files for the tests, apart from the code under test.
#![allow(dead_code, reason = "each test crate uses its own part")]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::common::fixture;

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub data: Vec<u8>,
}

pub type Tensors = BTreeMap<String, Tensor>;

pub fn zeros(shape: &[usize]) -> Tensor {
    Tensor { dtype: "F32".to_owned(), shape: shape.to_vec(), data: vec![0; 4 * shape.iter().product::<usize>()] }
}

impl Tensor {
    /// Part `rank` of a matrix cut as `torch.chunk` cuts it.
    pub fn shard(&self, dimension: usize, rank: usize, ranks: usize) -> Self {
        let (size, chunk) = (self.shape[dimension], self.shape[dimension].div_ceil(ranks));
        let kept = (rank * chunk).min(size)..(rank * chunk + chunk).min(size);
        let values = self.data.chunks(4).enumerate();
        let values = values.filter(|(at, _)| kept.contains(&[at / self.shape[1], at % self.shape[1]][dimension]));
        let mut shard = Self { data: values.flat_map(|(_, value)| value.to_vec()).collect(), ..self.clone() };
        shard.shape[dimension] = kept.len();
        shard
    }
}

/// A path among the recorded checkpoints, which all belong to one two-layer Llama.
pub fn recorded(path: &str) -> String {
    fixture(&format!("truth/torch/checkpoints/{path}"))
}

pub fn framed(header: &Value, data: &[u8]) -> Vec<u8> {
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

pub fn encode(tensors: &Tensors) -> Vec<u8> {
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, tensor) in tensors {
        let offsets = [data.len(), data.len() + tensor.data.len()];
        header[name] = json!({"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets});
        data.extend(&tensor.data);
    }
    framed(&header, &data)
}

pub fn load(path: impl AsRef<Path>) -> Tensors {
    let bytes = fs::read(path).unwrap();
    let (length, rest) = bytes.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let header: BTreeMap<String, Value> = serde_json::from_slice(header).unwrap();
    let tensor = |entry: &Value| {
        let [start, end]: [usize; 2] = serde_json::from_value(entry["data_offsets"].clone()).unwrap();
        let shape = serde_json::from_value(entry["shape"].clone()).unwrap();
        Tensor { dtype: entry["dtype"].as_str().unwrap().to_owned(), shape, data: data[start..end].to_vec() }
    };
    header
        .iter()
        .filter(|(name, _)| *name != "__metadata__")
        .map(|(name, entry)| (name.clone(), tensor(entry)))
        .collect()
}

pub fn healthy() -> Tensors {
    load(recorded("healthy/adapter_model.safetensors"))
}

pub fn renamed(tensors: Tensors, rename: impl Fn(&str) -> String) -> Tensors {
    tensors.into_iter().map(|(name, tensor)| (rename(&name), tensor)).collect()
}

/// The recorded adapter config with some fields changed.
pub fn adapter_config(changes: Value) -> String {
    let mut config: Value =
        serde_json::from_str(&fs::read_to_string(recorded("healthy/adapter_config.json")).unwrap()).unwrap();
    changes.as_object().unwrap().iter().for_each(|(field, value)| config[field] = value.clone());
    config.to_string()
}

pub const HEAD: &str = "base_model.model.lm_head.weight";
pub const EMBEDDING: &str = "base_model.model.model.embed_tokens.weight";

/// The name of a LoRA factor in the first block: `lora("self_attn.q_proj", 'A')`.
pub fn lora(layer: &str, factor: char) -> String {
    format!("base_model.model.model.layers.0.{layer}.lora_{factor}.weight")
}
