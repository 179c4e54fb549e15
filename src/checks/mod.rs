//! One file for each finding. Its module comment, titled with the code, is its manual page.

mod analysis;
pub(crate) mod checkpoint;
pub(crate) mod cost;
#[cfg(command_line)]
pub(crate) mod docs;
mod findings;
pub(crate) mod large_replica;
mod layouts;
pub(crate) mod log;
pub(crate) mod lora;
pub(crate) mod needs_input;
pub(crate) mod recipe;
mod registry;
pub(crate) mod syntax_error;
pub(crate) mod torch;
pub(crate) mod unused_ignore;

use std::sync::LazyLock;

use crate::finding::Code;
use crate::parts;

pub(crate) use analysis::Analysis;
pub(crate) use findings::Findings;
use log::causes as errors;
pub(crate) use registry::{Check, check, run};

/// Each code with its page in Markdown, in alphabetical order. A page's first paragraph is its summary.
pub(crate) static MANUAL: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
    // A NUL comes before each code, which has its page on the lines below.
    let pages = parts::text!(manual, include_str!(concat!(env!("OUT_DIR"), "/manual.txt")));
    pages.split('\0').filter_map(|page| page.split_once('\n')).collect()
});

/// What the first half of a script gives only because the second is missing.
pub(crate) const UNFINISHED: [Code; 5] =
    [Code::NEEDS_INPUT, Code::UNUSED_PLAN, Code::IDLE_DEVICES, Code::LARGE_REPLICA, unused_ignore::CODE];

/// A manual page's first paragraph, on one line.
#[cfg(command_line)]
pub(crate) fn summary(page: &str) -> String {
    crate::words::join(page.lines().take_while(|line| !line.is_empty()), " ")
}
