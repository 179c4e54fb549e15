//! Finds where Python statements start and end in a text that is only partly Python.

use std::cell::OnceCell;
use std::ops::Range;

use super::lines::Piece;
use super::tidy::{self, Logical};
use crate::words::is_in_name;
use crate::{limits, python};

/// Whether a line, without its indentation, starts as a statement does.
pub(super) fn starts_statement(line: &str) -> bool {
    let is_name = |text: &str| !text.is_empty() && text.chars().all(is_in_name);
    let is_annotated = line.split_once(": ").is_some_and(|(name, rest)| is_name(name) && rest.contains(" = "));
    let unprefixed = line.trim_start_matches(['r', 'f', 'b', 'u', 'R', 'F']);
    tidy::is_code(line)
        || is_annotated
        || ["\"\"\"", "'''"].iter().any(|quote| unprefixed.starts_with(quote))
        || ["try:", "else:", "except", "finally:"].iter().any(|keyword| line.starts_with(keyword))
}

pub(super) fn is_valid(statement: &Logical) -> bool {
    statement.closed && python::is_valid(&statement.alone()).is_ok_and(|verdict| verdict.is_ok())
}

/// Reads statements, until too much has been read in vain: an unclosed bracket is followed to the end of the text.
pub(super) struct Statements {
    patience: usize,
}

impl Statements {
    pub fn new(piece: Piece) -> Self {
        Self { patience: piece.text.len().saturating_mul(4).saturating_add(1 << 20) }
    }

    /// The statement that starts `lines`. It takes several of them only if it is valid.
    pub fn read(&mut self, lines: &[Piece]) -> Logical {
        let first = &lines[..lines.len().min(1)];
        let statement = Logical::read(if self.patience > 0 { lines } else { first });
        if statement.lines <= 1 || is_valid(&statement) {
            return statement;
        }
        self.patience = self.patience.saturating_sub(statement.code.len());
        Logical::read(first)
    }
}

/// The lines that only continue a statement, as those of a docstring do. They are found when first asked for.
pub(super) struct Continued<'a> {
    piece: Piece<'a>,
    ranges: OnceCell<Vec<Range<usize>>>,
}

impl<'a> Continued<'a> {
    pub fn new(piece: Piece<'a>) -> Self {
        Self { piece, ranges: OnceCell::new() }
    }

    pub fn holds(&self, line: Piece) -> bool {
        let ranges = self.ranges.get_or_init(|| self.find());
        ranges.get(ranges.partition_point(|range| range.end <= line.start)).is_some_and(|r| r.contains(&line.start))
    }

    fn find(&self) -> Vec<Range<usize>> {
        let is_small = self.piece.text.len() as u64 <= limits::CODE_SIZE.most;
        let lines: Vec<_> = self.piece.lines().take_while(|_| is_small).collect();
        let (mut statements, mut ranges, mut rest) = (Statements::new(self.piece), Vec::new(), &lines[..]);
        while let [first, ..] = rest {
            let count = if starts_statement(first.trim_start().text) { statements.read(rest).lines } else { 1 };
            ranges.extend((count > 1).then(|| rest[1].start..rest[count - 1].end()));
            rest = &rest[count..];
        }
        ranges
    }
}
