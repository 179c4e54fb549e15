//! One file for each finding. Its module comment, titled with the code, is its manual page.

pub(crate) mod checkpoint;
pub(crate) mod cost;
pub(crate) mod docs;
pub(crate) mod lora;
pub(crate) mod needs_input;
pub(crate) mod torch;

/// Each code with its page in Markdown, in alphabetical order. A page's first paragraph is its summary.
pub(crate) static MANUAL: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/manual.rs"));
