//! Says so when a file gave nothing to the verdict, which would otherwise pass as clean.

use super::job::{Job, Workspace};
use super::libraries::PACKAGES;
use crate::basis::{Aspects, Gap};
use crate::maps::HashSet;
use crate::python::{Trace, Value};
use crate::run::Run;
use crate::source::Span;
use crate::versions::Library;
use crate::words;

/// The calls that show a training script whose imports were left out.
const CALLS: [&str; 6] = ["from_preset", "from_pretrained", "enable_lora", "get_peft_model", "LoraConfig", "fit"];

/// The files that a job's verdict rests on, or may. `has_framework` says whether its text is of a framework at all.
pub(super) fn files_used(job: &Job, trace: &Trace, has_framework: bool, run: &Run) -> HashSet<u32> {
    let is_library = |path: &str| PACKAGES.contains(&path.split('.').next().unwrap_or_default());
    let calls =
        trace.calls.iter().filter(|it| has_framework || is_library(&it.callee.path) || CALLS.contains(&it.name()));
    let mut spans: Vec<Span> = calls.map(|call| call.span).collect();
    spans.extend(trace.imports.iter().filter(|import| is_library(&import.name)).map(|import| import.span));
    if has_framework {
        // A plan may take its values from the names of another file.
        let named = trace.globals.iter().chain(&trace.returned).map(|(_, value)| value);
        let is_plan = |value: &&Value| value.items().is_some() || super::recognise_data(value);
        let values = named.filter(|value| value.as_external().is_none()).chain(trace.bare.iter().filter(is_plan));
        spans.extend(values.map(|value| value.span));
    }
    spans.extend(job.data.iter().map(|data| data.span).chain(job.launches.iter().map(|launch| launch.span)));
    spans.extend(run.basis.assumptions().iter().filter_map(|assumption| assumption.origin.span()));
    spans.extend(run.basis.gaps().iter().filter_map(|gap| gap.span));
    spans.extend(run.invalid_code.iter().filter(|code| code.bears_on_plan).map(|code| code.span));
    spans.extend(Library::ALL.iter().filter_map(|library| run.basis.pin(*library)?.1.span()));
    let imported = trace.files.iter().filter(|file| !job.scripts.contains(file));
    spans.iter().map(|span| span.file).chain(imported.copied()).collect()
}

/// Opens a gap in the first run for each file that the user named and no run uses.
pub(super) fn note(workspace: &Workspace, mut used: HashSet<u32>, runs: &mut [Run]) {
    let documents = workspace.documents;
    used.extend(documents.checkpoints.iter().map(|checkpoint| checkpoint.file));
    used.extend(documents.logs.iter().chain(documents.malformed.iter().map(|it| &it.span)).map(|span| span.file));
    let has_other_subject = used.iter().any(|file| !documents.model_files.contains(file));
    used.extend(&documents.model_files);
    if runs.iter().all(|run| run.model.is_none()) {
        return;
    }
    runs.iter_mut().for_each(|run| run.invalid_code.retain(|code| used.contains(&code.span.file)));
    let is_unused = |file: &u32| !used.contains(file) && !workspace.is_found(*file);
    for file in (0..).take(workspace.sources.len()).filter(is_unused) {
        let name = words::code(workspace.name(file));
        runs[0].basis.open(if has_other_subject {
            Gap::new(Aspects::NONE, format!("{name}, since shardlens found nothing to use in it")).at(Span::new(file, 0..0))
        } else {
            Gap::needed(
                Aspects::PLACEMENT,
                format!("nothing in {name} was used: it has no plan, training config or error that shardlens knows"),
                "give the script, the layout rules, or the DeepSpeed, accelerate or adapter config; to see the model alone, give no file",
            )
        });
    }
}
