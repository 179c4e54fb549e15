//! What judging the checkpoints gives.

use std::fmt;

use super::misfit::{Comparison, Fault};
use crate::basis::Aspects;
use crate::checkpoint::foreign::Foreign;
use crate::checkpoint::key::Key;
use crate::words::{self, code};

#[derive(Debug)]
pub(crate) struct Judgement {
    pub checkpoints: Vec<Judged>,
    pub doubts: Vec<Doubt>,
}

/// What is wrong with one checkpoint. Tensors have the names that its files give them.
#[derive(Debug, Default)]
pub(crate) struct Judged {
    pub files: Files,
    /// Whether it holds no tensor at all.
    pub is_empty: bool,
    pub misfits: Vec<(Comparison, Fault)>,
    pub misnamed: Vec<(String, Key)>,
    /// Whether it holds the adapted layers' base weights too, so that it is meant for `load_state_dict`.
    pub is_training_state: bool,
    pub lacking: Vec<(Lack, Vec<String>)>,
    /// What the model has no place for.
    pub unexpected: Vec<(String, Key)>,
}

impl Judged {
    pub(super) fn lack(&mut self, lack: Lack, names: Vec<String>) {
        if !names.is_empty() {
            self.lacking.push((lack, names));
        }
    }
}

/// What calls for tensors that a checkpoint lacks.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lack {
    /// Its index lists them.
    InShards,
    InAdapter,
    InModel,
    /// The tensors named are there, and the other LoRA factor of their layers is not.
    Partner,
}

/// A checkpoint's first file, and how many more checkpoints have the very same names and shapes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Files {
    pub first: String,
    pub twins: u64,
}

impl fmt::Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.twins {
            0 => f.write_str(&code(&self.first)),
            twins => write!(f, "{} (and {} like it)", code(&self.first), words::count(twins, "more file")),
        }
    }
}

/// Something that was not checked.
#[derive(Clone, Debug)]
pub(crate) enum Doubt {
    Values,
    /// The file is an optimizer's or a trainer's state.
    NoWeights(String),
    NoModel,
    NoTargets,
    Foreign(Files, Foreign),
    SeveralAdapters(Files),
    Quantized(Files),
    EveryExpert(Files),
    OtherShards(Files),
    OnlyIndex {
        index: Files,
        absent: u64,
    },
    Unread {
        file: String,
        count: u64,
        class: String,
    },
    Unplaced {
        file: String,
        names: Vec<String>,
    },
}

impl Doubt {
    pub fn affects(&self) -> Aspects {
        if matches!(self, Self::Values | Self::NoWeights(_)) { Aspects::NONE } else { Aspects::SAVING }
    }
}

/// An item in the list of what was not checked.
impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Values => f.write_str("the values in the tensors: only names and shapes are read"),
            Self::NoWeights(file) => write!(f, "{}, which holds no model weights", code(file)),
            Self::NoModel => {
                f.write_str("whether the checkpoint's names and shapes fit the model: give its `config.json`")
            }
            Self::NoTargets => f.write_str(
                "whether the checkpoint has the right LoRA layers, which takes both the model and `adapter_config.json`",
            ),
            Self::Foreign(files, why) => write!(f, "{files}, which {why}: {}", why.next_step()),
            Self::SeveralAdapters(files) => {
                write!(f, "the shapes in {files}, which holds several adapters: save each with `save_pretrained`")
            }
            Self::Quantized(files) => write!(f, "the names and shapes in {files}, which is quantized"),
            Self::EveryExpert(files) => write!(f, "whether {files} has an adapter for every expert"),
            Self::OtherShards(files) => {
                write!(f, "which tensors are missing: give the other shards of {files}, or their index")
            }
            Self::OnlyIndex { index, absent } => {
                write!(
                    f,
                    "the shapes in {} that {index} lists: an index file holds only names",
                    words::count(*absent, "file")
                )
            }
            Self::Unread { file, count, class } => {
                write!(
                    f,
                    "the shapes of {} that {} stores as {}",
                    words::count(*count, "tensor"),
                    code(file),
                    code(class)
                )
            }
            Self::Unplaced { file, names } => {
                let more = words::count(names.len().saturating_sub(1) as u64, "more tensor");
                let names = names.iter().take(1).map(code).chain((names.len() > 1).then_some(more));
                let names = words::list(names, "and");
                write!(f, "{names} in {}, since shardlens cannot tell where in the model that belongs", code(file))
            }
        }
    }
}
