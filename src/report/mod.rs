//! The renderings of a report.

pub(crate) mod charts;
#[cfg(command_line)]
pub(crate) mod ci;
#[cfg(any(feature = "web", all(command_line, feature = "native")))]
pub(crate) mod curves;
#[cfg(any(command_line, feature = "web"))]
pub(crate) mod diff;
pub(crate) mod escape;
mod excerpt;
#[cfg(command_line)]
pub(crate) mod exploration;
#[cfg(feature = "web")]
pub(crate) mod heat;
pub(crate) mod html;
pub(crate) mod json;
mod locator;
pub(crate) mod markdown;
#[cfg(command_line)]
pub(crate) mod notebook;
#[cfg(any(command_line, feature = "web"))]
pub(crate) mod picture;
pub(crate) mod privacy;
pub(crate) mod secrets;
mod sections;

#[cfg(command_line)]
pub(crate) mod terminal;
mod wording;

pub(crate) use locator::{Locator, Place};

use crate::Report;

impl Report {
    /// The report as `shardlens check --format json` prints it.
    pub fn to_json(&self) -> String {
        json::write(&json::Document::new(self))
    }

    /// The report for a bug tracker.
    pub(crate) fn to_markdown(&self) -> String {
        markdown::render(self)
    }

    /// The report as a static page.
    pub(crate) fn to_html(&self) -> String {
        html::render(self)
    }
}
