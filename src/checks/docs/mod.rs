//! Checks of the marked code blocks in documentation.

pub(crate) mod unmet_expectation;
