//! Error logs: from the framework's message to its cause.

mod causes;
mod line;
mod transcript;
mod values;

use causes::{Cause, Scene};
use transcript::Transcript;

use crate::checkpoint::key::Key;
use crate::checks::checkpoint::unknown_log;
use crate::finding::{Code, Finding, Severity};
use crate::input::Span;
use crate::maps::HashSet;
use crate::placement::Placement;
use crate::setup::Setup;

/// Whether the text is an error log, known or not, rather than code that mentions an error.
pub(crate) fn recognise(text: &str) -> bool {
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
    let has_error =
        transcript.errors.iter().any(|(error, _)| !error.ends_with("Error") && !error.ends_with("Exception"));
    let stands_alone = |cause: &Cause| {
        let is_quoted = |span: Span| text.get(span.range()).is_none_or(|line| is_in_string(line, cause));
        transcript.find(cause.message).iter().any(|hit| !is_quoted(hit.span))
    };
    transcript.has_frames || has_error || causes::all().any(stands_alone)
}

/// Whether a quotation mark or a comment opens on the line before the message does.
fn is_in_string(line: &str, cause: &Cause) -> bool {
    let opening: String = cause.message.chars().take_while(|c| *c != '{').take(12).collect();
    let line = line::decolour(line);
    let before = line.split_once(&opening).map_or(&*line, |(before, _)| before);
    // JAX's own messages quote axis names before their telling words.
    before.contains(['"', '#']) || before.matches('\'').count() % 2 == 1
}

/// Reports the cause of each log, once. Runs after the plan's own findings are in `setup`.
pub(crate) fn diagnose(logs: &[Span], placement: Option<&Placement>, setup: &mut Setup) {
    let (planned, mut reported) = (setup.findings.len(), HashSet::default());
    for spans in logs.chunk_by(|a, b| a.file == b.file) {
        let (mut transcript, mut text) = (Transcript::default(), String::new());
        for span in spans {
            transcript.read(setup.text(*span), *span, |_| true);
            text.extend(setup.text(*span).split_ascii_whitespace());
        }
        let scene = Scene { text: &text, has_frames: transcript.has_frames, placement };
        let mut is_known = false;
        for cause in causes::all() {
            let hits = transcript.find(cause.message);
            let Some(first) = hits.first() else { continue };
            let is_predicted = |finding: &Finding| finding.is_error() && predicts(finding, cause);
            if !cause.is_plausible(&scene) && !setup.findings[..planned].iter().any(is_predicted) {
                continue;
            }
            for finding in cause.explain(&hits, &scene) {
                is_known = true;
                let finding = Finding { severity: Severity::Error, span: finding.span.or(Some(first.span)), ..finding };
                if reported.insert(finding.code) {
                    report(finding, cause, planned, setup);
                }
            }
        }
        if !is_known {
            setup.report(unknown(&transcript, spans[0], setup));
        }
    }
}

/// Whether the plan's finding says that the framework would raise this message. Findings quote only its start.
fn predicts(finding: &Finding, cause: &Cause) -> bool {
    let raises = transcript::squash(finding.raises.as_deref().unwrap_or_default());
    let longest = cause.message.split("{}").max_by_key(|part| part.len()).unwrap_or_default();
    raises.contains(&transcript::squash(longest).chars().take(24).collect::<String>())
}

/// Adds the log's line to the plan's own finding of the same fault, if it has one among its first `planned`.
fn report(finding: Finding, cause: &Cause, planned: usize, setup: &mut Setup) {
    // A file, a log and the model each spell a tensor's name in their own way.
    let variables: HashSet<String> = finding.variables.iter().map(|name| Key::new(name).path).collect();
    let likeness = |known: &Finding| {
        let (has_code, is_predicted) = (known.code == finding.code, known.is_error() && predicts(known, cause));
        let is_same = if variables.is_empty() || known.variables.is_empty() {
            is_predicted || (has_code && (known.raises.is_none() || known.code != Code::INVALID_CALL))
        } else {
            (has_code || is_predicted) && known.variables.iter().any(|name| variables.contains(&Key::new(name).path))
        };
        is_same.then_some((is_predicted, has_code, known.is_error()))
    };
    let candidates = setup.findings[..planned].iter_mut().rev().filter_map(|known| Some((likeness(known)?, known)));
    match candidates.max_by_key(|(likeness, _)| *likeness) {
        Some((_, known)) => {
            if !known.is_error() {
                known.severity = Severity::Error;
                known.help.insert(0, format!("in the log, {}", finding.message));
            }
            match known.span {
                Some(_) => {
                    known.related.extend(finding.span.map(|span| (span, "the log shows it happening".to_owned())))
                }
                None => known.span = finding.span,
            }
        }
        None => setup.report(finding),
    }
}

fn unknown(transcript: &Transcript, span: Span, setup: &Setup) -> Finding {
    // A launcher's summary comes last, and says only that a rank failed.
    let is_telling =
        |(error, _): &&(String, Span)| !error.contains("ChildFailedError") && !error.contains("CalledProcessError");
    let error = transcript.errors.iter().rfind(is_telling).or(transcript.errors.last());
    let finding = unknown_log::finding(error.map(|(text, _)| &**text), error.map_or(span.start(), |(_, span)| *span));
    let in_notebook = span.source(setup.sources).is_some_and(|source| !source.cells.is_empty());
    if in_notebook { Finding { severity: Severity::Warning, ..finding } } else { finding }
}
