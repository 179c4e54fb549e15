//! Decides, from headers alone, how to make one sound adapter file out of one or several.

mod choice;
mod config;
mod contents;
mod frozen;
mod join;
mod order;

use std::collections::BTreeMap;

pub(crate) use config::adapter_config;
use contents::{Entry, entries};
use frozen::droppable;
use join::combine;

use crate::checkpoint::key::Key;
use crate::checkpoint::tensor::{Element, Tensor, show};
use crate::checkpoint::{Checkpoint, safetensors};
use crate::checks::checkpoint::judge::misfit::Ranks;
use crate::checks::checkpoint::judge::{Reference, judge};
use crate::checks::checkpoint::of_checkpoint;
use crate::checks::checkpoint::partial_tensor::SAVE_WHOLE;
use crate::finding::{Code, Finding};
use crate::help::Help;
use crate::words::{self, code};

pub(crate) use contents::check_understood;

/// The metadata entry that gives the version of what `repair` writes.
const FORMAT: (&str, &str) = ("shardlens_repair_format", "1");

/// Why the files cannot be repaired, and what to do instead.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub reason: String,
    pub help: Vec<String>,
}

impl Refusal {
    pub fn new(reason: impl Into<String>, help: &str) -> Self {
        Self { reason: reason.into(), help: vec![help.to_owned()] }
    }
}

/// One file's part, or copy, of a tensor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece<'a> {
    pub file: &'a Checkpoint,
    pub tensor: &'a Tensor,
    /// Whether the way it was saved shows that training changed it, whatever the adapter config says.
    is_trained: bool,
}

/// A tensor to write.
#[derive(Debug)]
pub(crate) struct Output<'a> {
    pub name: String,
    pub shape: Vec<u64>,
    pub element: Element,
    /// In the order of the ranks. Never empty.
    pub pieces: Vec<Piece<'a>>,
    /// The dimension to join the pieces on. Without one they are copies, which must agree.
    pub join: Option<usize>,
}

impl Output<'_> {
    /// Whether several files hold it whole.
    pub fn is_copied(&self) -> bool {
        self.join.is_none() && self.pieces.len() > 1
    }
}

/// What the user has settled that the files leave open.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Choices<'a> {
    /// The one to keep, of several adapters.
    pub adapter: Option<&'a str>,
    /// Whether the files are given in the order of their ranks.
    pub in_order: bool,
}

#[derive(Debug, serde::Serialize)]
pub(crate) struct Change {
    pub action: &'static str,
    pub tensor: String,
    pub detail: String,
}

impl Change {
    fn new(action: &'static str, tensor: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { action, tensor: tensor.into(), detail: detail.into() }
    }
}

#[derive(Debug)]
pub(crate) struct Plan<'a> {
    /// In the order that they are written.
    pub outputs: Vec<Output<'a>>,
    pub changes: Vec<Change>,
    /// What checking the result will still say.
    pub warnings: Vec<Finding>,
    /// Whether it is a LoRA adapter, which needs its config beside it.
    pub is_adapter: bool,
    metadata: BTreeMap<String, String>,
    /// Whether the model was known, without which no tensor can be seen to be a shard.
    has_model: bool,
    /// Whether it was known which tensors are frozen.
    has_adapters: bool,
}

impl<'a> Plan<'a> {
    /// The result is judged like any other file, and refused if an error would remain.
    pub fn new(files: &'a [Checkpoint], reference: &Reference, choices: Choices) -> Result<Self, Refusal> {
        let mut changes = Vec::new();
        let entries = choice::one_adapter(entries(files, reference, &mut changes)?, choices.adapter, &mut changes)?;
        let tensors = collect(entries)?;
        let first = tensors.first().map(|(_, pieces)| pieces[0].file);
        let mut metadata = first.map(|first| first.metadata.clone()).unwrap_or_default();
        metadata.extend([("format", "pt"), FORMAT].map(|(name, value)| (name.to_owned(), value.to_owned())));
        let inventory = reference.inventory.as_ref();
        let mut plan = Self {
            outputs: Vec::new(),
            changes,
            warnings: Vec::new(),
            is_adapter: tensors.iter().any(|(key, _)| key.is_peft()),
            metadata,
            has_model: inventory.is_some(),
            has_adapters: inventory.is_some_and(|known| known.has_adapters),
        };

        let lora_ranks = Ranks::new(tensors.iter().map(|(key, pieces)| (key, &pieces[0].tensor.shape[..])));
        let (mut outputs, mut expectations) = (Vec::new(), Vec::new());
        for (key, pieces) in &tensors {
            if key.is_replaced_original() {
                plan.note("drop", &pieces[0].tensor.name, "it is the frozen original of a trained copy".to_owned());
                continue;
            }
            let known = inventory.and_then(|inventory| inventory.find(key, lora_ranks.of(key).unwrap_or(0)));
            let expected = known.map(|known| known.expected);
            let mut output = combine(key, pieces, expected.as_ref())?;
            if output.join.is_some() && !choices.in_order {
                order::sort(&mut output.pieces)?;
            }
            outputs.push(output);
            expectations.push(expected);
        }
        let drops = inventory.map(|inventory| droppable(&outputs, &expectations, inventory)).unwrap_or_default();
        for output in outputs {
            match drops.get(&output.name) {
                Some(why) => plan.note("drop", &output.pieces[0].tensor.name, why.clone()),
                None => plan.keep(output),
            }
        }
        plan.check(files, reference)?;
        // Wide types first, so that every tensor is aligned.
        plan.outputs.sort_by_key(|output| std::cmp::Reverse(output.element.bits));
        Ok(plan)
    }

    fn check(&mut self, files: &[Checkpoint], reference: &Reference) -> Result<(), Refusal> {
        let names = files.iter().filter(|file| !file.is_other_state).map(|file| &file.name);
        let tensor = |output: &Output| Tensor {
            name: output.name.clone(),
            shape: output.shape.clone(),
            ..output.pieces[0].tensor.clone()
        };
        let result = Checkpoint::of(words::join(names, " + "), self.outputs.iter().map(tensor).collect());
        self.warnings = judge(&[result], reference).checkpoints.iter().flat_map(of_checkpoint).collect();
        self.warnings.iter().find(|finding| finding.is_error()).map_or(Ok(()), |error| Err(self.refusal(error)))
    }

    fn note(&mut self, action: &'static str, tensor: &str, detail: String) {
        self.changes.push(Change::new(action, tensor, detail));
    }

    fn keep(&mut self, output: Output<'a>) {
        let old_name = &output.pieces[0].tensor.name;
        if *old_name != output.name {
            self.note("rename", old_name, format!("now {}", output.name));
        }
        if self.is_adapter && !Key::new(&output.name).is_peft() {
            let why = "shardlens cannot tell where in the model it belongs, and PEFT will not load it";
            self.note("keep", &output.name, why.to_owned());
        }
        if let Some(dimension) = output.join {
            let (count, shape) = (output.pieces.len(), show(&output.shape));
            self.note("join", &output.name, format!("{count} shards on dimension {dimension} make {shape}"));
        }
        self.outputs.push(output);
    }

    /// The refusal for an error that the result would still have.
    fn refusal(&self, error: &Finding) -> Refusal {
        let reason = error.message.clone();
        if error.code != Code::PARTIAL_TENSOR {
            return Refusal { reason, help: error.help.iter().map(Help::with_flags).collect() };
        }
        let why = if self.has_adapters {
            "training changed it, so the rest is only in the other ranks' files; give them too"
        } else {
            "give the other ranks' files; or, if it was frozen, give `--model` and `adapter_config.json` so that it \
             can be dropped"
        };
        Refusal { reason, help: vec![why.to_owned(), SAVE_WHOLE.to_owned()] }
    }

    /// The refusal for a tensor that the files `first` and `other` should hold alike.
    pub fn unequal_copies(&self, output: &Output, first: &str, other: &str) -> Refusal {
        let differ = format!("{} differs between {} and {}", code(&output.name), code(first), code(other));
        if !self.has_model {
            let help =
                "give `--model` with the base model's `config.json`: only its sizes show that no rank is missing";
            return Refusal::new(
                format!("{differ}, and without the model shardlens cannot tell how it is split"),
                help,
            );
        }
        Refusal::new(
            format!("{differ}, though it is replicated and its copies should agree"),
            "give files from one step of one run; if you did, its gradient was not summed across the ranks in training",
        )
    }

    /// What the file starts with. The outputs' bytes follow it, in order.
    pub fn header(&self) -> Vec<u8> {
        safetensors::header(
            &self.metadata,
            self.outputs.iter().map(|output| (&*output.name, output.element, &*output.shape)),
        )
    }

    pub fn data_bytes(&self) -> u64 {
        self.outputs.iter().filter_map(|output| output.element.bytes(&output.shape)).fold(0, u64::saturating_add)
    }
}

/// Each tensor under its proper name, with its piece in each file that has one.
fn collect(entries: Vec<Entry<'_>>) -> Result<Vec<(Key, Vec<Piece<'_>>)>, Refusal> {
    let mut tensors = BTreeMap::<String, (Key, Vec<Piece>)>::new();
    for Entry { key, piece, .. } in entries {
        let (key, pieces) = tensors.entry(key.saved.clone()).or_insert((key, Vec::new()));
        if let Some(other) = pieces.last().filter(|other| other.file.file == piece.file.file) {
            let (first, second, saved) = (code(&other.tensor.name), code(&piece.tensor.name), code(&key.saved));
            let reason = format!("{first} and {second} would both become {saved}");
            return Err(Refusal::new(reason, "load the file with torch, and save only the one that you mean"));
        }
        pieces.push(piece);
    }
    Ok(tensors.into_values().collect())
}
