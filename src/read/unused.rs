//! Says so when a file gave nothing to the verdict, which would otherwise pass as clean.

use crate::basis::Origin;
use crate::checks::needs_input;
use crate::finding::{Code, Finding};
use crate::input::{Documents, Span};
use crate::maps::HashSet;
use crate::placement::{Dialect, Placement};
use crate::python::{Trace, Value};
use crate::setup::Setup;
use crate::versions::Library;
use crate::words;

/// How the names of the libraries that we follow start.
const LIBRARIES: [&str; 12] = [
    "keras",
    "tensorflow",
    "jax",
    "flax",
    "torch",
    "transformers",
    "peft",
    "trl",
    "deepspeed",
    "accelerate",
    "unsloth",
    "optimum",
];

const LAUNCHERS: [&str; 4] = ["torchrun", "accelerate launch", "deepspeed ", "python"];

/// The calls that show a training script whose imports were left out.
const CALLS: [&str; 6] = ["from_preset", "from_pretrained", "enable_lora", "get_peft_model", "LoraConfig", "fit"];

fn is_noise(finding: &Finding) -> bool {
    finding.code == Code::SYNTAX_ERROR && !finding.is_error()
}

pub(super) fn check(documents: &Documents, trace: &Trace, placement: &Placement, setup: &mut Setup) {
    let mut used: HashSet<u32> = evidence(documents, trace, placement, setup).iter().map(|span| span.file).collect();
    used.extend(documents.checkpoints.iter().map(|checkpoint| checkpoint.file));
    let has_other_subject =
        placement.dialect != Dialect::Replicated || used.iter().any(|file| !documents.model_files.contains(file));
    used.extend(&documents.model_files);
    for (file, source) in (0..).zip(setup.sources).filter(|(file, _)| !used.contains(file)) {
        setup.findings.retain(|finding| finding.span.is_none_or(|span| span.file != file));
        if has_other_subject {
            setup
                .skip(format!("{}, of which nothing was used", words::code(&source.name)), Some(Span::new(file, 0..0)));
        } else {
            setup.report(needs_input::nothing_used(&source.name));
        }
    }
}

/// The places that the verdict rests on, or may.
fn evidence(documents: &Documents, trace: &Trace, placement: &Placement, setup: &Setup) -> Vec<Span> {
    let is_library = |path: &str| LIBRARIES.iter().any(|name| path.starts_with(name));
    // A plan may take its values from the names of another file.
    let matters = |value: &&Value| {
        value.as_external().map_or(placement.dialect != Dialect::Replicated, |external| is_library(&external.path))
    };
    let calls = trace.calls.iter().filter(|call| is_library(&call.callee.path) || CALLS.contains(&call.name()));
    let assumptions = setup.assumptions();
    let assumed = assumptions.iter().filter_map(|assumption| match assumption.origin {
        Origin::Text(span) => Some(span),
        _ => None,
    });
    let training = &setup.training;
    let sizes = [&training.batch_size, &training.sequence_length, &training.accumulation];
    let mut spans: Vec<Span> = assumed.chain(documents.logs.iter().copied()).collect();
    spans.extend(documents.data.iter().map(|data| data.span));
    spans.extend(trace.globals.iter().map(|(_, value)| value).filter(matters).map(|value| value.span));
    spans.extend(trace.global("tp_plan").map(|plan| plan.span));
    spans.extend(calls.map(|call| call.span));
    spans.extend(placement.rules.iter().filter_map(|rule| rule.span));
    spans.extend(setup.findings.iter().filter(|finding| !is_noise(finding)).filter_map(|finding| finding.span));
    spans.extend(Library::ALL.iter().filter_map(|library| setup.pin(*library)?.1.span()));
    spans.extend(sizes.into_iter().flatten().map(|size| size.span));
    let launches =
        documents.commands.iter().filter(|command| LAUNCHERS.iter().any(|name| command.value.contains(name)));
    spans.extend(launches.map(|command| command.span));
    spans
}
