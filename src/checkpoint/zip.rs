//! Just enough of the zip format to find the entries of an archive without reading them.

use super::fetch::{Fetched, Parts, check_within, fail, fetch, number};
use crate::maps::HashMap;

pub(super) const ENTRY_MAGIC: &[u8] = b"PK\x03\x04";
/// The length of an entry's own header, before its name and extra fields.
pub(crate) const ENTRY_HEADER: u64 = 30;

const RECORD_HEADER: usize = 46;
/// The end record, the longest comment after it, and the ZIP64 locator before it.
const TAIL: u64 = 22 + 0xFFFF + 20;
/// What a 32-bit field holds when its value stands in the ZIP64 extra field.
const SEE_ZIP64: u64 = u32::MAX as u64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    /// Where its own header stands.
    pub header: u64,
    pub length: u64,
    pub is_compressed: bool,
}

impl Entry {
    pub fn content<'a>(&self, input: &'a dyn Parts, what: &str) -> Fetched<&'a [u8]> {
        if self.is_compressed {
            return fail(
                "the archive is compressed, which `torch.save` never does; load it with torch and save it again",
            );
        }
        let Some(skip) = header_length(fetch(input, self.header, ENTRY_HEADER, what)?) else {
            return fail(format!("the archive is damaged: {what} is not where its directory says"));
        };
        fetch(input, self.header + skip, self.length, what)
    }
}

/// The whole length of the entry header that starts with these bytes.
pub(crate) fn header_length(header: &[u8]) -> Option<u64> {
    header.starts_with(ENTRY_MAGIC).then(|| ENTRY_HEADER + number(header, 26, 2) + number(header, 28, 2))
}

/// The entries by name, without the folder that torch puts them all in. `None` for several archives in a row.
pub(super) fn entries(input: &dyn Parts) -> Fetched<Option<HashMap<&[u8], Entry>>> {
    let Some(mut rest) = directory(input)? else { return Ok(None) };
    let mut entries = HashMap::default();
    while !rest.is_empty() {
        let Some((name, entry, after)) = record(rest) else { return fail("the archive's directory is damaged") };
        if !entry.is_compressed {
            check_within(input, entry.header.saturating_add(entry.length), "an entry of the archive")?;
        }
        entries.insert(name.splitn(2, |byte| *byte == b'/').last().unwrap_or(name), entry);
        rest = after;
    }
    Ok(Some(entries))
}

fn directory(input: &dyn Parts) -> Fetched<Option<&[u8]>> {
    const WHAT: &str = "the archive's directory";
    let tail = fetch(input, input.length().saturating_sub(TAIL), input.length().min(TAIL), WHAT)?;
    let Some(end) = tail.windows(22).rposition(|record| record.starts_with(b"PK\x05\x06")) else {
        return fail("the file is truncated: it starts as a zip archive, but the directory at its end is missing");
    };
    let locator = tail.get(end.wrapping_sub(20)..end).filter(|locator| locator.starts_with(b"PK\x06\x07"));
    // An archive counts from its own start, so the last of several believes that it ends earlier than it does.
    let stated = match locator {
        Some(locator) => number(locator, 8, 8).saturating_add(56 + 20),
        None => number(tail, end + 16, 4) + number(tail, end + 12, 4),
    };
    let last_archive = (input.length() - (tail.len() - end) as u64).saturating_sub(stated);
    if last_archive > 0 && fetch(input, last_archive, 4, WHAT)? == ENTRY_MAGIC {
        return Ok(None);
    }
    let (start, length) = match locator {
        Some(locator) => {
            let record = fetch(input, number(locator, 8, 8), 56, WHAT)?;
            (number(record, 48, 8), number(record, 40, 8))
        }
        None => (number(tail, end + 16, 4), number(tail, end + 12, 4)),
    };
    fetch(input, start, length, WHAT).map(Some)
}

/// The name and entry that `bytes` start with, and what follows them.
fn record(bytes: &[u8]) -> Option<(&[u8], Entry, &[u8])> {
    let (fixed, rest) = bytes.split_at_checked(RECORD_HEADER).filter(|_| bytes.starts_with(b"PK\x01\x02"))?;
    let (name, rest) = rest.split_at_checked(number(fixed, 28, 2) as usize)?;
    let (extra, rest) = rest.split_at_checked(number(fixed, 30, 2) as usize)?;
    let mut wide = zip64_field(extra).unwrap_or_default().chunks_exact(8).map(|value| number(value, 0, 8));
    let mut field = |at| Some(number(fixed, at, 4)).filter(|value| *value != SEE_ZIP64).or_else(|| wide.next());
    let (length, _compressed_length, header) = (field(24)?, field(20)?, field(42)?);
    let entry = Entry { header, length, is_compressed: number(fixed, 10, 2) != 0 };
    Some((name, entry, rest.get(number(fixed, 32, 2) as usize..)?))
}

fn zip64_field(mut extra: &[u8]) -> Option<&[u8]> {
    loop {
        let (field, rest) = extra.get(4..)?.split_at_checked(number(extra, 2, 2) as usize)?;
        if number(extra, 0, 2) == 1 {
            return Some(field);
        }
        extra = rest;
    }
}
