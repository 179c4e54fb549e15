//! Comments that silence findings: `# shardlens: ignore[CODE]` and `# shardlens: ignore-file[CODE]`.
//!
//! Python, YAML and the shell agree on what a comment is, so one reading serves them all.

use std::ops::Range;

use crate::source::statements::{self, Statement};
use crate::source::{Source, Span, place_in};

/// One code that one comment names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ignore {
    /// As it is written. It is empty if the comment names none.
    pub code: String,
    /// Where the code stands, or the whole comment if it names none.
    pub span: Span,
    /// The lines that it is about. `None` stands for the whole file, and for the findings that have no place.
    pub lines: Option<Span>,
    /// The text to delete, to be rid of it.
    pub removal: Span,
}

/// `logs` may quote a line of a script with its comment, which is then no comment of the user's.
pub(crate) fn find(sources: &[Source], logs: &[Span]) -> Vec<Ignore> {
    let mut ignores = Vec::new();
    for (file, source) in (0..).zip(sources).filter(|(_, source)| source.text.contains("shardlens")) {
        let whole = &*source.text;
        let cells = source.cells.iter().filter_map(|cell| whole.get(cell.text.clone()));
        for text in cells.chain(source.cells.is_empty().then_some(whole)) {
            let (statements, span) = (statements::split(text), |part: &str| Span::new(file, place_in(whole, part)));
            for comment in statements::comments(text) {
                let Some(written) = Written::read(comment) else { continue };
                if logs.iter().any(|log| log.contains(span(comment))) {
                    continue;
                }
                let lines = (!written.is_for_file).then(|| span(lines(text, &statements, comment)));
                let ignore = |(code, place, removal): (&str, &str, Range<usize>)| Ignore {
                    code: code.to_owned(),
                    span: span(place),
                    lines,
                    removal: span(&text[removal]),
                };
                ignores.extend(written.codes(text).into_iter().map(ignore));
            }
        }
    }
    ignores
}

/// Slices of one comment.
struct Written<'a> {
    /// From its `#` to the end of the line, or to the `#` of another tool's comment.
    whole: &'a str,
    is_for_file: bool,
    codes: Vec<&'a str>,
}

impl<'a> Written<'a> {
    fn read(comment: &'a str) -> Option<Self> {
        comment.match_indices('#').find_map(|(at, _)| {
            let rest = comment[at + 1..].trim_start().strip_prefix("shardlens")?.trim_start().strip_prefix(':')?;
            let rest = rest.trim_start().strip_prefix("ignore")?;
            let of_file = rest.strip_prefix("-file").or(rest.strip_prefix("_file"));
            let list = of_file.unwrap_or(rest).trim_start().strip_prefix('[').and_then(|list| list.split_once(']'));
            let codes = list.iter().flat_map(|(codes, _)| codes.split([',', ' ', '\t'])).filter(|it| !it.is_empty());
            let end = comment[at + 1..].find('#').map_or(comment.len(), |next| at + 1 + next);
            let codes = codes.filter(|code| place_in(comment, code).end <= end).collect();
            Some(Self { whole: comment[at..end].trim_end(), is_for_file: of_file.is_some(), codes })
        })
    }

    /// Each code with its place, and the range of `text` that goes with it.
    fn codes(&self, text: &str) -> Vec<(&'a str, &'a str, Range<usize>)> {
        let whole = place_in(text, self.whole);
        let (before, after) = (text[..whole.start].trim_end_matches([' ', '\t']), &text[whole.end..]);
        let next_line = after.split_inclusive('\n').next().filter(|rest| rest.trim().is_empty());
        let all = match next_line.filter(|_| before.is_empty() || before.ends_with('\n')) {
            Some(rest) => before.len()..whole.end + rest.len(),
            None => before.len()..whole.end,
        };
        let place = |index: usize| place_in(text, self.codes[index]);
        let removal = |index: usize| match index {
            _ if self.codes.len() == 1 => all.clone(),
            0 => place(0).start..place(1).start,
            _ => place(index - 1).end..place(index).end,
        };
        match self.codes.is_empty() {
            true => vec![("", self.whole, all)],
            false => self.codes.iter().enumerate().map(|(index, code)| (*code, *code, removal(index))).collect(),
        }
    }
}

/// A comment after code is about its line, and one that stands alone is about the next. Above a statement of several
/// lines or at its end it is about all of them, since the shell allows none in between.
fn lines<'a>(text: &'a str, statements: &[Statement<'a>], comment: &'a str) -> &'a str {
    let at = place_in(text, comment).start;
    let holder = |at: usize| {
        let index = statements.partition_point(|statement| place_in(text, statement.text).end <= at);
        statements.get(index).map_or(at..at, |statement| place_in(text, statement.text))
    };
    let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let is_code = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let Some(line) = text[start..].split_inclusive('\n').find(is_code) else { return comment };
    let (line, statement) = (place_in(text, line), holder(place_in(text, line).start));
    let is_whole = if line.start == start { line.end == statement.end } else { line.start == statement.start };
    &text[if is_whole { statement } else { line }]
}
