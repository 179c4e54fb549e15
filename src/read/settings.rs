//! Environment variables and command-line arguments that a script reads.

use super::job::Job;
use super::launch::{Flag, Launch, plain};
use crate::basis::{Basis, Origin};
use crate::python::{Kind, Trace, Value};
use crate::run::Options;
use crate::source::Span;

/// The flags by which scripts take the path of a DeepSpeed config.
const CONFIG_FLAGS: [&str; 6] =
    ["deepspeed", "deepspeed_config", "deepspeed_config_path", "ds", "ds_config", "ds_config_path"];

/// What a script is given from outside. The options outrank the shell.
pub(super) struct Settings<'a> {
    options: &'a Options,
    pub launch: Option<&'a Launch>,
    environment: Vec<Flag>,
    /// The path of a DeepSpeed config that is given as a file. It stands for the flag that would name it.
    config: Option<Value>,
}

impl<'a> Settings<'a> {
    pub fn new(job: &'a Job, options: &'a Options) -> Self {
        let config = job.data.iter().find(|data| data.get("zero_optimization").is_some());
        let config = config.map(|data| Value::str(job.workspace.name(data.span.file), data.span.start()));
        Self { options, launch: job.launch(), environment: job.environment(), config }
    }

    /// The text that the options give to a setting that is read at `span`.
    pub fn option(&self, name: &str, span: Span) -> Option<Value> {
        option(self.options, name).map(|text| Value::str(text, span))
    }

    pub fn variable(&self, name: &str, span: Span) -> Option<Value> {
        self.option(name, span).or_else(|| last(&self.environment, name))
    }

    pub fn flag(&self, name: &str, span: Span) -> Option<Value> {
        let name = plain(name);
        let config = || self.config.clone().filter(|_| CONFIG_FLAGS.contains(&&*name));
        self.option(&name, span).or_else(|| last(&self.launch?.passed, &name)).or_else(config)
    }

    pub fn flags(&self) -> Vec<String> {
        let passed = self.launch.into_iter().flat_map(|launch| &launch.passed).map(|flag| flag.name.clone());
        passed.chain(self.options.values.iter().map(|(name, _)| plain(name))).collect()
    }
}

fn last(flags: &[Flag], name: &str) -> Option<Value> {
    flags.iter().rfind(|flag| flag.name == name).map(Flag::text)
}

fn option<'a>(options: &'a Options, name: &str) -> Option<&'a str> {
    options.values.iter().rfind(|(given, _)| plain(given) == plain(name)).map(|(_, text)| text.as_str())
}

/// Shows the settings that were read as assumptions, but nothing that may be a credential.
pub(super) fn show(trace: &Trace, options: &Options, basis: &Basis) {
    const SECRET: [&str; 7] = ["token", "key", "secret", "pass", "user", "auth", "credential"];
    for (name, value) in &trace.settings {
        let text = match &value.kind {
            Kind::Int(_) | Kind::Bool(_) => value.repr(),
            Kind::Str(text)
                if !SECRET.iter().any(|word| name.to_lowercase().contains(word)) && !text.contains("://") =>
            {
                text.to_string()
            }
            _ => continue,
        };
        let given = option(options, name).is_some();
        basis.assume(name, text, if given { Origin::Option } else { Origin::Text(value.span) });
    }
}
