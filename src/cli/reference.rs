//! `shardlens reference`: the manual's pages that are made from the code.

use std::fmt::Display;
use std::path::PathBuf;

use clap::CommandFactory;

use super::{Status, saving, shared};
use crate::checks::MANUAL;
use crate::error::Result;
use crate::model::{keras, torch};
use crate::report::markdown::row;
use crate::versions::{CHANGES, Library};
use crate::{limits, words};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    folder: PathBuf,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let pages = [
        ("Findings", findings()),
        ("Limits", limits()),
        ("Models", models()),
        ("Options", options()),
        ("Versions", versions()),
    ];
    for (title, blocks) in pages {
        let notice = "<!-- Made from the code by `cargo run -- reference docs/reference`. Do not edit. -->";
        let page = format!("{notice}\n\n# {title}\n\n{}\n", blocks.join("\n\n"));
        saving::save_below(&arguments.folder, &[(format!("{}.md", title.to_lowercase()), page.as_bytes())], true)?;
    }
    Ok(Status::Passed)
}

fn table<const N: usize>(titles: [&str; N], rows: impl IntoIterator<Item = [impl Display; N]>) -> String {
    let rows = rows.into_iter().map(|cells| row(cells.map(|cell| cell.to_string().replace('|', "\\|"))));
    words::join([row(titles), row(["---"; N])].into_iter().chain(rows), "\n")
}

fn findings() -> Vec<String> {
    let opening = "An **error** means that the framework raises, computes a wrong result or loses data, or that \
        shardlens needs a value\nwhich your files do not give. A **warning** means that the script runs, but \
        probably not as you intend. A **note** is worth knowing.\n`shardlens explain CODE` prints one section of \
        this page.";
    let index = MANUAL.iter().map(|(code, page)| [format!("[`{code}`](#{code})"), crate::checks::summary(page)]);
    let pages = MANUAL.iter().map(|(code, page)| format!("## {code}\n\n{}", page.replace("\n## ", "\n### ")));
    [opening.to_owned(), table(["Code", "Meaning"], index)].into_iter().chain(pages).collect()
}

fn limits() -> Vec<String> {
    vec![
        "Past a limit, shardlens refuses the input and names the limit. For a checkpoint on disk, only the header \
         counts toward a limit."
            .to_owned(),
        table(["Limit", "Most"], limits::ALL.iter().map(|limit| [limit.name.to_owned(), limit.amount()])),
    ]
}

fn models() -> Vec<String> {
    let presets = keras::presets().into_iter().map(|(name, count)| [words::code(name), words::number(count)]);
    vec![
        "`--model` takes any name below. It also takes a file: a saved backbone config, the text of \
         `model.to_json()`, a Hugging Face\n`config.json`, or a listing of paths and shapes, which works for any model."
            .to_owned(),
        "## KerasHub presets".to_owned(),
        table(["Preset", "Parameters"], presets),
        "## Hugging Face models".to_owned(),
        words::join(torch::hub_ids().iter().map(|id| format!("- `{id}`")), "\n"),
    ]
}

fn options() -> Vec<String> {
    let program = super::Arguments::command();
    let commands: Vec<_> = program.get_subcommands().filter(|command| !command.is_hide_set()).collect();
    let is_override = |argument: &&clap::Arg| argument.get_long().is_some_and(shared::is_override);
    let mut blocks = Vec::new();
    for command in &commands {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        let more = command.get_arguments().any(|argument| is_override(&argument));
        let more = if more { " It also takes the [overrides](#overrides)." } else { "" };
        blocks.push(format!("## shardlens {}\n\n{}.{more}", command.get_name(), about.trim_end_matches('.')));
        blocks.push(arguments(command.get_arguments().filter(|argument| !is_override(argument))));
    }
    blocks.push("## Overrides\n\nEach replaces the assumption of the same name, whatever the files say.".to_owned());
    blocks.push(arguments(commands.iter().take(1).flat_map(|check| check.get_arguments()).filter(is_override)));
    blocks.push("## Accelerators".to_owned());
    blocks.push(words::join(crate::run::accelerator::NAMES.iter().map(words::code), ", "));
    blocks
}

fn arguments<'a>(arguments: impl Iterator<Item = &'a clap::Arg>) -> String {
    let rows = arguments.filter(|argument| !argument.is_hide_set()).map(|argument| {
        let choices = argument.get_possible_values();
        let value = match argument.get_value_names() {
            _ if !argument.get_action().takes_values() => None,
            _ if !choices.is_empty() => Some(words::join(choices.iter().map(|choice| choice.get_name()), "|")),
            names => names.map(|names| words::join(names, " ")),
        };
        let usage = words::join(argument.get_long().map(|long| format!("--{long}")).into_iter().chain(value), " ");
        let default = argument.get_default_values().iter().map(|value| words::code(value.display()));
        [
            words::code(usage),
            argument.get_help().map(ToString::to_string).unwrap_or_default(),
            words::join(default, " "),
        ]
    });
    table(["Argument", "Meaning", "Default"], rows)
}

fn versions() -> Vec<String> {
    let mut changes = CHANGES.to_vec();
    changes.sort_by_key(|change| (change.library as usize, change.since));
    let changes =
        changes.iter().map(|change| [change.library.name().into(), change.since.to_string(), change.what.into()]);
    vec![
        "A library's version comes from `--pin`, or else from a pip line in your files, or else is the default below."
            .to_owned(),
        table(
            ["Library", "Default"],
            Library::ALL.iter().map(|known| [known.name().into(), known.newest().to_string()]),
        ),
        "## What changed".to_owned(),
        table(["Library", "From", "Behaviour"], changes),
    ]
}
