//! Checks of a PEFT `LoraConfig`.

pub(crate) mod refusal;
pub(crate) mod unmatched;

use crate::finding::{Fix, Safety};
use crate::maps::IndexSet;
use crate::model::torch::{Entry, is_linear};
use crate::model::{Job, Model};
use crate::setup::Setup;
use crate::words;

/// The names of the model's linear layers, the head aside.
fn linear_names(model: &Model) -> IndexSet<&str> {
    model.layers.iter().filter(|layer| is_linear(layer) && layer.job != Job::Head).map(|layer| layer.name()).collect()
}

/// A help line that lists what can be targeted.
fn choices(model: &Model) -> String {
    match linear_names(model) {
        names if names.is_empty() => "the model has no linear layers".to_owned(),
        names => format!("the linear layers are {}", words::list(names.iter().take(16).map(words::code), "and")),
    }
}

/// Replaces an entry, if it stands in the text as a plain string. `write` gets the quote that it uses.
fn rewrite(entry: &Entry, title: String, setup: &Setup, write: impl Fn(char) -> String) -> Option<Fix> {
    let span = entry.span?;
    let written = setup.text(span);
    let quote = written.chars().next().filter(|quote| written == words::python_string(&entry.text, *quote))?;
    Some(Fix::replace(title, Safety::Unsafe, span, write(quote)))
}
