//! What is this text? Recognises each input by its content.

mod commands;
mod data;
mod edit;
mod encoding;
mod file;
mod launchers;
mod lines;
mod markdown;
mod notebook;
mod pins;
mod recognise;
mod releases;
pub(crate) mod shell;
mod slurm;
mod source;
mod statements;
mod tidy;
mod titled;
mod tracebacks;
mod variables;
mod yaml;

pub(crate) use commands::{Command, runs_its_arguments};
pub(crate) use edit::apply;
pub(crate) use encoding::{decode, splice};
pub use file::Input;
pub(crate) use launchers::Launcher;
pub(crate) use notebook::edit_source;
pub(crate) use pins::pins;
pub(crate) use source::{Cell, Source, Span};

use crate::Options;
use crate::basis::Found;
use crate::checkpoint::{self, Checkpoint};
use crate::error::{Error, Result};
use crate::model::ModelSource;
use crate::python::{Program, Value};

/// The inputs, sorted by what they are.
#[derive(Debug, Default)]
pub(crate) struct Documents {
    /// Scripts, cells and fenced blocks, in order.
    pub programs: Vec<Program>,
    /// Mappings that are a whole file: rules, a `tp_plan`, DeepSpeed or adapter JSON, accelerate's YAML.
    pub data: Vec<Value>,
    /// A model given in a file or by the options, which outranks one that a script loads.
    pub model: Option<ModelSource>,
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
    /// Models in files, until one is chosen.
    models: Vec<ModelSource>,
}

/// Decodes and recognises every input. There is one source for each, in order.
pub(crate) fn read(inputs: &[Input], options: &Options) -> Result<(Vec<Source>, Documents)> {
    if inputs.is_empty() && options.model.is_none() {
        return Err(Error::new("there is nothing to check: give a plan, a model, a checkpoint or an error log"));
    }
    let (mut sources, mut documents) = (Vec::new(), Documents::default());
    let mut model_files = Vec::new();
    for (file, input) in (0..).zip(inputs) {
        sources.push(read_one(input, file, options, &mut documents).map_err(|error| error.in_file(&input.name))?);
        if input.is_found {
            documents.found_files.push(file);
            documents.logs.retain(|log| log.file != file);
        }
        documents.model_files.extend(documents.models.first().map(|_| file));
        model_files.extend(documents.models.drain(..).map(|model| (input, model)));
    }
    if model_files.iter().any(|(input, _)| input.is_model) {
        model_files.retain(|(input, _)| input.is_model);
    }
    documents.model = match (&options.model, model_files.as_slice()) {
        (Some(name), _) => Some(ModelSource::Name(name.clone())),
        (None, [(first, _), .., (last, _)]) if !std::ptr::eq(*first, *last) => {
            return Err(Error::new(format!(
                "{} and {} are both models: give only one, or say which is the model",
                first.name, last.name
            )));
        }
        (None, _) => model_files.into_iter().next().map(|(_, model)| model),
    };
    Ok((sources, documents))
}

fn read_one(input: &Input, file: u32, options: &Options, documents: &mut Documents) -> Result<Source> {
    let mut source = Source { name: input.name.clone(), text: "".into(), cells: Vec::new() };
    if checkpoint::recognise(input) {
        if input.is_model {
            return Err(Error::new("this is a checkpoint, not a model: give the config.json that lies beside it"));
        }
        documents.checkpoints.push(checkpoint::read(input, file)?);
        return Ok(source);
    }
    let text = input.text()?;
    // It makes its folder a package, and need hold nothing.
    let may_be_blank = input.name.ends_with("__init__.py");
    if text.trim().is_empty() && !may_be_blank {
        return Err(Error::new("this is empty: paste a plan, a model config, a notebook or an error log"));
    }
    let mut reader = recognise::Reader { documents, name: &input.name, file, text: &text, variables: &options.values };
    match notebook::read(&text)? {
        Some((code, cells)) => {
            (source.text, source.cells) = (code.into(), cells);
            reader.notebook(&source)?;
        }
        None if input.is_model => {
            reader.model(&text)?;
            source.text = text.into();
        }
        None => {
            reader.file(&text).or_else(|error| if may_be_blank && !error.is_limit() { Ok(()) } else { Err(error) })?;
            source.text = text.into();
        }
    }
    Ok(source)
}
