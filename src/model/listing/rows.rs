//! Lines of paths and shapes with any separators, and printed dicts and lists of them.

use super::extent::{Extent, range_of};
use super::shape::{self, Shape};
use super::table::Columns;
use super::tokens::{self, Kind, Token};
use super::{LONGEST_PATH, Listing, Row, names};
use crate::error::Result;
use crate::limits;

/// How many more lines of other text than rows a listing may have.
const SPARE_LINES: usize = 12;

/// Whether most of the text is rows, and a third of those name what only a model has.
pub(super) fn recognise(text: &str) -> bool {
    let mut reader = Reader::default();
    for line in logical_lines(text) {
        reader.line(line);
        let rows = reader.listing.rows.len();
        if reader.other_lines > rows + SPARE_LINES || rows as u64 > limits::VARIABLES.most {
            break;
        }
    }
    let Listing { rows, broken, .. } = &reader.listing;
    rows.iter().any(|row| !row.shape.is_empty())
        && 3 * reader.convincing >= rows.len()
        && broken.len() <= rows.len()
        && reader.other_lines <= rows.len() + SPARE_LINES
}

pub(super) fn read(text: &str) -> Result<Listing<'_>> {
    let mut reader = Reader::default();
    for line in logical_lines(text) {
        reader.line(line);
        limits::VARIABLES.check(reader.listing.rows.len() as u64, "the listing")?;
    }
    Ok(reader.listing)
}

/// From the first header or row to the last. A line that names a variable in passing, above or below, is no row.
pub(super) fn extent(text: &str) -> Option<Extent> {
    let (mut reader, mut range) = (Reader::default(), None::<std::ops::Range<usize>>);
    for line in logical_lines(text) {
        let Listing { rows, broken, passed_over, .. } = &reader.listing;
        let (rows, broken, passed_over) = (rows.len(), broken.len(), passed_over.len());
        reader.line(line);
        let starts_with_path =
            line.split([' ', '\t', ':', ',', ';']).find(|word| !word.is_empty()).is_some_and(names::is_parameter);
        let is_part = reader.listing.rows.len() > rows
            || (reader.listing.broken.len() > broken && starts_with_path)
            || (reader.listing.passed_over.len() > passed_over && rows > 0)
            || Columns::of_header(line).is_some();
        if is_part {
            let own = range_of(line, text);
            range = Some(range.map_or(own.start, |range| range.start)..own.end);
        }
        if rows as u64 > limits::VARIABLES.most {
            break;
        }
    }
    let range = range.filter(|_| !reader.listing.rows.is_empty())?;
    reader.listing.broken.retain(|line| range.contains(&range_of(line, text).start));
    Some(Extent::of_rows(range, &reader.listing))
}

fn starts_literal(line: &str) -> bool {
    let line = line.trim_start_matches([' ', '\t']);
    let is_list = line.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['(', '[', '{']));
    is_list || ["{", "OrderedDict(", "FrozenDict(", "State("].iter().any(|opening| line.starts_with(opening))
}

/// The lines of the text, but a dict or list as one, however many it takes.
fn logical_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let is_literal = starts_literal(rest);
        let mut depth = 0usize;
        let ends = |c: char| {
            match c {
                '(' | '[' | '{' if is_literal => depth += 1,
                ')' | ']' | '}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && (c == '\n' || c == '\r')
        };
        let (line, after) = rest.split_once(ends).or((!rest.is_empty()).then_some((rest, "")))?;
        rest = after.trim_start_matches(['\n', '\r']);
        Some(line)
    })
}

#[derive(Default)]
struct Reader<'a> {
    listing: Listing<'a>,
    columns: Option<Columns>,
    /// Rows whose path and shape could hardly be anything else.
    convincing: usize,
    other_lines: usize,
    /// Lines without a row since the last row: a footer, unless another row follows.
    pending: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: &'a str) {
        let text = line.trim();
        let is_elision = text.contains("...") || text.contains('…');
        let is_aside = text.starts_with('#') || text.starts_with("```") || text.contains("print(");
        if is_aside || !(is_elision || text.contains(char::is_alphanumeric)) {
            return;
        }
        if let Some(columns) = Columns::of_header(line) {
            self.columns = Some(columns);
        } else if let Some(row) = self.columns.as_ref().and_then(|columns| columns.row(line)) {
            self.add(row, true);
        } else if line.len() as u64 > limits::CODE_SIZE.most {
            self.listing.broken.push(line);
        } else {
            let tokens = tokens::split(line);
            let before = self.listing.rows.len() + self.listing.broken.len();
            if starts_literal(line) {
                self.literal(line, &tokens)
            } else {
                self.plain(line, &tokens)
            }
            if self.listing.rows.len() + self.listing.broken.len() == before {
                self.other_lines += 1;
                if is_elision { &mut self.listing.passed_over } else { &mut self.pending }.push(line);
            }
        }
    }

    fn add(&mut self, row: Row, is_convincing: bool) {
        let between = std::mem::take(&mut self.pending);
        if !self.listing.rows.is_empty() {
            let (broken, other): (Vec<_>, Vec<_>) =
                between.into_iter().partition(|line| line.split_whitespace().next().is_some_and(names::is_path));
            self.listing.broken.extend(broken);
            self.listing.passed_over.extend(other);
        }
        self.convincing += usize::from(is_convincing);
        self.listing.rows.push(row);
    }

    /// Adds the row of `path`, whose shape starts `tokens`.
    fn add_shaped(&mut self, path: String, shape: Shape, tokens: &[Token]) {
        let is_convincing = !path.contains(' ')
            && (names::is_parameter(&path) || (shape.is_evident && names::is_path(&path) && !self.listing.is_tree));
        let mut row = Row { path, shape: shape.sizes, ..Row::default() };
        tokens.iter().take(shape.length).for_each(|token| shape::note(&mut row, &token.text));
        self.add(row, is_convincing);
    }

    fn note(&mut self, token: &Token) {
        self.listing.rows.last_mut().into_iter().for_each(|row| shape::note(row, &token.text));
    }

    /// A line of one row, or of several if their line breaks were lost.
    fn plain(&mut self, line: &'a str, tokens: &[Token]) {
        let (mut at, mut has_row) = (0, false);
        while let Some((token, after)) = tokens[at..].split_first() {
            let before = &tokens[..at];
            at += 1;
            if !token.is_name() || shape::is_label(&token.text) {
                has_row.then(|| self.note(token));
                continue;
            }
            let is_path = names::is_path(&token.text);
            // TensorFlow ends a name in `:0`.
            let suffix = match after {
                [colon, zero, ..] if colon.is(":") && colon.glued && zero.is("0") && zero.glued => 2,
                _ => 0,
            };
            let after = &after[suffix..];
            let is_parameter = names::is_parameter(&token.text);
            let is_call = !is_parameter && after.first().is_some_and(|next| next.kind == Kind::Open && next.glued);
            let is_first = !has_row && before.len() < 6 && before.iter().all(|token| !token.is_name());
            // A title or a sharding spec may also hold a word and a number.
            let shape = shape::after_path(after).or_else(|| scalar(after)).filter(|shape| match shape.is_evident {
                _ if is_call => false,
                true => is_path || is_first,
                false => is_path && !has_row && (is_parameter || is_first),
            });
            match shape {
                Some(shape) => {
                    let is_whole = has_row || is_only_labels(before);
                    let path = if is_whole { token.text.trim_end_matches(":0") } else { line[..token.end].trim() };
                    self.listing.is_tree |= token.kind == Kind::Keys;
                    at += suffix + shape.length;
                    self.add_shaped(path.to_owned(), shape, after);
                    has_row = true;
                }
                None if is_path && is_parameter => {
                    return self.listing.broken.push(line);
                }
                None => {}
            }
        }
    }

    /// A dict, a nested dict, or a list of pairs or of records.
    fn literal(&mut self, line: &'a str, tokens: &[Token]) {
        // For each open bracket, how long the prefix of keys was outside it.
        let (mut open, mut prefix) = (Vec::new(), String::new());
        // The depth of the last row's path. What lies deeper, without a key of its own, describes that row.
        let mut row_depth = None;
        let mut at = 0;
        while let Some((token, after)) = tokens[at..].split_first() {
            at += 1;
            let is_key = after.first().is_some_and(|next| next.is(":"));
            let is_detail = row_depth.is_some_and(|depth| open.len() > depth);
            match token.kind {
                Kind::Open => open.push(prefix.len()),
                Kind::Close => prefix.truncate(open.pop().unwrap_or(0)),
                Kind::Separator if token.text.contains("...") => self.listing.passed_over.push(piece(line, token)),
                Kind::Separator => {}
                _ if is_key && !is_detail && prefix.len() < LONGEST_PATH && subtree(after).is_some() => {
                    let brackets = subtree(after).unwrap_or_default();
                    open.extend(brackets.iter().filter(|token| token.kind == Kind::Open).map(|_| prefix.len()));
                    prefix.extend([&token.text, "/"]);
                    self.listing.is_tree = true;
                    (at, row_depth) = (at + brackets.len(), None);
                }
                _ if is_detail || shape::is_label(&token.text) || (token.kind == Kind::Number && !is_key) => {
                    self.note(token)
                }
                _ => match shape::after_path(after)
                    .filter(|shape| shape.is_evident && (is_key || token.kind != Kind::Word))
                {
                    Some(shape) => {
                        self.listing.is_tree |= token.kind == Kind::Keys;
                        row_depth = Some(open.len());
                        let unclosed = after[..shape.length].iter().fold(0usize, |depth, token| match token.kind {
                            Kind::Open => depth + 1,
                            Kind::Close => depth.saturating_sub(1),
                            _ => depth,
                        });
                        open.extend(std::iter::repeat_n(prefix.len(), unclosed));
                        at += shape.length;
                        self.add_shaped([&prefix, &*token.text].concat(), shape, after);
                    }
                    None if is_key || names::is_parameter(&token.text) => self.listing.broken.push(piece(line, token)),
                    None => {}
                },
            }
        }
        if !open.is_empty() {
            self.listing.passed_over.extend(line.lines().next_back());
        }
    }
}

/// A token with what follows it in its line, for a message.
fn piece<'a>(line: &'a str, token: &Token) -> &'a str {
    let rest = &line[token.start..];
    let end = rest.char_indices().take(120).find(|(index, c)| *c == '\n' || *index >= 100);
    end.map_or(rest, |(end, _)| &rest[..end])
}

/// The colon and the brackets with which a key's value opens a nested dict, unless that is one variable's record.
fn subtree<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    let length = match tokens {
        [_, brace, ..] if brace.is("{") => 2,
        [_, name, open, brace, ..] if name.kind == Kind::Word && open.is("(") && brace.is("{") => 4,
        _ => return None,
    };
    let is_record = tokens.get(length).is_some_and(|key| key.text == "shape" || key.text == "dtype");
    (!is_record).then(|| &tokens[..length])
}

/// An empty cell before a dtype.
fn scalar(tokens: &[Token]) -> Option<Shape> {
    let [first, second, dtype, ..] = tokens else { return None };
    let is_empty_cell =
        first.kind == Kind::Separator && first.text == second.text && shape::dtype(&dtype.text).is_some();
    is_empty_cell.then(|| Shape { sizes: Vec::new(), is_evident: true, length: 2 })
}

/// Whether what stands before a path is no part of it: an index, a bullet, `Name:` or `[rank0]:`.
fn is_only_labels(tokens: &[Token]) -> bool {
    let is_index = |text: &str| !text.contains(char::is_alphabetic);
    let ends_in_separator = tokens.last().is_some_and(|token| token.kind == Kind::Separator);
    ends_in_separator
        || tokens.iter().all(|token| !token.is_name() || shape::is_label(&token.text) || is_index(&token.text))
}
