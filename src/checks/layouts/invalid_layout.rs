//! # invalid-layout
//!
//! A layout map refuses a key or a value.
//!
//! A value must be a tuple or a `TensorLayout`. A list is refused, and so is `("model")`, which is
//! only a string in brackets. A key must be a valid regex, not a glob, and may be set only once:
//!
//! ```python
//! layout_map["*kernel"] = ["model", None]
//! layout_map["final_normalization/scale"] = ("model")
//! ```
//!
//! ```python
//! layout_map[".*kernel"] = ("model", None)
//! layout_map["final_normalization/scale"] = ("model",)
//! ```
//!
//! To replace a rule from `get_layout_map`, `del` its key first. In PyTorch, this finding covers styles, keys and
//! config values that the library refuses.

use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Edit, Finding, Fix, Safety};
use crate::placement::spec::Spec;
use crate::placement::{Layout, Mesh, Rule};
use crate::python::{Kind, Value};
use crate::run::layouts::BadRule;
use crate::source::Span;
use crate::words;
use crate::words::is_in_name;

fn finding(message: String) -> Finding {
    Finding::error(Code::INVALID_LAYOUT, message)
}

pub(super) fn explain(rule: &BadRule, span: Span, analysis: &Analysis) -> Finding {
    match rule {
        BadRule::Value { value, axes } => wrong_value(value, axes, analysis),
        BadRule::Key(key) => {
            finding(format!("a key must be a string or a compiled pattern, not {}", words::code(key.repr())))
                .at(span)
                .raises(errors::KEY_NO_STRING)
        }
        BadRule::Repeated { key, earlier, spec, mesh, assignment } => {
            repeated_key(key, span, *earlier, spec, mesh.as_ref())
                .propose(assignment.and_then(|(target, statement)| delete_first(target, statement, analysis)))
        }
    }
}

fn wrong_value(value: &Value, axes: &Value, analysis: &Analysis) -> Finding {
    let (what, class) = match value.kind {
        Kind::External(_) if axes.items().is_some() => ("a `PartitionSpec`".to_owned(), "jax.sharding.PartitionSpec"),
        Kind::External(_) => (format!("a `TensorLayout` of {}", words::code(axes.repr())), "object"),
        Kind::Str(_) => ("a string".to_owned(), "str"),
        Kind::None => ("`None`".to_owned(), "NoneType"),
        _ => (format!("a {}", value.type_name()), value.type_name()),
    };
    let shown = value.as_str().map_or_else(|| axes.repr(), str::to_owned);
    let refused = finding(format!("a layout must be a tuple or a `TensorLayout`, and this is {what}"))
        .at(value.span)
        .raises(errors::NOT_A_LAYOUT.with(&[&shown, &class]));
    let refused = match value.kind {
        Kind::Str(_) => refused.help("a tuple with one entry needs a comma, as in `(\"model\",)`"),
        Kind::None => refused.help("to leave a variable unsplit, write `()` or give it no rule"),
        _ => refused,
    };
    refused.propose(as_tuple(value, axes, analysis))
}

/// Rewrites the expression of a list, a `PartitionSpec`, a lone item or `None` as a tuple.
pub(super) fn as_tuple(value: &Value, axes: &Value, analysis: &Analysis) -> Option<Fix> {
    let (span, text) = (value.span, analysis.text(value.span));
    let comma = |inner: &str| {
        if axes.items().is_some_and(|items| items.len() == 1) && !inner.trim_end().ends_with(',') { "," } else { "" }
    };
    let edit = |span: Span, text: &str| Edit { span, text: text.to_owned() };
    let last = Span { start: span.end.checked_sub(1)?, ..span };
    let edits = match value.kind {
        Kind::None => vec![edit(span, "()")],
        Kind::List(_) if text.starts_with('[') && text.ends_with(']') && !text.contains(" for ") => {
            vec![
                edit(Span { end: span.start + 1, ..span }, "("),
                edit(last, &format!("{})", comma(&text[..text.len() - 1]))),
            ]
        }
        Kind::List(_) => vec![edit(span.start(), "tuple("), edit(span.end(), ")")],
        Kind::External(_) => vec![
            edit(Span { end: span.start + text.find('(')? as u32, ..span }, ""),
            edit(last, &format!("{})", comma(text.strip_suffix(')')?))),
        ],
        _ => {
            let source = &span.source(analysis.sources)?.text;
            let (before, after) =
                (source.get(..span.start as usize)?.trim_end(), source.get(span.end as usize..)?.trim_start());
            let grouped =
                after.starts_with(')') && before.strip_suffix('(').is_some_and(|rest| !rest.ends_with(is_in_name));
            if grouped { vec![edit(span.end(), ",")] } else { vec![edit(span.start(), "("), edit(span.end(), ",)")] }
        }
    };
    Some(Fix::new("write it as a tuple", Safety::Safe, edits))
}

fn repeated_key(key: &str, span: Span, earlier: Span, spec: &Spec, mesh: Option<&Mesh>) -> Finding {
    let value = mesh.map_or("…".to_owned(), |mesh| {
        let (shape, names) = (
            words::tuple(mesh.axes().iter().map(|axis| axis.size)),
            words::tuple(mesh.axes().iter().map(|axis| format!("'{}'", axis.name))),
        );
        let axes = Layout::tiled(mesh, spec.clone()).describe(0).replace('"', "'");
        format!("<TensorLayout axes={axes}, device_mesh=<DeviceMesh shape={shape}, axis_names={names}>>")
    });
    finding(format!("the key {} is already in the map, and Keras does not overwrite it", words::code(key)))
        .at(span)
        .see(Some(earlier).filter(|earlier| *earlier != span), "it was set here")
        .raises(errors::KEY_TWICE.with(&[&key, &value]))
        .help("`del` the key first to replace its rule")
}

/// Puts `del map[key]` before an assignment.
fn delete_first(target: Span, statement: Span, analysis: &Analysis) -> Option<Fix> {
    let source = statement.source(analysis.sources)?;
    let text = format!("del {}{}{}", analysis.text(target), source.newline(), super::margin(source, statement)?);
    Some(Fix::replace("delete the earlier rule first", Safety::Unsafe, statement.start(), text))
}

/// The keys that `re` refuses, which Keras learns only at its first lookup.
pub(super) fn bad_regexes(analysis: &Analysis, findings: &mut Findings) {
    let (placing, Some(placement)) = (analysis.placing, analysis.placement()) else { return };
    let of_map = placing.lookups.iter().flat_map(|lookups| &lookups.invalid);
    let invalid = of_map.chain(placing.matches.iter().flat_map(|matches| &matches.invalid));
    for (index, error) in invalid.filter(|(index, _)| !placing.written[*index].is_removed) {
        findings.report(bad_regex(&placement.rules[*index], error).of_rule(*index));
    }
}

fn bad_regex(rule: &Rule, error: &str) -> Finding {
    let refused = finding(format!("the key {} is not a valid regex: {error}", words::code(&rule.key)))
        .at(rule.span)
        .raises(errors::BAD_PATTERN.with(&[&error]));
    if rule.key.contains('*') { refused.help("keys are regexes, not globs: write `.*` for any text") } else { refused }
}
