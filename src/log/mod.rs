//! Error logs: from the framework's message to its cause.

use crate::input::Span;
use crate::placement::Placement;
use crate::setup::Setup;

/// Whether the text is an error log, known or not, rather than code that mentions an error.
pub(crate) fn recognise(_text: &str) -> bool {
    false
}

/// Reports the cause of each log, once. Runs after the plan's own findings are in `setup`.
pub(crate) fn diagnose(_logs: &[Span], _placement: Option<&Placement>, _setup: &mut Setup) {}
