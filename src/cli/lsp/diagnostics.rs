//! Findings and gaps, as the editor underlines them.

use std::cell::OnceCell;

use gen_lsp_types::{
    CodeDescription, Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity as Level, Location, Uri,
};
use tempfile::TempDir;

use super::text;
use super::unit::Unit;
use super::workspace::Problem;
use crate::basis::{Aspects, Gap};
use crate::cli::explain;
use crate::finding::{Code, Finding, Severity};
use crate::help::Help;
use crate::report::escape;
use crate::words;

fn diagnostic(location: Location, level: Level, lines: impl IntoIterator<Item = String>) -> (Uri, Diagnostic) {
    let message = words::join(lines.into_iter().map(|line| escape::line(&line).into_owned()), "\n").into();
    let source = Some("shardlens".to_owned());
    (location.uri, Diagnostic { range: location.range, severity: Some(level), source, message, ..Default::default() })
}

/// An editor has no command line, so an option is set in the project's file, or in a block's marker.
fn advice(unit: &Unit, help: &Help) -> String {
    let advice = match help {
        Help::Fetch => {
            "run `shardlens check --fetch` on this file once, to get it from the Hugging Face Hub".to_owned()
        }
        Help::Ask(ask) if unit.marker.is_none() => {
            let example = ask.example.as_ref().map(|example| format!(" = \"{example}\"")).unwrap_or_default();
            let key = words::code(format_args!("{}{example}", ask.option.replace('_', "-")));
            let forms = ask.forms.map(|forms| format!(": {forms}")).unwrap_or_default();
            format!("give {} with {key} in `shardlens.toml`{forms}", ask.what)
        }
        _ => help.with_flags(),
    };
    format!("help: {advice}")
}

pub(super) fn of_finding(unit: &Unit, finding: &Finding) -> Option<(Uri, Diagnostic)> {
    let level = match finding.severity {
        // Neither says that the run is wrong, only that it cannot be judged yet.
        _ if finding.code == Code::NEEDS_INPUT => Level::Information,
        _ if finding.code == Code::SYNTAX_ERROR && unit.is_half_typed => Level::Information,
        Severity::Error => Level::Error,
        Severity::Warning => Level::Warning,
        Severity::Note => Level::Information,
    };
    let lines = [finding.message.clone()].into_iter().chain(finding.help.iter().map(|help| advice(unit, help)));
    let (uri, mut diagnostic) = diagnostic(unit.spot(finding.span)?, level, lines);
    let related = finding.related.iter().filter_map(|(span, label)| {
        Some(DiagnosticRelatedInformation { location: unit.locate(*span)?, message: escape::line(label).into_owned() })
    });
    diagnostic.related_information = Some(related.collect::<Vec<_>>()).filter(|related| !related.is_empty());
    diagnostic.code = Some(finding.code.0.into());
    Some((uri, diagnostic))
}

/// A gap that leaves the verdict open is information. Any other is a hint, if it has a place.
fn of_gap(unit: &Unit, gap: &Gap) -> Option<(Uri, Diagnostic)> {
    let (open, own) = (unit.report.left_open(gap), gap.span.and_then(|span| unit.first_line(span)));
    let mut lines = vec![format!("Not checked: {}", gap.what)];
    lines.extend(
        (open != Aspects::NONE).then(|| format!("So shardlens cannot tell {}.", words::list(open.questions(), "and"))),
    );
    lines.extend(gap.help.iter().map(|help| advice(unit, help)));
    Some(match open {
        Aspects::NONE => diagnostic(own?, Level::Hint, lines),
        _ => diagnostic(own.or_else(|| unit.spot(None))?, Level::Information, lines),
    })
}

pub(super) fn of_unit(unit: &Unit) -> impl Iterator<Item = (Uri, Diagnostic)> {
    let gaps = unit.report.unchecked.iter().filter_map(|gap| of_gap(unit, gap));
    unit.report.findings.iter().filter_map(|finding| of_finding(unit, finding)).chain(gaps)
}

pub(super) fn of_problem(problem: &Problem) -> (Uri, Diagnostic) {
    let level = if problem.is_half_typed { Level::Information } else { Level::Error };
    diagnostic(problem.location.clone(), level, [problem.message.clone()])
}

/// The findings' manual pages, as files that a code can link to for as long as the server runs.
#[derive(Default)]
pub(super) struct Manual(OnceCell<Option<TempDir>>);

impl Manual {
    pub fn link(&self, diagnostic: &Diagnostic) -> Option<CodeDescription> {
        let Some(gen_lsp_types::Code::String(code)) = &diagnostic.code else { return None };
        let (code, page) = explain::look_up(code).ok()?;
        let path =
            self.0.get_or_init(|| TempDir::with_prefix("shardlens-").ok()).as_ref()?.path().join(format!("{code}.md"));
        if !path.exists() {
            std::fs::write(&path, format!("# {code}\n\n{page}")).ok()?;
        }
        Some(CodeDescription { href: text::uri_of(&path) })
    }
}
