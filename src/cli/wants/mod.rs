//! Answers what the engine asks for: the files that a text names, and the models that it loads.

mod cache;
mod client;
mod environment;
mod fetch;
mod saved;

use std::path::{Path, PathBuf};

use super::{files, inform};
use crate::basis::Want;
use crate::error::Result;
use crate::model::{keras, torch};
use crate::python::path_parts;
use crate::source::Span;
use crate::{Input, Options, Report, hub, input, limits, pipeline};

/// Where answers may come from.
#[derive(Clone, Debug, Default, clap::Args)]
pub(super) struct Reach {
    /// Ask the Hugging Face Hub for the config of a model that is in no folder or cache here
    #[arg(long)]
    pub fetch: bool,
    /// Where relative paths in the texts start. The Python package runs us in a folder of its own.
    #[arg(long, hide = true, value_name = "FOLDER")]
    pub working_directory: Option<PathBuf>,
}

/// What is looked for of a model. The engine asks again when the config is not enough.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Config,
    Headers,
}

fn is_given(name: &str, inputs: &[Input]) -> bool {
    inputs.iter().any(|known| path_parts(&known.name) == path_parts(name))
}

impl Reach {
    /// Adds to the inputs for as long as the engine asks for something that can be found. Gives the last analysis.
    pub fn answer(&self, inputs: &mut Vec<Input>, options: &mut Options) -> Result<Report> {
        let mut asked = Vec::new();
        self.supply(options.want().as_slice(), &mut asked, inputs, options)?;
        for _ in 0..limits::ASKING_ROUNDS.most {
            let analysis = pipeline::analyse(inputs, options);
            let wants = match &analysis {
                Ok(report) => report.wants.clone(),
                // The model of the options may lack its headers, or be an adapter that lacks its base.
                Err(_) => {
                    let bases = inputs.iter().filter_map(saved::base).map(|id| Want::Model { id, span: None });
                    let lacks = |want: &Want| matches!(want, Want::Model { id, .. } if !is_described(id, inputs));
                    options.want().into_iter().chain(bases).filter(lacks).collect()
                }
            };
            if !self.supply(&wants, &mut asked, inputs, options)? {
                return analysis;
            }
        }
        pipeline::analyse(inputs, options)
    }

    /// Says whether the engine has anything new to go on.
    fn supply(
        &self,
        wants: &[Want],
        asked: &mut Vec<(String, Part)>,
        inputs: &mut Vec<Input>,
        options: &mut Options,
    ) -> Result<bool> {
        let (mut found, refusals) = (Vec::new(), options.refusals.len());
        for want in wants {
            match want {
                Want::File { path, span } => found.extend(self.file(path, *span, inputs)),
                Want::Model { id, .. } => {
                    let has_config = is_given(&format!("{id}/{}", hub::CONFIG), inputs);
                    let part = if has_config { Part::Headers } else { Part::Config };
                    if !asked.contains(&(id.clone(), part)) {
                        asked.push((id.clone(), part));
                        found.extend(self.model(id, part, wants, inputs, options)?);
                    }
                }
            }
        }
        let before = inputs.len();
        for input in found {
            if !is_given(&input.name, inputs) {
                inputs.push(input);
            }
        }
        Ok(inputs.len() > before || options.refusals.len() > refusals)
    }

    /// Where a path may lead: beside the file that names it, then from the working directory.
    fn places(&self, path: &str, span: Option<Span>, inputs: &[Input]) -> Vec<PathBuf> {
        let path = environment::expanded(path.into());
        let beside = span.and_then(|span| Path::new(&inputs.get(span.file as usize)?.name).parent());
        let here = self.working_directory.as_deref().unwrap_or(Path::new(""));
        beside.into_iter().chain([here]).map(move |folder| folder.join(&path)).collect()
    }

    /// A file that cannot be read as a part of a run is left out, and the report goes on asking for it.
    fn file(&self, path: &str, span: Span, inputs: &[Input]) -> Option<Input> {
        let place = self.places(path, Some(span), inputs).into_iter().find(|place| place.is_file())?;
        let is_read = |input: &Input| same_file::is_same_file(&input.name, &place).unwrap_or(false);
        let place = place.strip_prefix(".").unwrap_or(&place);
        if files::is_stdin(place) || inputs.iter().any(is_read) {
            return None;
        }
        let input = files::read(place).ok()?;
        let (_, documents) = input::read(std::slice::from_ref(&input), &Options::default(), &pipeline::SIGNS).ok()?;
        (documents.logs.is_empty() && documents.model.is_none()).then_some(input)
    }

    fn model(
        &self,
        id: &str,
        part: Part,
        wants: &[Want],
        inputs: &[Input],
        options: &mut Options,
    ) -> Result<Vec<Input>> {
        let folder = |want: &Want| match want {
            Want::Model { id: named, span } if path_parts(named) == path_parts(id) => {
                Some(self.places(named, *span, inputs).into_iter().find(|place| saved::is_model(place)))
            }
            _ => None,
        };
        let mut folders: Vec<_> = wants.iter().filter_map(folder).collect();
        folders.dedup_by_key(|folder| folder.as_ref().and_then(|folder| folder.canonicalize().ok()));
        match &folders[..] {
            [Some(folder)] => saved::read(folder, id, part),
            [None] if hub::is_id(id) && !keras::is_preset_name(id) => self.of_hub(id, part, options),
            // Scripts in two folders may mean two models by one name, and an input can stand for only one.
            _ => Ok(Vec::new()),
        }
    }

    /// From the cache of Transformers, from our own, or from the Hub.
    fn of_hub(&self, id: &str, part: Part, options: &mut Options) -> Result<Vec<Input>> {
        let downloaded = cache::snapshot(id).map(|folder| saved::read(&folder, id, part)).transpose()?;
        if let Some(inputs) = downloaded.filter(|inputs| !inputs.is_empty()) {
            return Ok(inputs);
        }
        let (mut files, is_fresh) = cache::load(id, part).unwrap_or_default();
        match (self.fetch && !is_fresh).then(|| fetch::part(id, part)) {
            None => {}
            Some(Ok(fetched)) => {
                if let Err(error) = cache::store(id, part, &fetched) {
                    inform(&format!("The files fetched for {id} could not be cached: {error}."));
                }
                files = fetched;
            }
            Some(Err(why)) if !files.is_empty() => inform(&format!("An earlier copy is used, because {why}.")),
            Some(Err(why)) => {
                if torch::knows(id) && part == Part::Config {
                    inform(&format!("The built-in sizes are used, because {why}."));
                }
                options.refusals.push((id.to_owned(), why));
            }
        }
        Ok(files.iter().map(|file| file.to_input(id)).collect())
    }
}

/// Whether its config is among the inputs, and is all that the engine needs.
fn is_described(id: &str, inputs: &[Input]) -> bool {
    let name = format!("{id}/{}", hub::CONFIG);
    let config = inputs.iter().find(|input| input.name == name).and_then(saved::json);
    config.is_some_and(|config| torch::has_family(&config) || config.get("class_name").is_some())
}
