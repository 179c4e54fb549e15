//! Decides what a report may quote, in its excerpts and in its sentences.
//!
//! Only the pieces that it would show are tried, and most reports show none beyond their facts.

use super::facts::{Facts, in_backticks};
use super::trial::{self, Sifted};
use super::verdict::{is_setting, wording};
use super::{BLANK, Verdict, blank, copies, fill, names, numbered, pieces, place_in, statements, unnumbered};
use crate::basis::Origin;
use crate::finding::Edit;
use crate::help::Help;
use crate::maps::HashSet;
use crate::report::{excerpt, secrets};
use crate::source::Span;
use crate::{Input, Options, Report, input, pipeline};

/// The most analyses spent on one report. What is still untried then is hidden.
const MOST_TRIALS: u64 = 16;
/// What they may take in all, counting bytes of text, steps of evaluation and variables.
const MOST_WORK: u64 = 1 << 20;
/// How far beyond an excerpt the patterns look for what gives a secret away.
const REACH: usize = 4096;

/// Fills in what the report's excerpts hide, and takes the same out of its sentences. Fixes are attached first.
pub(crate) fn conceal(report: &mut Report, inputs: &[Input], options: &Options) {
    let shown = report.findings.len();
    report.findings.append(&mut report.ignored);
    conceal_all(report, inputs, options);
    report.ignored = report.findings.split_off(shown);
}

/// JSON lists the silenced findings too, so here they stand after the others.
fn conceal_all(report: &mut Report, inputs: &[Input], options: &Options) {
    let sources = report.sources.clone();
    // The values that options give count as further texts.
    let values = options.values.iter().map(|(_, value)| value.as_str());
    let texts: Vec<&str> = sources.iter().map(|source| &*source.text).chain(values).collect();
    let windows = Windows::new(report);
    let (facts, wanted) = (Facts::new(report), std::cell::LazyCell::new(|| Verdict::of(Ok(report))));
    let (suspects, mut hidden) = candidates(report, &texts, &windows, &facts);

    let variables = report.placement.as_ref().map_or(0, |placement| placement.placed.len());
    let work = report.steps + (texts.iter().map(|text| text.len()).sum::<usize>() + 8 * variables) as u64;
    let (mut trials, mut clean) = (0..MOST_TRIALS.min(MOST_WORK / work.max(1)), None);
    let Sifted { spare, untried } = trial::sift(suspects, &texts, &facts, |spans| {
        trials.next()?;
        let again = analyse_without(spans, report, inputs, options)?;
        let again = again.ok().filter(|again| wanted.survives_in(&Verdict::of(Ok(again))));
        Some(again.map(|again| clean = Some(again)).is_some())
    });
    drop(wanted);

    let explained = report.findings.iter().enumerate().filter(|(_, finding)| finding.explains_log);
    let explained: Vec<_> =
        explained.map(|(at, finding)| (at, finding.message.clone(), finding.help.clone())).collect();
    // Sentences about a text that has no secrets cannot quote one, however they were put together.
    if let Some(clean) = clean {
        adopt_wording(report, clean);
    }
    let unproved = [untried.as_slice(), &hidden].concat();
    reword(report, |sentence| {
        let mut found: Vec<_> =
            unproved.iter().flat_map(|span| copies::find(sentence, texts[span.file as usize], *span, 1)).collect();
        found.sort_by_key(|range| range.start);
        unnumbered(&blank(sentence, found))
    });
    for (at, message, help) in explained {
        (report.findings[at].message, report.findings[at].help) = (message, help);
    }
    reword(report, secrets::redact);
    for assumed in report.assumptions.iter_mut().filter(|assumed| is_setting(assumed)) {
        let is_untried = untried.iter().any(|span| assumed.value.contains(&texts[span.file as usize][span.range()]));
        assumed.value = if is_untried { BLANK.to_owned() } else { secrets::redact(&unnumbered(&assumed.value)) };
    }

    hidden.extend(spare.into_iter().chain(untried).filter(|span| span.source(&sources).is_some()));
    hidden.extend(windows.wide.iter().flat_map(|window| caught(texts[window.file as usize], *window)));
    hidden.sort();
    hidden.dedup();
    for fix in report.findings.iter_mut().flat_map(|finding| &mut finding.fixes) {
        fix.title = secrets::redact(&blank(&fix.title, copies::in_fix(&fix.title, &[], &hidden, &sources)));
    }
    report.hidden = hidden;
}

/// The text that excerpts may show.
struct Windows {
    /// What findings and fixes point at.
    marks: Vec<Span>,
    /// Their lines.
    near: Vec<Span>,
    /// With the lines between them.
    wide: Vec<Span>,
}

impl Windows {
    fn new(report: &Report) -> Self {
        let mut windows = Self { marks: Vec::new(), near: Vec::new(), wide: Vec::new() };
        for finding in &report.findings {
            let places = finding.span.into_iter().chain(finding.related.iter().map(|(span, _)| *span)).collect();
            let edits = finding.fixes.iter().map(|fix| fix.edits.iter().map(|edit| edit.span).collect());
            for spans in edits.chain([places]).collect::<Vec<Vec<Span>>>() {
                // JSON has every edit of a fix, not only those that fit in a preview.
                for spans in spans.chunks(excerpt::MOST_SPANS) {
                    let cover = |gap| excerpt::windows(&report.sources, spans, gap).into_iter().map(|(lines, _)| lines);
                    windows.near.extend(cover(0));
                    windows.wide.extend(cover(excerpt::WIDEST_GAP));
                }
                windows.marks.extend(spans);
            }
        }
        [&mut windows.near, &mut windows.wide].into_iter().for_each(merge);
        windows.marks.sort();
        windows
    }

    /// Whether the piece is the key of an entry that a finding or fix points at.
    fn points_at_key(&self, piece: Span, text: &str) -> bool {
        let value = text[piece.end as usize..].strip_prefix(['"', '\'']).and_then(|rest| rest.strip_prefix(':'));
        let starts_mark = |at: usize| self.marks.binary_search_by_key(&(piece.file, at as u32), |m| (m.file, m.start));
        value.is_some_and(|value| {
            let starts = [(piece.start as usize).saturating_sub(1), text.len() - value.trim_start().len()];
            starts.into_iter().any(|at| starts_mark(at).is_ok())
        })
    }
}

fn merge(spans: &mut Vec<Span>) {
    spans.sort();
    spans.dedup_by(|next, last| {
        let overlaps = next.file == last.file && next.start <= last.end;
        last.end = if overlaps { last.end.max(next.end) } else { last.end };
        overlaps
    });
}

/// Whether any of the `merged` spans shares a byte with `span`.
fn touches(merged: &[Span], span: Span) -> bool {
    let next = merged.get(merged.partition_point(|other| (other.file, other.end) <= (span.file, span.start)));
    next.is_some_and(|other| other.file == span.file && other.start < span.end)
}

/// The pieces to try, and those between excerpts, which are seldom shown and are hidden without a trial.
fn candidates(report: &Report, texts: &[&str], windows: &Windows, facts: &Facts) -> (Vec<Span>, Vec<Span>) {
    let (sentences, fixes) = (wording(report).collect::<Vec<_>>(), report.findings.iter().flat_map(|f| &f.fixes));
    let settings = || report.assumptions.iter().filter(|assumed| is_setting(assumed));
    let quotations = (sentences.iter().chain(fixes.clone().map(|fix| &fix.title)).flat_map(|text| in_backticks(text)))
        .chain(report.findings.iter().filter_map(|finding| finding.raises.as_deref()))
        .chain(fixes.clone().flat_map(|fix| &fix.edits).map(|edit| edit.text.as_str()))
        .chain(settings().map(|assumed| assumed.value.as_str()));
    let said: HashSet<&str> = quotations.flat_map(names).collect();
    let is_said = |piece: &str| names(piece).next().is_some_and(|first| said.contains(first));
    let mut origins = windows.wide.clone();
    origins
        .extend(settings().filter_map(|assumed| if let Origin::Text(at) = assumed.origin { Some(at) } else { None }));
    merge(&mut origins);
    let replaced: HashSet<Span> = fixes.flat_map(|fix| &fix.edits).map(|edit| edit.span).collect();
    let is_replaced = |piece: Span| {
        replaced.contains(&piece)
            || replaced.contains(&Span { start: piece.start.saturating_sub(1), end: piece.end + 1, ..piece })
    };

    let (mut suspects, mut between) = (Vec::new(), Vec::new());
    for (file, text) in (0..).zip(texts).filter(|_| !said.is_empty() || !origins.is_empty()) {
        let span = |part: &str| Span::new(file, place_in(text, part));
        let Some(source) = report.sources.get(file as usize) else {
            suspects.extend(Some(span(text)).filter(|_| is_said(text)));
            continue;
        };
        let cells = source.cells.iter().filter_map(|cell| text.get(cell.text.clone()));
        for statement in cells.chain(source.cells.is_empty().then_some(*text)).flat_map(statements::split) {
            let quotes_said = || statement.text.split(['"', '\'']).skip(1).any(is_said);
            if !touches(&origins, span(statement.text)) && !quotes_said() {
                continue;
            }
            for piece in pieces::of(&statement) {
                let at = span(piece);
                let is_near = touches(&windows.near, at);
                if is_near && (is_replaced(at) || windows.points_at_key(at, text)) {
                    continue;
                } else if is_near || is_said(piece) {
                    suspects.push(at);
                } else if touches(&windows.wide, at) && !facts.state(piece) {
                    between.push(at);
                }
            }
        }
    }
    // What a notebook printed cannot be written back, and so cannot be tried.
    let printed = suspects.extract_if(.., |span| span.is_saved_output(&report.sources));
    between.extend(printed.filter(|span| !facts.state(span.text(&report.sources))));
    (suspects, between)
}

/// `None` if the files cannot be edited.
fn analyse_without(
    spans: &[Span],
    report: &Report,
    inputs: &[Input],
    options: &Options,
) -> Option<crate::error::Result<Report>> {
    let mut options = options.clone();
    for (file, (_, value)) in (report.sources.len() as u32..).zip(&mut options.values) {
        *value = fill(value, numbered(spans, file));
    }
    let edits_of = |file| numbered(spans, file).map(move |(range, text)| Edit { span: Span::new(file, range), text });
    let edits: Vec<_> = (0..report.sources.len() as u32).flat_map(edits_of).collect();
    let again = pipeline::analyse(&input::apply(inputs, &report.sources, &edits).ok()?, &options);
    Some(again.map(|mut again| {
        again.findings.append(&mut again.ignored);
        again
    }))
}

/// Takes the sentences of a report with the same verdict.
fn adopt_wording(report: &mut Report, clean: Report) {
    for (finding, clean) in report.findings.iter_mut().zip(clean.findings) {
        (finding.message, finding.raises, finding.help) = (clean.message, clean.raises, clean.help);
        finding.related.iter_mut().zip(clean.related).for_each(|((_, label), (_, clean))| *label = clean);
    }
    report.unchecked.iter_mut().zip(clean.unchecked).for_each(|(item, clean)| item.what = clean.what);
    for assumed in report.assumptions.iter_mut().filter(|assumed| is_setting(assumed)) {
        let clean = clean.assumptions.iter().find(|clean| clean.name == assumed.name);
        assumed.value = clean.map_or(BLANK, |clean| &clean.value).to_owned();
    }
}

fn reword(report: &mut Report, change: impl Fn(&str) -> String) {
    let findings = report.findings.iter_mut().flat_map(|finding| {
        let labels = finding.related.iter_mut().map(|(_, label)| label);
        let help =
            finding.help.iter_mut().filter_map(|help| if let Help::Say(text) = help { Some(text) } else { None });
        [&mut finding.message].into_iter().chain(&mut finding.raises).chain(labels).chain(help)
    });
    findings.chain(report.unchecked.iter_mut().map(|item| &mut item.what)).for_each(|text| *text = change(text));
}

/// What the patterns catch in a window, judged by more of its lines than a long one shows.
fn caught(text: &str, window: Span) -> impl Iterator<Item = Span> {
    let before = &text[text.ceil_char_boundary((window.start as usize).saturating_sub(REACH))..window.start as usize];
    let after = &text[window.end as usize..text.floor_char_boundary(window.end as usize + REACH)];
    let start = window.start as usize - before.rsplit('\n').next().unwrap_or_default().len();
    let end = window.end as usize + after.find('\n').unwrap_or(after.len());
    let found = secrets::find(&text[start..end]).into_iter();
    found.map(move |range| Span::new(window.file, start + range.start..start + range.end))
}
