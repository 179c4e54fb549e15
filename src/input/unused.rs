//! Keeps account of what was read, so that all other text can be pointed out.

use std::ops::Range;

use super::lines::Piece;
use super::markdown;
use crate::basis::{Aspects, Gap};
use crate::source::{Source, Span};
use crate::words;

/// How many places one note names.
const MOST_PLACES: usize = 5;

/// Whole lines that gave nothing to the verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Unused {
    pub span: Span,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    /// Titles, sentences, printed output, and data of no kind that we know.
    Unrecognised,
    /// A config or listing that another model outranks.
    SpareModel,
    /// What else stands in a file that was given as the model.
    BesideModel,
}

/// Parts of a text, in any order.
#[derive(Default)]
pub(super) struct Ranges(Vec<Range<usize>>);

impl Ranges {
    pub fn add(&mut self, piece: Piece) {
        self.0.push(piece.start..piece.end());
    }

    /// A test of whether an offset lies in any of them.
    pub fn into_test(mut self) -> impl Fn(usize) -> bool {
        self.0.sort_unstable_by_key(|range| range.start);
        self.0.dedup_by(|next, last| {
            let is_joined = next.start <= last.end;
            last.end = if is_joined { last.end.max(next.end) } else { last.end };
            is_joined
        });
        move |offset| self.0.get(self.0.partition_point(|range| range.end <= offset)).is_some_and(|r| r.start <= offset)
    }
}

/// The runs of lines whose first or last word `is_used` denies. Comments and the marks of Markdown say nothing.
pub(super) fn find(text: &str, file: u32, reason: Reason, is_used: impl Fn(Piece, usize) -> bool) -> Vec<Unused> {
    let (mut runs, mut is_open) = (Vec::<Unused>::new(), false);
    for line in Piece::whole(text).lines().map(Piece::trim_start) {
        let Some(ends) = line.text.find(char::is_alphanumeric).zip(line.text.rfind(char::is_alphanumeric)) else {
            continue;
        };
        if line.text.starts_with('#') || markdown::is_fence(line) {
            continue;
        }
        let code = super::shell::without_comment(line.text).len();
        let is_unused = !is_used(line, line.start + ends.0) || (ends.1 < code && !is_used(line, line.start + ends.1));
        match runs.last_mut().filter(|_| is_open) {
            _ if !is_unused => {}
            Some(run) => run.span.end = line.end() as u32,
            None => runs.push(Unused { span: line.span(file), reason }),
        }
        is_open = is_unused;
    }
    runs
}

/// One note for each file and reason. It gives line numbers and quotes nothing, since any text may hold a secret.
pub(crate) fn gaps(unused: &[Unused], sources: &[Source]) -> Vec<Gap> {
    let mut unused = unused.to_vec();
    unused.sort_by_key(|run| (run.span.file, run.reason, run.span));
    let note = |runs: &[Unused]| {
        let source = runs[0].span.source(sources)?;
        let lines = |run: &Unused| {
            let end = run.span.start + run.span.text(sources).trim_end().len() as u32;
            if let Some(cell) = source.cell(run.span.start as usize) {
                return format!("{} in cell {}", source.locate(run.span.start).line, cell.number);
            }
            match [run.span.start, end].map(|offset| source.locate(offset).line) {
                [first, last] if first == last => first.to_string(),
                [first, last] => format!("{first} to {last}"),
            }
        };
        let mut places: Vec<_> = runs.iter().take(MOST_PLACES).map(lines).collect();
        let noun = if runs.len() == 1 && !places[0].contains(" to ") { "line" } else { "lines" };
        places.extend((runs.len() > MOST_PLACES).then(|| "others".to_owned()));
        let place = format!("{noun} {} of {}", words::list(places, "and"), words::code(&source.name));
        let what = match runs[0].reason {
            Reason::Unrecognised => format!("{place}, which could not be read as code, a config, a listing or a log"),
            Reason::SpareModel => format!("the model at {place}, since another model is given or loaded"),
            Reason::BesideModel => format!("{place}, since only the model is read from that file"),
        };
        Some(Gap::new(Aspects::NONE, what).at(runs[0].span.start()))
    };
    unused.chunk_by(|a, b| (a.span.file, a.reason) == (b.span.file, b.reason)).filter_map(note).collect()
}
