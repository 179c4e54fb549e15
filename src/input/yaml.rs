//! YAML as values with spans. Scalars mean what they mean to PyYAML, which accelerate uses: `no` is false.

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::Span;
use super::lines::Piece;
use crate::error::{Error, Result};
use crate::limits;
use crate::maps::HashMap;
use crate::python::{Kind, Value};

/// Reads the first document of `piece`, a part of `whole`, which is the text of source `file`.
pub(super) fn parse(piece: Piece, whole: &str, file: u32) -> Result<Value> {
    let text = piece.text;
    // Among lines indented with spaces, a tab is one level.
    let margins = text.lines().map(|line| line.len() - line.trim_start_matches(' ').len());
    let tab = margins.filter(|margin| *margin > 0).min().unwrap_or(1).min(8);
    let mut offsets = Offsets { text, tab, character: 0, byte: 0 };
    let mut builder = Builder::default();
    for step in Parser::new_from_iter(with_plain_spaces(text, tab)) {
        let (event, place) = step.map_err(|error| {
            if error.info().contains("recursion limit") {
                return Error::past(&limits::NESTING, "the YAML");
            }
            let line = whole.get(..piece.start).unwrap_or_default().matches('\n').count() + error.marker().line();
            Error::new(format!("the YAML cannot be read at line {line}: {}", error.info()))
        })?;
        let start = offsets.byte_of(place.start.index());
        let span = Span::new(file, piece.start + start..piece.start + offsets.byte_of(place.end.index()).max(start));
        if let Some(document) = builder.take(event, span, piece)? {
            return Ok(document);
        }
    }
    Ok(Value::new(Kind::None, Span::new(file, 0..0)))
}

/// A list of mappings as one mapping, since `accelerate env` puts a dash before each entry.
pub(super) fn merged(value: Value) -> Value {
    let entries = value.items().and_then(|items| items.iter().map(Value::entries).collect::<Option<Vec<_>>>());
    entries.map(|entries| Value::dict(entries.concat(), value.span)).unwrap_or(value)
}

/// The text with a space for each no-break space, and `tab` of them for each tab.
fn with_plain_spaces(text: &str, tab: usize) -> impl Iterator<Item = char> {
    text.chars().flat_map(move |c| {
        std::iter::repeat_n(if matches!(c, '\u{a0}' | '\t') { ' ' } else { c }, if c == '\t' { tab } else { 1 })
    })
}

/// Turns the parser's character positions, which come nearly in order, into byte offsets.
struct Offsets<'a> {
    text: &'a str,
    /// How many characters the parser sees for a tab.
    tab: usize,
    character: usize,
    byte: usize,
}

impl Offsets<'_> {
    fn byte_of(&mut self, character: usize) -> usize {
        let width = |c: char| if c == '\t' { self.tab } else { 1 };
        while let Some(c) = self.text[self.byte..].chars().next().filter(|_| self.character < character) {
            (self.character, self.byte) = (self.character + width(c), self.byte + c.len_utf8());
        }
        while let Some(c) = self.text[..self.byte].chars().next_back().filter(|_| self.character > character) {
            (self.character, self.byte) = (self.character - width(c), self.byte - c.len_utf8());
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
}

impl Builder {
    /// Takes one event, and gives the document once it is complete.
    fn take(&mut self, event: Event, span: Span, text: Piece) -> Result<Option<Value>> {
        let (node, anchor) = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                self.open.push(Open { start: span, anchor, items: Vec::new(), values_before: self.values, depth: 0 });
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
                self.values += 1;
                (Node { value: Value::new(kind, scalar_span(span, style, text)), size: 1, depth: 0 }, anchor)
            }
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).ok_or_else(|| Error::new("a YAML alias refers to itself"))?;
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
        super::parse(Piece::whole(text), text, file)
    }

    #[test]
    fn spans_count_bytes_and_stop_at_the_value() {
        let text = "# café ☕\r\na:\r\n\tb: 'it''s' # é\r\n\tc: [1, 2]  \r\nd: ‘no’\r\n";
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
