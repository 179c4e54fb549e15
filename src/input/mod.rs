//! What is this text? Recognises each input by its content.

mod encoding;
mod file;
mod source;
mod yaml;

pub(crate) use encoding::decode;
pub use file::Input;
pub(crate) use source::{Cell, Location, Source, Span};

use crate::checkpoint::Checkpoint;
use crate::error::{Error, Result};
use crate::finding::Edit;
use crate::model::ModelSource;
use crate::python::Value;
use crate::setup::Found;

/// The inputs, sorted by what they are.
#[derive(Debug, Default)]
pub(crate) struct Documents {
    /// Mappings that are a whole file: rules, a `tp_plan`, DeepSpeed or adapter JSON, accelerate's YAML.
    pub data: Vec<Value>,
    /// A model given in a file or by the options, which outranks one that a script loads.
    pub model: Option<ModelSource>,
    /// Shell commands, from `!` lines, shell fences and scripts, and comments; continuation lines joined.
    pub commands: Vec<Found<String>>,
    /// Error logs, and a notebook's error outputs.
    pub logs: Vec<Span>,
    pub checkpoints: Vec<Checkpoint>,
}

/// The inputs with `edits` made, in their own encoding and format. Untouched inputs are cloned.
pub(crate) fn apply(_inputs: &[Input], _sources: &[Source], _edits: &[Edit]) -> Result<Vec<Input>> {
    Err(Error::new("edits are not applied yet"))
}
