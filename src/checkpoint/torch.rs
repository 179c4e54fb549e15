//! What `torch.save` writes: a zip archive, or before torch 1.6 a run of pickles and then the data.

use super::Checkpoint;
use super::fetch::{Fetched, Parts, Stop, check_within, fail, fetch};
use super::foreign::Foreign;
use super::pickle::{Pickle, Unreadable};
use super::tensor::Storage;
use super::view::{self, Stored};
use super::{state_dict, zip};
use crate::error::Error;
use crate::limits;
use crate::maps::HashMap;

/// The number that a legacy file starts with, as a pickle spells it.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// The module whose class is pickled in a distributed checkpoint's `.metadata`.
const DISTRIBUTED_METADATA: &[u8] = b"torch.distributed.checkpoint.metadata";

/// From protocol 4 on, the length of a frame comes before the number.
pub(super) fn is_legacy(head: &[u8]) -> bool {
    starts_with_pickled(head, LEGACY_MAGIC)
}

fn starts_with_pickled(head: &[u8], bytes: &[u8]) -> bool {
    is_pickle(head) && head.windows(bytes.len()).take(16).any(|window| window == bytes)
}

pub(super) fn is_pickle(head: &[u8]) -> bool {
    matches!(head, [0x80, 2..=5, ..])
}

pub(super) fn read_archive(input: &dyn Parts) -> Fetched<Checkpoint> {
    let Some(entries) = zip::entries(input)? else { return Ok(Checkpoint::foreign(Foreign::Distributed)) };
    let Some(pickled) = entries.get(&b"data.pkl"[..]) else {
        return fail(
            "this zip archive has no `data.pkl`, so `torch.save` did not write it; unpack it, and give the files in it",
        );
    };
    let is_big_endian = match entries.get(&b"byteorder"[..]) {
        Some(entry) => entry.content(input, "the byte order")? == b"big",
        None => false,
    };
    let pickle = Pickle::read(pickled.content(input, "the pickle")?).map_err(unreadable)?;
    let locate = |key: &str| {
        let entry = entries.get(format!("data/{key}").as_bytes())?;
        let is_encoded = entry.is_compressed || is_big_endian;
        let storage = if is_encoded { Storage::Encoded } else { Storage::AfterZipHeader(entry.header) };
        Some(Stored { storage, bytes: entry.length })
    };
    Ok(state_dict::read(&pickle, &locate)?)
}

/// The pickles do not state their length, so ever longer starts of the file are tried.
pub(super) fn read_legacy(input: &dyn Parts) -> Fetched<Checkpoint> {
    let mut bytes = input.head();
    if starts_with_pickled(bytes, DISTRIBUTED_METADATA) {
        return Ok(Checkpoint::foreign(Foreign::Distributed));
    }
    if !is_legacy(bytes) {
        return fail("this is a pickle, but `torch.save` did not write it");
    }
    loop {
        let length = bytes.len() as u64;
        match legacy_pickles(bytes) {
            Ok((pickle, keys)) => {
                let storages = legacy_storages(input, &pickle, &keys, length - keys.rest.len() as u64)?;
                return Ok(state_dict::read(&pickle, &|key| storages.get(key).copied())?);
            }
            Err(Unreadable::Ended) if length < input.length() => {
                limits::CHECKPOINT_HEADER.check(length + 1, "the pickle")?;
                bytes = fetch(
                    input,
                    0,
                    (length * 8).min(input.length()).min(limits::CHECKPOINT_HEADER.most),
                    "the pickle",
                )?;
            }
            Err(why) => return Err(unreadable(why)),
        }
    }
}

/// The saved object and the list of its storages, after the magic number, version and platform.
fn legacy_pickles(mut bytes: &[u8]) -> Result<(Pickle<'_>, Pickle<'_>), Unreadable> {
    for _ in 0..3 {
        bytes = Pickle::read(bytes)?.rest;
    }
    let pickle = Pickle::read(bytes)?;
    let keys = Pickle::read(pickle.rest)?;
    Ok((pickle, keys))
}

/// Storages follow one another from `end` on, each after its 8-byte length.
fn legacy_storages<'a>(
    input: &dyn Parts,
    pickle: &Pickle,
    keys: &Pickle<'a>,
    mut end: u64,
) -> Fetched<HashMap<&'a str, Stored>> {
    let sizes = view::storage_sizes(pickle);
    let mut storages = HashMap::default();
    for key in keys.items(keys.root).iter().map(|key| keys.text(*key).unwrap_or_default()) {
        let Some(&bytes) = sizes.get(key) else { return fail("the file lists a storage of unknown type or size") };
        let start = end.saturating_add(8);
        storages.insert(key, Stored { storage: Storage::At(start), bytes });
        end = start.saturating_add(bytes);
    }
    check_within(input, end, "the tensors' data")?;
    Ok(storages)
}

fn unreadable(why: Unreadable) -> Stop {
    Stop::Failed(match why {
        Unreadable::Ended => Error::new("the file is truncated: its pickle ends too early"),
        Unreadable::Failed(error) => error,
    })
}
