//! Reads `.family` files, which describe architectures as data. Knows neither Keras nor PyTorch.
//!
//! A file has `@properties`, found by a scan of its lines, and statements, parsed only when a model
//! is built. Running the statements against a config hands each layer line to a [`Builder`].
//! `docs/contributing/families.md` describes the format.

mod build;
mod expression;
mod function;
mod line;
mod property;
mod store;
mod syntax;
mod value;

use std::sync::{Mutex, PoisonError};

pub(crate) use line::Line;
pub(crate) use property::{Property, scan};
pub(crate) use store::{Families, KERAS, TORCH};
use syntax::Statement;
pub(crate) use value::{ALIASES, Value};

use super::Architecture;
use crate::error::Result;

/// A model's config, as JSON gives it.
pub(crate) type Config = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Copy)]
pub(crate) struct Family {
    /// The stem of its file.
    pub name: &'static str,
    file: &'static store::File,
    siblings: Families,
}

/// Turns layer lines into a framework's layers and variables.
pub(crate) trait Builder {
    /// Called for each layer line, before the lines indented under it.
    fn open(&mut self, line: &Line) -> Result<()>;

    /// A plain attribute of a layer that is built already, by its path below the open one.
    fn attribute(&self, _path: &str) -> Option<Value> {
        None
    }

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
    /// What could not be followed, each with the block that needed it.
    pub gaps: Vec<(String, &'static str)>,
}

impl Family {
    /// Each `@key` of this file, in order. Included files are not searched.
    pub fn properties(self, key: &str) -> impl Iterator<Item = Property> {
        property::scan(if store::LISTED.contains(&key) { self.entry() } else { self.text() }, key)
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
        build::Building::new(self, &config, builder).whole()
    }

    /// Makes the family's config from `config`, and runs the block `class` on it. `flag` is a name that both see.
    pub fn build_class(
        self,
        class: &'static str,
        config: &Config,
        flag: (&'static str, bool),
        builder: &mut dyn Builder,
    ) -> Result<Built> {
        build::Building::new(self, config, builder).class(class, flag)
    }

    /// The block that `@auto` gives for a task.
    pub fn auto(self, task: &str) -> Option<&'static str> {
        self.words("auto").find_map(|pair| pair.strip_prefix(task)?.strip_prefix('='))
    }

    /// Parsed when first used, and kept for good.
    fn statements(self) -> Result<&'static [Statement]> {
        static PARSED: Mutex<Vec<(&store::File, &[Statement])>> = Mutex::new(Vec::new());
        let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, known)) = parsed.iter().find(|(file, _)| std::ptr::eq(*file, self.file)) {
            return Ok(known);
        }
        let statements = syntax::parse(self)?.leak();
        parsed.push((self.file, statements));
        Ok(statements)
    }

    /// Every spelling of every config field that the family reads.
    pub fn fields(self) -> Result<Vec<&'static str>> {
        let mut names = Vec::new();
        syntax::collect_fields(self.statements()?, true, &mut names);
        Ok(names)
    }
}
