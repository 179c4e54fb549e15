//! `shardlens suggest`

use std::path::Path;

use serde::Serialize;

use super::output::{self, Stream};
use super::saving::{self, Target as File};
use super::{Format, Shared, Status, files, inform, print};
use crate::advice::planner::{self, Rewrite, Suggestion, Wish};
use crate::cost::Verdict;
use crate::error::{Error, Result};
use crate::report::{diff, escape, html, json, markdown};
use crate::{Input, words};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The kind of plan to write [default: any that the model's framework supports]
    #[arg(long, value_enum)]
    target: Option<Target>,
    /// One kind of plan, by the name that `explore` gives it, such as tp, fsdp or batch=2,model=4
    #[arg(long, value_name = "NAME")]
    plan: Option<String>,
    /// Put the plan into the script, notebook or recipe
    #[arg(long, conflicts_with = "diff")]
    write: bool,
    /// Show what --write would change
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Target {
    /// A Keras layout map
    Keras,
    /// JAX partition rules, or a Flax model's annotations
    Jax,
    /// A tp_plan for transformers
    #[value(alias = "tp_plan")]
    TpPlan,
    /// A DeepSpeed config
    Deepspeed,
    /// FSDP
    Fsdp,
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    plan: &'a str,
    devices: u64,
    source: &'a str,
    file: &'a str,
    reasons: &'a [String],
    fits: bool,
    fit: Option<Verdict>,
    /// The files that `--write` changes or makes.
    changes: Vec<&'a str>,
    /// Why it cannot, if it cannot.
    unwritable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    if matches!(arguments.shared.format, Format::Concise | Format::Github | Format::Sarif) {
        return Err(Error::new("suggest writes text, json, html or markdown"));
    }
    let (mut inputs, mut options) = arguments.shared.read()?;
    // The planner has its own words for inputs that cannot be analysed, and some need no analysis.
    drop(arguments.shared.analyse(&mut inputs, &mut options));
    let target = arguments.target.map(|target| match target {
        Target::Keras => planner::Target::Keras,
        Target::Jax => planner::Target::Jax,
        Target::TpPlan => planner::Target::TpPlan,
        Target::Deepspeed => planner::Target::DeepSpeed,
        Target::Fsdp => planner::Target::Fsdp,
    });
    let folder = arguments.shared.working_directory().filter(|folder| *folder != Path::new(""));
    let folder = folder.map(Path::to_owned).or_else(|| std::env::current_dir().ok());
    let folder = folder.map(|folder| folder.to_string_lossy().into_owned());
    let suggestion = planner::suggest(&inputs, &options, &Wish { target, plan: arguments.plan.clone(), folder })?;
    let Suggestion { plan, devices, source, file, reasons, fits, fit, rewrite } = &suggestion;
    let is_changed =
        |(index, new): &(usize, &Input)| inputs.get(*index).is_none_or(|old| old.content() != new.content());
    let changes = rewrite.iter().flat_map(|rewrite| rewrite.inputs.iter().enumerate()).filter(is_changed);
    let changes: Vec<_> = changes.map(|(_, input)| input.name.as_str()).collect();
    let needed = (arguments.write || arguments.diff).then_some(rewrite.as_ref()).transpose();
    let needed = needed.map_err(|error| Error::new(format!("the plan cannot be written: {error}")))?;
    let diff = needed.filter(|_| arguments.diff).map(|rewrite| diff::of_files(&rewrite.before, &rewrite.after));
    let prints_input = arguments.write && arguments.shared.paths().any(files::is_stdin);
    if prints_input && arguments.shared.format != Format::Text {
        return Err(Error::new("with --write, standard input goes to standard output, so the format must be text"));
    }
    if let Some(rewrite) = needed.filter(|_| arguments.write && *fits) {
        write(&arguments.shared, &inputs, rewrite)?;
    }

    let names = words::list(changes.iter().map(words::code), "and");
    let outcome = match (arguments.write, changes.is_empty()) {
        (true, _) if !fits => Some("Nothing was written, since the plan does not fit.".to_owned()),
        (_, true) => rewrite.is_ok().then(|| "Your files already contain this plan.".to_owned()),
        (true, _) => Some(format!("Wrote the plan into {names}.")),
        (false, _) if arguments.diff => Some(format!("`--write` puts the plan into {names}.")),
        (false, _) => Some(format!("`--write` puts the plan into {names}, and `--diff` shows how.")),
    };
    match arguments.shared.format {
        Format::Json => {
            let (devices, fits, fit, unwritable) =
                (*devices, *fits, *fit, rewrite.as_ref().err().map(Error::to_string));
            let schema = json::SCHEMA;
            print(&json::write(&Document {
                schema,
                plan,
                devices,
                source,
                file,
                reasons,
                fits,
                fit,
                changes,
                unwritable,
                diff,
            }))?;
        }
        Format::Html => print(&html::suggestion(diff.as_ref().unwrap_or(source), reasons))?,
        Format::Markdown => print(&markdown::suggestion(diff.as_ref().unwrap_or(source), reasons))?,
        _ => {
            match diff {
                Some(diff) => output::write(Stream::Output, diff)?,
                None if arguments.write => {}
                None => print(&format!("{}\n", source.trim_end()))?,
            }
            reasons.iter().chain(&outcome).for_each(|reason| inform(&escape::line(reason)));
        }
    }
    Ok(Status::failed_if(!fits))
}

/// All files or none. A new file never takes the place of another.
fn write(shared: &Shared, inputs: &[Input], rewrite: &Rewrite) -> Result<()> {
    let (paths, mut files): (Vec<_>, _) = (shared.paths_of(inputs).collect(), Vec::new());
    for (index, new) in rewrite.inputs.iter().enumerate() {
        let (Some(content), path) = (new.content(), Path::new(&new.name)) else { continue };
        match paths.get(index).zip(inputs.get(index)) {
            Some((path, old)) if files::is_stdin(path) && !old.is_model => print(content)?,
            Some((_, old)) if old.content() == Some(content) => {}
            Some((path, old)) => files.push(File::edited(path, old.content().unwrap_or_default())?.with(content)),
            None if saving::holds(path, content) => {}
            None if path.exists() => {
                return Err(Error::new(format!(
                    "the plan needs a new file {}, but one with that name exists; rename or remove it first",
                    new.name
                )));
            }
            None => files.push(File::output(path, &paths, false)?.with(content)),
        }
    }
    saving::save(files)
}
