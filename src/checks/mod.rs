//! One file for each finding. Its module comment, titled with the code, is its manual page.

mod ambiguous_rule;
mod analysis;
pub(crate) mod batch_mismatch;
pub(crate) mod checkpoint;
pub(crate) mod cost;
pub(crate) mod dead_rule;
pub(crate) mod docs;
mod duplicate_axis;
pub(crate) mod faults;
mod findings;
mod indivisible;
pub(crate) mod invalid_call;
pub(crate) mod invalid_layout;
pub(crate) mod large_replica;
pub(crate) mod lora;
pub(crate) mod mixed_placement;
pub(crate) mod needs_input;
mod rank_mismatch;
mod registry;
pub(crate) mod syntax_error;
pub(crate) mod torch;
mod unknown_axis;
pub(crate) mod unmatched_variable;
pub(crate) mod version_dependent;

pub(crate) use analysis::Analysis;
pub(crate) use findings::Findings;
pub(crate) use registry::{Check, check, run};

/// Each code with its page in Markdown, in alphabetical order. A page's first paragraph is its summary.
pub(crate) static MANUAL: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/manual.rs"));
