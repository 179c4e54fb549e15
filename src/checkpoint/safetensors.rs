//! The safetensors format: a length, a JSON header of that length, and then the data.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Checkpoint;
use super::fetch::{Fetched, Parts, check_within, fail, fetch, number};
use super::tensor::{Element, Storage, Tensor, show};
use crate::{limits, words};

const METADATA: &str = "__metadata__";

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: (u64, u64),
}

/// No text, in any encoding, starts with a small 64-bit number, or with binary bytes and then JSON.
pub(super) fn recognise(head: &[u8]) -> bool {
    let Some((length, rest)) = head.split_first_chunk::<8>() else { return false };
    let is_binary = length.contains(&0) || length.contains(&0xFF);
    (1..1 << 32).contains(&u64::from_le_bytes(*length)) || (is_binary && rest.starts_with(b"{\""))
}

pub(super) fn read(input: &dyn Parts) -> Fetched<Checkpoint> {
    let length = number(input.head(), 0, 8);
    let header = fetch(input, 8, length, "the safetensors header")?;
    let mut entries: BTreeMap<String, &RawValue> = match serde_json::from_slice(header) {
        Ok(entries) => entries,
        Err(error) => return fail(format!("the safetensors header is damaged: {error}")),
    };
    limits::VARIABLES.check(entries.len() as u64, "the checkpoint")?;
    let metadata = entries.remove(METADATA).map(|json| serde_json::from_str::<Option<_>>(json.get()));
    let Ok(metadata) = metadata.transpose() else {
        return fail("the safetensors header is damaged: its metadata is not a map of strings");
    };
    let mut described = entries.into_iter().map(|(name, json)| describe(name, json)).collect::<Fetched<Vec<_>>>()?;
    described.sort_by_key(|(.., entry)| entry.data_offsets);

    let (data, mut covered, mut tensors) = (8 + length, 0, Vec::new());
    for (name, element, Entry { shape, data_offsets: (start, end), .. }) in described {
        if start != covered {
            let name = words::code(name);
            return fail(format!(
                "the header puts {name} at byte {start} of the data, but the tensor before it ends at {covered}"
            ));
        }
        covered = end;
        let storage = Storage::At(data.saturating_add(start));
        tensors.push(Tensor { name, shape, element, storage, offset: 0, strides: None });
    }
    check_within(input, data.saturating_add(covered), "the tensors' data")?;
    if data + covered < input.length() {
        let surplus = words::count(input.length() - data - covered, "byte");
        return fail(format!("the file has {surplus} more than its header accounts for, which safetensors refuses"));
    }
    tensors.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Checkpoint { tensors, metadata: metadata.flatten().unwrap_or_default(), ..Checkpoint::default() })
}

fn describe(name: String, json: &RawValue) -> Fetched<(String, Element, Entry)> {
    let damaged = |why: String| fail(format!("the header's entry for {} {why}", words::code(&name)));
    let entry: Entry = match serde_json::from_str(json.get()) {
        Ok(entry) => entry,
        Err(error) => return damaged(format!("is damaged: {error}")),
    };
    limits::NESTING.check(entry.shape.len() as u64, "a tensor's number of dimensions")?;
    let Some(element) = Element::parse(&entry.dtype).filter(|element| element.name == entry.dtype) else {
        return damaged(format!("has the unknown dtype {}", words::code(&entry.dtype)));
    };
    let (start, end) = entry.data_offsets;
    match element.bytes(&entry.shape) {
        Some(bytes) if end.checked_sub(start) == Some(bytes) => Ok((name, element, entry)),
        Some(bytes) => {
            let (shape, bytes) = (show(&entry.shape), words::count(bytes, "byte"));
            damaged(format!("gives it bytes {start} to {end}, but {} {shape} takes {bytes}", element.name))
        }
        None => damaged(format!("has the impossible shape {}", show(&entry.shape))),
    }
}

/// All that comes before the data of these tensors, laid out in this order.
#[cfg_attr(not(command_line), expect(dead_code))]
pub(crate) fn header<'a>(
    metadata: &BTreeMap<String, String>,
    tensors: impl Iterator<Item = (&'a str, Element, &'a [u64])>,
) -> Vec<u8> {
    let mut json = serde_json::json!({ METADATA: metadata });
    let mut start = 0u64;
    for (name, element, shape) in tensors {
        let end = start.saturating_add(element.bytes(shape).unwrap_or(0));
        json[name] = serde_json::json!({ "dtype": element.name, "shape": shape, "data_offsets": [start, end] });
        start = end;
    }
    // Padding keeps the data aligned for readers that map the file.
    let mut text = json.to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    [&(text.len() as u64).to_le_bytes()[..], &text].concat()
}
