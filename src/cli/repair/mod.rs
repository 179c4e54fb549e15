//! `shardlens repair`

mod copy;
mod listing;
mod setting;
mod source;

use std::path::{self, Path, PathBuf};

use listing::{Repaired, refusal_to_json};
use setting::{ADAPTER_CONFIG, Setting, mentions};
use source::Sources;

use super::saving::{self, Fill, Target};
use super::{Format, Shared, Status, inform, print};
use crate::advice::repair::{Choices, Plan, Refusal, check_understood};
use crate::checkpoint;
use crate::checks::checkpoint::judge::{Adapter, Reference};
use crate::error::{Error, Result};
use crate::report::json;

/// The name under which PEFT looks for the weights.
const WEIGHTS: &str = "adapter_model.safetensors";

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The safetensors file to write, or a folder for adapter_model.safetensors; never one of the inputs
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Replace the output, and the adapter_config.json beside it, if they exist
    #[arg(long)]
    force: bool,
    /// The adapter to keep, where the files hold several
    #[arg(long, value_name = "NAME")]
    adapter: Option<String>,
    /// Join the files in the order given, whatever their names say
    #[arg(long)]
    in_order: bool,
    #[command(flatten)]
    shared: Shared,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { force, adapter, in_order, shared, .. } = arguments;
    if !matches!(shared.format, Format::Text | Format::Json) {
        return Err(Error::new("`repair` supports only --format text or json"));
    }
    if let Some(folder) = shared.paths().find(|path| path.is_dir()) {
        return Err(Error::new(format!(
            "{} is a folder; name the files in it that are to be repaired",
            folder.display()
        )));
    }
    let (inputs, options) = shared.read()?;
    let mut paths: Vec<&Path> = shared.paths().collect();
    let (mut files, mut setting) = (Vec::new(), Setting { inputs: Vec::new(), options });
    for (file, input) in (0..).zip(inputs) {
        if checkpoint::recognise(&input) {
            files.push(checkpoint::read(&input, file).map_err(|error| error.in_file(&input.name))?);
        } else if !mentions(&input, "\"weight_map\"") {
            setting.inputs.push(input);
        }
    }
    let checkpoints: Vec<&Path> = files.iter().map(|file| paths[file.file as usize]).collect();
    check_each_once(&checkpoints)?;
    let neighbours = setting.add_configs_beside(&checkpoints, adapter.as_deref())?;
    // What keeps these from being analysed is told when they are read.
    drop(shared.analyse(&mut setting.inputs, &mut setting.options));
    paths.extend(neighbours.iter().map(PathBuf::as_path));
    let output = arguments.weights();
    let target = Target::output(&output, &paths, *force)?;
    let mut sources = Sources::open(&files, &paths)?;

    let (reference, config) = match setting.read() {
        Ok(read) => read,
        // The config of another kind of adapter is refused too, but its weights are what there is to speak of.
        Err(error) => match check_understood(&files, &Reference::new(None, Adapter::default())) {
            Ok(()) => return Err(error),
            Err(refusal) => return arguments.refuse(&refusal),
        },
    };
    let plan = match Plan::new(&files, &reference, Choices { adapter: adapter.as_deref(), in_order: *in_order }) {
        Ok(plan) => plan,
        Err(refusal) => return arguments.refuse(&refusal),
    };
    let (config, config_path) = (config.filter(|_| plan.is_adapter), output.with_file_name(ADAPTER_CONFIG));
    let mut written = Vec::new();
    if let Some(config) = config.as_ref().filter(|config| !config.is_at(&config_path)) {
        let beside = Target::output(&config_path, &paths, *force)?;
        if beside.is(&target) {
            return Err(Error::new(format!("{ADAPTER_CONFIG} is the config's name; call the output {WEIGHTS}")));
        }
        written.push(beside.with(config.text.as_bytes()));
    }
    if let Err(refusal) = copy::verify(&plan, &mut sources)? {
        return arguments.refuse(&refusal);
    }
    let weights: Fill = Box::new(|writer| copy::write(&plan, &mut sources, writer));
    saving::save(written.into_iter().chain([(target, weights)]))?;

    let repaired = Repaired { plan, output: &output, config: config.is_some().then_some(&config_path) };
    print(&if shared.format == Format::Json { json::write(&repaired.to_json()) } else { repaired.to_text() })?;
    Ok(Status::Passed)
}

impl Arguments {
    fn weights(&self) -> PathBuf {
        let is_folder = self.output.is_dir() || self.output.to_string_lossy().ends_with(path::is_separator);
        if is_folder { self.output.join(WEIGHTS) } else { self.output.clone() }
    }

    fn refuse(&self, refusal: &Refusal) -> Result<Status> {
        if self.shared.format == Format::Json {
            print(&json::write(&refusal_to_json(refusal)))?;
        } else {
            inform(&format!("cannot repair: {}", refusal.reason));
            refusal.help.iter().for_each(|help| inform(&format!("  help: {help}")));
        }
        Ok(Status::Failed)
    }
}

fn check_each_once(checkpoints: &[&Path]) -> Result<()> {
    if checkpoints.is_empty() {
        return Err(Error::new("nothing to repair: name a safetensors file, or one that `torch.save` wrote"));
    }
    for (at, path) in checkpoints.iter().enumerate() {
        if checkpoints[..at].iter().any(|earlier| saving::is_same_file(earlier, path)) {
            return Err(Error::new(format!("{} is given twice", path.display())));
        }
    }
    Ok(())
}
