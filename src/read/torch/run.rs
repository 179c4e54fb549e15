//! All that the inputs say about one PyTorch run, before any of it is judged.

use super::arguments::Arguments;
use super::data::Data;
use super::launch::{self, Launch, Launcher};
use super::loading;
use crate::finding::Severity;
use crate::input::{Documents, Source};
use crate::python::{Call, CallId, Doubt, DoubtKind, Trace, Value};

/// `TrainingArguments` or one of its kin, from a call or from a script's flags.
#[derive(Clone, Debug)]
pub(crate) struct TrainerArguments {
    pub call: Option<CallId>,
    pub given: Arguments,
    /// Whether what is not given has the default of transformers' own class.
    pub has_defaults: bool,
}

pub(crate) struct Run<'a> {
    pub documents: &'a Documents,
    pub trace: &'a Trace,
    pub sources: &'a [Source],
    pub launches: Vec<Launch>,
    /// accelerate's config file, with the flags of `accelerate launch` over it and nested names flattened.
    pub accelerate: Arguments,
    pub trainer: Option<TrainerArguments>,
    /// The call that builds the model being trained.
    pub load: Option<CallId>,
}

const TRL_CONFIGS: [&str; 7] =
    ["SFTConfig", "DPOConfig", "GRPOConfig", "ORPOConfig", "KTOConfig", "RewardConfig", "NeuronSFTConfig"];
const TRAINER_FLAGS: [&str; 6] =
    ["deepspeed", "fsdp", "per_device_train_batch_size", "gradient_accumulation_steps", "tensor_parallel_size", "bf16"];

pub(crate) fn is_trainer_arguments(call: &Call) -> bool {
    call.name().ends_with("TrainingArguments") || TRL_CONFIGS.contains(&call.name())
}

impl<'a> Run<'a> {
    pub(super) fn new(documents: &'a Documents, trace: &'a Trace, sources: &'a [Source]) -> Self {
        let launches = launch::read(&documents.commands, sources);
        let accelerate = accelerate(documents, trace, launches.last());
        let trainer = trainer(trace, launches.last());
        Self { documents, trace, sources, launches, accelerate, trainer, load: loading::main_load(trace) }
    }

    /// The launch line in force: the last.
    pub fn launch(&self) -> Option<&Launch> {
        self.launches.last()
    }

    pub fn load(&self) -> Option<&'a Call> {
        self.trace.calls.get(self.load?)
    }

    pub fn last(&self, name: &'a str) -> Option<&'a Call> {
        self.trace.named(name).next_back().map(|(_, call)| call)
    }

    /// accelerate's config file, without the launch line's flags.
    pub fn accelerate_file(&self) -> Option<&'a Value> {
        accelerate_file(self.documents, self.trace)
    }

    /// Whether the run is started by `accelerate launch`, or we are not told how.
    pub fn may_use_accelerate(&self) -> bool {
        self.launch().is_none_or(|launch| launch.launcher == Launcher::Accelerate)
    }

    pub fn accelerate_starts_deepspeed(&self) -> bool {
        let kind = self.accelerate.get("distributed_type");
        let has_section = self.accelerate.get("deepspeed_config").is_some();
        kind.map_or(has_section, |kind| kind.as_str() == Some("DEEPSPEED")) && self.may_use_accelerate()
    }

    /// A value given to the trainer's arguments.
    pub fn trainer_value(&self, name: &str) -> Option<&Value> {
        self.trainer.as_ref()?.given.get(name)
    }

    /// The mappings of one kind that stand on their own, files first.
    pub(super) fn mappings(&self, kind: Data) -> Vec<Value> {
        let named = self.trace.globals.iter().chain(&self.trace.returned).map(|(_, value)| value);
        let all = self.documents.data.iter().chain(&self.trace.bare).chain(named);
        let mut found: Vec<Value> = all.filter(|value| Data::of(value) == Some(kind)).cloned().collect();
        found.dedup_by_key(|value| value.span);
        found
    }

    /// Whether the value was written in a JSON or YAML file, not in Python.
    pub fn is_in_file(&self, value: &Value) -> bool {
        self.documents.data.iter().any(|data| data.span.file == value.span.file && data.span.contains(value.span))
    }

    /// Whether the branch picks out some of the processes, as `if rank == 0` does.
    pub fn picks_ranks(&self, doubt: &Doubt) -> bool {
        doubt.kind == DoubtKind::Ranks
    }

    /// How grave a fault of this call is: only a warning when a branch that we cannot decide may keep it from running.
    pub fn severity(&self, call: &Call) -> Severity {
        let runs = call.at.doubts.iter().all(|doubt| doubt.kind != DoubtKind::Condition);
        if runs { Severity::Error } else { Severity::Warning }
    }

    /// The call of the innermost enclosing `with` item of this name.
    pub fn within(&self, call: &Call, name: &str) -> Option<&'a Call> {
        call.at.within.iter().rev().filter_map(|item| self.trace.call_of(item)).find(|outer| outer.name() == name)
    }

    /// The enclosing `deepspeed.zero.Init`, unless it is, or may be, switched off.
    pub fn zero_init_around(&self, call: &Call) -> Option<&'a Call> {
        self.within(call, "Init").filter(|init| init.keyword("enabled").is_none_or(|on| on.truth() == Some(true)))
    }
}

fn accelerate_file<'a>(documents: &'a Documents, trace: &'a Trace) -> Option<&'a Value> {
    documents.data.iter().chain(&trace.bare).rfind(|data| Data::of(data) == Some(Data::Accelerate))
}

fn accelerate(documents: &Documents, trace: &Trace, launch: Option<&Launch>) -> Arguments {
    let file = accelerate_file(documents, trace);
    let mut all = file.map(Arguments::of_mapping).unwrap_or_default();
    for section in ["fsdp_config", "deepspeed_config", "parallelism_config"] {
        let nested = all.get(section).map(Arguments::of_mapping).unwrap_or_default();
        all.entries.extend(nested.entries);
    }
    if let Some(launch) = launch.filter(|launch| launch.launcher == Launcher::Accelerate) {
        all.span = file.map_or(launch.flags.span, |file| file.span);
        all.entries.extend(launch.flags.entries.iter().cloned());
        for (flag, kind) in [("multi_gpu", "MULTI_GPU"), ("use_fsdp", "FSDP"), ("use_deepspeed", "DEEPSPEED")] {
            let chosen = launch.flags.get(flag).map(|value| Value::str(kind, value.span));
            all.entries.extend(chosen.map(|kind| ("distributed_type".to_owned(), kind)));
        }
    }
    all
}

fn trainer(trace: &Trace, launch: Option<&Launch>) -> Option<TrainerArguments> {
    let calls = || trace.calls.iter().enumerate().filter(|(_, call)| is_trainer_arguments(call));
    let has_plan = |call: &Call| ["deepspeed", "fsdp"].iter().any(|name| call.keyword(name).is_some());
    let Some((id, call)) = calls().find(|(_, call)| has_plan(call)).or_else(|| calls().next()) else {
        let given = launch.map(|launch| launch.script.clone()).filter(|flags| flags.any(&TRAINER_FLAGS).is_some())?;
        return Some(TrainerArguments { call: None, given, has_defaults: false });
    };
    let mut given = Arguments::of_call(call);
    let stores = trace.stores.iter().filter(|store| store.target.root == Some(id));
    let changed: Vec<_> = stores.map(|store| (store.target.path.clone(), store.value.clone())).collect();
    let is_plain = matches!(call.name(), "TrainingArguments" | "Seq2SeqTrainingArguments");
    let has_defaults = is_plain && call.hidden.is_none() && changed.is_empty();
    given.entries.extend(changed);
    Some(TrainerArguments { call: Some(id), given, has_defaults })
}
