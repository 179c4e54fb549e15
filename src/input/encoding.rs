//! Bytes to text and back, as editors and shells save it.

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Encoding {
    #[default]
    Utf8,
    Utf8WithMark,
    /// What PowerShell's `>` writes, and Notepad's "Unicode".
    Utf16 {
        big_endian: bool,
        mark: bool,
    },
    /// Windows-1252: the fallback for text that is not UTF-8.
    Windows,
}

/// Windows-1252 from 0x80 to 0x9F; the rest is Latin-1.
const WINDOWS: [char; 32] = [
    '€', '\u{81}', '‚', 'ƒ', '„', '…', '†', '‡', 'ˆ', '‰', 'Š', '‹', 'Œ', '\u{8d}', 'Ž', '\u{8f}', '\u{90}', '‘', '’',
    '“', '”', '•', '–', '—', '˜', '™', 'š', '›', 'œ', '\u{9d}', 'ž', 'Ÿ',
];

pub(crate) fn decode(bytes: &[u8]) -> Result<(String, Encoding)> {
    let utf16 = |bytes: &[u8], big_endian: bool, mark: bool| {
        let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
        (String::from_utf16_lossy(&units), Encoding::Utf16 { big_endian, mark })
    };
    let (text, encoding) = match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => (String::from_utf8_lossy(rest).into_owned(), Encoding::Utf8WithMark),
        [0xff, 0xfe, rest @ ..] => utf16(rest, false, true),
        [0xfe, 0xff, rest @ ..] => utf16(rest, true, true),
        [1..0x80, 0, 1..0x80, 0, ..] => utf16(bytes, false, false),
        [0, 1..0x80, 0, 1..0x80, ..] => utf16(bytes, true, false),
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => (text.to_owned(), Encoding::Utf8),
            Err(_) => {
                let decode =
                    |byte: &u8| WINDOWS.get(byte.wrapping_sub(0x80) as usize).copied().unwrap_or(char::from(*byte));
                (bytes.iter().map(decode).collect(), Encoding::Windows)
            }
        },
    };
    // Logs hold escape codes, backspaces and a stray NUL, but no text has many other control codes.
    let strange = |c: &char| c.is_control() && !matches!(c, '\u{7}'..='\r' | '\u{1b}');
    let sample = || text.chars().take(4096);
    if sample().filter(strange).count() > 2 + sample().count() / 50 {
        return Err(Error::new("this is a binary file, and neither a safetensors nor a PyTorch checkpoint"));
    }
    Ok((text, encoding))
}

pub(crate) fn encode(text: &str, encoding: Encoding) -> Vec<u8> {
    match encoding {
        Encoding::Utf8 => text.into(),
        Encoding::Utf8WithMark => format!("\u{feff}{text}").into_bytes(),
        Encoding::Utf16 { big_endian, mark } => {
            let units = mark.then_some(0xfeff).into_iter().chain(text.encode_utf16());
            units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect()
        }
        Encoding::Windows => {
            let high = |c: char| WINDOWS.iter().position(|known| *known == c).map(|index| 0x80 + index as u8);
            text.chars().map(|c| high(c).or_else(|| c.try_into().ok()).unwrap_or(b'?')).collect()
        }
    }
}
