//! The fields that a script sets in a model's config.

use serde_json::{Map, Value as Json};

use super::precision::DTYPE_NAMES;
use crate::basis::{Aspects, Basis, Gap};
use crate::error::Result;
use crate::maps::IndexMap;
use crate::model::{Model, torch};
use crate::python::{Trace, Value};
use crate::read::facts::unknown;
use crate::run::torch::arguments::Arguments;
use crate::run::{Fact, Unknown};
use crate::words;

#[derive(Clone, Default)]
pub(super) struct Fields {
    entries: IndexMap<String, Fact<Json>>,
    /// Why there may be more.
    hidden: Option<Unknown>,
}

impl Fields {
    pub fn add(&mut self, given: &Arguments, trace: &Trace) {
        for (name, value) in given.entries.iter().filter(|(name, _)| !DTYPE_NAMES.contains(&name.as_str())) {
            let json = value.to_json().filter(|_| !value.is_opaque());
            let field = json.map_or_else(|| Fact::Unknown(unknown(trace, value)), |json| Fact::at(json, value.span));
            self.entries.insert(name.clone(), field);
        }
        given.hidden.iter().for_each(|hidden| self.hide(hidden, trace));
    }

    pub fn hide(&mut self, cause: &Value, trace: &Trace) {
        self.hidden = Some(unknown(trace, cause));
    }

    pub fn get(&self, name: &str) -> Fact<Json> {
        self.entries.get(name).cloned().unwrap_or_default()
    }

    fn known(&self) -> Map<String, Json> {
        self.entries.iter().filter_map(|(name, field)| Some((name.clone(), field.value()?.clone()))).collect()
    }

    /// A model from `LlamaConfig(hidden_size=...)`.
    pub fn construct(&self, class: &str, basis: &Basis) -> Result<Model> {
        let mut json = self.known();
        json.insert("model_type".to_owned(), torch::model_type_of(class).into());
        torch::from_config(&Json::Object(json), basis)?.checked()
    }

    /// The fields that are known. Each of the others that would change the model's variables is a gap.
    pub fn shaping(&self, model: &Model, basis: &Basis) -> Result<Map<String, Json>> {
        let open =
            |affects, what: String, span| basis.open(Gap::new(affects, what).at(span).help("write it into the script"));
        if let Some(Unknown { cause, span }) = &self.hidden {
            open(Aspects::MODEL, format!("the model's config, which depends on {cause}"), Some(*span));
        }
        let is_open = |(name, field): &(&String, &Fact<Json>)| field.value().is_none() || name.contains('.');
        let mut unread = self.entries.iter().filter(is_open).peekable();
        let shaping = if unread.peek().is_some() { torch::shaping_fields(model)? } else { Vec::new() };
        for (name, field) in
            unread.filter(|(name, _)| name.rsplit('.').next().is_some_and(|own| shaping.contains(&own)))
        {
            let affects = match name.as_str() {
                "id2label" if self.entries.contains_key("num_labels") => continue,
                // Only the head's own rows depend on them.
                "id2label" | "num_labels" => Aspects::MEMORY,
                _ => Aspects::MODEL,
            };
            let cause = if let Fact::Unknown(unknown) = field {
                format!(", which depends on {}", unknown.cause)
            } else {
                String::new()
            };
            open(affects, format!("the new value of {}{cause}", words::code(name)), field.span());
        }
        Ok(self.known())
    }
}
