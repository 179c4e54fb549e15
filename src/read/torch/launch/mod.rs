//! Launch lines: `torchrun`, `deepspeed`, `accelerate launch` and plain `python`.

mod flags;

use crate::basis::Found;
use crate::input::shell::{self, Word};
use crate::input::{self, Command, Source, Span};
use crate::python::Value;
use crate::run::torch::arguments::{self, Arguments};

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

/// A `python` line is a launch only when it has one of these.
const PLAN_FLAGS: [&str; 4] = ["deepspeed", "fsdp", "tensor_parallel_size", "per_device_train_batch_size"];

/// The launches among `commands`. With `sources`, each value's span is its own word, not the whole command.
pub(super) fn read(commands: &[Command], sources: &[Source]) -> Vec<Launch> {
    let of_line = |line: &Command| {
        let (commands, span) = (shell::commands(line, line.span.text(sources)), line.span);
        commands.into_iter().filter_map(move |words| Launch::parse(&words, span))
    };
    commands.iter().flat_map(of_line).collect()
}

/// The launcher that these words start with, and how many of them name it.
fn launcher(words: &[Word]) -> Option<(Launcher, usize)> {
    let text = |index: usize| words.get(index).map(|word| word.value.as_str());
    Some(match (text(0)?.rsplit('/').next()?, text(1)?) {
        ("torchrun", _) => (Launcher::Torchrun, 1),
        ("deepspeed", _) => (Launcher::DeepSpeed, 1),
        ("accelerate", "launch") => (Launcher::Accelerate, 2),
        ("accelerate-launch", _) => (Launcher::Accelerate, 1),
        ("-m", "torch.distributed.run" | "torch.distributed.launch") => (Launcher::Torchrun, 2),
        ("-m", "accelerate.commands.launch") => (Launcher::Accelerate, 2),
        ("-m", "deepspeed.launcher.runner") => (Launcher::DeepSpeed, 2),
        (program, _) if program.starts_with("python") => (Launcher::Python, 1),
        _ => return None,
    })
}

impl Launch {
    fn parse(words: &[Word], span: Span) -> Option<Self> {
        let program = words.iter().position(|word| !word.value.contains('='))?;
        let first = words[program].value.as_str();
        // A wrapper has options of its own, which may name a launcher, as in `uv run --with deepspeed torchrun`.
        let is_wrapped = input::runs_its_arguments(first) || first.starts_with('$') || first.contains("python");
        let is_end = |word: &Word| word.value.ends_with(".py") || ["install", "add", "pip"].contains(&&*word.value);
        let end = if is_wrapped { words.iter().position(is_end).unwrap_or(words.len()) } else { program + 1 };
        let named = (program..end).filter_map(|at| Some((at, launcher(&words[at..])?)));
        let is_option =
            |at: usize| at > 0 && ["--with", "--extra", "-n", "-J", "--job-name"].contains(&&*words[at - 1].value);
        let (at, (launcher, length)) =
            named.filter(|(at, _)| !is_option(*at)).min_by_key(|(_, (launcher, _))| *launcher == Launcher::Python)?;
        let rest = &words[at + length..];
        let is_script = |word: &Word| word.value.ends_with(".py") || ["-m", "--module"].contains(&&*word.value);
        // Without a script in sight, the first variable that is no flag's value may be it.
        let is_variable = |at: &usize| {
            let follows_flag = *at > 0 && rest[at - 1].value.starts_with('-') && !rest[at - 1].value.contains('=');
            rest[*at].value.starts_with('$') && !rest[*at].value.contains("ARGS") && !follows_flag
        };
        let script = rest.iter().position(is_script).or_else(|| (0..rest.len()).find(is_variable));
        let (own, passed) = rest.split_at(script.unwrap_or(rest.len()));
        let (mut flags, script) = (flags::read(own, span), flags::read(passed, span));
        flags.entries.extend(words[..at].iter().filter_map(flags::assignment));
        (launcher != Launcher::Python || script.any(&PLAN_FLAGS).is_some()).then_some(Self { launcher, flags, script })
    }

    /// The flag that says how many processes there are on one machine, or in all for accelerate.
    pub fn process_flag(&self) -> Option<&Value> {
        self.flags.any(&["nproc_per_node", "nproc", "num_gpus", "num_accelerators", "num_processes"])
    }

    /// What bears on the number of processes, whether or not it settles it.
    pub fn count_source(&self) -> Option<&Value> {
        self.process_flag().or(self.hostfile()).or(self.included()).or(self.flags.hidden.as_ref())
    }

    fn hostfile(&self) -> Option<&Value> {
        self.flags.any(&["hostfile", "H"])
    }

    fn included(&self) -> Option<&Value> {
        self.flags.any(&["include", "i"]).filter(|_| self.launcher == Launcher::DeepSpeed)
    }

    /// How many processes it starts in all, if the line tells.
    pub fn devices(&self) -> Option<Found<u64>> {
        if let Some(hosts) = self.included() {
            // A host without `:` gives all its slots, however many it has.
            let slots = hosts.as_str()?.split('@').map(|host| Some(host.split_once(':')?.1.split(',').count() as u64));
            return Some(Found { value: slots.sum::<Option<_>>()?, span: hosts.span });
        }
        let visible = || {
            let overruled = self.flags.any(&["hostfile", "H", "exclude", "e", "num_nodes"]).is_some();
            let ids = self.flags.get("CUDA_VISIBLE_DEVICES").filter(|ids| !ids.is_unknown() && !overruled)?;
            Some(Found { value: ids.as_str().unwrap_or("0").split(',').count() as u64, span: ids.span })
        };
        let on_one = match (self.launcher, self.process_flag()) {
            (Launcher::Python, _) | (Launcher::Torchrun | Launcher::Accelerate, None) => return None,
            (_, Some(flag)) if !matches!(flag.as_str(), Some("gpu" | "auto")) => arguments::count(flag)?,
            _ => visible()?,
        };
        let machines = match self.flags.any(&["nnodes", "num_nodes"]) {
            // An elastic `1:4` may grow to its larger end.
            Some(range) if range.as_str().is_some() => range.as_str()?.rsplit(':').next()?.parse().ok()?,
            Some(number) => arguments::count(number)?.value,
            None if self.launcher == Launcher::Accelerate => 1,
            // The machines are those of a file, or a variable may name them.
            None if self.hostfile().is_some() || self.flags.hidden.is_some() => return None,
            None => 1,
        };
        Some(Found { value: on_one.value.saturating_mul(machines), ..on_one }).filter(|all| all.value > 0)
    }
}
