//! Loops over a model's parameters, read from their text: the evaluator runs before the model and its names are known.

use crate::input::{Source, Span};

/// What a `for` over the result of `parameters()` or `named_parameters()` says.
#[derive(Default)]
pub(super) struct Loop<'a> {
    /// The `name` of `for name, parameter in …`.
    pub name: &'a str,
    /// The condition of a comprehension.
    pub filter: Option<&'a str>,
    /// Whether it may leave some out, by a slice or a `break`.
    pub is_partial: bool,
}

impl<'a> Loop<'a> {
    /// `listing` is the call within what is `iterated`, and `statement` the one in the loop that we ask about.
    pub fn read(iterated: Span, listing: Span, statement: Span, sources: &'a [Source]) -> Option<Self> {
        let source = iterated.source(sources)?;
        let line = source.lines(iterated);
        let before = Span { end: iterated.start, ..line }.text(sources);
        let targets = before.rsplit_once("for ").and_then(|(_, targets)| targets.split_once(','));
        let after = Span { start: iterated.end, ..statement };
        let filter = statement.contains(iterated).then(|| after.text(sources).trim_end_matches([']', '}']).trim());
        let margin = |line: &str| line.len() - line.trim_start().len();
        let below = source.text.get(line.end as usize..)?.lines().filter(|line| !line.trim().is_empty());
        let mut body = below.take(200).take_while(|line| margin(line) > margin(before));
        let around = iterated.text(sources).replace(listing.text(sources), "");
        Some(Self {
            name: targets.map_or("", |(first, _)| first.trim_matches([' ', '('])),
            filter: filter.filter(|rest| !rest.is_empty()).map(|rest| rest.trim_start_matches("if ")),
            is_partial: !matches!(&*around, "" | "list()") || body.any(|line| line.trim_end().ends_with(" break")),
        })
    }
}

/// The value in `x.requires_grad = value` or `x.requires_grad_(value)`.
pub(super) fn assigned(statement: &str) -> &str {
    let rest = statement.split_once("requires_grad").map_or("", |(_, rest)| rest);
    let argument = rest.strip_prefix("_(").and_then(|rest| rest.strip_suffix(')'));
    argument.unwrap_or(rest.trim_start_matches([' ', '=']))
}

/// `and` over truths that may be unknown.
pub(super) fn all(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut all = Some(true);
    for truth in truths {
        if truth == Some(false) {
            return truth;
        }
        all = all.and(truth);
    }
    all
}

/// Whether a condition holds when the variable `name` is `path`. It knows `in`, `startswith` and `endswith` with plain
/// strings, joined by `not`, `and` and `or`.
pub(super) fn holds(condition: &str, name: &str, path: &str) -> Option<bool> {
    const LONGEST: usize = 400;
    let string = |text: &'_ str| {
        let inner = text.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?;
        (!inner.contains(['"', '\'', '\\'])).then(|| inner.to_owned())
    };
    let test = |test: &str| {
        let (is_negated, test) = test.strip_prefix("not ").map_or((false, test), |test| (true, test));
        let truth = match test.strip_prefix(name).and_then(|call| call.strip_suffix(')')?.split_once('(')) {
            Some((".startswith", start)) => path.starts_with(&string(start)?),
            Some((".endswith", end)) => path.ends_with(&string(end)?),
            _ => {
                let left = test.strip_suffix(name)?.strip_suffix(" in ")?;
                path.contains(&string(left.trim_end_matches(" not"))?) != left.ends_with(" not")
            }
        };
        Some(truth != is_negated)
    };
    let has_groups =
        condition.starts_with('(') || [" (", "any(", "all(", " if "].iter().any(|mark| condition.contains(mark));
    (!name.is_empty() && condition.len() < LONGEST && !has_groups).then_some(())?;
    let fails =
        condition.split(" or ").map(|part| all(part.split(" and ").map(str::trim).map(test)).map(|holds| !holds));
    all(fails).map(|fails| !fails)
}
