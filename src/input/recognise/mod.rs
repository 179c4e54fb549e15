//! Decides what a text is, and files its parts among the documents.

mod mixed;

use super::data::{self, Data};
use super::lines::Piece;
use super::markdown::{self, Language, Part};
use super::{Documents, Source, commands, tidy, titled, tracebacks, yaml};
use crate::error::{Error, Result};
use crate::model::{ModelSource, listing};
use crate::python::{Program, SourceMap};
use crate::{checkpoint, limits, log, read, words};

pub(super) struct Reader<'a> {
    pub documents: &'a mut Documents,
    pub name: &'a str,
    pub file: u32,
    /// All of the file, in which messages count lines.
    pub text: &'a str,
    /// The values that the user gives to variables, which shell lines read too.
    pub variables: &'a [(String, String)],
}

impl Reader<'_> {
    /// A whole file, which must turn out to be something.
    pub fn file(&mut self, text: &str) -> Result<()> {
        if self.anything(Piece::whole(text), true)? {
            return Ok(());
        }
        Err(Error::new(
            "this is not a plan, a model config, a listing of paths and shapes, a notebook, a checkpoint or an error log",
        ))
    }

    /// A file that the user says is the model.
    pub fn model(&mut self, text: &str) -> Result<()> {
        let parts = markdown::parts(Piece::whole(text));
        let piece = parts.iter().find(|part| part.language != Language::Prose).map_or(Piece::whole(text), Part::piece);
        let model = match data::read(titled::config(piece).unwrap_or(piece), self.file)? {
            Some(Data::Config(json)) => ModelSource::Config(json, piece.span(self.file)),
            _ if listing::recognise(piece.text) => ModelSource::Listing(piece.span(self.file)),
            Some(Data::Malformed(problem)) => return Err(Error::new(data::complaint(text, &problem))),
            _ if listing::is_summary(text) => return Err(Error::new(listing::INSTEAD_OF_SUMMARY)),
            _ => {
                return Err(Error::new(
                    "this is not a model: give a saved config, `model.to_json()`, a config.json, or a listing of paths and shapes",
                ));
            }
        };
        self.documents.models.push(model);
        Ok(())
    }

    pub fn notebook(&mut self, source: &Source) -> Result<()> {
        for cell in &source.cells {
            let piece = Piece::whole(&source.text).between(cell.text.start, cell.text.end);
            match cell.json {
                Some(_) => drop(self.script(piece)?),
                None => self.documents.logs.push(piece.span(self.file)),
            }
        }
        Ok(())
    }

    /// Says whether anything was found. Only a whole file may be Markdown, or be refused as broken data.
    fn anything(&mut self, piece: Piece, whole: bool) -> Result<bool> {
        let read = data::read(piece, self.file);
        let is_sound = matches!(read, Ok(Some(Data::Config(_) | Data::Literal(_))));
        let parts = if whole && !is_sound { markdown::parts(piece) } else { Vec::new() };
        if !is_sound && parts.is_empty() && !titled::is_whole(piece) && self.titled(piece, piece.start, whole)? {
            return Ok(true);
        }
        match read.and_then(|read| self.data(read, piece, whole && parts.is_empty())) {
            Ok(false) => {}
            // A log may open with a bracket, as `{'loss': 1.9}` does.
            Err(_) if self.log(piece) => return Ok(true),
            decided => return decided,
        }
        // Fences in a string do not make a script Markdown.
        if !parts.is_empty() && !self.parse(piece).is_ok_and(|program| program.error.is_none()) {
            return parts.iter().try_fold(false, |found, part| Ok(self.part(part)? || found));
        }
        let first = piece.trim_start().lines().next().map_or("", |line| line.text.trim_end());
        let is_named_so = whole && [".sh", ".sbatch", ".slurm"].iter().any(|ending| self.name.ends_with(ending));
        if is_named_so || first.starts_with("#SBATCH") || (first.starts_with("#!") && first.ends_with("sh")) {
            return Ok(self.shell(piece));
        }
        if listing::recognise(piece.text) {
            self.documents.models.push(ModelSource::Listing(piece.span(self.file)));
            return Ok(true);
        }
        let has_code = piece.text.len() as u64 <= limits::CODE_SIZE.most && tracebacks::has_code(piece);
        if !has_code && self.log(piece) {
            return Ok(true);
        }
        if !has_code && whole && listing::is_summary(piece.text) {
            return Err(Error::new(listing::INSTEAD_OF_SUMMARY));
        }
        // A fence that names no language holds output as often as code.
        if !whole && !has_code && self.parse(piece)?.error.is_some() {
            self.commands(piece, false);
            return Ok(false);
        }
        self.script(piece)
    }

    fn log(&mut self, piece: Piece) -> bool {
        let is_log = log::recognise(piece.text);
        self.documents.logs.extend(is_log.then(|| piece.span(self.file)));
        is_log
    }

    fn data(&mut self, read: Option<Data>, piece: Piece, whole: bool) -> Result<bool> {
        let span = piece.span(self.file);
        match read {
            Some(Data::Config(json)) => match checkpoint::from_index(&json, self.name, self.file) {
                Some(index) => self.documents.checkpoints.push(index?),
                None => self.documents.models.push(ModelSource::Config(json, span)),
            },
            Some(Data::Literal(value)) if read::recognise_data(&value) => self.documents.data.push(value),
            // An empty `tp_plan` turns tensor parallelism off.
            Some(Data::Literal(value)) if value.entries().is_some_and(|entries| entries.is_empty()) => {
                self.documents.data.push(value)
            }
            Some(_) if listing::recognise(piece.text) => self.documents.models.push(ModelSource::Listing(span)),
            Some(Data::Literal(value)) if whole && value.entries().is_some() => {
                let keys =
                    value.entries().unwrap_or_default().into_iter().take(4).map(|(key, _)| words::code(key.repr()));
                let what = format!("a mapping that starts with {}", words::list(keys, "and"));
                return Err(Error::new(format!(
                    "this is {what}: not layout rules, a model config, or a PEFT, DeepSpeed or accelerate config"
                )));
            }
            Some(Data::Malformed(problem)) if whole && data::looks_like_config(piece.text) => {
                return Err(Error::new(data::complaint(self.text, &problem)));
            }
            Some(Data::Malformed(problem)) if whole && !log::recognise(piece.text) && !tracebacks::has_code(piece) => {
                self.documents.data.extend(data::salvage(piece, self.file, &problem)?.filter(read::recognise_data));
                self.documents.malformed.push(problem);
            }
            _ if data::looks_like_yaml(piece) => return self.yaml(piece, whole),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn yaml(&mut self, piece: Piece, whole: bool) -> Result<bool> {
        // Only a whole file's error is shown, so only for that are the lines above counted.
        match yaml::parse(piece, if whole { self.text } else { "" }, self.file).map(yaml::merged) {
            Ok(value) if read::recognise_data(&value) => self.documents.data.push(value),
            Err(error)
                if error.is_limit()
                    || (whole
                        && !tracebacks::has_code(piece)
                        && !log::recognise(piece.text)
                        && data::looks_like_config(piece.text)) =>
            {
                return Err(error);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn shell(&mut self, piece: Piece) -> bool {
        self.commands(piece, true)
    }

    fn commands(&mut self, piece: Piece, is_shell: bool) -> bool {
        let found = commands::find(piece, self.file, is_shell, self.variables);
        let any = !found.is_empty();
        self.documents.commands.extend(found);
        any
    }

    fn parse(&self, piece: Piece) -> Result<Program> {
        limits::CODE_SIZE.check(piece.text.len() as u64, "this script")?;
        Program::parse(piece.text, SourceMap::new(self.file, piece.start))
    }

    /// Python as it is pasted: a script, a cell, or a page of cells with their output.
    fn script(&mut self, piece: Piece) -> Result<bool> {
        if let Some(magic) = piece.trim_start().lines().next().filter(|line| line.text.starts_with("%%")) {
            let body = piece.between(magic.end(), piece.end());
            let mut words = magic.text.split_whitespace();
            match (words.next().unwrap_or_default(), words.last().unwrap_or_default()) {
                ("%%bash" | "%%sh" | "%%shell" | "%%script", _) => return Ok(self.shell(body)),
                ("%%writefile" | "%%file", name) if name.ends_with(".sh") => return Ok(self.shell(body)),
                ("%%writefile" | "%%file", name)
                    if !name.ends_with(".py") && self.data(data::read(body, self.file)?, body, false)? =>
                {
                    return Ok(true);
                }
                ("%%html" | "%%markdown" | "%%javascript" | "%%js" | "%%latex" | "%%sql" | "%%svg", _) => {
                    return Ok(false);
                }
                _ => {}
            }
        }
        let mut found = self.commands(piece, false);
        let mut program = self.parse(piece)?;
        if program.error.is_some() {
            let logs = tracebacks::find(piece);
            found |= !logs.is_empty();
            self.documents.logs.extend(logs.iter().map(|log| log.span(self.file)));
            program = tidy::program(piece, &logs, self.file)?;
        }
        found |= program.acts();
        self.documents.programs.push(program);
        Ok(found)
    }
}
