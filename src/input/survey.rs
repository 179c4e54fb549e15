//! Divides a text that may hold several things into mappings, Python statements, and the lines between them.
//!
//! Only what stands outside every statement and block counts, so a config in a string or a dataclass stays code.

use super::lines::{Piece, is_blank};
use super::statements::{self, Statements};
use super::tidy::Logical;
use super::{data, tracebacks, yaml};
use crate::limits;
use crate::model::listing;

/// How many lines may stand above a mapping that still counts as opening the text.
const MOST_TITLES: usize = 6;

/// JSON, a printed dict or YAML that starts on a line of its own.
pub(super) struct Mapping<'a> {
    pub piece: Piece<'a>,
    /// What stands before the brace on its line, such as `LlamaConfig `.
    pub title: Piece<'a>,
    pub is_yaml: bool,
    /// Whether only titles and other mappings stand above it.
    pub is_opening: bool,
}

#[derive(Default)]
pub(super) struct Survey<'a> {
    pub mappings: Vec<Mapping<'a>>,
    /// The runs of lines that are neither code nor a mapping, in which a listing may lie.
    pub gaps: Vec<Piece<'a>>,
    /// Whether any line is a valid statement.
    pub has_statement: bool,
    /// Whether a statement may hold rules, as one that only prints a listing does not.
    pub has_code: bool,
}

/// What starts on a line.
enum Unit<'a> {
    Mapping(Mapping<'a>),
    /// So many lines that no listing can run across.
    Code(usize),
    /// So many lines that may be part of a listing, or of the loop that printed it.
    Text(usize),
}

struct Scan<'a> {
    piece: Piece<'a>,
    survey: Survey<'a>,
    statements: Statements,
    /// The indentation of the header of the block that we are in.
    block: Option<usize>,
    titles: usize,
    /// Up to here, no line starts YAML.
    no_yaml_before: usize,
    /// Bytes that may still be searched in vain for a closing brace.
    patience: usize,
}

impl<'a> Survey<'a> {
    /// Empty for a text too long to be code, which is one log or one listing.
    pub fn of(piece: Piece<'a>) -> Self {
        if piece.text.len() as u64 > limits::CODE_SIZE.most {
            return Self::default();
        }
        let (survey, statements, patience) = (Self::default(), Statements::new(piece), 4 * piece.text.len());
        let mut scan = Scan { piece, survey, statements, block: None, titles: 0, no_yaml_before: 0, patience };
        let lines: Vec<_> = piece.lines().collect();
        let (mut rest, mut gap_start) = (&lines[..], piece.start);
        while let [line, ..] = rest {
            let (count, ends_gap) = match scan.unit(rest) {
                Unit::Text(count) => (count, false),
                Unit::Code(count) => (count, true),
                Unit::Mapping(mapping) => {
                    let count = rest.partition_point(|line| line.start < mapping.piece.end());
                    scan.survey.mappings.push(mapping);
                    (count, true)
                }
            };
            rest = &rest[count.max(1)..];
            if ends_gap {
                scan.gap(gap_start, line.start);
                gap_start = rest.first().map_or(piece.end(), |next| next.start);
            }
        }
        scan.gap(gap_start, piece.end());
        scan.survey
    }
}

impl<'a> Scan<'a> {
    fn gap(&mut self, start: usize, end: usize) {
        let gap = self.piece.between(start, end);
        self.survey.gaps.extend((!gap.text.trim().is_empty()).then_some(gap));
    }

    fn unit(&mut self, lines: &[Piece<'a>]) -> Unit<'a> {
        let (line, first) = (lines[0], lines[0].trim_start());
        if first.text.is_empty() || first.text.starts_with('#') {
            return Unit::Text(1);
        }
        let indentation = line.text[..first.start - line.start].chars().count();
        self.block = self.block.filter(|header| indentation > *header);
        if self.block.is_none()
            && let Some(mapping) = self.mapping(line)
        {
            let is_listing = !data::looks_like_config(mapping.piece.text) && listing::recognise(mapping.piece.text);
            let count = lines.partition_point(|line| line.start < mapping.piece.end());
            return if is_listing { Unit::Text(count) } else { Unit::Mapping(mapping) };
        }
        self.titles += 1;
        let is_bracketed = first.text.strip_prefix(['[', '(']).is_some_and(|inner| {
            inner.trim().is_empty() || inner.trim_start().starts_with(['(', '[', '{', '"', '\'', '#'])
        });
        if self.block.is_none() && !is_bracketed && !statements::starts_statement(first.text) {
            return if tracebacks::opens_error(first.text) { Unit::Code(1) } else { Unit::Text(1) };
        }
        let statement = self.statements.read(lines);
        if statement.is_header() {
            self.block.get_or_insert(indentation);
        }
        self.statement(&statement, is_bracketed)
    }

    /// Some rows of a listing look like Python, and some are.
    fn statement(&mut self, statement: &Logical, is_bracketed: bool) -> Unit<'a> {
        let (code, is_valid) = (statement.code.as_str(), || statements::is_valid(statement));
        let has_string = code.contains(['"', '\'']);
        let is_row = self.block.is_none()
            && match listing::extent(code) {
                Some(rows) => is_bracketed || (rows.has_parameter && !has_string) || !is_valid(),
                None => is_bracketed && !(has_string && is_valid()),
            };
        if is_row {
            return Unit::Text(statement.lines);
        }
        self.survey.has_statement = self.survey.has_statement || is_valid();
        if code.starts_with("print(") || code.starts_with("for ") {
            return Unit::Text(statement.lines);
        }
        let may_hold_rules = has_string && (is_bracketed || code.contains('='));
        self.survey.has_code = self.survey.has_code || (may_hold_rules && is_valid());
        Unit::Code(statement.lines)
    }

    fn mapping(&mut self, line: Piece<'a>) -> Option<Mapping<'a>> {
        let (text, is_opening) = (line.trim_start().text, self.titles <= MOST_TITLES && !self.survey.has_code);
        let is_printed = text.split_once("Config {").is_some_and(|(before, _)| !before.contains(['"', '\'', '=', '#']));
        if let Some(at) = line.text.find('{').filter(|_| text.starts_with('{') || is_printed) {
            let piece = self.braced(self.piece.between(line.start + at, self.piece.end()));
            return Some(Mapping { piece, title: line.between(line.start, piece.start), is_yaml: false, is_opening });
        }
        if line.start < self.no_yaml_before {
            return None;
        }
        let piece = yaml::extent(self.piece.between(line.start, self.piece.end()))?;
        self.no_yaml_before = piece.end();
        let is_telling = data::looks_like_config(piece.text) || data::has_path(piece.text);
        let is_all = self.titles == 0 && self.piece.between(piece.end(), self.piece.end()).text.trim().is_empty();
        let title = line.between(line.start, line.start);
        (is_telling || is_all).then_some(Mapping { piece, title, is_yaml: true, is_opening })
    }

    /// As far as the brace that closes the first. If the braces are wrong, as far as the lines look like entries.
    fn braced(&mut self, piece: Piece<'a>) -> Piece<'a> {
        let (mut depth, mut quote, mut is_escaped) = (0usize, None, false);
        let closes = |c: char| {
            match (c, quote) {
                _ if is_escaped => {}
                ('\n' | '\r', _) => quote = None,
                ('"' | '\'', None) => quote = Some(c),
                (_, Some(open)) if c == open => quote = None,
                ('{', None) => depth += 1,
                ('}', None) => depth = depth.saturating_sub(1),
                _ => {}
            }
            is_escaped = c == '\\' && !is_escaped;
            depth == 0
        };
        let closed = if self.patience > 0 { piece.text.find(closes).map(|end| end + 1) } else { None };
        let length = match closed {
            Some(length) if !piece.text[length..].trim_start().starts_with([',', '}']) => length,
            _ => {
                self.patience = self.patience.saturating_sub(closed.unwrap_or(piece.text.len()));
                let goes_on =
                    |line: &Piece| line.text.chars().next().is_none_or(|c| is_blank(c) || "\"'“‘}],/#".contains(c));
                let next = piece.lines().skip(1).find(|line| !goes_on(line));
                let end = next.map_or(piece.text.len(), |line| line.start - piece.start);
                piece.text[..end].trim_end().len().max(closed.unwrap_or(0))
            }
        };
        piece.between(piece.start, piece.start + length)
    }
}
