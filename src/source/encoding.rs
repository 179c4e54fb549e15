//! Bytes to text, and edits of that text back into the bytes.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

use crate::error::{Error, Result};

/// The cause to give for a line that does not parse and holds U+FFFD.
pub(crate) const NOT_UTF8: &str = "it holds a character that was not saved as UTF-8";

/// The text of a file: UTF-8, or UTF-16 if its byte-order mark says so. What is not valid becomes U+FFFD.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// `original` with ranges of its [decoded](decode) text replaced, and every other byte as it was, valid or not.
///
/// # Errors
///
/// If the ranges do not rise or lie outside the text, or if new text cannot be written in the file's encoding.
pub(crate) fn splice<'a>(original: &[u8], edits: impl IntoIterator<Item = (Range<usize>, &'a str)>) -> Result<Vec<u8>> {
    let (text, encoding, is_damaged) = UTF_8.decode(original);
    let mark = Encoding::for_bom(original).map_or(0, |(_, length)| length);
    let (mut result, mut rest, mut done) = (original[..mark].to_vec(), &original[mark..], 0);
    let misfit = || Error::new("the edits overlap, or do not fit the text");
    for (range, new) in edits {
        let (range, new) = narrowed(&text, range, new).ok_or_else(misfit)?;
        if is_damaged && !new.is_ascii() {
            return Err(Error::new(format!(
                "it is not valid {}, so only ASCII text can be written into it: save it as UTF-8 and try again",
                encoding.name()
            )));
        }
        let kept = text.get(done..range.start).ok_or_else(misfit)?;
        result.extend(take(&mut rest, kept, encoding));
        take(&mut rest, &text[range.clone()], encoding);
        if encoding == UTF_8 {
            result.extend(new.bytes());
        } else {
            let bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
            result.extend(new.encode_utf16().flat_map(bytes));
        }
        done = range.end;
    }
    result.extend(rest);
    Ok(result)
}

/// An edit without the start and the end that it leaves as they are.
fn narrowed<'a>(text: &str, range: Range<usize>, new: &'a str) -> Option<(Range<usize>, &'a str)> {
    fn shared(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
        a.zip(b).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
    }
    let old = text.get(range.clone())?;
    let start = shared(old.chars(), new.chars());
    let end = shared(old[start..].chars().rev(), new[start..].chars().rev());
    Some((range.start + start..range.end - end, &new[start..new.len() - end]))
}

/// Cuts off the start of `bytes` that was decoded as `text`.
fn take<'a>(bytes: &mut &'a [u8], text: &str, encoding: &'static Encoding) -> &'a [u8] {
    let length = text.chars().fold(0, |at, c| match c {
        _ if encoding != UTF_8 => at + 2 * c.len_utf16(),
        char::REPLACEMENT_CHARACTER => {
            let next = bytes.get(at..bytes.len().min(at + 4)).unwrap_or_default().utf8_chunks().next();
            at + next.filter(|chunk| chunk.valid().is_empty()).map_or(c.len_utf8(), |chunk| chunk.invalid().len())
        }
        _ => at + c.len_utf8(),
    });
    let (taken, rest) = bytes.split_at(length.min(bytes.len()));
    *bytes = rest;
    taken
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn bytes_that_are_not_valid_stay_as_they_were() {
        let original = b"# caf\xe9 \xf0\x9f \xef\xbf\xbd\r\nrank = 4 # \x93x\x94\r\n";
        let text = decode(original);
        let edited = splice(original, [(0..text.len(), text.replace('4', "16").as_str())]).unwrap();
        assert_eq!(edited, b"# caf\xe9 \xf0\x9f \xef\xbf\xbd\r\nrank = 16 # \x93x\x94\r\n");
        assert!(splice(original, [(0..0, "é")]).unwrap_err().to_string().contains("save it as UTF-8"));
    }

    #[test]
    fn new_text_is_written_in_the_encoding_of_the_mark() {
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let encode = |text: &str| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
            assert_eq!(splice(&encode("\u{feff}🙂a=1"), [(6..7, "é🙂")]).unwrap(), encode("\u{feff}🙂a=é🙂"));
        }
        assert_eq!(splice("\u{feff}a".as_bytes(), [(0..0, "é")]).unwrap(), "\u{feff}éa".as_bytes());
    }

    #[test]
    fn edits_that_do_not_fit_are_refused() {
        for edits in [vec![(0..3, "x"), (2..4, "y")], vec![(9..9, "x")], vec![(5..6, "x")]] {
            assert!(splice("abcdé".as_bytes(), edits).is_err());
        }
    }

    proptest! {
        #[test]
        fn an_insertion_adds_only_its_own_bytes(before: Vec<u8>, after: Vec<u8>) {
            let original = [b"a", &before[..], b"[]", &after].concat();
            let at = decode(&original[..before.len() + 2]).len();
            prop_assert_eq!(splice(&original, [(at..at, "x")]).unwrap(), [b"a", &before[..], b"[x]", &after].concat());
        }
    }
}
