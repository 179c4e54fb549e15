//! Searches for the plan that fits with the least communication.

use crate::error::{Error, Result};
use crate::{Input, Options};

/// The language to write a plan in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Keras,
    TpPlan,
    DeepSpeed,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Suggestion {
    /// Pasteable source, with its reasons as comments where the language has them.
    pub source: String,
    /// Why this plan, and how it compares with the user's: one sentence each.
    pub reasons: Vec<String>,
    /// False when nothing fits the accelerator; `reasons` then gives the fewest devices that would.
    pub fits: bool,
}

/// A plan for the model that the inputs describe. Without a target it follows the model's framework.
pub(crate) fn suggest(_inputs: &[Input], _options: &Options, _target: Option<Target>) -> Result<Suggestion> {
    Err(Error::new("there is no planner yet"))
}
