//! Where a model that is given apart from the plan comes from.

use crate::source::Span;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ModelSource {
    /// A KerasHub preset or a Hub id, from the options.
    Name(String),
    /// A saved backbone config, `model.to_json()` or a Hugging Face `config.json`.
    Config(serde_json::Value, Span),
    /// Printed paths and shapes, or `print(model)`.
    Listing(Span),
}
