//! The parts of a script that were not evaluated, and whether they may bear on the plan.

use super::job::Job;
use crate::basis::Basis;
use crate::python::{self, Broken, Kind, Trace, Value};
use crate::run::InvalidCode;

/// The calls that make a plan or an adapter.
const PLAN_CALLS: [&str; 7] =
    ["LayoutMap", "get_layout_map", "set_distribution", "enable_lora", "zero.Init", "fully_shard", "get_peft_model"];

/// The other calls and keywords that a plan or its model depends on.
const SET_UP: &str = "DeviceMesh ModelParallel DataParallel TensorLayout from_preset from_pretrained quantize \
    LoraConfig BitsAndBytesConfig DistributedConfig TrainingArguments SFTConfig DeepSpeedPlugin Init \
    FullyShardedDataParallelPlugin FullyShardedDataParallel parallelize_module Mesh make_mesh PartitionSpec P \
    NamedSharding tp_plan tp_size deepspeed fsdp fsdp_config layout_map peft_config target_modules";

/// Lists what the evaluator passed over, and plans in branches that the script does not take.
pub(super) fn note(trace: &Trace, basis: &Basis) {
    for (what, span) in &trace.skipped {
        basis.note(what, *span);
    }
    for (span, outline) in trace.untaken.iter().take(1000) {
        let called = PLAN_CALLS.into_iter().find(|name| outline.calls(name));
        let name = called.or(outline.keywords.get("tp_plan").map(String::as_str));
        if let Some(name) = name.filter(|_| !trace.calls.iter().any(|call| span.contains(call.span))) {
            basis.note(
                format!("this branch with `{name}`, which does not run with the values that shardlens assumed"),
                span.start(),
            );
        }
    }
}

/// The statements that are not Python. `has_framework` says whether the rest shows a framework.
pub(super) fn invalid_code(job: &Job, trace: &Trace, has_framework: bool) -> Vec<InvalidCode> {
    let (sources, project) = (job.workspace.sources, &job.workspace.project);
    let holds_rules = |value: &Value| {
        matches!(value.kind, Kind::Dict(_))
            || trace.call_of(value).is_some_and(|call| matches!(call.name(), "LayoutMap" | "get_layout_map"))
    };
    let sets_rules = |broken: &Broken, subject: Option<&Value>| match subject {
        // It may be all there is of a plan that is pasted alone.
        _ if broken.assigns => !has_framework,
        Some(subject) => holds_rules(subject),
        None => trace.named("__setitem__").any(|(_, call)| call.receiver_path() == broken.name),
    };
    let lines =
        trace.broken.iter().take(1000).map(|(it, subject)| (it.span, &it.message, sets_rules(it, subject.as_ref())));
    let programs = trace.files.iter().filter_map(|file| project.file(*file)).flat_map(|file| &file.programs);
    let rest = programs.filter_map(|program| program.error.as_ref()).map(|(span, message)| (*span, message, false));
    let invalid = |(span, reason, sets_rules): (crate::source::Span, &String, bool)| {
        let code = span.source(sources).map_or("", |source| source.lines(span).text(sources));
        let is_of_plan = |name: &&str| PLAN_CALLS.contains(name) || SET_UP.split(' ').any(|known| known == *name);
        let bears_on_plan = sets_rules || python::names_in(code.trim_start()).iter().any(is_of_plan);
        InvalidCode { span, reason: reason.clone(), bears_on_plan }
    };
    lines.chain(rest).map(invalid).collect()
}
