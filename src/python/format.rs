//! f-strings, `str.format` and `%`.

use ruff_python_ast::{self as ast, ConversionFlag, FStringPart, InterpolatedStringElement};

use super::arguments::Arguments;
use super::machine::{Machine, Outcome};
use super::{Kind, Value};
use crate::source::Span;

/// What `str()` would say.
pub(super) fn display(value: &Value) -> Option<String> {
    match &value.kind {
        Kind::Str(text) => Some(text.to_string()),
        _ if value.is_opaque() => None,
        _ => Some(value.repr()).filter(|text| !text.contains('…')),
    }
}

/// Applies a format spec that a path could hold: none, or a zero-padded width such as `02d`.
fn formatted(value: &Value, spec: &str) -> Option<String> {
    match (spec.strip_suffix(['d', 's', 'i']).unwrap_or(spec), &value.kind) {
        ("", Kind::Float(_)) if !spec.is_empty() => None,
        ("", _) => display(value),
        (width, Kind::Int(number)) if width.starts_with('0') => {
            Some(format!("{number:0width$}", width = width.parse::<u8>().ok()?.into()))
        }
        _ => None,
    }
}

/// Text under construction, or the reason that it cannot be known.
struct Builder(Result<String, Value>);

impl Machine<'_> {
    fn push(&mut self, builder: &mut Builder, piece: &str) -> Outcome<()> {
        if let Ok(text) = &mut builder.0 {
            self.allow_string((text.len() + piece.len()) as u64)?;
            text.push_str(piece);
        }
        self.spend(piece.len() / 16)
    }

    fn push_value(&mut self, builder: &mut Builder, value: &Value, quoted: bool, spec: &str) -> Outcome<()> {
        if builder.0.is_err() {
            return Ok(());
        }
        let text = if quoted && value.as_str().is_some() { Some(value.repr()) } else { formatted(value, spec) };
        self.spend(if matches!(value.kind, Kind::Tuple(_) | Kind::List(_) | Kind::Dict(_)) { 200 } else { 0 })?;
        match text {
            Some(text) => self.push(builder, &text)?,
            None => builder.0 = Err(self.blame([value], value.span)),
        }
        Ok(())
    }

    pub fn f_string(&mut self, string: &ast::ExprFString, span: Span) -> Outcome {
        let mut builder = Builder(Ok(String::new()));
        for part in string.value.iter() {
            match part {
                FStringPart::Literal(literal) => self.push(&mut builder, literal)?,
                FStringPart::FString(part) => self.interpolate(&mut builder, &part.elements)?,
            }
        }
        Ok(builder.finish(span))
    }

    fn interpolate(&mut self, builder: &mut Builder, elements: &[InterpolatedStringElement]) -> Outcome<()> {
        for element in elements {
            match element {
                InterpolatedStringElement::Literal(literal) => self.push(builder, &literal.value)?,
                InterpolatedStringElement::Interpolation(field) => {
                    let value = self.expression(&field.expression)?;
                    let mut spec = Builder(Ok(String::from(if field.debug_text.is_some() { "=" } else { "" })));
                    if let Some(format) = &field.format_spec {
                        self.interpolate(&mut spec, &format.elements)?;
                    }
                    self.push_value(
                        builder,
                        &value,
                        field.conversion == ConversionFlag::Repr,
                        spec.0.as_deref().unwrap_or("?"),
                    )?;
                }
            }
        }
        Ok(())
    }

    pub fn format(&mut self, template: &str, arguments: &Arguments, span: Span) -> Outcome {
        let (mut builder, mut rest, mut automatic) = (Builder(Ok(String::new())), template, 0..);
        while let Some(brace) = rest.find(['{', '}']) {
            self.spend(1)?;
            let (before, after) = rest.split_at(brace);
            self.push(&mut builder, before)?;
            if after.starts_with("{{") || after.starts_with("}}") {
                self.push(&mut builder, &after[..1])?;
                rest = &after[2..];
                continue;
            }
            let Some((field, tail)) = after.strip_prefix('{').and_then(|field| field.split_once('}')) else {
                return self.fail("ValueError", span);
            };
            let (name, spec) = field.split_once(':').unwrap_or((field, ""));
            let position = if name.is_empty() { automatic.next() } else { name.parse().ok() };
            let Some(value) = arguments.get(position.unwrap_or(usize::MAX), name) else {
                return Ok(self.blame(&arguments.hidden, span));
            };
            self.push_value(&mut builder, value, false, spec)?;
            rest = tail;
        }
        self.push(&mut builder, rest)?;
        Ok(builder.finish(span))
    }

    pub fn percent(&mut self, template: &str, values: &Value, span: Span) -> Outcome {
        let each = if let Kind::Tuple(items) = &values.kind { items.to_vec() } else { vec![values.clone()] };
        self.spend(each.len())?;
        let (mut builder, mut rest, mut each) = (Builder(Ok(String::new())), template, each.into_iter());
        while let Some((before, after)) = rest.split_once('%') {
            self.spend(1)?;
            self.push(&mut builder, before)?;
            let named = after.strip_prefix('(').and_then(|named| named.split_once(')'));
            let after = named.map_or(after, |(_, after)| after);
            let Some(end) = after.find(|c: char| c.is_ascii_alphabetic() || c == '%') else {
                return self.fail("ValueError", span);
            };
            let spec;
            (spec, rest) = after.split_at(end + 1);
            if spec == "%" {
                self.push(&mut builder, "%")?;
                continue;
            }
            let Some(value) = named.map_or_else(|| each.next(), |(name, _)| values.get(name)) else {
                return Ok(self.blame([values], span));
            };
            self.push_value(&mut builder, &value, spec == "r", if spec == "r" { "" } else { spec })?;
        }
        self.push(&mut builder, rest)?;
        Ok(builder.finish(span))
    }
}

impl Builder {
    fn finish(self, span: Span) -> Value {
        self.0.map_or_else(|unknown| unknown, |text| Value::str(text, span))
    }
}
