//! The PEFT adapter that a run asks for, and what came of it.

use crate::model::torch::Adaptation;
use crate::source::Span;

#[derive(Clone, Debug, Default)]
pub(crate) struct Adapter {
    /// The keywords that PEFT's `LoraConfig` is called with, each with the place of its value.
    pub keywords: Vec<(String, Span)>,
    pub slips: Vec<Slip>,
    /// `None` when the config could not be read, or the model has its adapter already.
    pub adaptation: Option<Adaptation>,
    /// Whether the model is given it, be it known or not.
    pub is_applied: bool,
    /// Whether it may be kept off the model by a branch that we cannot decide, or meet a model that is not as shown.
    pub is_doubtful: bool,
}

/// A fault in how a `LoraConfig` is written, whatever the model.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Slip {
    /// `found` is the value as Python shows it.
    WrongType {
        field: &'static str,
        wanted: &'static str,
        found: String,
        span: Span,
    },
    Rank(i64, Span),
    /// `modules_to_save` is this string, and no list.
    SavedString(String, Span),
    /// The model is trained without this config.
    NeverApplied(Span),
}
