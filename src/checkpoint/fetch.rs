//! Reading a file of which only some parts are at hand.

use std::ops::Range;

use crate::error::Error;
use crate::{limits, words};

/// A file of which some ranges have been read.
pub(crate) trait Parts {
    fn name(&self) -> &str;
    /// The length of the whole file.
    fn length(&self) -> u64;
    /// The start of the file: enough to tell its kind.
    fn head(&self) -> &[u8];
    /// These bytes, if they have been read.
    fn bytes(&self, range: Range<u64>) -> Option<&[u8]>;
}

/// Why a reader could not go on.
#[derive(Debug)]
pub(super) enum Stop {
    /// It needs these bytes, and starts again once they are supplied.
    Wanted(Range<u64>),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Fetched<T> = Result<T, Stop>;

pub(super) fn fail<T>(message: impl Into<String>) -> Fetched<T> {
    Err(Error::new(message).into())
}

/// The `length` bytes from `start`, which the file says hold `what`.
pub(super) fn fetch<'a>(input: &'a dyn Parts, start: u64, length: u64, what: &str) -> Fetched<&'a [u8]> {
    let end = start.saturating_add(length);
    check_within(input, end, what)?;
    limits::CHECKPOINT_HEADER.check(length, what)?;
    if length == 0 { Ok(&[]) } else { input.bytes(start..end).ok_or(Stop::Wanted(start..end)) }
}

pub(super) fn check_within(input: &dyn Parts, end: u64, what: &str) -> Fetched<()> {
    if end > input.length() {
        let (end, length) = (words::number(end), words::count(input.length(), "byte"));
        return fail(format!("the file is truncated or damaged: {what} should end at byte {end}, but it has {length}"));
    }
    Ok(())
}

/// The little-endian number of `width` bytes at `at`, or 0 past the end.
pub(super) fn number(bytes: &[u8], at: usize, width: usize) -> u64 {
    let field = bytes.get(at..at.saturating_add(width)).unwrap_or_default();
    field.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
