//! Many patterns, each tried on many texts.

use std::cell::RefCell;

use super::Pattern;
use crate::error::Result;
use crate::maps::HashMap;

/// A model's paths differ mostly in their block numbers, which few patterns tell apart. All the others are tried once
/// on the paths that are alike but for their digits.
pub(crate) struct PatternList {
    /// Those that tell digits apart, and the others, each with its index.
    keen: Vec<(usize, Pattern)>,
    blind: Vec<(usize, Pattern)>,
    /// The blind patterns that match, by the masked text.
    known: RefCell<HashMap<Vec<u64>, Vec<usize>>>,
    masked: RefCell<Vec<u64>>,
}

impl PatternList {
    /// Each pattern comes with the index that stands for it.
    pub fn new(patterns: impl IntoIterator<Item = (usize, Pattern)>) -> Self {
        let (keen, blind) = patterns.into_iter().partition(|(_, pattern)| pattern.tells_digits_apart());
        Self { keen, blind, known: RefCell::default(), masked: RefCell::default() }
    }

    /// The indices of the patterns that match, rising.
    pub fn matches(&self, text: &str) -> Result<Vec<usize>> {
        let (mut known, mut masked) = (self.known.borrow_mut(), self.masked.borrow_mut());
        mask_digits(text.as_bytes(), &mut masked);
        let mut found = match known.get(&*masked) {
            Some(found) => found.clone(),
            None => known.entry(masked.clone()).or_insert(matching(&self.blind, text)?).clone(),
        };
        if !self.keen.is_empty() {
            found.extend(matching(&self.keen, text)?);
            found.sort_unstable();
        }
        Ok(found)
    }
}

/// The text with every digit as `0`, eight bytes to a word, and then its length.
fn mask_digits(text: &[u8], masked: &mut Vec<u64>) {
    const EACH: u64 = u64::from_ne_bytes([1; 8]);
    let (words, rest) = text.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    masked.clear();
    for index in 0..words.len() + 1 {
        let word = u64::from_ne_bytes(*words.get(index).unwrap_or(&last));
        // A digit is now below 10, and so the only byte whose top bit stays clear when 118 is added.
        let shifted = word ^ (EACH * u64::from(b'0'));
        let digits = !(((shifted & (EACH * 127)) + EACH * 118) | shifted) & (EACH * 128);
        masked.push(word & !((digits >> 7) * 15));
    }
    masked.push(text.len() as u64);
}

fn matching(patterns: &[(usize, Pattern)], text: &str) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for (index, pattern) in patterns {
        if pattern.is_match(text)? {
            found.push(*index);
        }
    }
    Ok(found)
}

#[test]
fn only_digits_are_masked() {
    let masked = |text: &[u8]| {
        let mut words = Vec::new();
        mask_digits(text, &mut words);
        words
    };
    for byte in 0..=u8::MAX {
        let kept = if byte.is_ascii_digit() { b'0' } else { byte };
        assert_eq!(masked(&[byte; 9])[0], u64::from_ne_bytes([kept; 8]));
        assert_eq!(masked(&[byte; 9]) == masked(&[b'0'; 9]), byte.is_ascii_digit());
    }
    assert_ne!(masked(b"a"), masked(b"a\0"));
}
