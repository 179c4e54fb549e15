//! DeepSpeed's config as a file: the user's own with its ZeRO section replaced, or a new one.

use super::{Host, Writing};
use crate::Input;
use crate::advice::planner::deepspeed::Level;
use crate::finding::Edit;
use crate::run::torch::{Workload, zero};
use crate::source::Span;

/// The ZeRO section of a config that is a file of its own, if the trainer or nobody is handed that.
pub(super) fn section(work: &Workload, sources: &[crate::source::Source]) -> Option<Span> {
    let zero = work.plans.zero.as_ref().filter(|zero| !zero.through_accelerate)?;
    let span = zero::lookup(&zero.config, "zero_optimization")?.span;
    (span.source(sources)?.text.trim_start().starts_with('{') && span.text(sources).starts_with('{')).then_some(span)
}

/// Returns the path that the run must be given, unless it has it already.
pub(super) fn write(host: &Host, work: &Workload, level: Level, beside: Span, writing: &mut Writing) -> Option<String> {
    if let Some(span) = section(work, &host.sources) {
        let source = &host.sources[span.file as usize];
        let line = source.lines(span.start()).text(&host.sources);
        let margin = &line[..line.len() - line.trim_start().len()];
        let step = if margin.is_empty() { "  " } else { margin };
        let text = format!("{:#}", level.section()).replace("  ", step);
        writing.edits.push(Edit { span, text: text.replace('\n', &[source.newline(), margin].concat()) });
        return None;
    }
    let neighbour = beside.source(&host.sources).map_or("", |source| &source.name);
    let folder = &neighbour[..neighbour.rfind(['/', '\\']).map_or(0, |slash| slash + 1)];
    let file = format!("ds_{}.json", level.name().replace('-', "_"));
    writing.files.push(Input::new(format!("{folder}{file}"), format!("{:#}\n", level.config())));
    // A relative path still holds when the project is copied to the machine that trains.
    let below = host.folder.as_ref().and_then(|start| folder.strip_prefix(start)?.strip_prefix(['/', '\\']));
    let folder = below.unwrap_or(folder).replace('\\', "/");
    // The path goes into a recipe or onto a command line, where it must be one plain word.
    let is_plain = folder.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    Some(if is_plain { folder + &file } else { file })
}
