//! Error logs: from the framework's message to its cause.

pub(super) mod causes;
mod transcript;
mod values;

use causes::{Belief, Cause, Scene};
use transcript::Transcript;

use crate::checkpoint::key::Key;
use crate::checks::checkpoint::unknown_log;
use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding, Severity};
use crate::log as line;
use crate::maps::HashSet;
use crate::source::Span;

/// Whether the text is an error log, known or not, rather than code that mentions an error.
pub(crate) fn recognise(text: &str) -> bool {
    // A long run fails at its end, so the rest need seldom be read.
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(64 << 10))..];
    (text.len() > 1 << 20 && shows_failure(end, false)) || shows_failure(text, false)
}

/// The same for the prose of a page, which may speak of an error in passing: a message counts only with its details.
pub(crate) fn recognise_in_prose(text: &str) -> bool {
    shows_failure(text, true)
}

fn shows_failure(text: &str, is_prose: bool) -> bool {
    let mut in_docstring = false;
    let is_output = |line: &str| {
        let quotes = line.matches("\"\"\"").count() + line.matches("'''").count();
        let was_in_docstring = in_docstring;
        in_docstring ^= quotes % 2 == 1;
        let text = line.trim_start();
        let is_comment = text.starts_with('#') && !text.starts_with("#0");
        !was_in_docstring && quotes == 0 && !is_comment
    };
    let mut transcript = Transcript::default();
    transcript.read(text, Span::new(0, 0..text.len()), is_output);
    // A class alone on its line is as likely to be the last of an import or an `except`.
    let is_bare = |error: &str| error.ends_with("Error") || error.ends_with("Exception");
    let has_error =
        transcript.errors.iter().any(|(error, _)| !(is_bare(error) || is_prose && error.starts_with("Error:")));
    let stands_alone = |cause: &Cause| {
        let is_quoted = |span: Span| text.get(span.range()).is_none_or(|line| is_in_string(line, cause));
        transcript.find(cause.message()).iter().any(|hit| !is_quoted(hit.span))
    };
    let mut telling = causes::all().filter(|cause| !cause.is_common() && (!is_prose || cause.message().contains("{}")));
    (transcript.has_frames && !is_prose) || has_error || telling.any(stands_alone)
}

/// Whether a cell's output shows a failure whose cause we know.
pub(crate) fn has_known_cause(output: &str) -> bool {
    let mut transcript = Transcript::default();
    transcript.read(output, Span::new(0, 0..output.len()), |_| true);
    let text = clues([output].into_iter());
    let scene = Scene { text: &text, has_frames: transcript.has_frames, placement: None, faults: &[] };
    let is_believed = |belief| belief == Belief::Sure || (belief == Belief::Unsure && scene.has_frames);
    let is_shown = |cause: &Cause| {
        let hits = transcript.find(cause.message());
        !hits.is_empty() && is_believed(cause.belief(&scene)) && !cause.explain(&hits, &scene).is_empty()
    };
    causes::all().any(is_shown)
}

/// The text of a [`Scene`]. What a run printed before it failed, such as its arguments, proves nothing.
fn clues<'a>(parts: impl Iterator<Item = &'a str>) -> String {
    let text: String = parts.flat_map(str::split_ascii_whitespace).collect();
    let start = ["Traceback(", "File\""].iter().filter_map(|opening| text.find(opening)).min();
    text[start.unwrap_or(0)..].replace('\\', "/")
}

/// Whether a quotation mark or a comment opens on the line before the message does.
fn is_in_string(line: &str, cause: &Cause) -> bool {
    let opening: String = cause.message().chars().take_while(|c| *c != '{').take(12).collect();
    let line = line::decolour(line);
    let before = line.split_once(&opening).map_or(&*line, |(before, _)| before);
    // JAX's own messages quote axis names before their telling words.
    before.contains(['"', '#']) || before.matches('\'').count() % 2 == 1
}

/// Reports the cause of each log, once. It runs after the plan's own checks, whose findings a log may bear out.
pub(crate) fn diagnose(analysis: &Analysis, findings: &mut Findings) {
    let (placement, planned, mut reported) = (analysis.placement(), findings.earlier().len(), HashSet::default());
    let errors = findings.earlier().iter().filter(|finding| finding.is_error());
    let faults: Vec<Code> = errors.map(|finding| finding.code).collect();
    for spans in analysis.documents.logs.chunk_by(|a, b| a.file == b.file).filter(|_| analysis.is_main) {
        let mut transcript = Transcript::default();
        for span in spans {
            transcript.read(analysis.text(*span), *span, |_| true);
        }
        let text = clues(spans.iter().map(|span| analysis.text(*span)));
        let scene = Scene { text: &text, has_frames: transcript.has_frames, placement, faults: &faults };
        let quoted: Vec<Option<Span>> = findings.earlier()[..planned].iter().map(|it| shown(it, &transcript)).collect();
        let mut is_known = false;
        for cause in causes::all() {
            let hits = transcript.find(cause.message());
            let Some(first) = hits.first() else { continue };
            let is_predicted = |finding: &Finding| finding.is_error() && predicts(finding, cause);
            let is_expected = !cause.is_common() && findings.earlier()[..planned].iter().any(is_predicted);
            if cause.belief(&scene) == Belief::No && !is_expected {
                continue;
            }
            for finding in cause.explain(&hits, &scene) {
                is_known = true;
                let span = finding.span.or(Some(first.span));
                let finding = Finding { severity: Severity::Error, span, explains_log: true, ..finding };
                if reported.insert(finding.code) {
                    report(finding, cause, &quoted, findings);
                }
            }
        }
        match quoted.iter().enumerate().find_map(|(index, span)| Some((index, (*span)?))) {
            _ if is_known => {}
            Some((index, span)) => {
                let seen = Finding::error(findings.earlier()[index].code, "the run fails with exactly this error");
                findings.bear_out(index, seen.at(span));
            }
            None => findings.report(unknown(&transcript, spans[0], analysis)),
        }
    }
}

/// Where the log has the very words that a finding quotes. Releases differ in the class, and in what follows.
fn shown(finding: &Finding, transcript: &Transcript) -> Option<Span> {
    let raises = finding.raises.as_deref()?;
    let words = raises.split_once(": ").map(|(_, words)| words).filter(|words| words.len() > 30).unwrap_or(raises);
    let message = words.trim_matches(['…', ' ', '.']).replace('…', "{}");
    Some(transcript.find(&message).first().filter(|_| raises.contains(' '))?.span)
}

/// Whether the plan's finding says that the framework would raise this message. Findings quote only its start.
fn predicts(finding: &Finding, cause: &Cause) -> bool {
    let raises = transcript::squash(finding.raises.as_deref().unwrap_or_default());
    let longest = cause.message().split("{}").max_by_key(|part| part.len()).unwrap_or_default();
    raises.contains(&transcript::squash(longest).chars().take(24).collect::<String>())
}

/// Adds the log's line to the plan's own finding of the same fault, if it has one. `quoted` says of each of the plan's
/// findings where the log has its words.
fn report(finding: Finding, cause: &Cause, quoted: &[Option<Span>], findings: &mut Findings) {
    // A file, a log and the model each spell a tensor's name in their own way.
    let variables: HashSet<String> = finding.variables.iter().map(|name| Key::new(name).path).collect();
    let likeness = |known: &Finding, is_quoted: bool| {
        let is_predicted = (known.is_error() || is_quoted) && predicts(known, cause);
        let has_code = known.code == finding.code;
        let is_same = if variables.is_empty() || known.variables.is_empty() {
            is_predicted || (has_code && (known.raises.is_none() || known.code != Code::INVALID_CALL))
        } else {
            (has_code || is_predicted) && known.variables.iter().any(|name| variables.contains(&Key::new(name).path))
        };
        is_same.then_some((is_predicted, is_quoted, has_code, known.is_error()))
    };
    let candidates = findings.earlier().iter().zip(quoted).enumerate().rev();
    match candidates
        .filter_map(|(index, (known, place))| Some((likeness(known, place.is_some())?, index)))
        .max_by_key(|(likeness, _)| *likeness)
    {
        Some((_, index)) => findings.bear_out(index, finding),
        None => findings.report(finding),
    }
}

fn unknown(transcript: &Transcript, span: Span, analysis: &Analysis) -> Finding {
    // A launcher's summary comes last, and says only that a rank failed. The other ranks then crash.
    let is_summary = |error: &str| error.contains("ChildFailedError") || error.contains("CalledProcessError");
    let telling = || transcript.errors.iter().filter(|(error, _)| !is_summary(error) || error.contains("SIGKILL"));
    let raised = telling().rfind(|(error, _)| line::names_exception(error));
    let error = raised.or_else(|| telling().next()).or(transcript.errors.last());
    let finding = unknown_log::finding(error.map(|(text, _)| &**text), error.map_or(span.start(), |(_, span)| *span));
    let in_notebook = span.source(analysis.sources).is_some_and(|source| !source.cells.is_empty());
    if in_notebook { Finding { severity: Severity::Warning, ..finding } } else { finding }
}
