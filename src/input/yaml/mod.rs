//! YAML as values with spans. It means what it means to PyYAML, which accelerate uses: `no` is false, and a tab a fault.

mod extent;

use std::ops::Range;

pub(super) use extent::extent;
use saphyr_parser::{Event, Parser, ScalarStyle};

use super::data::Data;
use super::lines::Piece;
use crate::basis::Found;
use crate::error::{Error, Result};
use crate::limits;
use crate::maps::HashMap;
use crate::python::{Kind, Value};
use crate::source::Span;

/// The tags that `yaml.safe_load` knows.
const TAGS: [&str; 12] =
    ["str", "int", "float", "bool", "null", "map", "seq", "set", "omap", "pairs", "binary", "timestamp"];

/// The value of the text, or why PyYAML would refuse it. Only a limit is an `Err`.
pub(super) fn read(piece: Piece, file: u32) -> Result<Option<Data>> {
    let mut builder = Builder::default();
    let mut parsed = builder.document(piece, piece.text, file)?;
    // PyYAML lets the lines within brackets have any indentation.
    if parsed.as_ref().is_err_and(|fault| fault.value.contains("indentation")) {
        builder = Builder::default();
        parsed = builder.document(piece, &with_brackets_joined(piece.text), file)?;
    }
    // `accelerate env` prints the config as a list, indented with tabs.
    let is_printed = piece.trim_start().text.starts_with("- ");
    let end = parsed.as_ref().err().map_or(piece.end(), |fault| fault.span.start as usize);
    let mut lines = piece.lines().take_while(|line| line.start <= end);
    let slip = lines.find_map(|line| {
        let code = line.text.split('#').next().unwrap_or_default();
        let is_quoted = |at: &usize| {
            let next = builder.quoted.partition_point(|range| range.end <= *at);
            builder.quoted.get(next).is_some_and(|range| range.contains(at))
        };
        let tab = code.match_indices('\t').map(|(at, _)| line.start + at).find(|at| !is_printed && !is_quoted(at));
        let found = |at: usize, value: String| Found { value, span: Span::new(file, at..at + 1) };
        let colon = extent::glued_key(code.trim_start_matches(' ')).filter(|_| parsed.is_err());
        tab.map(|at| found(at, "it has a tab, where YAML allows only spaces".to_owned())).or_else(|| {
            Some(found(line.start, format!("a space must follow the colon after {}", crate::words::code(colon?))))
        })
    });
    Ok(Some(match slip.map_or(parsed, Err) {
        Ok(value) => Data::Literal(merged(value)),
        Err(fault) => Data::Malformed(fault),
    }))
}

/// The text with a blank for each character of the comments and line ends within brackets.
fn with_brackets_joined(text: &str) -> String {
    let (mut joined, mut depth) = (String::with_capacity(text.len()), 0);
    for line in text.split_inclusive('\n') {
        let code = super::shell::without_comment(line);
        let value = code.split_once(": ").map_or("", |(_, value)| value.trim_start());
        if depth > 0 || value.starts_with(['[', '{']) {
            let bare: String = code.split(['"', '\'']).step_by(2).collect();
            depth = (depth + bare.matches(['[', '{']).count()).saturating_sub(bare.matches([']', '}']).count());
        }
        joined.push_str(code);
        joined.extend(line[code.len()..].chars().map(|c| if depth > 0 { ' ' } else { c }));
    }
    joined
}

/// A list of mappings as one mapping, since `accelerate env` puts a dash before each entry.
fn merged(value: Value) -> Value {
    let entries = value.items().and_then(|items| items.iter().map(Value::entries).collect::<Option<Vec<_>>>());
    entries.map(|entries| Value::dict(entries.concat(), value.span)).unwrap_or(value)
}

/// Turns the parser's character positions, which come nearly in order, into byte offsets.
struct Offsets<'a> {
    text: &'a str,
    character: usize,
    byte: usize,
}

impl Offsets<'_> {
    fn byte_of(&mut self, character: usize) -> usize {
        while let Some(c) = self.text[self.byte..].chars().next().filter(|_| self.character < character) {
            (self.character, self.byte) = (self.character + 1, self.byte + c.len_utf8());
        }
        while let Some(c) = self.text[..self.byte].chars().next_back().filter(|_| self.character > character) {
            (self.character, self.byte) = (self.character - 1, self.byte - c.len_utf8());
        }
        self.byte
    }
}

/// A value, measured as if its aliases were written out.
#[derive(Clone)]
struct Node {
    value: Value,
    size: u64,
    depth: u64,
}

/// A sequence or mapping that has not ended yet.
struct Open {
    start: Span,
    anchor: usize,
    is_mapping: bool,
    /// For a mapping, keys and values in turn.
    items: Vec<Value>,
    /// How many values had been read when it began.
    values_before: u64,
    depth: u64,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    values: u64,
    /// The scalars in quotes or blocks, which may hold tabs.
    quoted: Vec<Range<usize>>,
}

impl Builder {
    /// `text` is parsed in the place of the piece, and has as many characters.
    fn document(&mut self, piece: Piece, text: &str, file: u32) -> Result<Result<Value, Found<String>>> {
        let mut offsets = Offsets { text: piece.text, character: 0, byte: 0 };
        let mut span = |start, end| {
            let start = offsets.byte_of(start);
            Span::new(file, piece.start + start..piece.start + offsets.byte_of(end).max(start))
        };
        // A web page shows its spaces as no-break ones.
        let characters = text.chars().map(|c| if matches!(c, '\u{a0}' | '\t') { ' ' } else { c });
        let mut document = None;
        for step in Parser::new_from_iter(characters) {
            let (event, span) = match step {
                Ok((event, place)) => (event, span(place.start.index(), place.end.index())),
                Err(error) if error.info().contains("recursion limit") => {
                    return Err(Error::past(&limits::NESTING, "the YAML"));
                }
                // The parser misses a colon only once it has reached the next line.
                Err(error) if error.info().starts_with("simple key expect") => {
                    let before = piece.between(piece.start, span(error.marker().index(), 0).start as usize);
                    let line = before.lines().filter(|line| !line.text.trim().is_empty()).last().unwrap_or(before);
                    return Ok(Err(Found {
                        value: "an entry must be written as `key: value`".to_owned(),
                        span: line.span(file),
                    }));
                }
                Err(error) => {
                    let at = error.marker().index();
                    return Ok(Err(Found { value: error.info().to_owned(), span: span(at, at) }));
                }
            };
            if let Some(fault) = self.fault(&event, document.is_some()) {
                return Ok(Err(Found { value: fault.to_owned(), span }));
            }
            document = document.or(self.take(event, span, piece)?);
        }
        Ok(Ok(document.unwrap_or(Value::new(Kind::None, piece.span(file)))))
    }

    /// What is valid YAML, and yet refused by `yaml.safe_load`.
    fn fault(&self, event: &Event, has_document: bool) -> Option<&'static str> {
        let (tag, is_collection) = match event {
            Event::DocumentStart(_) if has_document => return Some("a second document starts here"),
            Event::Alias(anchor) if !self.anchors.contains_key(anchor) => return Some("an alias refers to itself"),
            Event::Scalar(_, _, _, tag) => (tag, false),
            Event::SequenceStart(_, tag) | Event::MappingStart(_, tag) => (tag, true),
            _ => return None,
        };
        if tag.as_ref().is_some_and(|tag| !tag.is_yaml_core_schema() || !TAGS.contains(&tag.suffix.as_str())) {
            return Some("`yaml.safe_load` does not know this tag");
        }
        let is_key = self.open.last().is_some_and(|open| open.is_mapping && open.items.len() % 2 == 0);
        (is_collection && is_key).then_some(
            "a list or a mapping is used as a key, which happens when a template's `{{ … }}` is not filled in",
        )
    }

    /// Takes one event, and gives the document once it is complete.
    fn take(&mut self, event: Event, span: Span, text: Piece) -> Result<Option<Value>> {
        let (node, anchor) = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let is_mapping = matches!(event, Event::MappingStart(..));
                self.open.push(Open {
                    start: span,
                    anchor,
                    is_mapping,
                    items: Vec::new(),
                    values_before: self.values,
                    depth: 0,
                });
                limits::NESTING.check(self.open.len() as u64, "the YAML")?;
                return Ok(None);
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(open) = self.open.pop() else { return Ok(None) };
                // A block collection ends where the next thing begins; only a bracket belongs to it.
                let bracketed = text.between(span.start as usize, text.end()).text.starts_with([']', '}']);
                let end = if bracketed { span.start + 1 } else { open.items.last().map_or(0, |last| last.span.end) };
                let span = Span { end: end.max(open.start.start), ..open.start };
                let value =
                    if event == Event::MappingEnd { mapping(&open.items, span) } else { Value::list(open.items, span) };
                self.values += 1;
                (Node { value, size: self.values - open.values_before, depth: open.depth + 1 }, open.anchor)
            }
            Event::Scalar(content, style, anchor, _) => {
                let kind = if style == ScalarStyle::Plain { plain(&content) } else { Kind::Str((*content).into()) };
                let span = scalar_span(span, style, text);
                self.quoted.extend((style != ScalarStyle::Plain).then(|| span.range()));
                self.values += 1;
                (Node { value: Value::new(kind, span), size: 1, depth: 0 }, anchor)
            }
            Event::Alias(anchor) => {
                let Some(node) = self.anchors.get(&anchor) else { return Ok(None) };
                self.values += node.size;
                (node.clone(), 0)
            }
            _ => return Ok(None),
        };
        limits::DATA_VALUES.check(self.values, "the YAML, with its aliases written out,")?;
        limits::NESTING.check(node.depth, "the YAML")?;
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        let Some(parent) = self.open.last_mut() else { return Ok(Some(node.value)) };
        parent.depth = parent.depth.max(node.depth);
        parent.items.push(node.value);
        Ok(None)
    }
}

/// The parser lets a quoted scalar's span run on over the blanks and comment after it.
fn scalar_span(span: Span, style: ScalarStyle, text: Piece) -> Span {
    let (quote, escape) = match style {
        ScalarStyle::SingleQuoted => (b'\'', b'\''),
        ScalarStyle::DoubleQuoted => (b'"', b'\\'),
        _ => return span,
    };
    let written = text.between(span.start as usize, span.end as usize).text.as_bytes();
    let mut at = 1;
    while let Some(&byte) = written.get(at) {
        if byte == escape && (escape != quote || written.get(at + 1) == Some(&quote)) {
            at += 1;
        } else if byte == quote {
            return Span { end: span.start + at as u32 + 1, ..span };
        }
        at += 1;
    }
    span
}

/// Pairs keys with values. What a `<<` key merges in yields to the mapping's own entries.
fn mapping(items: &[Value], span: Span) -> Value {
    let pairs = items.as_chunks::<2>().0.iter().map(|[key, value]| (key.clone(), value.clone()));
    let (merges, own): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| key.as_str() == Some("<<"));
    let sources = merges.into_iter().flat_map(|(_, value)| value.items().unwrap_or_else(|| vec![value]));
    Value::dict(sources.rev().filter_map(|source| source.entries()).flatten().chain(own), span)
}

fn plain(text: &str) -> Kind {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Kind::None,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => return Kind::Bool(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => return Kind::Bool(false),
        _ => {}
    }
    if let Some(quoted) = text.strip_prefix(['‘', '“']).and_then(|rest| rest.strip_suffix(['’', '”'])) {
        return Kind::Str(quoted.into());
    }
    if text.trim_start_matches(['+', '-', '.']).starts_with(|c: char| c.is_ascii_digit()) {
        let digits = text.replace('_', "");
        if let Some(number) = digits.parse().map(Kind::Int).ok().or_else(|| digits.parse().map(Kind::Float).ok()) {
            return number;
        }
    }
    Kind::Str(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, file: u32) -> Result<Value> {
        match read(Piece::whole(text), file)? {
            Some(Data::Literal(value)) => Ok(value),
            _ => Err(Error::new("it is refused")),
        }
    }

    #[test]
    fn spans_count_bytes_and_stop_at_the_value() {
        let text = "# café ☕\r\na:\r\n  b: 'it''s' # é\r\n  c: [1, 2]  \r\nd: ‘no’\r\n";
        let document = parse(text, 0).unwrap();
        let written = |value: Option<Value>| &text[value.unwrap().span.range()];
        assert_eq!(written(document.get("a").unwrap().get("b")), "'it''s'");
        assert_eq!(written(document.get("a").unwrap().get("c")), "[1, 2]");
        assert_eq!(document.repr(), r#"{'a': {'b': "it's", 'c': [1, 2]}, 'd': 'no'}"#);
    }

    #[test]
    fn scalars_and_merges_read_as_in_pyyaml() {
        let document = parse("base: &b {x: no, y: 1_000}\nmore:\n  <<: *b\n  y: 1.5\n  z: 'no'\n  n:\n", 0).unwrap();
        assert_eq!(document.get("more").unwrap().repr(), "{'x': False, 'y': 1.5, 'z': 'no', 'n': None}");
    }

    #[test]
    fn depth_and_multiplying_aliases_are_refused() {
        let doubling: String = (1..60).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
        let deepening: String = (1..500).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
        for text in ["[".repeat(100_000), format!("a0: &a0 1\n{doubling}"), format!("a0: &a0 1\n{deepening}")] {
            assert!(parse(&text, 0).unwrap_err().is_limit());
        }
    }
}
