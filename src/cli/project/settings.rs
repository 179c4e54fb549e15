//! One table of a project's file. Its keys are the long options of the command line.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::cli::shared;
use crate::error::{Error, Result};
use crate::{Options, words};

/// The keys beside those that override the files.
const OWN_KEYS: [&str; 4] = ["files", "strict", "fetch", "runs"];

#[derive(Clone, Debug, Default)]
pub(in crate::cli) struct Settings {
    /// Where the project's file lies, and so where its paths start.
    pub folder: PathBuf,
    /// As they are written: each may be a pattern.
    files: Vec<String>,
    pub model: Option<PathBuf>,
    pub options: Options,
    /// The name and the text of each of those options.
    pub spelt: Vec<(String, String)>,
    pub strict: bool,
    pub fetch: bool,
}

impl Settings {
    pub(super) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..Self::default() }
    }

    /// These, with what `table` says over them.
    pub(super) fn with(mut self, table: &Table) -> Result<Self> {
        for (key, value) in table {
            self.set(key, value)?;
        }
        Ok(self)
    }

    pub(super) fn of_run(self) -> Result<Self> {
        let names_input = !self.files.is_empty() || self.model.is_some();
        names_input.then_some(self).ok_or_else(|| Error::new("it has neither `files` nor a `model`"))
    }

    /// For a check of a part of the project, where what the `defaults` ignore need not occur.
    pub(super) fn in_part(&self, defaults: &Self) -> Self {
        let options = Options { ignore_shared: defaults.options.ignore.clone(), ..self.options.clone() };
        Self { options, ..self.clone() }
    }

    fn set_option(&mut self, name: &str, value: &str) -> Result<()> {
        self.spelt.push((name.replace('-', "_"), value.to_owned()));
        self.options.set(name, value)
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        let refuse = |wanted: &str| Error::new(format!("{} must be {wanted}", words::code(key)));
        let text = |value: &Value| match value {
            Value::String(text) => Ok(text.clone()),
            Value::Integer(number) => Ok(number.to_string()),
            Value::Boolean(truth) => Ok(truth.to_string()),
            // The version 3.10 would be read as 3.1.
            _ => Err(refuse("a whole number, or text in quotes")),
        };
        let items = |sign: &str| -> Result<Vec<String>> {
            match value {
                Value::Array(items) => items.iter().map(text).collect(),
                Value::Table(entries) if !sign.is_empty() => {
                    entries.iter().map(|(name, value)| Ok(format!("{name}{sign}{}", text(value)?))).collect()
                }
                one => Ok(vec![text(one)?]),
            }
        };
        let truth = || value.as_bool().ok_or_else(|| refuse("true or false, without quotes"));
        match key.replace('_', "-").as_str() {
            "files" => self.files = items("")?,
            "strict" => self.strict = truth()?,
            "fetch" => self.fetch = truth()?,
            "model" => self.model = Some(shared::model_in(&self.folder, text(value)?.into())),
            "pin" => items("==")?.iter().try_for_each(|pin| self.set_option(key, pin))?,
            "value" => items("=")?.iter().try_for_each(|pair| self.set_option(key, pair))?,
            "mesh" => self.set_option(key, &items("=")?.join(","))?,
            "ignore" | "lora-targets" => self.set_option(key, &items("")?.join(","))?,
            name if shared::is_override(name) => self.set_option(key, &text(value)?)?,
            name => {
                let overrides = shared::override_names();
                let known = overrides.iter().map(String::as_str).chain(OWN_KEYS).filter(|known| *known != name);
                let nearest = words::list(words::nearest(name, known, 2).into_iter().map(words::code), "or");
                return Err(Error::new(format!("there is no key {} here; did you mean {nearest}?", words::code(key))));
            }
        }
        Ok(())
    }

    /// The files, with each pattern replaced by what it matches.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for name in &self.files {
            let path = self.folder.join(name);
            if path.exists() || !name.contains(['*', '?', '[']) {
                paths.push(path);
                continue;
            }
            let pattern = Path::new(&glob::Pattern::escape(&self.folder.to_string_lossy())).join(name);
            let refuse = |why: &str| Error::new(format!("the pattern {} {why}", words::code(name)));
            let found =
                glob::glob(&pattern.to_string_lossy()).map_err(|error| refuse(&format!("is wrong: {}", error.msg)))?;
            let found: Vec<_> = found.flatten().take(crate::limits::FOLDER_FILES.most as usize + 1).collect();
            crate::limits::FOLDER_FILES.check(found.len() as u64, words::code(name))?;
            if found.is_empty() {
                return Err(refuse("matches no file"));
            }
            paths.extend(found.into_iter().filter(|path| !paths.contains(path)).collect::<Vec<_>>());
        }
        Ok(paths)
    }
}
