//! Checkpoints: their headers, and how they compare with the model.

mod fetch;
mod group;
mod inspect;
pub(crate) mod inventory;
pub(crate) mod key;
pub(crate) mod misfit;
mod pickle;
pub(crate) mod repair;
mod safetensors;
mod state_dict;
pub(crate) mod tensor;
mod torch;
pub(crate) mod zip;

use std::collections::BTreeMap;
use std::ops::Range;

use fetch::{Fetched, Stop, fail};
pub(crate) use inspect::inspect;
use tensor::Tensor;

use crate::error::{Error, Result};
use crate::input::Input;
use crate::limits;

/// The names and shapes in one checkpoint file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Checkpoint {
    pub name: String,
    /// Index of the input.
    pub file: u32,
    /// Sorted by name.
    pub tensors: Vec<Tensor>,
    /// Of an index: each tensor's name, and the file that should hold it.
    index: Option<Vec<(String, String)>>,
    metadata: BTreeMap<String, String>,
    /// Tensors pickled in a way that we do not read, each with the class or function that would make it.
    unread: Vec<(String, String)>,
    /// Whether a pickle holds anything but an empty dict.
    holds_other_state: bool,
    /// How many times over the KV heads were copied before sharding, where optimum-neuron says so.
    kv_copies: Option<u64>,
}

impl Checkpoint {
    /// Whether it is an optimizer's, scheduler's or trainer's state, which lie beside the weights in a folder.
    fn is_other_state(&self) -> bool {
        let mut names = self.tensors.iter().map(|tensor| &tensor.name).chain(self.unread.iter().map(|(name, _)| name));
        self.holds_other_state && !names.any(|name| key::is_parameter(name))
    }
}

/// Files that stand where a checkpoint is expected, by how they start, with what to say of them.
const LOOKALIKES: [(&[u8], &str); 3] = [
    (b"version https://git-lfs", "this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`"),
    (b"\x89HDF\r\n", "HDF5 weights are not read; give the model's config or a listing of its variables"),
    (b"GGUF\x03\0", "GGUF files are not read; give the safetensors or `torch.save` file that it was converted from"),
];

fn lookalike(head: &[u8]) -> Option<&'static str> {
    LOOKALIKES.iter().find(|(start, _)| head.starts_with(start)).map(|(_, why)| *why)
}

/// Whether the input's head looks like a binary checkpoint, sound or not.
pub(crate) fn recognise(input: &Input) -> bool {
    let head = input.head();
    safetensors::recognise(head)
        || head.starts_with(zip::ENTRY_MAGIC)
        || torch::is_pickle(head)
        || lookalike(head).is_some()
}

/// The next bytes needed to read the header.
pub(crate) fn wanted(input: &Input) -> Option<Range<u64>> {
    if let Err(Stop::Wanted(range)) = parse(input) { Some(range) } else { None }
}

pub(crate) fn read(input: &Input, file: u32) -> Result<Checkpoint> {
    match parse(input) {
        Ok(checkpoint) => Ok(Checkpoint { name: input.name.clone(), file, ..checkpoint }),
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::Wanted(_)) => Err(Error::new("its header could not be read")),
    }
}

/// A safetensors header's length may start with the same two bytes as a pickle, so it is tried first.
fn parse(input: &Input) -> Fetched<Checkpoint> {
    let head = input.head();
    match lookalike(head) {
        Some(why) => fail(why),
        None if head.starts_with(zip::ENTRY_MAGIC) => torch::read_archive(input),
        None if safetensors::recognise(head) => safetensors::read(input),
        None => torch::read_legacy(input),
    }
}

/// Reads a `*.index.json`, or gives `None` for other JSON.
pub(crate) fn from_index(json: &serde_json::Value, name: &str, file: u32) -> Option<Result<Checkpoint>> {
    let map = json.get("weight_map")?;
    let entry = |(tensor, shard): (&String, &serde_json::Value)| Some((tensor.clone(), shard.as_str()?.to_owned()));
    let Some(index) = map.as_object().and_then(|map| map.iter().map(entry).collect::<Option<Vec<_>>>()) else {
        return Some(Err(Error::new("`weight_map` must map each tensor's name to a file's name")));
    };
    let checked = limits::VARIABLES.check(index.len() as u64, "the index");
    Some(checked.map(|()| Checkpoint { name: name.to_owned(), file, index: Some(index), ..Checkpoint::default() }))
}
