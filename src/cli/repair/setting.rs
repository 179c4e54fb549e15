//! What the checkpoints are held against: every other input, the configs beside them, and the options.

use std::path::{Path, PathBuf};

use crate::advice::repair::adapter_config;
use crate::checks::checkpoint::judge::{Adapter, Reference};
use crate::cli::{files, inform, saving};
use crate::error::Result;
use crate::model::torch::LoraConfig;
use crate::{Input, Options, input, pipeline};

pub(super) const ADAPTER_CONFIG: &str = "adapter_config.json";

pub(super) struct Setting {
    pub inputs: Vec<Input>,
    pub options: Options,
}

/// The adapter config that the result needs.
pub(super) struct Config {
    /// The input that it comes from.
    source: PathBuf,
    pub text: String,
}

impl Config {
    /// Whether it lies there already, as it does when the output goes beside the input.
    pub fn is_at(&self, path: &Path) -> bool {
        saving::is_same_file(&self.source, path) || saving::holds(path, self.text.as_bytes())
    }
}

pub(super) fn mentions(input: &Input, text: &str) -> bool {
    input.text().is_ok_and(|content| content.contains(text))
}

impl Setting {
    /// Reads the configs that were saved with the checkpoints, unless others were given. Gives their paths.
    ///
    /// PEFT saves the config of any adapter but the default one in a folder of its name.
    pub fn add_configs_beside(&mut self, checkpoints: &[&Path], adapter: Option<&str>) -> Result<Vec<PathBuf>> {
        let given = |field| self.inputs.iter().any(|input| mentions(input, field));
        let has_model =
            self.options.model.is_some() || self.inputs.iter().any(|input| input.is_model) || given("model_type");
        let has_adapter = self.options.lora_targets.is_some() || given("target_modules") || given("peft_type");
        let folder = Path::new(adapter.filter(|name| *name != "default").unwrap_or_default());
        let wanted = [(PathBuf::from("config.json"), has_model), (folder.join(ADAPTER_CONFIG), has_adapter)];
        let beside = |name| checkpoints.iter().map(|file| file.with_file_name(name)).find(|path| path.is_file());
        let paths: Vec<_> = wanted.iter().filter(|(_, given)| !given).filter_map(|(name, _)| beside(name)).collect();
        for path in &paths {
            inform(&format!("using {}", path.display()));
            self.inputs.push(files::read(path)?);
        }
        Ok(paths)
    }

    /// The reference, and the adapter config if one was given.
    pub fn read(&self) -> Result<(Reference, Option<Config>)> {
        let Self { inputs, options } = self;
        let adapter = |data: &[_]| Adapter::new(data, options.lora_rank, options.lora_targets.is_some());
        if inputs.is_empty() && options.model.is_none() {
            return Ok((Reference::new(None, adapter(&[])), None));
        }
        let ((sources, documents), report) =
            (input::read(inputs, options, &pipeline::SIGNS)?, pipeline::analyse(inputs, options)?);
        let config = documents.data.iter().find(|data| LoraConfig::recognise(data));
        let config = config.and_then(|config| {
            let source = sources.get(config.span.file as usize)?;
            Some(Config { source: PathBuf::from(&source.name), text: adapter_config(&source.text, options)? })
        });
        let model = report.placement.as_ref().map(|placement| &*placement.model);
        Ok((Reference::new(model, adapter(&documents.data)), config))
    }
}
