//! What the user has given us: files and options.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::notebook;
use crate::error::Result;
use crate::run::Accelerator;
use crate::{Input, Options};

/// How many values that fields held before are remembered.
const MOST_EARLIER: usize = 64;

/// The pieces of a file that were read, each with its offset.
pub(super) type Parts = Vec<(u64, Vec<u8>)>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    /// With `\n` for line endings, as a text area has them.
    Text(Rc<str>),
    /// Only its header.
    Checkpoint { length: u64, parts: Rc<Parts> },
    /// A file that belongs here and has to be opened again, with the reason.
    Absent(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Document {
    pub name: String,
    pub content: Content,
    /// The bytes that it was opened from, unless they are just its text. They are for Save alone, and are never
    /// serialised, so they do not reach the workers, where links and reports are made.
    #[serde(skip)]
    pub original: Option<Rc<Vec<u8>>>,
    /// Whether it is part of an example that the user has not typed in.
    #[serde(skip)]
    pub is_example: bool,
}

impl Document {
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self::of(name, Content::Text(with_line_feeds(text).into()))
    }

    pub fn of(name: impl Into<String>, content: Content) -> Self {
        Self { name: name.into(), content, original: None, is_example: false }
    }

    /// A text file as the editor shows it, with its bytes. A notebook gives its code, and its error outputs apart.
    pub fn open(input: &Input) -> Result<Vec<Self>> {
        let text = input.text().map_err(|error| error.in_file(&input.name))?;
        let mut documents = notebook::unpack(input, &text)?.unwrap_or_else(|| vec![Self::new(&input.name, &text)]);
        if let (Some(first), Some(bytes)) = (documents.first_mut(), input.content()) {
            let is_plain = first.text().is_some_and(|text| text.as_bytes() == bytes);
            first.original = (!is_plain).then(|| Rc::new(bytes.to_vec()));
        }
        Ok(documents)
    }

    pub fn text(&self) -> Option<&Rc<str>> {
        match &self.content {
            Content::Text(text) => Some(text),
            Content::Checkpoint { .. } | Content::Absent(_) => None,
        }
    }

    /// Whether its text is the code of a notebook, cell by cell.
    pub fn is_notebook(&self) -> bool {
        let looked_at = if notebook::is_named(&self.name) { usize::MAX } else { 1 };
        self.text().is_some_and(|text| text.lines().take(looked_at).any(notebook::is_marker))
    }

    pub fn is_blank(&self) -> bool {
        self.text().is_some_and(|text| text.trim().is_empty())
    }

    /// The file that it stands for.
    pub fn input(&self) -> Input {
        match &self.content {
            Content::Text(text) if self.is_notebook() => Input::new(&self.name, notebook::pack(text)),
            Content::Text(text) => Input::new(&self.name, text.as_bytes()),
            Content::Absent(_) => Input::new(&self.name, ""),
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
    /// What fields held before, the latest last. A value that cannot be used gives way to these.
    pub earlier: Vec<(String, String)>,
    /// The workspace of the element that this one continues.
    pub continues: Option<Rc<Workspace>>,
    /// Whether a later element continues this one.
    pub is_continued: bool,
}

impl Workspace {
    /// With an empty file to type in, if it has none.
    pub fn with_a_file(mut self) -> Self {
        if self.files.is_empty() {
            self.files.push(Document::new("plan.py", ""));
        }
        self
    }

    /// The text that a file of this name goes on from, in whole lines.
    pub fn head(&self, name: &str) -> String {
        let Some(earlier) = &self.continues else { return String::new() };
        let own = earlier.files.iter().find(|file| file.name == name).and_then(Document::text);
        let head = earlier.head(name) + own.map_or("", |text| text);
        if head.is_empty() || head.ends_with('\n') { head } else { head + "\n" }
    }

    /// Joined to what it continues. Each file goes on from the one of its name, and all options but `ignore` carry over.
    pub fn whole(&self) -> Self {
        let Some(earlier) = &self.continues else { return Self { is_continued: false, ..self.clone() } };
        let mut whole = Self { earlier: self.earlier.clone(), ..earlier.whole() };
        for file in &self.files {
            match (whole.files.iter().position(|known| known.name == file.name), file.text()) {
                (Some(same), Some(text)) => whole.set_text(same, (self.head(&file.name) + text).into()),
                (Some(same), None) => whole.files[same] = file.clone(),
                (None, _) => whole.files.push(file.clone()),
            }
        }
        whole.set_option("ignore", "");
        for (name, value) in &self.options {
            let values = (name == "value").then(|| format!("{};{value}", whole.option(name)));
            whole.put(name.clone(), values.as_ref().unwrap_or(value));
        }
        whole
    }

    pub fn text(&self, file: usize) -> Option<&Rc<str>> {
        self.files.get(file)?.text()
    }

    pub fn set_text(&mut self, file: usize, text: Rc<str>) {
        if let Some(document) = self.files.get_mut(file) {
            document.content = Content::Text(text);
        }
    }

    /// Adds a file, and gives its index. It is numbered if another has its name, unless that one is the same or absent.
    pub fn add(&mut self, document: Document) -> usize {
        let is_same = |known: &Document| known.content == document.content && known.original == document.original;
        let is_awaited = |known: &Document| matches!(known.content, Content::Absent(_));
        let place = numbered(&document.name).find_map(|name| {
            let Some(index) = self.files.iter().position(|known| known.name == name) else {
                return Some((self.files.len(), name));
            };
            (is_same(&self.files[index]) || is_awaited(&self.files[index])).then_some((index, name))
        });
        let (index, name) = place.unwrap_or_default();
        self.files.splice(index..self.files.len().min(index + 1), [Document { name, ..document }]);
        index
    }

    /// `name`, numbered if a file has it.
    pub fn free_name(&self, name: &str) -> String {
        numbered(name).find(|name| self.files.iter().all(|file| file.name != *name)).unwrap_or_default()
    }

    pub fn rename(&mut self, file: usize, name: &str) {
        if self.model_file() == Some(file) {
            self.set_option("model", name);
        }
        self.files.get_mut(file).into_iter().for_each(|document| name.clone_into(&mut document.name));
    }

    pub fn remove(&mut self, file: usize) {
        if self.model_file() == Some(file) {
            self.set_option("model", "");
        }
        self.files.remove(file);
    }

    /// The file that the model's field names, which then outranks any other model.
    pub fn model_file(&self) -> Option<usize> {
        let model = self.option("model");
        self.files.iter().position(|file| !model.is_empty() && file.name == model)
    }

    /// What the engine is given, each with its index among the files. Blank and absent files are no inputs.
    pub fn inputs(&self) -> (Vec<usize>, Vec<Input>) {
        let is_input = |file: &Document| !file.is_blank() && !matches!(file.content, Content::Absent(_));
        let (files, model) = (self.files.iter().enumerate().filter(|(_, file)| is_input(file)), self.model_file());
        files.map(|(i, file)| (i, if model == Some(i) { file.input().into_model() } else { file.input() })).unzip()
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

    /// Sets a field, and remembers what it held.
    pub fn enter(&mut self, name: &str, value: &str) {
        if self.option(name) != value {
            self.earlier.push((canonical(name), self.option(name).to_owned()));
            self.earlier.drain(..self.earlier.len().saturating_sub(MOST_EARLIER));
            self.set_option(name, value);
        }
    }

    /// Gives a field the value that it held before, or clears it.
    pub fn step_back(&mut self, name: &str) {
        let last = self.earlier.iter().rposition(|(known, _)| known == name);
        let value = last.map(|index| self.earlier.remove(index).1).unwrap_or_default();
        self.set_option(name, &value);
    }

    /// Refuses a field's value if it is bad whatever the files say.
    pub fn check_option(&self, name: &str) -> Result<()> {
        self.settings().filter(|(known, _)| *known == name).try_for_each(|(name, value)| match name {
            "accelerator" => Accelerator::parse(value).map(drop),
            _ => Options::default().set(name, value),
        })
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
        let mut settings = self.settings().filter(|(name, _)| *name != "model" || self.model_file().is_none());
        settings.try_for_each(|(name, value)| options.set(name, value))?;
        Ok(options)
    }

    /// Whether there is nothing to check.
    pub fn is_blank(&self) -> bool {
        self.files.iter().all(Document::is_blank)
            && (self.option("model").is_empty() || self.model_file().is_some())
            && self.continues.as_ref().is_none_or(|earlier| earlier.is_blank())
    }
}

/// With `\n` for each line ending, as a text area has them.
pub(super) fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// `config.json`, `config-2.json`, and so on without end.
fn numbered(name: &str) -> impl Iterator<Item = String> {
    let (stem, extension) = name.split_at(name.rfind('.').filter(|dot| *dot > 0).unwrap_or(name.len()));
    std::iter::once(name.to_owned()).chain((2..).map(move |number| format!("{stem}-{number}{extension}")))
}

fn canonical(option: &str) -> String {
    option.to_lowercase().replace('-', "_")
}
