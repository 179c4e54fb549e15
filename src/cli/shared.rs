//! The files and options that every command about a plan takes.

use std::path::{Path, PathBuf};

use super::project::Settings;
use super::{Format, files, folder, wants};
use crate::error::{Error, Result};
use crate::python::path_parts;
use crate::{Input, Options, Report};

/// Endings that make a `--model` which does not exist a missing file, not an unknown preset.
const FILE_ENDINGS: [&str; 6] = [".json", ".txt", ".tsv", ".csv", ".py", ".ipynb"];

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Shared {
    /// Plans, notebooks, configs, checkpoints, logs or folders, each recognised by its content; - is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// How to write the result
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    reach: wants::Reach,
    #[command(flatten)]
    overrides: Overrides,
    /// What the project says, which the overrides outrank.
    #[arg(skip)]
    inherited: Settings,
}

/// Each is parsed by [`Options::set`], so that the page, the library and the command line agree.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Options that override the files")]
struct Overrides {
    /// A KerasHub preset, a Hub id, a model's folder, or a file with a config or a listing of variables
    #[arg(long, value_name = "FILE|PRESET")]
    model: Option<PathBuf>,
    /// How many devices there are
    #[arg(long, value_name = "N")]
    devices: Option<String>,
    /// The device mesh, as in batch=1,model=8
    #[arg(long, value_name = "AXIS=N,...")]
    mesh: Option<String>,
    /// The accelerator that the training step must fit
    #[arg(long, value_name = "NAME")]
    accelerator: Option<String>,
    /// The rank of the adapters; 0 turns LoRA off
    #[arg(long, value_name = "R")]
    lora_rank: Option<String>,
    /// The layers that get adapters
    #[arg(long, value_name = "A,B")]
    lora_targets: Option<String>,
    /// A library's version, as in keras==3.13.2; repeatable
    #[arg(long, value_name = "LIBRARY==VERSION")]
    pin: Vec<String>,
    /// The dtype of the weights: float32, bfloat16 or float16
    #[arg(long, value_name = "DTYPE")]
    dtype: Option<String>,
    /// How the base weights are compressed: int8, int4 or none
    #[arg(long, value_name = "MODE")]
    quantization: Option<String>,
    /// The batch size: the whole batch in Keras and JAX, one device's in PyTorch
    #[arg(long, value_name = "N")]
    batch_size: Option<String>,
    /// Tokens in each sequence
    #[arg(long, value_name = "N")]
    sequence_length: Option<String>,
    /// Steps of gradient accumulation
    #[arg(long, value_name = "N")]
    accumulation: Option<String>,
    /// Whether activations are recomputed in the backward pass
    #[arg(long, value_name = "on|off")]
    checkpointing: Option<String>,
    /// The optimizer, as in adamw or sgd
    #[arg(long, value_name = "NAME")]
    optimizer: Option<String>,
    /// An environment variable or argument that the script reads; repeatable
    #[arg(long, value_name = "NAME=TEXT")]
    value: Vec<String>,
    /// Silence the findings with this code; repeatable
    #[arg(long, value_name = "CODE,...")]
    ignore: Vec<String>,
}

impl Shared {
    pub(super) fn of_file(file: &Path) -> Self {
        Self { files: vec![file.to_owned()], ..Self::default() }
    }

    /// The same, with a project's options wherever it has none of its own.
    pub(super) fn under(mut self, settings: &Settings) -> Self {
        self.overrides.model = self.overrides.model.or(settings.model.clone());
        self.reach.fetch |= settings.fetch;
        Self { inherited: settings.clone(), ..self }
    }

    /// The same for the files of a project's run, which is started in the project's folder.
    pub(super) fn of_run(mut self, run: &Settings) -> Result<Self> {
        self.reach.working_directory = Some(run.folder.clone());
        Ok(Self { files: run.paths()?, ..self }.under(run))
    }

    pub(super) fn inherited(&self) -> &Settings {
        &self.inherited
    }

    pub(super) fn is_strict(&self) -> bool {
        self.inherited.strict
    }

    pub(super) fn working_directory(&self) -> Option<&Path> {
        self.reach.working_directory.as_deref()
    }

    /// The inputs, with the model last, and the options.
    pub fn read(&self) -> Result<(Vec<Input>, Options)> {
        let options = self.options()?;
        if self.files.is_empty() && !self.has_model() {
            return Err(Error::new(
                "nothing to read: name a file (- is standard input), give --model, or list runs in a shardlens.toml",
            ));
        }
        Ok((self.inputs()?, options))
    }

    /// Analyses the inputs, and adds to them the files and the models that they name.
    pub fn analyse(&self, inputs: &mut Vec<Input>, options: &mut Options) -> Result<Report> {
        self.reach.answer(inputs, options)
    }

    pub(super) fn inputs(&self) -> Result<Vec<Input>> {
        if self.paths().filter(|path| files::is_stdin(path)).count() > 1 {
            return Err(Error::new("standard input (-) can be read only once"));
        }
        let model = self.model_file().map(|path| files::read(path).map(Input::into_model));
        let mut inputs: Vec<Input> = Vec::new();
        for path in &self.files {
            if !path.is_dir() {
                inputs.push(files::read(path)?);
                continue;
            }
            let same = |a: &Path, b: &str| path_parts(&a.to_string_lossy()) == path_parts(b);
            let is_new = |found: &Input| {
                !self.paths().chain(inputs.iter().map(|it| Path::new(&it.name))).any(|known| same(known, &found.name))
            };
            inputs.extend(folder::read(path)?.into_iter().filter(is_new).collect::<Vec<_>>());
        }
        inputs.extend(model.transpose()?);
        Ok(inputs)
    }

    pub(super) fn has_model(&self) -> bool {
        self.overrides.model.is_some()
    }

    /// The same, with its files looked for in `folder`.
    pub(super) fn relative_to(mut self, folder: &Path) -> Self {
        let model = self.overrides.model.as_mut().filter(|model| is_model_file(model, folder));
        for path in self.files.iter_mut().chain(model) {
            *path = folder.join(&path);
        }
        self
    }

    /// Where each of the inputs that [`Self::read`] gave comes from.
    pub fn paths_of<'a>(&'a self, inputs: &'a [Input]) -> impl Iterator<Item = &'a Path> {
        let mut named = self.paths().filter(|path| !path.is_dir());
        inputs
            .iter()
            .map(move |input| if input.is_found { None } else { named.next() }.unwrap_or(Path::new(&input.name)))
    }

    /// The files and folders, then the model if it is a file.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path).chain(self.model_file())
    }

    fn model_file(&self) -> Option<&Path> {
        self.overrides.model.as_deref().filter(|model| is_model_file(model, Path::new("")))
    }

    pub fn options(&self) -> Result<Options> {
        self.options_over(self.inherited.options.clone())
    }

    pub(super) fn options_over(&self, mut options: Options) -> Result<Options> {
        let given = &self.overrides;
        let preset = given.model.as_ref().filter(|_| self.model_file().is_none());
        let preset = preset.map(|name| name.to_string_lossy().into_owned());
        let flags: [(&str, &[String]); _] = [
            ("model", preset.as_slice()),
            ("devices", given.devices.as_slice()),
            ("mesh", given.mesh.as_slice()),
            ("accelerator", given.accelerator.as_slice()),
            ("lora-rank", given.lora_rank.as_slice()),
            ("lora-targets", given.lora_targets.as_slice()),
            ("pin", &given.pin),
            ("dtype", given.dtype.as_slice()),
            ("quantization", given.quantization.as_slice()),
            ("batch-size", given.batch_size.as_slice()),
            ("sequence-length", given.sequence_length.as_slice()),
            ("accumulation", given.accumulation.as_slice()),
            ("checkpointing", given.checkpointing.as_slice()),
            ("optimizer", given.optimizer.as_slice()),
            ("value", &given.value),
            ("ignore", &given.ignore),
        ];
        for (name, values) in flags {
            for value in values {
                options.set(name, value)?;
            }
        }
        Ok(options)
    }
}

/// The long names of the options that override the files.
pub(super) fn override_names() -> Vec<String> {
    let flags = <Overrides as clap::Args>::augment_args(clap::Command::default());
    flags.get_arguments().filter_map(|argument| argument.get_long().map(str::to_owned)).collect()
}

/// Whether `--name` is one of the options that override the files.
pub(super) fn is_override(name: &str) -> bool {
    override_names().iter().any(|known| known == name)
}

/// A model that a file in `folder` names. A preset or a Hub id stays as it is.
pub(super) fn model_in(folder: &Path, model: PathBuf) -> PathBuf {
    let path = folder.join(&model);
    match path.is_dir() {
        // A run's own paths start elsewhere than those of the command line.
        true if folder != Path::new("") => path.canonicalize().unwrap_or(path),
        false if is_model_file(&model, folder) => path,
        _ => model,
    }
}

/// Whether `--model` names a file, not a preset. A folder is none: it may be named after the download in it.
fn is_model_file(model: &Path, folder: &Path) -> bool {
    let (name, path) = (model.to_string_lossy(), folder.join(model));
    FILE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || files::is_stdin(model)
        || (path.exists() && !path.is_dir())
}
