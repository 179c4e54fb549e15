//! Reads `.family` files, which describe architectures as data. Knows neither Keras nor PyTorch.
//!
//! A file has `@properties`, found by a scan of its lines, and statements, parsed only when a model
//! is built. Running the statements against a config hands each layer line to a [`Builder`].
//! `docs/families.md` describes the format.

mod build;
mod expression;
mod line;
mod property;
mod syntax;
mod value;

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;

pub(crate) use line::Line;
pub(crate) use property::Property;
use syntax::Statement;
pub(crate) use value::Value;

use super::Architecture;
use crate::error::Result;
use crate::maps::HashMap;

/// A model's config, as JSON gives it.
pub(crate) type Config = serde_json::Map<String, serde_json::Value>;

pub(crate) static KERAS: Families = Families(include!(concat!(env!("OUT_DIR"), "/keras_families.rs")));
pub(crate) static TORCH: Families = Families(include!(concat!(env!("OUT_DIR"), "/torch_families.rs")));

/// The files of one framework, each as its stem and its text.
#[derive(Clone, Copy)]
pub(crate) struct Families(&'static [(&'static str, &'static str)]);

impl Families {
    /// Every family. A file whose name starts with `_` only holds what others include.
    pub fn iter(self) -> impl Iterator<Item = Family> {
        self.files().filter(|family| !family.name.starts_with('_'))
    }

    pub fn get(self, name: &str) -> Option<Family> {
        self.files().find(|family| family.name == name)
    }

    /// The first family whose property `key` has this word on its first line.
    pub fn find(self, key: &str, word: &str) -> Option<Family> {
        self.iter().find(|family| family.words(key).any(|known| known == word))
    }

    fn files(self) -> impl Iterator<Item = Family> {
        self.0.iter().map(move |&(name, text)| Family { name, text, siblings: self })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Family {
    /// The stem of its file.
    pub name: &'static str,
    text: &'static str,
    siblings: Families,
}

/// Turns layer lines into a framework's layers and variables.
pub(crate) trait Builder {
    /// Called for each layer line, before the lines indented under it.
    fn open(&mut self, line: &Line) -> Result<()>;

    /// Called after the lines indented under it.
    fn close(&mut self, _line: &Line) -> Result<()> {
        Ok(())
    }
}

/// What running a family gives, apart from its layers.
#[derive(Clone)]
pub(crate) struct Built {
    /// The config, each field under its present name and with its default filled in.
    pub config: Config,
    pub architecture: Architecture,
}

impl Family {
    /// Each `@key` of this file, in order. Included files are not searched.
    pub fn properties(self, key: &str) -> impl Iterator<Item = Property> {
        property::scan(self.text, key)
    }

    pub fn property(self, key: &str) -> Option<Property> {
        self.properties(key).next()
    }

    /// The words that follow each `@key` on its own line.
    pub fn words(self, key: &str) -> impl Iterator<Item = &'static str> {
        self.properties(key).flat_map(Property::words)
    }

    /// Runs the statements against `config`.
    pub fn build(self, config: Config, builder: &mut dyn Builder) -> Result<Built> {
        build::run(&self.statements()?, config, builder)
    }

    /// Parsed when first used.
    fn statements(self) -> Result<Rc<[Statement]>> {
        thread_local!(static PARSED: RefCell<HashMap<*const str, Rc<[Statement]>>> = RefCell::default());
        PARSED.with_borrow_mut(|parsed| match parsed.entry(self.text) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(place) => Ok(place.insert(syntax::parse(self)?.into()).clone()),
        })
    }

    /// Every spelling of every config field that the family reads.
    pub fn fields(self) -> Result<Vec<&'static str>> {
        let mut names = Vec::new();
        syntax::collect_fields(&self.statements()?, &mut names);
        Ok(names)
    }
}
