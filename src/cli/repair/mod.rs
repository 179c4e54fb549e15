//! `shardlens repair`

mod copy;
mod order;
mod source;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Format, Shared, Status, files, inform, print, write_atomically};
use crate::checkpoint::repair::{Plan, Refusal};
use crate::checkpoint::{self, Checkpoint};
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::model::Framework;
use crate::report::{escape, json};
use crate::{Input, Options, Report, pipeline, words};
use source::Sources;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The safetensors file to write; never one of the inputs
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    shared: Shared,
}

/// What the checkpoints are held against: every other input, and the options.
struct Setting {
    inputs: Vec<Input>,
    options: Options,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { output, shared } = arguments;
    if !matches!(shared.format, Format::Text | Format::Json) {
        return Err(Error::new("repair writes its list of changes as text or json"));
    }
    let (inputs, options) = shared.read()?;
    let paths: Vec<&Path> = shared.paths().collect();
    let (mut ranks, mut setting) = (Vec::new(), Setting { inputs: Vec::new(), options });
    for (file, input) in (0..).zip(inputs) {
        if checkpoint::recognise(&input) {
            ranks.push(checkpoint::read(&input, file).map_err(|error| error.in_file(&input.name))?);
        } else if !mentions(&input, "\"weight_map\"") {
            setting.inputs.push(input);
        }
    }
    let Some(first) = ranks.first() else {
        return Err(Error::new("nothing to repair: name a safetensors file, or one that `torch.save` wrote"));
    };
    let neighbours = setting.add_configs_beside(paths[first.file as usize])?;
    check_distinct(paths.iter().copied().chain(neighbours.iter().map(PathBuf::as_path)), output)?;
    order::sort(&mut ranks);

    let mut sources = Sources::open(&ranks, &paths)?;
    let outcome = setting.plan(&ranks, &mut sources)?;
    if let Ok((plan, _)) = &outcome {
        files::make_folder_of(output)?;
        write_atomically(output, |writer| copy::write(plan, &mut sources, writer))?;
    }
    match (&outcome, shared.format) {
        (_, Format::Json) => print(&json::write(&to_json(&outcome, output)))?,
        (Ok((plan, warnings)), _) => print(&to_text(plan, warnings, &ranks, output))?,
        (Err(Refusal { reason, help }), _) => {
            inform(&format!("cannot repair: {reason}"));
            help.iter().for_each(|help| inform(&format!("  help: {help}")));
        }
    }
    Ok(Status::failed_if(outcome.is_err()))
}

/// A plan with the warnings that its result will still earn, or why there is none.
type Outcome<'a> = Result<(Plan<'a>, Vec<Finding>), Refusal>;

fn mentions(input: &Input, text: &str) -> bool {
    input.text().is_ok_and(|content| content.contains(text))
}

impl Setting {
    /// Reads the configs that were saved with a checkpoint, unless others were given. Gives their paths.
    fn add_configs_beside(&mut self, checkpoint: &Path) -> Result<Vec<PathBuf>> {
        let given = |field| self.inputs.iter().any(|input| mentions(input, field));
        let has_model =
            self.options.model.is_some() || self.inputs.iter().any(|input| input.is_model) || given("model_type");
        let has_adapter = self.options.lora_targets.is_some() || given("target_modules");
        let wanted = [("config.json", has_model), ("adapter_config.json", has_adapter)];
        let paths = wanted.iter().filter(|(_, given)| !given).map(|(name, _)| checkpoint.with_file_name(name));
        let paths: Vec<PathBuf> = paths.filter(|path| path.is_file()).collect();
        for path in &paths {
            inform(&format!("using {}", path.display()));
            self.inputs.push(files::read(path)?);
        }
        Ok(paths)
    }

    fn analyse(&self, checkpoint: Option<Input>) -> Result<Report> {
        pipeline::analyse(&self.inputs.iter().cloned().chain(checkpoint).collect::<Vec<_>>(), &self.options)
    }

    /// The result is checked, like any other file, before it is written.
    fn plan<'a>(&self, ranks: &'a [Checkpoint], sources: &mut Sources) -> Result<Outcome<'a>> {
        let before =
            (!self.inputs.is_empty() || self.options.model.is_some()).then(|| self.analyse(None)).transpose()?;
        let model = before.as_ref().and_then(|report| Some(&*report.placement.as_ref()?.model));
        let model = model.filter(|model| model.framework == Framework::Torch);
        let plan = match Plan::new(ranks, model) {
            Ok(plan) => plan,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut findings = self.analyse(Some(unwritten(&plan, ranks)))?.findings;
        findings
            .retain(|finding| finding.span.is_none() && before.iter().all(|report| !report.findings.contains(finding)));
        if let Some(error) = findings.iter().find(|finding| finding.is_error()) {
            return Ok(Err(plan.refusal(error)));
        }
        Ok(copy::verify(&plan, sources)?.map(|()| (plan, findings)))
    }
}

/// The output as an input, of which only the header can be read.
fn unwritten(plan: &Plan, ranks: &[Checkpoint]) -> Input {
    let header = plan.header();
    let name = words::join(ranks.iter().map(|rank| &rank.name), " + ");
    let mut input = Input::unread(name, plan.data_bytes().saturating_add(header.len() as u64));
    while let Some(range) = input.wanted() {
        let byte = |at: u64| header.get(at as usize).copied().unwrap_or(0);
        input.supply(range.start, range.map(byte).collect());
    }
    input
}

fn check_distinct<'a>(inputs: impl Iterator<Item = &'a Path>, output: &Path) -> Result<()> {
    let target = fs::canonicalize(output).ok();
    let mut seen = Vec::new();
    for (path, real) in inputs.filter_map(|path| Some((path.display(), fs::canonicalize(path).ok()?))) {
        if target.as_ref() == Some(&real) {
            return Err(Error::new(format!("the output would replace the input {path}; choose another name")));
        }
        if seen.contains(&real) {
            return Err(Error::new(format!("{path} is given twice")));
        }
        seen.push(real);
    }
    Ok(())
}

fn to_text(plan: &Plan, warnings: &[Finding], ranks: &[Checkpoint], output: &Path) -> String {
    let mut lines = Vec::new();
    if ranks.len() > 1 {
        lines.push(format!("ranks, in order: {}", words::join(ranks.iter().map(|rank| &rank.name), ", ")));
    }
    lines.extend(plan.changes.iter().map(|change| format!("{} {}: {}", change.action, change.tensor, change.detail)));
    let copies = plan.outputs.iter().filter(|output| output.is_copied()).count() as u64;
    if copies > 0 {
        lines.push(format!("the copies of {} agree", words::count(copies, "replicated tensor")));
    }
    lines.extend(
        warnings.iter().map(|warning| format!("{}[{}]: {}", warning.severity.name(), warning.code, warning.message)),
    );
    let (tensors, changes) =
        (words::count(plan.outputs.len() as u64, "tensor"), words::count(plan.changes.len() as u64, "change"));
    lines.push(format!("wrote {}: {tensors}, {}, {changes}", output.display(), words::bytes(plan.data_bytes())));
    lines.iter().map(|line| escape::line(line) + "\n").collect()
}

fn to_json(outcome: &Outcome, output: &Path) -> serde_json::Value {
    match outcome {
        Ok((plan, warnings)) => json!({
            "schema": json::SCHEMA,
            "output": output.to_string_lossy(),
            "tensors": plan.outputs.len(),
            "changes": plan.changes,
            "warnings": warnings.iter().map(|warning| &warning.message).collect::<Vec<_>>(),
        }),
        Err(Refusal { reason, help }) => {
            json!({ "schema": json::SCHEMA, "output": null, "refused": reason, "help": help })
        }
    }
}
