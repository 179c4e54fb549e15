//! Decides, from headers alone, how to make one sound adapter file out of one or several.

mod frozen;
mod join;

use std::collections::BTreeMap;

use frozen::droppable;
use join::{combine, replicated_kv_heads};

use super::inventory::Inventory;
use super::key::Key;
use super::misfit::Ranks;
use super::tensor::{Element, Storage, Tensor, show};
use super::{Checkpoint, safetensors};
use crate::checks::checkpoint::partial_tensor::SAVE_WHOLE;
use crate::finding::{Code, Finding};
use crate::help::Help;
use crate::model::Model;
use crate::words::code;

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
    /// Index of the input.
    pub file: u32,
    pub tensor: &'a Tensor,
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

#[derive(Debug, serde::Serialize)]
pub(crate) struct Change {
    pub action: &'static str,
    pub tensor: String,
    pub detail: String,
}

#[derive(Debug)]
pub(crate) struct Plan<'a> {
    /// In the order that they are written.
    pub outputs: Vec<Output<'a>>,
    pub changes: Vec<Change>,
    metadata: BTreeMap<String, String>,
    /// Whether the model was known, without which no tensor can be seen to be a shard.
    has_model: bool,
    /// Whether it was known which tensors are frozen.
    has_adapters: bool,
}

impl<'a> Plan<'a> {
    /// `ranks` are in order. What is left wrong shows when the result is checked like any other file.
    pub fn new(ranks: &'a [Checkpoint], model: Option<&Model>) -> Result<Self, Refusal> {
        ranks.iter().try_for_each(check_usable)?;
        let mut metadata = ranks.first().map(|first| first.metadata.clone()).unwrap_or_default();
        metadata.extend([("format", "pt"), FORMAT].map(|(name, value)| (name.to_owned(), value.to_owned())));
        let inventory = model.map(Inventory::new);
        let (has_model, has_adapters) = (model.is_some(), inventory.as_ref().is_some_and(|known| known.has_adapters));
        let mut plan = Self { outputs: Vec::new(), changes: Vec::new(), metadata, has_model, has_adapters };

        let tensors = collect(ranks)?;
        let lora_ranks = Ranks::new(tensors.iter().map(|(key, pieces)| (key, &pieces[0].tensor.shape[..])));
        let mut expectations = Vec::new();
        for (key, pieces) in &tensors {
            let known = inventory.as_ref().and_then(|inventory| inventory.find(key, lora_ranks.of(key).unwrap_or(0)));
            let expected = known.map(|known| known.expected);
            plan.outputs.push(combine(key, pieces, expected.as_ref())?);
            expectations.push(expected);
        }
        let drops = inventory.map(|inventory| droppable(&plan.outputs, &expectations, &inventory)).unwrap_or_default();
        for (output, (key, _)) in std::mem::take(&mut plan.outputs).into_iter().zip(&tensors) {
            let replaced = key.is_replaced_original().then(|| "`modules_to_save` has a trained copy of it".to_owned());
            match drops.get(&output.name).cloned().or(replaced) {
                Some(why) => plan.note("drop", &output.pieces[0].tensor.name, why),
                None => plan.keep(output),
            }
        }
        // Wide types first, so that every tensor is aligned.
        plan.outputs.sort_by_key(|output| std::cmp::Reverse(output.element.bits));
        Ok(plan)
    }

    fn note(&mut self, action: &'static str, tensor: &str, detail: String) {
        self.changes.push(Change { action, tensor: tensor.to_owned(), detail });
    }

    fn keep(&mut self, output: Output<'a>) {
        let old_name = &output.pieces[0].tensor.name;
        if *old_name != output.name {
            self.note("rename", old_name, format!("now {}", output.name));
        }
        if let Some(dimension) = output.join {
            let (count, shape) = (output.pieces.len(), show(&output.shape));
            self.note("join", &output.name, format!("{count} shards on dimension {dimension} make {shape}"));
        }
        self.outputs.push(output);
    }

    /// The refusal for an error that the result would still have.
    pub fn refusal(&self, error: &Finding) -> Refusal {
        let reason = error.message.clone();
        if error.code != Code::PARTIAL_TENSOR {
            return Refusal { reason, help: error.help.iter().map(Help::with_flags).collect() };
        }
        let why = if self.has_adapters {
            "training changed it, so the rest is only in the other ranks' files; give them too"
        } else {
            "give the other ranks' files; or, if it was frozen, `--model` and `adapter_config.json` to show that"
        };
        Refusal { reason, help: vec![why.to_owned(), SAVE_WHOLE.to_owned()] }
    }

    /// The refusal for a tensor that the files `first` and `other` should hold alike.
    pub fn unequal_copies(&self, output: &Output, first: &str, other: &str) -> Refusal {
        let differ = format!("{} differs between {} and {}", code(&output.name), code(first), code(other));
        if !self.has_model {
            let help =
                "give `--model` with the base model's `config.json`: only its sizes show that no rank is missing";
            return Refusal::new(format!("{differ}, and there is no model to say how it is split"), help);
        }
        Refusal::new(
            format!("{differ}, though it is replicated and its copies should agree"),
            "give files from one step of one run; if they are, its gradient was not summed across the ranks in training",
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

fn check_usable(checkpoint: &Checkpoint) -> Result<(), Refusal> {
    const SAVE_PLAIN: &str = "load it with torch, and save its plain tensors with `safetensors.torch.save_file`";
    let file = code(&checkpoint.name);
    if let Some(copies @ 2..) = checkpoint.kv_copies {
        return Err(replicated_kv_heads(&format!("{file} says that each KV head was copied {copies} times")));
    }
    match checkpoint.unread.first().filter(|_| !checkpoint.is_other_state()) {
        Some((name, class)) => {
            Err(Refusal::new(format!("{file} stores {} as {}, not as data", code(name), code(class)), SAVE_PLAIN))
        }
        None if checkpoint.tensors.iter().any(|tensor| tensor.storage == Storage::Encoded) => {
            Err(Refusal::new(format!("the data in {file} is compressed or big-endian"), SAVE_PLAIN))
        }
        None => Ok(()),
    }
}

/// Each tensor under its proper name, with its piece in each file that has one.
fn collect(ranks: &[Checkpoint]) -> Result<Vec<(Key, Vec<Piece<'_>>)>, Refusal> {
    let mut tensors = BTreeMap::<String, (Key, Vec<Piece>)>::new();
    for checkpoint in ranks.iter().filter(|checkpoint| !checkpoint.is_other_state()) {
        for tensor in &checkpoint.tensors {
            let key = Key::new(&tensor.name);
            let (key, pieces) = tensors.entry(key.saved.clone()).or_insert((key, Vec::new()));
            if let Some(other) = pieces.last().filter(|piece| piece.file == checkpoint.file) {
                let (first, second, saved) = (code(&other.tensor.name), code(&tensor.name), code(&key.saved));
                let reason = format!("{first} and {second} would both become {saved}");
                return Err(Refusal::new(reason, "save each adapter to a file of its own, with `save_pretrained`"));
            }
            pieces.push(Piece { file: checkpoint.file, tensor });
        }
    }
    Ok(tensors.into_values().collect())
}
