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
//! To replace a stock rule, `del` its key first. In PyTorch, the code covers styles, keys and
//! config values that the library refuses.

use crate::finding::{Code, Edit, Finding, Fix, Safety};
use crate::input::Span;
use crate::placement::spec::Spec;
use crate::placement::{Layout, Mesh, Rule};
use crate::python::{Call, Kind, Value};
use crate::setup::Setup;
use crate::words;

fn finding(message: String) -> Finding {
    Finding::error(Code::INVALID_LAYOUT, message)
}

/// `value` is neither a tuple nor a `TensorLayout`; `axes` is what it holds.
pub(crate) fn wrong_value(value: &Value, axes: &Value, setup: &Setup) -> Finding {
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
        .raises(format!("ValueError: {shown} should be a TensorLayout type, got <class '{class}'>"));
    let refused = match value.kind {
        Kind::Str(_) => refused.help("a tuple of one needs its comma, as in `(\"model\",)`"),
        Kind::None => refused.help("`()` keeps a variable whole, as does having no rule"),
        _ => refused,
    };
    refused.propose(as_tuple(value, axes, setup))
}

/// Rewrites the expression of a list, a `PartitionSpec`, a lone item or `None` as a tuple.
pub(crate) fn as_tuple(value: &Value, axes: &Value, setup: &Setup) -> Option<Fix> {
    let (span, text) = (value.span, setup.text(value.span));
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
            let source = &span.source(setup.sources)?.text;
            let (before, after) =
                (source.get(..span.start as usize)?.trim_end(), source.get(span.end as usize..)?.trim_start());
            let grouped = after.starts_with(')')
                && before
                    .strip_suffix('(')
                    .is_some_and(|rest| !rest.ends_with(|c: char| c.is_alphanumeric() || c == '_'));
            if grouped { vec![edit(span.end(), ",")] } else { vec![edit(span.start(), "("), edit(span.end(), ",)")] }
        }
    };
    Some(Fix::new("write it as a tuple", Safety::Safe, edits))
}

pub(crate) fn key_is_no_text(key: &Value, span: Span) -> Finding {
    finding(format!("a key must be a string or a compiled pattern, not {}", words::code(key.repr())))
        .at(span)
        .raises("TypeError: first argument must be string or compiled pattern")
}

pub(crate) fn repeated_key(key: &str, span: Span, earlier: Span, spec: &Spec, mesh: Option<&Mesh>) -> Finding {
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
        .raises(format!("ValueError: {key} already exist in the LayoutMap with value {value}. Please make sure to not use duplicated keys."))
        .help("`del` the key first to replace its rule")
}

/// Puts `del map[key]` before an assignment.
pub(crate) fn delete_first(call: &Call, key: &Value, setup: &Setup) -> Option<Fix> {
    let (statement, source) = (call.at.statement, key.span.source(setup.sources)?);
    let margin = source.text.get(source.lines(statement).start as usize..statement.start as usize)?;
    let text = format!("del {}{}{margin}", setup.text(call.span), source.newline());
    (call.name() == "__setitem__" && margin.trim().is_empty())
        .then(|| Fix::replace("delete the earlier rule first", Safety::Unsafe, statement.start(), text))
}

/// A key that `re` refuses, which Keras learns only at its first lookup.
pub(crate) fn bad_regex(rule: &Rule, error: &str) -> Finding {
    let refused = finding(format!("the key {} is not a valid regex: {error}", words::code(&rule.key)))
        .at(rule.span)
        .raises(format!("re.error: {error}"));
    if rule.key.contains('*') { refused.help("keys are regexes, not globs: write `.*` for any text") } else { refused }
}
