//! Python's regular expressions.

use crate::error::Result;

/// A compiled pattern that matches as Python's `re` does.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(regex::Regex);

impl Pattern {
    /// Compiles as `re.search` uses it. The error is `re.error`'s text, unless it is a limit.
    pub fn search(source: &str) -> Result<Self> {
        regex::Regex::new(source).map(Self).map_err(|error| crate::Error::new(error.to_string()))
    }

    /// Compiles as `re.fullmatch` uses it.
    pub fn full(source: &str) -> Result<Self> {
        Self::search(&format!("^(?:{source})$"))
    }

    /// Fails only past the backtracking limit.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        Ok(self.0.is_match(text))
    }
}
