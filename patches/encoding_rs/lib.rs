//! The part of `encoding_rs` that a byte-order mark can lead to: UTF-8 and UTF-16, decoded by the standard library.
//!
//! That crate links the tables of every legacy encoding into any program that decodes, which is 130 KB gzipped.

use std::borrow::Cow;

#[derive(Debug, PartialEq)]
pub struct Encoding {
    name: &'static str,
    mark: &'static [u8],
}

pub static UTF_8: &Encoding = &Encoding { name: "UTF-8", mark: b"\xef\xbb\xbf" };
pub static UTF_16LE: &Encoding = &Encoding { name: "UTF-16LE", mark: b"\xff\xfe" };
pub static UTF_16BE: &Encoding = &Encoding { name: "UTF-16BE", mark: b"\xfe\xff" };

impl Encoding {
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn for_bom(bytes: &[u8]) -> Option<(&'static Self, usize)> {
        let encoding = [UTF_8, UTF_16LE, UTF_16BE].into_iter().find(|encoding| bytes.starts_with(encoding.mark))?;
        Some((encoding, encoding.mark.len()))
    }

    /// The text, the encoding that it was read in, and whether any bytes were not valid.
    pub fn decode<'a>(&'static self, bytes: &'a [u8]) -> (Cow<'a, str>, &'static Self, bool) {
        let (encoding, mark) = Self::for_bom(bytes).unwrap_or((self, 0));
        if encoding == UTF_8 {
            return (String::from_utf8_lossy(&bytes[mark..]), encoding, str::from_utf8(bytes).is_err());
        }
        let unit = if encoding == UTF_16BE { u16::from_be_bytes } else { u16::from_le_bytes };
        let (pairs, odd) = bytes[mark..].as_chunks();
        let units: Vec<_> = pairs.iter().map(|pair| unit(*pair)).chain(odd.first().map(|_| 0xfffd)).collect();
        let is_damaged = !odd.is_empty() || String::from_utf16(&units).is_err();
        (String::from_utf16_lossy(&units).into(), encoding, is_damaged)
    }
}
