//! The command line: one file for each subcommand, and what they share.

mod blocks;
mod check;
mod conceal;
mod defaults;
mod embed;
mod explain;
mod explore;
mod files;
mod fix;
mod folder;
mod lsp;
mod output;
#[cfg(feature = "native")]
mod probe;
mod project;
mod reference;
mod repair;
mod saving;
mod serve;
mod shared;
mod site;
mod suggest;
#[cfg(feature = "native")]
mod validate;
mod wants;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub(crate) use output::{Format, inform, print};
pub(crate) use shared::Shared;

use crate::error::Result;

/// Room for the deepest nesting and recursion that the limits allow. Only pages in use cost memory.
const STACK_SIZE: usize = 256 << 20;

/// See what a sharding plan will do to a model and its LoRA adapters, before you queue for an accelerator.
#[derive(Debug, Parser)]
#[command(
    name = "shardlens",
    version,
    after_help = "Exit status: 0 no error found, 1 errors found (with --strict also warnings or an incomplete verdict), 2 bad usage or unreadable input."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Say where every variable lands, and what will go wrong
    Check(InProject<check::Arguments>),
    /// Find the plan that fits with the least communication, and write it into your script
    Suggest(InProject<suggest::Arguments>),
    /// Show which plans are valid and fit in memory, for each number and kind of device
    Explore(InProject<explore::Arguments>),
    /// Run the plan on real numbers, and compare it with the unsharded model
    #[cfg(feature = "native")]
    Validate(InProject<validate::Arguments>),
    /// Write a script that tries the plan on your own devices, with JAX or torchrun
    #[cfg(feature = "native")]
    Probe(InProject<probe::Arguments>),
    /// Repair an adapter checkpoint, or join the files of several ranks
    Repair(repair::Arguments),
    /// Describe a finding, or list them all
    Explain(explain::Arguments),
    /// Show findings, fixes and matches in an editor, as a language server on standard input and output
    Lsp(lsp::Arguments),
    /// Serve the playground to this machine
    Serve(serve::Arguments),
    /// Write out the playground, to embed in a documentation site
    Embed(embed::Arguments),
    /// Cut a playground's state, on standard input, down to what its verdict rests on
    #[command(hide = true)]
    Conceal,
    /// Print the options that the project gives to these files
    #[command(hide = true)]
    Defaults(InProject<Shared>),
    /// Write the manual's reference pages
    #[command(hide = true)]
    Reference(reference::Arguments),
}

// A command that follows `shardlens.toml`. A doc comment would replace the command's own in the help.
#[derive(Debug, clap::Args)]
struct InProject<A: clap::Args> {
    #[command(flatten)]
    arguments: A,
    #[command(flatten)]
    choice: project::Choice,
}

impl<A: clap::Args> InProject<A> {
    /// The arguments, with the project's files and options among them.
    fn settled(mut self, shared: fn(&mut A) -> &mut Shared) -> Result<A> {
        self.choice.apply(shared(&mut self.arguments))?;
        Ok(self.arguments)
    }
}

/// How a command ended. One that could not do its job returns an error instead, which is status 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Passed,
    Failed,
}

impl Status {
    pub fn failed_if(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Passed }
    }
}

impl Command {
    fn run(self) -> Result<Status> {
        match self {
            Self::Check(command) => check::run(&command.arguments, &command.choice),
            Self::Suggest(command) => suggest::run(&command.settled(|arguments| &mut arguments.shared)?),
            Self::Explore(command) => explore::run(&command.settled(|arguments| &mut arguments.shared)?),
            #[cfg(feature = "native")]
            Self::Validate(command) => validate::run(&command.settled(|arguments| &mut arguments.shared)?),
            #[cfg(feature = "native")]
            Self::Probe(command) => probe::run(&command.settled(|arguments| &mut arguments.shared)?),
            Self::Repair(arguments) => repair::run(&arguments),
            Self::Explain(arguments) => explain::run(&arguments),
            Self::Lsp(arguments) => lsp::run(&arguments),
            Self::Serve(arguments) => serve::run(&arguments),
            Self::Embed(arguments) => embed::run(&arguments),
            Self::Conceal => conceal::run(),
            Self::Defaults(command) => defaults::run(&command.settled(|shared| shared)?),
            Self::Reference(arguments) => reference::run(&arguments),
        }
    }
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let command = Arguments::parse().command;
    // Not a thread, whose heap glibc would grow by a system call for every few pages.
    match stacker::grow(STACK_SIZE, || command.run()) {
        Ok(Status::Passed) => ExitCode::SUCCESS,
        Ok(Status::Failed) => ExitCode::from(1),
        Err(error) => {
            output::refuse(&error);
            ExitCode::from(2)
        }
    }
}
