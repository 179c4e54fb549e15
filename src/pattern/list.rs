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
    /// The blind patterns that match, by the text with every digit as `0`.
    known: RefCell<HashMap<Vec<u8>, Vec<usize>>>,
    masked: RefCell<Vec<u8>>,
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
        text.as_bytes().clone_into(&mut masked);
        for byte in masked.iter_mut() {
            if let b'1'..=b'9' = *byte {
                *byte = b'0';
            }
        }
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

fn matching(patterns: &[(usize, Pattern)], text: &str) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for (index, pattern) in patterns {
        if pattern.is_match(text)? {
            found.push(*index);
        }
    }
    Ok(found)
}
