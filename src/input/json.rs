//! JSON as values with spans. It may have comments, trailing commas and `NaN`, as DeepSpeed's and Python's readers allow.

use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::{Range, Ranged};
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, ParseOptions};

use super::lines::Piece;
use crate::basis::Found;
use crate::error::{Error, Result};
use crate::limits;
use crate::python::{Kind, Value};
use crate::source::Span;

const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_non_finite_numbers: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_extended_string_escapes: false,
};

/// The value, or what is wrong with the text. Only a limit is an `Err`.
pub(super) fn parse(piece: Piece, file: u32) -> Result<Result<Value, Found<ParseErrorKind>>> {
    let place = |range: Range| Span::new(file, piece.start + range.start..piece.start + range.end);
    match jsonc_parser::parse_to_ast(piece.text, &CollectOptions::default(), &OPTIONS).map(|parsed| parsed.value) {
        Ok(Some(node)) => value(&node, &place, 0).map(Ok),
        Ok(None) => Ok(Ok(Value::new(Kind::None, piece.span(file)))),
        Err(error) if *error.kind() == ParseErrorKind::NestingDepthExceeded => {
            Err(Error::past(&limits::NESTING, "the depth of brackets"))
        }
        Err(error) => Ok(Err(Found { value: error.kind().clone(), span: place(error.range()) })),
    }
}

fn value(node: &Node, place: &dyn Fn(Range) -> Span, depth: u64) -> Result<Value> {
    limits::NESTING.check(depth, "the depth of brackets")?;
    let (span, inner) = (place(node.range()), |node| value(node, place, depth + 1));
    Ok(match node {
        Node::NullKeyword(_) => Value::new(Kind::None, span),
        Node::BooleanLit(flag) => Value::new(Kind::Bool(flag.value), span),
        Node::StringLit(text) => Value::str(&*text.value, span),
        Node::NumberLit(number) => {
            let float = |_| Kind::Float(number.value.parse().unwrap_or(f64::NAN));
            Value::new(number.value.parse().map_or_else(float, Kind::Int), span)
        }
        Node::Array(array) => Value::list(array.elements.iter().map(inner).collect::<Result<_>>()?, span),
        Node::Object(object) => {
            let entries = object.properties.iter();
            let entries = entries
                .map(|entry| Ok((Value::str(entry.name.as_str(), place(entry.name.range())), inner(&entry.value)?)));
            Value::dict(entries.collect::<Result<Vec<_>>>()?, span)
        }
    })
}
