//! What the user has given us: files and options.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::notebook;
use crate::error::Result;
use crate::{Input, Options};

/// The pieces of a file that were read, each with its offset.
pub(super) type Parts = Vec<(u64, Vec<u8>)>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    /// With `\n` for line endings, as a text area has them.
    Text(Rc<str>),
    /// Only its header.
    Checkpoint { length: u64, parts: Rc<Parts> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Document {
    pub name: String,
    pub content: Content,
}

impl Document {
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self { name: name.into(), content: Content::Text(text.replace("\r\n", "\n").replace('\r', "\n").into()) }
    }

    /// A text file as the editor shows it. A notebook gives its code, and its error outputs apart.
    pub fn read(input: &Input) -> Result<Vec<Self>> {
        let text = input.text().map_err(|error| error.in_file(&input.name))?;
        Ok(notebook::unpack(input, &text)?.unwrap_or_else(|| vec![Self::new(&input.name, &text)]))
    }

    pub fn text(&self) -> Option<&Rc<str>> {
        match &self.content {
            Content::Text(text) => Some(text),
            Content::Checkpoint { .. } => None,
        }
    }

    pub fn is_blank(&self) -> bool {
        self.text().is_some_and(|text| text.trim().is_empty())
    }

    /// The file that it stands for.
    pub fn input(&self) -> Input {
        match &self.content {
            Content::Text(text) => Input::new(&self.name, notebook::pack(text).unwrap_or_else(|| text.to_string())),
            Content::Checkpoint { length, parts } => {
                let mut input = Input::unread(&self.name, *length);
                parts.iter().for_each(|(offset, bytes)| input.supply(*offset, bytes.clone()));
                input
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Workspace {
    pub files: Vec<Document>,
    /// As typed, under the names of [`Options::set`], in alphabetical order. `value` may hold several, separated by `;`.
    pub options: Vec<(String, String)>,
}

impl Workspace {
    pub fn text(&self, file: usize) -> Option<&Rc<str>> {
        self.files.get(file)?.text()
    }

    pub fn set_text(&mut self, file: usize, text: Rc<str>) {
        if let Some(document) = self.files.get_mut(file) {
            document.content = Content::Text(text);
        }
    }

    /// Adds a file, or replaces the one of that name, and gives its index.
    pub fn add(&mut self, document: Document) -> usize {
        let index = self.files.iter().position(|known| known.name == document.name).unwrap_or(self.files.len());
        match self.files.get_mut(index) {
            Some(known) => *known = document,
            None => self.files.push(document),
        }
        index
    }

    /// `stem.extension`, numbered if a file has that name.
    pub fn free_name(&self, stem: &str, extension: &str) -> String {
        let numbered = (2..).map(|number| format!("{stem}-{number}.{extension}"));
        let mut names = std::iter::once(format!("{stem}.{extension}")).chain(numbered);
        names.find(|name| self.files.iter().all(|file| file.name != *name)).unwrap_or_default()
    }

    /// The option as typed; empty when the files decide.
    pub fn option(&self, name: &str) -> &str {
        let name = canonical(name);
        self.options.iter().find(|(known, _)| *known == name).map_or("", |(_, value)| value)
    }

    /// Sets an option, or clears it with an empty value. Each pin is kept under its library's name.
    pub fn set_option(&mut self, name: &str, value: &str) {
        if name == "pin" {
            for pin in value.split([' ', ',', '\n']).filter(|pin| !pin.is_empty()) {
                let (name, value) = pin.split_once("==").unwrap_or(("pin", pin));
                self.put(canonical(name), value);
            }
        } else {
            self.put(canonical(name), value);
        }
    }

    fn put(&mut self, name: String, value: &str) {
        self.options.retain(|(known, _)| *known != name);
        if !value.is_empty() {
            self.options.insert(self.options.partition_point(|(known, _)| *known < name), (name, value.to_owned()));
        }
    }

    /// Each call of [`Options::set`] that the options stand for.
    pub fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().flat_map(|(name, values)| {
            let values = values.split(move |c| c == ';' && name == "value").map(str::trim);
            values.filter(|value| !value.is_empty()).map(move |value| (name.as_str(), value))
        })
    }

    pub fn parsed_options(&self) -> Result<Options> {
        let mut options = Options::default();
        self.settings().try_for_each(|(name, value)| options.set(name, value))?;
        Ok(options)
    }

    /// Whether there is nothing to check.
    pub fn is_blank(&self) -> bool {
        self.files.iter().all(Document::is_blank) && self.option("model").is_empty()
    }
}

fn canonical(option: &str) -> String {
    option.to_lowercase().replace('-', "_")
}
