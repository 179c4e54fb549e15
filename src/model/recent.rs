//! The last few models that were built. Each keystroke and each fix that is tried asks for the same one again, and
//! copying it is several times quicker than building it.

use std::cell::RefCell;

use crate::error::Result;

const MOST_KEPT: usize = 3;

/// A model with more variables is not kept, so that the largest ones do not take twice the memory.
const MOST_VARIABLES: usize = 20_000;

pub(super) struct Recent<Key, Built>(RefCell<Vec<(Key, Built)>>);

impl<Key: PartialEq, Built: Clone> Recent<Key, Built> {
    pub const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    /// What `build` gives, which must depend on nothing but `key`.
    pub fn get(
        &self,
        key: Key,
        build: impl FnOnce(&Key) -> Result<Built>,
        variables: impl FnOnce(&Built) -> usize,
    ) -> Result<Built> {
        if let Some((_, built)) = self.0.borrow().iter().find(|(known, _)| *known == key) {
            return Ok(built.clone());
        }
        let built = build(&key)?;
        if variables(&built) <= MOST_VARIABLES {
            let mut kept = self.0.borrow_mut();
            kept.insert(0, (key, built.clone()));
            kept.truncate(MOST_KEPT);
        }
        Ok(built)
    }
}
