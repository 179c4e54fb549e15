//! Launch lines: `torchrun`, `deepspeed`, `accelerate launch` and plain `python`.

use super::arguments::{self, Arguments};
use crate::input::{Source, Span};
use crate::python::{Kind, Value};
use crate::setup::Found;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Launcher {
    Torchrun,
    DeepSpeed,
    Accelerate,
    Python,
}

#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub launcher: Launcher,
    /// The launcher's own flags, and the environment variables set before it.
    pub flags: Arguments,
    /// The flags that go to the script.
    pub script: Arguments,
}

/// Commands that run the rest of their line.
const WRAPPERS: [&str; 10] =
    ["env", "exec", "nohup", "srun", "sudo", "time", "uv", "run", "neuron_parallel_compile", "$"];
/// A `python` line is a launch only when it has one of these.
const PLAN_FLAGS: [&str; 4] = ["deepspeed", "fsdp", "tensor_parallel_size", "per_device_train_batch_size"];

/// The launches among `commands`. With `sources`, each value's span is its own word, not the whole command.
pub(super) fn read(commands: &[Found<String>], sources: &[Source]) -> Vec<Launch> {
    let mut launches = Vec::new();
    for command in commands {
        let words = words(command, command.span.text(sources));
        let parts = words.split(|word| matches!(word.value.as_str(), "&&" | "||" | ";" | "|" | "&"));
        launches.extend(parts.filter_map(|words| Launch::parse(words, command.span)));
    }
    launches
}

impl Launch {
    fn parse(words: &[Found<String>], span: Span) -> Option<Self> {
        let is_prefix = |word: &Found<String>| word.value.contains('=') || WRAPPERS.contains(&word.value.as_str());
        let (prefix, command) = words.split_at(words.iter().position(|word| !is_prefix(word))?);
        let texts: Vec<&str> = command.iter().take(3).map(|word| word.value.as_str()).collect();
        let program = texts.first()?.rsplit('/').next()?;
        let (launcher, length) = match (program, &texts[1..]) {
            ("torchrun", _) => (Launcher::Torchrun, 1),
            ("deepspeed", [_, ..]) => (Launcher::DeepSpeed, 1),
            ("accelerate", ["launch", ..]) => (Launcher::Accelerate, 2),
            (_, ["-m", "torch.distributed.run" | "torch.distributed.launch"]) => (Launcher::Torchrun, 3),
            (_, ["-m", "accelerate.commands.launch"]) => (Launcher::Accelerate, 3),
            _ if program.starts_with("python") => (Launcher::Python, 1),
            _ => return None,
        };
        let rest = &command[length..];
        let is_script =
            |word: &Found<String>| word.value.ends_with(".py") || ["-m", "--module"].contains(&&*word.value);
        let (own, passed) = rest.split_at(rest.iter().position(is_script).unwrap_or(rest.len()));
        let (mut flags, script) = (flags(own, span), flags(passed, span));
        flags.entries.extend(prefix.iter().filter_map(assignment));
        (launcher != Launcher::Python || script.any(&PLAN_FLAGS).is_some()).then_some(Self { launcher, flags, script })
    }

    /// The flag that says how many processes there are on one machine, or in all for accelerate.
    pub fn process_flag(&self) -> Option<&Value> {
        self.flags.any(&["nproc_per_node", "nproc", "num_gpus", "num_accelerators", "num_processes"])
    }

    /// How many processes it starts in all, if the line tells.
    pub fn devices(&self) -> Option<Found<u64>> {
        let listed = |value: &Value| {
            let hosts = value.as_str().unwrap_or("0").split('@');
            let count = hosts.map(|host| host.rsplit(':').next().unwrap_or(host).split(',').count() as u64).sum();
            (!value.is_unknown()).then_some(Found { value: count, span: value.span })
        };
        let visible = || {
            self.flags.any(&["include", "gpu_ids", "CUDA_VISIBLE_DEVICES"]).filter(|ids| ids.as_str() != Some("all"))
        };
        let on_one = match (self.launcher, self.process_flag()) {
            (Launcher::Python, _) | (Launcher::Torchrun | Launcher::Accelerate, None) => return None,
            (_, Some(flag)) if !matches!(flag.as_str(), Some("gpu" | "auto")) => arguments::count(flag)?,
            _ => listed(visible()?)?,
        };
        let machines = match self.flags.any(&["nnodes", "num_nodes"]) {
            // An elastic `1:4` may grow to its larger end.
            Some(range) if range.as_str().is_some() => range.as_str()?.rsplit(':').next()?.parse().ok()?,
            Some(number) => arguments::count(number)?.value,
            None => 1,
        };
        Some(Found { value: on_one.value.saturating_mul(machines), ..on_one }).filter(|all| all.value > 0)
    }
}

/// The words of a command without their quotes, each located in `written` if it can be found there.
fn words(command: &Found<String>, written: &str) -> Vec<Found<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    for c in command.value.trim_start_matches(['!', '%', ' ']).chars().chain([' ']) {
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None, '#') if word.is_empty() => break,
            (None, _) if c.is_whitespace() => words.extend((!word.is_empty()).then(|| std::mem::take(&mut word))),
            _ => word.push(c),
        }
    }
    let mut cursor = Some(0);
    let locate = |value: String| {
        let start = cursor.and_then(|from| Some(from + written.get(from..)?.find(&value)?));
        cursor = start.map(|start| start + value.len());
        let offset = command.span.start as usize;
        let span = start.zip(cursor).map(|(start, end)| Span::new(command.span.file, offset + start..offset + end));
        Found { value, span: span.unwrap_or(command.span) }
    };
    words.into_iter().filter(|word| word != "\\").map(locate).collect()
}

/// `--name value`, `--name=value`, `--name` alone for true, and `--name a b` for a list.
fn flags(words: &[Found<String>], span: Span) -> Arguments {
    let mut entries = Vec::new();
    for group in words.chunk_by(|_, next| !next.value.starts_with("--")) {
        let Some((first, values)) = group.split_first().filter(|(first, _)| first.value.starts_with("--")) else {
            continue;
        };
        let scalars = || values.iter().map(|word| scalar(&word.value, word.span));
        let (name, value) = assignment(first).unwrap_or_else(|| {
            let value = match values {
                [] => Value::new(Kind::Bool(true), first.span),
                [only, rest @ ..] if rest.is_empty() || only.value.parse::<f64>().is_ok() => {
                    scalar(&only.value, only.span)
                }
                _ => Value::list(scalars().collect(), first.span),
            };
            (first.value.clone(), value)
        });
        entries.push((name.trim_start_matches('-').replace('-', "_"), value));
    }
    Arguments { entries, span, hidden: None }
}

fn assignment(word: &Found<String>) -> Option<(String, Value)> {
    let (name, text) = word.value.split_once('=')?;
    let is_located = word.span.range().len() == word.value.len();
    let span = if is_located { Span { start: word.span.end - text.len() as u32, ..word.span } } else { word.span };
    Some((name.to_owned(), scalar(text, span)))
}

fn scalar(text: &str, span: Span) -> Value {
    if text.contains(['$', '{']) {
        return Value::unknown(format!("the shell's {}", crate::words::code(text)), span);
    }
    let number = text.parse().map(Kind::Int).ok().or_else(|| text.parse().ok().map(Kind::Float));
    Value::new(number.unwrap_or_else(|| Kind::Str(text.into())), span)
}
