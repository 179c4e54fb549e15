//! What is this text? Recognises each input by its content.

mod commands;
mod data;
mod edit;
pub(crate) mod ignores;
mod parts;

mod json;
mod launchers;
mod lines;

pub(crate) mod markdown;
mod notebook;
mod pins;
mod recognise;
mod releases;
pub(crate) mod shelf;
pub(crate) mod shell;
mod slurm;

mod statements;
mod survey;
mod tidy;
mod tracebacks;
pub(crate) mod unused;
mod variables;
mod yaml;

pub(crate) use commands::{Command, runs_its_arguments};
pub(crate) use edit::apply;

pub(crate) use launchers::Launcher;
#[cfg(command_line)]
pub(crate) use lines::Piece;
#[cfg(feature = "web")]
pub(crate) use notebook::edit_source;
pub(crate) use pins::pins;
use recognise::Reader;

use unused::{Reason, Unused};

use crate::Options;
use crate::basis::Found;
use crate::checkpoint::{self, Checkpoint};
use crate::error::{Error, Result};
use crate::model::ModelSource;
use crate::python::{Program, Value};
use crate::source::{Input, Source, Span};

/// The inputs, sorted by what they are.
#[derive(Debug, Default)]
pub(crate) struct Documents {
    /// Scripts, cells and fenced blocks, in order.
    pub programs: Vec<Program>,
    /// Mappings that are a whole file: rules, a `tp_plan`, DeepSpeed or adapter JSON, accelerate's YAML.
    pub data: Vec<Value>,
    /// A model given in a file or by the options, which outranks one that a script loads.
    pub model: Option<ModelSource>,
    /// Models that each stand for one id or folder.
    pub shelf: shelf::Shelf,
    /// The inputs that hold a model, chosen or not.
    pub model_files: Vec<u32>,
    /// The inputs that lie in a given folder, and were not named themselves.
    pub found_files: Vec<u32>,
    /// Shell commands, from `!` lines, shell fences and scripts, and comments.
    pub commands: Vec<Command>,
    /// Error logs, and a notebook's error outputs.
    pub logs: Vec<Span>,
    pub checkpoints: Vec<Checkpoint>,
    /// Plans written as data that are cut off or mistyped, with the parser's complaint.
    pub malformed: Vec<Found<String>>,
    /// Text that gave nothing to any of the above.
    pub unused: Vec<Unused>,
}

/// What only the later stages can tell about a text.
pub(crate) struct Signs {
    /// Whether a mapping is rules or a training config.
    pub is_plan: fn(&Value) -> bool,
    /// Whether it is a trainer's recipe. That of a trainer which is not read is an `Err`.
    pub is_recipe: fn(&Value) -> Result<bool>,
    pub is_log: fn(&str) -> bool,
    /// The same among sentences, which may speak of an error in passing.
    pub is_log_in_prose: fn(&str) -> bool,
    /// Whether a cell's output shows a failure that we can explain.
    pub has_known_cause: fn(&str) -> bool,
}

/// How surely a file's model is the one that is meant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    AmongOthers,
    Alone,
    Named,
}

/// Decodes and recognises every input. There is one source for each, in order.
#[cfg_attr(not(any(command_line, feature = "web")), expect(dead_code))]
pub(crate) fn read(inputs: &[Input], options: &Options, signs: &Signs) -> Result<(Vec<Source>, Documents)> {
    read_shelving(inputs, options, signs, &|input, _| input.is_answer())
}

/// The same, where `shelves` says of each input that is named after a model whether it stands for that model alone.
pub(crate) fn read_shelving(
    inputs: &[Input],
    options: &Options,
    signs: &Signs,
    shelves: &dyn Fn(&Input, u32) -> bool,
) -> Result<(Vec<Source>, Documents)> {
    if inputs.is_empty() && options.model.is_none() {
        return Err(Error::new("there is nothing to check: give a plan, a model, a checkpoint or an error log"));
    }
    let (mut sources, mut documents, mut models) = (Vec::new(), Documents::default(), Vec::new());
    for (file, input) in (0..).zip(inputs) {
        if let Some(id) = shelf::id_of(input).filter(|_| shelves(input, file)) {
            match documents.shelf.add(id, input, file) {
                Ok(source) => {
                    sources.push(source);
                    documents.model_files.push(file);
                    continue;
                }
                Err(error) if input.is_answer() => return Err(error.in_file(&input.name)),
                Err(_) => {}
            }
        }
        let count = |documents: &Documents| documents.programs.len() + documents.data.len() + documents.logs.len();
        let before = count(&documents);
        let (source, model) =
            read_one(input, file, options, signs, &mut documents).map_err(|error| error.in_file(&input.name))?;
        let standing = match count(&documents) > before {
            _ if input.is_model => Standing::Named,
            true => Standing::AmongOthers,
            false => Standing::Alone,
        };
        sources.push(source);
        if input.is_found {
            documents.found_files.push(file);
            documents.logs.retain(|log| log.file != file);
        }
        documents.model_files.extend(model.as_ref().map(|_| file));
        models.extend(model.map(|model| (standing, input, model)));
    }
    models.sort_by_key(|(standing, ..)| std::cmp::Reverse(*standing));
    // What a script prints may be any part of its model, or a later state of it.
    if let [(first, _, one), (second, _, other), rest @ ..] = models.as_slice()
        && rest.first().is_none_or(|(third, ..)| third < second)
        && (*second > Standing::AmongOthers || first == second || one.needs_listing() || other.completes_listing())
        && options.model.is_none()
        && let Some(joined) = one.joined(other)
    {
        models[0].2 = joined;
        models.remove(1);
    }
    documents.model = match (&options.model, models.as_slice()) {
        (Some(name), _) => Some(ModelSource::Name(name.clone())),
        (None, [(best, first, _), (next, second, _), ..]) if best == next => {
            return Err(Error::new(format!(
                "{} and {} are both models: give only one, or say which is the model",
                first.name, second.name
            )));
        }
        (None, []) => None,
        (None, _) => Some(models.remove(0).2),
    };
    let spare = models.iter().filter_map(|(.., model)| recognise::span_of(model));
    documents.unused.extend(spare.map(|span| Unused { span, reason: Reason::SpareModel }));
    Ok((sources, documents))
}

/// The input's source, and its model if it holds one.
fn read_one(
    input: &Input,
    file: u32,
    options: &Options,
    signs: &Signs,
    documents: &mut Documents,
) -> Result<(Source, Option<ModelSource>)> {
    let source = |text: &str, cells| Source { name: input.name.clone(), text: text.into(), cells };
    if checkpoint::recognise(input) {
        if input.is_model {
            return Err(Error::new("this is a checkpoint, not a model: give the config.json from the same folder"));
        }
        documents.checkpoints.push(checkpoint::read(input, file)?);
        return Ok((source("", Vec::new()), None));
    }
    let text = input.text()?;
    // It makes its folder a package, and need hold nothing.
    let may_be_blank = input.name.ends_with("__init__.py");
    if text.trim().is_empty() && !may_be_blank {
        return Err(Error::new("this is empty: paste a plan, a model config, a notebook or an error log"));
    }
    if let Some((code, cells)) = notebook::read(&text, signs)? {
        let source = source(&code, cells);
        let mut reader = Reader::new(input, file, &source.text, options, signs, documents);
        reader.notebook(&source)?;
        let model = reader.finish();
        return Ok((source, model));
    }
    // Of the model's file, nothing else is kept.
    let mut apart = Documents::default();
    let mut reader =
        Reader::new(input, file, &text, options, signs, if input.is_model { &mut apart } else { documents });
    reader.file().or_else(|error| if may_be_blank && !error.is_limit() { Ok(()) } else { Err(error) })?;
    let model = reader.finish();
    documents.unused.append(&mut apart.unused);
    Ok((source(&text, Vec::new()), model))
}
