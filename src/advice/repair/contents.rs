//! Accounts for every tensor in the files: it gets a name in the adapter, is listed as dropped, or stops the repair.

use super::join::replicated_kv_heads;
use super::{Change, Piece, Refusal};
use crate::checkpoint::Checkpoint;
use crate::checkpoint::key::Key;
use crate::checkpoint::tensor::Storage;
use crate::checks::checkpoint::judge::Reference;
use crate::words::{self, code};

const SAVE_PLAIN: &str = "load it with torch, and save its plain tensors with `safetensors.torch.save_file`";

/// A tensor of one file that may be part of the result.
pub(super) struct Entry<'a> {
    pub key: Key,
    pub piece: Piece<'a>,
    /// The entry of the pickled dict that holds it.
    pub section: &'a str,
}

/// Refuses the files whose names we do not understand.
pub(crate) fn check_understood(files: &[Checkpoint], reference: &Reference) -> Result<(), Refusal> {
    match files.iter().find_map(|file| Some((file, reference.foreignness(file)?))) {
        Some((file, why)) => Err(Refusal::new(format!("{} {why}", code(&file.name)), why.next_step())),
        None => Ok(()),
    }
}

/// The entries of each file in turn.
pub(super) fn entries<'a>(
    files: &'a [Checkpoint],
    reference: &Reference,
    changes: &mut Vec<Change>,
) -> Result<Vec<Entry<'a>>, Refusal> {
    check_understood(files, reference)?;
    if files.iter().all(|file| file.is_other_state) {
        let names = words::list(files.iter().map(|file| code(&file.name)), "or");
        let help = "give the file with the adapter, which `save_pretrained` calls `adapter_model.safetensors`";
        return Err(Refusal::new(format!("there are no model weights in {names}, only training state"), help));
    }
    let names = files.iter().flat_map(|file| &file.tensors).map(|tensor| &*tensor.name);
    let mut keys = reference.keys(names).into_iter();
    let is_adapter = files.iter().flat_map(Checkpoint::names).any(|name| Key::new(name).is_peft());
    let mut entries = Vec::new();
    for file in files {
        check_readable(file)?;
        changes.extend(training_state(file));
        for (tensor, key) in file.tensors.iter().zip(&mut keys) {
            let piece = Piece { file, tensor, is_trained: key.adapter().is_some() };
            entries.push(Entry { key, piece, section: &file.section });
        }
        for aside in &file.aside {
            let key =
                reference.place(aside, is_adapter).ok_or_else(|| unplaced(file, &aside.tensor.name, reference))?;
            let piece = Piece { file, tensor: &aside.tensor, is_trained: true };
            entries.push(Entry { key, piece, section: &aside.section });
        }
    }
    Ok(entries)
}

fn check_readable(checkpoint: &Checkpoint) -> Result<(), Refusal> {
    let file = code(&checkpoint.name);
    if let Some(copies @ 2..) = checkpoint.kv_copies {
        return Err(replicated_kv_heads(&format!("{file} says that each KV head was copied {copies} times")));
    }
    let mut tensors = checkpoint.tensors.iter().chain(checkpoint.aside.iter().map(|aside| &aside.tensor));
    match checkpoint.unread.iter().map(|(name, class)| (name, class)).chain(&checkpoint.enclosed).next() {
        Some((name, class)) => {
            Err(Refusal::new(format!("{file} stores {} as {}, not as data", code(name), code(class)), SAVE_PLAIN))
        }
        None if tensors.any(|tensor| tensor.storage == Storage::Encoded) => {
            Err(Refusal::new(format!("the data in {file} is compressed or big-endian"), SAVE_PLAIN))
        }
        None => Ok(()),
    }
}

fn training_state(file: &Checkpoint) -> Vec<Change> {
    let amount = |count| format!("{} of training state", words::count(count, "tensor"));
    if file.is_other_state {
        let why = format!("this file holds {} and no weights", amount(file.training_state.values().sum()));
        return vec![Change::new("drop", &file.name, why)];
    }
    let entries = file.training_state.iter();
    entries.map(|(name, count)| Change::new("drop", name, format!("{} in {}", amount(*count), file.name))).collect()
}

fn unplaced(file: &Checkpoint, name: &str, reference: &Reference) -> Refusal {
    let reason = format!(
        "{} holds {} in addition to the weights, and shardlens cannot tell where in the model it belongs",
        code(&file.name),
        code(name)
    );
    let model = match reference.inventory {
        Some(_) => {
            "if it is the model's head, give a `config.json` whose `architectures` names the class that was trained"
        }
        None => "give `--model` with the `config.json` of the class that was trained, which shows where a head belongs",
    };
    let by_hand = "or load the file with torch, and save one dict that has each tensor under its name in the model";
    Refusal { reason, help: vec![model.to_owned(), by_hand.to_owned()] }
}
