//! Decides what a text is, and files its parts among the documents.

use super::data::{self, Data};
use super::lines::Piece;
use super::{Documents, Source, commands, markdown, tidy, tracebacks, yaml};
use crate::error::{Error, Result};
use crate::model::{ModelSource, listing};
use crate::python::{Program, SourceMap};
use crate::setup::Found;
use crate::{checkpoint, limits, log, plan, words};

pub(super) struct Reader<'a> {
    pub documents: &'a mut Documents,
    pub name: &'a str,
    pub file: u32,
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
        let piece = markdown::blocks(Piece::whole(text)).first().map_or(Piece::whole(text), |block| block.code);
        let model = match data::read(piece, self.file)? {
            Some(Data::Config(json)) => ModelSource::Config(json, piece.span(self.file)),
            _ if listing::recognise(piece.text) => ModelSource::Listing(piece.span(self.file)),
            Some(Data::Malformed(problem)) => return Err(Error::new(data::complaint(text, &problem))),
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
        if self.data(piece, whole)? {
            return Ok(true);
        }
        let blocks = if whole { markdown::blocks(piece) } else { Vec::new() };
        // Fences in a docstring do not make a script Markdown.
        if !blocks.is_empty() && !self.parse(piece).is_ok_and(|program| program.error.is_none()) {
            let mut found = false;
            for block in blocks {
                found |= match block.language {
                    markdown::Language::Python => self.script(block.code)?,
                    markdown::Language::Shell => self.shell(block.code),
                    markdown::Language::Other => self.anything(block.code, false)?,
                };
            }
            return Ok(found);
        }
        let first = piece.trim_start().lines().next().map_or("", |line| line.text.trim_end());
        if first.starts_with("#!") && first.ends_with("sh") {
            return Ok(self.shell(piece));
        }
        if listing::recognise(piece.text) {
            self.documents.models.push(ModelSource::Listing(piece.span(self.file)));
            return Ok(true);
        }
        if !tracebacks::has_code(piece) && log::recognise(piece.text) {
            self.documents.logs.push(piece.span(self.file));
            return Ok(true);
        }
        // A fence that names no language holds output as often as code.
        if !whole && !tracebacks::has_code(piece) && self.parse(piece)?.error.is_some() {
            let commands = commands::find(piece, self.file, false);
            self.documents.commands.extend(commands);
            return Ok(false);
        }
        self.script(piece)
    }

    fn data(&mut self, piece: Piece, whole: bool) -> Result<bool> {
        let span = piece.span(self.file);
        match data::read(piece, self.file)? {
            Some(Data::Config(json)) => match checkpoint::from_index(&json, self.name, self.file) {
                Some(index) => self.documents.checkpoints.push(index?),
                None => self.documents.models.push(ModelSource::Config(json, span)),
            },
            Some(Data::Literal(value)) if plan::recognise_data(&value) => self.documents.data.push(value),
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
                return Err(Error::new(data::complaint(piece.text, &problem)));
            }
            Some(Data::Malformed(problem)) if whole && !log::recognise(piece.text) && !tracebacks::has_code(piece) => {
                self.documents.data.extend(data::salvage(piece, self.file, &problem)?.filter(plan::recognise_data));
                self.documents.malformed.push(problem);
            }
            _ if data::looks_like_yaml(piece) => return self.yaml(piece, whole),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn yaml(&mut self, piece: Piece, whole: bool) -> Result<bool> {
        // Blank lines in front keep the offsets those of the source.
        match yaml::parse(&("\n".repeat(piece.start) + piece.text), self.file) {
            Ok(value) if plan::recognise_data(&value) => self.documents.data.push(value),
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
        let found: Vec<Found<String>> = commands::find(piece, self.file, true);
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
                ("%%writefile" | "%%file", name) if !name.ends_with(".py") && self.data(body, false)? => {
                    return Ok(true);
                }
                ("%%html" | "%%markdown" | "%%javascript" | "%%js" | "%%latex" | "%%sql" | "%%svg", _) => {
                    return Ok(false);
                }
                _ => {}
            }
        }
        let commands = commands::find(piece, self.file, false);
        let mut found = !commands.is_empty();
        self.documents.commands.extend(commands);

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
