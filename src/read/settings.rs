//! Environment variables and command-line arguments that a script reads.

use crate::basis::{Found, Origin};
use crate::input::{Command, Documents, Span, shell};
use crate::python::{Kind, Trace, Value};
use crate::setup::Setup;

fn same_name(a: &str, b: &str) -> bool {
    let normal = |name: &str| name.trim_start_matches(['-', '$']).replace('-', "_");
    normal(a) == normal(b)
}

/// `--name value`, `--name=value` and `NAME=value` on the lines that start a script.
pub(super) fn launched(commands: &[Command]) -> Vec<(String, Found<String>)> {
    let mut settings = Vec::new();
    let lines = commands.iter().filter(|line| line.value.contains(".py") || line.value.starts_with("export "));
    for (line, words) in lines.flat_map(|line| shell::commands(line, "").into_iter().map(move |words| (line, words))) {
        let (mut words, mut after_script) = (words.iter().map(|word| word.value.as_str()).peekable(), false);
        while let Some(word) = words.next() {
            let setting = match word.split_once('=') {
                Some((name, value)) if name.starts_with("--") == after_script => Some((name, value.to_owned())),
                None if after_script && word.starts_with("--") => {
                    let values: Vec<_> = std::iter::from_fn(|| words.next_if(|next| !next.starts_with('-'))).collect();
                    Some((word, if values.is_empty() { "True".to_owned() } else { values.join(" ") }))
                }
                _ => None,
            };
            after_script |= word.ends_with(".py");
            settings.extend(setting.map(|(name, value)| (name.to_owned(), Found { value, span: line.span })));
        }
    }
    settings
}

/// A DeepSpeed config that is given as a file stands for the argument that would name it.
pub(super) fn for_given_config(documents: &Documents, setup: &Setup) -> Vec<(String, Found<String>)> {
    let config = documents.data.iter().find(|data| data.get("zero_optimization").is_some());
    let file = config
        .and_then(|data| Some(Found { value: data.span.source(setup.sources)?.name.clone(), span: data.span.start() }));
    let names = ["deepspeed", "deepspeed_config", "deepspeed_config_path", "ds", "ds_config", "ds_config_path"];
    file.iter().flat_map(|file| names.map(|name| (format!("--{name}"), file.clone()))).collect()
}

/// The value that the options, or else a launch line, give to a setting that is read at `span`.
pub(super) fn find(name: &str, launched: &[(String, Found<String>)], span: Span, setup: &Setup) -> Option<Value> {
    if let Some((_, text)) = setup.options.values.iter().rfind(|(given, _)| same_name(given, name)) {
        return Some(Value::str(text.as_str(), span));
    }
    let (_, found) = launched.iter().rfind(|(given, _)| same_name(given, name))?;
    Some(if found.value.contains(['$', '{']) {
        Value::unknown("a shell variable", found.span)
    } else {
        Value::str(found.value.as_str(), found.span)
    })
}

/// Shows the settings that were read as assumptions, but nothing that may be a credential.
pub(super) fn show(trace: &Trace, setup: &mut Setup) {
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
        let given = setup.options.values.iter().any(|(given, _)| same_name(given, name));
        setup.assume(name, text, if given { Origin::Option } else { Origin::Text(value.span) });
    }
}
