//! Quick fixes. Each was applied and checked again before it is offered, the comment that ignores a finding too.

use std::rc::Rc;

use gen_lsp_types::{
    CodeAction, CodeActionKind, CodeActionParams, OptionalVersionedTextDocumentIdentifier, TextDocumentEdit,
    TextDocumentIdentifier, WorkspaceEdit,
};
use similar::{DiffTag, TextDiff};

use super::diagnostics;
use super::unit::Unit;
use crate::advice::fixes;
use crate::checks::unused_ignore;
use crate::finding::{Code, Edit, Finding, Safety};
use crate::maps::IndexMap;
use crate::report::escape;
use crate::source::{Source, Span, place_in, statements};
use crate::{input, pipeline, words};

pub(super) const FIX_ALL: &str = "source.fixAll.shardlens";

/// How many findings of one request get actions, since each takes an analysis.
const MOST_FINDINGS: usize = 20;

/// `has_versions` says whether the editor takes edits that name the version which they are for.
pub(super) fn offered(units: &[&Rc<Unit>], request: &CodeActionParams, has_versions: bool) -> Vec<CodeAction> {
    let (uri, lines) = (&request.text_document.uri, request.range.start.line..=request.range.end.line);
    let is_asked = |kind: &str| {
        let mut asked = request.context.only.iter().flatten().map(|asked| String::from(asked.clone()));
        asked.any(|asked| asked.is_empty() || format!("{kind}.").starts_with(&format!("{asked}.")))
    };
    let is_open = request.context.only.is_none();
    let (mut actions, mut last) = (Vec::<CodeAction>::new(), Vec::new());
    for unit in units {
        let action = |title: String, kind: &str, edits: &[Edit]| {
            let (title, edit) = (escape::line(&title).into_owned(), Some(workspace_edit(unit, edits, has_versions)?));
            Some(CodeAction { title, kind: Some(CodeActionKind::from(kind.to_owned())), edit, ..Default::default() })
        };
        let shown = unit.report.findings.iter().filter_map(|it| Some((it, diagnostics::of_finding(unit, it)?)));
        let here: Vec<_> =
            shown.filter(|(_, (own, _))| own == uri).map(|(finding, (_, shown))| (finding, shown)).collect();
        let chosen =
            here.iter().filter(|(_, it)| it.range.start.line <= *lines.end() && *lines.start() <= it.range.end.line);
        let mut has_safe_fix = false;
        for (finding, diagnostic) in chosen.filter(|_| is_open || is_asked("quickfix")).take(MOST_FINDINGS) {
            let about = |action| CodeAction { diagnostics: Some(vec![diagnostic.clone()]), ..action };
            for fix in unit.fixes(finding) {
                let is_safe = fix.safety == Safety::Safe;
                let made = action(capitalised(&unit.report.describe_fix(fix)), "quickfix", &fix.edits);
                actions.extend(made.map(|action| about(CodeAction { is_preferred: Some(is_safe), ..action })));
                has_safe_fix |= is_safe;
            }
            let place = if finding.span.is_some() { "on this line" } else { "in this file" };
            let title = format!("Ignore `{}` {place}", finding.code);
            last.extend(ignoring(unit, finding).and_then(|edit| action(title, "quickfix", &[edit])).map(about));
        }
        // A block may be wrong on purpose.
        let may_fix_all = unit.marker.is_none() && !unit.is_half_typed && !here.is_empty();
        if may_fix_all && (is_asked(FIX_ALL) || (is_open && has_safe_fix)) && !last.iter().any(is_fix_all) {
            let title = |count| format!("Apply all safe shardlens fixes ({})", words::count(count, "change"));
            last.extend(all_safe_fixes(unit).and_then(|(count, edits)| action(title(count), FIX_ALL, &edits)));
        }
    }
    let mut distinct = Vec::<CodeAction>::new();
    for action in actions.into_iter().chain(last) {
        if !distinct.iter().any(|known| (&known.kind, &known.edit) == (&action.kind, &action.edit)) {
            distinct.push(action);
        }
    }
    distinct
}

/// An editor applies every such action on saving, and two would overlap.
fn is_fix_all(action: &CodeAction) -> bool {
    action.kind.clone().is_some_and(|kind| String::from(kind) == FIX_ALL)
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

fn workspace_edit(unit: &Unit, edits: &[Edit], has_versions: bool) -> Option<WorkspaceEdit> {
    let mut edits: Vec<_> = edits.iter().collect();
    edits.sort_by_key(|edit| edit.span);
    edits.dedup();
    let mut texts = IndexMap::<_, Vec<_>>::default();
    for edit in edits {
        let (text, edit) = unit.edit(edit)?;
        texts.entry((text.uri.clone(), text.version)).or_default().push(edit);
    }
    if !has_versions {
        let changes = texts.into_iter().map(|((uri, _), edits)| (uri, edits)).collect();
        return Some(WorkspaceEdit { changes: Some(changes), ..Default::default() });
    }
    let changes = texts.into_iter().map(|((uri, version), edits)| {
        let text_document = OptionalVersionedTextDocumentIdentifier {
            version,
            text_document_identifier: TextDocumentIdentifier { uri },
        };
        TextDocumentEdit { text_document, edits: edits.into_iter().map(Into::into).collect() }.into()
    });
    Some(WorkspaceEdit { document_changes: Some(changes.collect()), ..Default::default() })
}

/// What `check --fix` would do, as the number of fixes and as edits of whole lines.
fn all_safe_fixes(unit: &Unit) -> Option<(u64, Vec<Edit>)> {
    let mended = fixes::mend(&unit.inputs, &unit.options, Safety::Safe).ok().filter(|it| !it.applied.is_empty())?;
    let mut edits = Vec::new();
    for ((file, before), after) in (0..).zip(&unit.analysis.sources).zip(&mended.report.sources) {
        if before.cells.is_empty() {
            edits.extend(differences(file, before, &before.text, &after.text));
        }
        for old in before.cells.iter().filter(|cell| cell.json.is_some()) {
            let new = after.cells.iter().find(|new| new.number == old.number && new.json.is_some());
            let new = new.map_or("", |new| &after.text[new.text.clone()]);
            edits.extend(differences(file, before, &before.text[old.text.clone()], new));
        }
    }
    Some((mended.applied.len() as u64, edits))
}

/// The edits that turn `old`, a slice of the source's text, into `new`.
fn differences(file: u32, source: &Source, old: &str, new: &str) -> Vec<Edit> {
    let (diff, mut start, mut edits) = (TextDiff::from_lines(old, new), place_in(&source.text, old).start, Vec::new());
    for step in diff.ops() {
        let end = start + step.old_range().filter_map(|line| diff.old_slice(line)).map(str::len).sum::<usize>();
        let text = step.new_range().filter_map(|line| diff.new_slice(line)).collect();
        edits.extend((step.tag() != DiffTag::Equal).then(|| Edit { span: Span::new(file, start..end), text }));
        start = end;
    }
    edits
}

/// The comment that silences a finding, and changes nothing else. JSON has no comments.
fn ignoring(unit: &Unit, finding: &Finding) -> Option<Edit> {
    let file = finding.span.map_or(unit.main_file(), |span| span.file);
    let source = unit.analysis.sources.get(file as usize)?;
    let is_json = source.cells.is_empty() && source.text.trim_start().starts_with(['{', '[']);
    if is_json || [Code::NEEDS_INPUT, Code::SYNTAX_ERROR, unused_ignore::CODE].contains(&finding.code) {
        return None;
    }
    let insert = |at: usize, text: String| Edit { span: Span::new(file, at..at), text };
    let on_line = |at: usize| {
        let line = source.lines(Span::new(file, at..at));
        let text = line.text(&unit.analysis.sources).trim_end();
        let list = text.find("shardlens: ignore[").and_then(|start| Some(start + text[start..].find(']')?));
        (!text.ends_with('\\')).then(|| match list {
            Some(end) => insert(line.start as usize + end, format!(", {}", finding.code)),
            None => insert(line.start as usize + text.len(), format!("  # shardlens: ignore[{}]", finding.code)),
        })
    };
    let candidates = match finding.span.map(|span| span.start as usize) {
        // No comment can stand within a string or a continued line, but one can at the end of the statement.
        Some(start) => {
            let mut ends =
                statements::split(&source.text).into_iter().map(|it| place_in(&source.text, it.text.trim_end()).end);
            vec![on_line(start), ends.find(|end| start < *end).and_then(on_line)]
        }
        None => {
            let comment = format!("{}# shardlens: ignore-file[{}]", source.newline(), finding.code);
            vec![Some(insert(source.text.trim_end().len(), comment))]
        }
    };
    let all = |report: &crate::Report| {
        let mut codes: Vec<_> = report.all_findings().map(|finding| finding.code).collect();
        codes.sort();
        codes
    };
    candidates.into_iter().flatten().find(|edit| {
        let inputs = input::apply(&unit.inputs, &unit.analysis.sources, std::slice::from_ref(edit));
        let after = inputs.and_then(|inputs| pipeline::analyse(&inputs, &unit.options));
        after.is_ok_and(|after| after.ignored.len() > unit.analysis.ignored.len() && all(&after) == all(&unit.analysis))
    })
}
