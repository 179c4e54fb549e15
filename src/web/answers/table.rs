//! The table of variables: folded, filtered and sorted here, and sent a screenful at a time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Session;
use super::picture::{self, Picture};
use crate::maps::HashSet;
use crate::model::Part;
use crate::pattern::{self, Pattern};
use crate::placement::Placement;
use crate::placement::fold::Fold;
use crate::{Report, words};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) enum Column {
    Path,
    Shape,
    Rule,
    Spec,
    Shard,
    Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Query {
    /// Text or a regex, looked for in paths.
    pub text: String,
    pub finding: Option<usize>,
    pub unfolded: bool,
    /// A column, and whether it descends. Without one, the model's order.
    pub sort: Option<(Column, bool)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Row {
    /// The first of the variables that it stands for.
    pub variable: usize,
    pub count: u64,
    pub path: String,
    pub shape: String,
    /// Its dtype, and whether it is trained.
    pub kind: String,
    /// The rule's index and key.
    pub rule: Option<(usize, String)>,
    pub spec: String,
    /// The shard's shape, or the code of what prevents it.
    pub shard: Result<String, String>,
    /// Of all its variables, on the fullest device.
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Page {
    /// How many rows and variables pass the filters.
    pub length: usize,
    pub variables: u64,
    /// The index of the first of `rows`.
    pub first: usize,
    pub rows: Vec<Row>,
    /// The row that is pictured.
    pub cursor: usize,
    pub picture: Option<Picture>,
}

/// The rows that a query gives.
pub(super) struct Order {
    query: Query,
    folds: Vec<Fold>,
    /// The row to picture until the user picks one.
    telling: usize,
}

pub(super) fn page(session: &mut Session, query: Query, rows: Range<usize>, cursor: Option<usize>) -> Page {
    let Some(placement) = &session.report.placement else { return Page::default() };
    let kept = session.order.take().filter(|order| order.query == query);
    let order = session.order.insert(kept.unwrap_or_else(|| order(&session.report, placement, query)));
    let length = order.folds.len();
    let cursor = cursor.filter(|row| *row < length).unwrap_or(order.telling);
    let first = rows.start.min(length.saturating_sub(rows.len()));
    Page {
        length,
        variables: order.folds.iter().map(|fold| fold.variables.len() as u64).sum(),
        first,
        rows: order.folds.iter().skip(first).take(rows.len()).map(|fold| row(placement, fold)).collect(),
        cursor,
        picture: order.folds.get(cursor).map(|fold| picture::picture(placement, fold.variables[0])),
    }
}

fn order(report: &Report, placement: &Placement, query: Query) -> Order {
    let variables = &placement.model.variables;
    let single = |index: usize| Fold { path: variables[index].path.clone(), variables: vec![index] };
    let mut folds = if query.unfolded { (0..variables.len()).map(single).collect() } else { placement.folds() };

    let finding = query.finding.and_then(|index| report.findings.get(index));
    let named: Option<HashSet<&String>> = finding.map(|finding| finding.variables.iter().collect());
    let matches = matcher(query.text.trim());
    folds.retain_mut(|fold| {
        let whole = matches(&fold.path);
        fold.variables.retain(|index| {
            let path = &variables[*index].path;
            (whole || matches(path)) && named.as_ref().is_none_or(|named| named.contains(path))
        });
        if let [only] = fold.variables[..] {
            fold.path.clone_from(&variables[only].path);
        }
        !fold.variables.is_empty()
    });

    if let Some((column, descending)) = query.sort {
        folds.sort_by_cached_key(|fold| sort_key(placement, fold, column));
        if descending {
            folds.reverse();
        }
    }
    Order { telling: most_telling(placement, &folds), query, folds }
}

/// A path passes if it holds the text, or if the text is a regex that is found in it. Case is ignored.
fn matcher(text: &str) -> impl Fn(&str) -> bool + use<> {
    let compile = |source: &str| Pattern::search(&format!("(?i){source}")).ok();
    let patterns = (!text.is_empty()).then(|| [compile(&pattern::escape(text)), compile(text)]);
    move |path| patterns.iter().all(|both| both.iter().flatten().any(|pattern| pattern.is_match(path) == Ok(true)))
}

fn sort_key(placement: &Placement, fold: &Fold, column: Column) -> (u64, String) {
    let (variable, placed) = (&placement.model.variables[fold.variables[0]], &placement.placed[fold.variables[0]]);
    match column {
        Column::Path => (0, fold.path.clone()),
        Column::Shape => (variable.elements(), String::new()),
        Column::Rule => (placed.rule.map_or(u64::MAX, |rule| rule as u64), String::new()),
        Column::Spec => (placed.layout.pieces(), placed.layout.describe(variable.shape.len())),
        Column::Shard => {
            (placed.shard_shape(variable).map_or(0, |shape| crate::model::elements(&shape)), String::new())
        }
        Column::Bytes => (placed.bytes(variable, 0).saturating_mul(fold.variables.len() as u64), String::new()),
    }
}

/// The first row that fails; else the first that is split, one with adapters if there is one.
fn most_telling(placement: &Placement, folds: &[Fold]) -> usize {
    let variables = &placement.model.variables;
    let adapted: HashSet<usize> = variables.iter().filter(|v| v.part == Part::LoraA).map(|v| v.layer).collect();
    let dullness = |fold: &Fold| {
        let (variable, placed) = (&variables[fold.variables[0]], &placement.placed[fold.variables[0]]);
        (placed.fault.is_none(), placed.layout.pieces() == 1, !adapted.contains(&variable.layer))
    };
    folds.iter().enumerate().min_by_key(|(_, fold)| dullness(fold)).map_or(0, |(row, _)| row)
}

fn row(placement: &Placement, fold: &Fold) -> Row {
    let index = fold.variables[0];
    let (variable, placed) = (&placement.model.variables[index], &placement.placed[index]);
    let count = fold.variables.len() as u64;
    let persistent = if placed.persistent == Some(true) { ", persistent" } else { "" };
    Row {
        variable: index,
        count,
        path: fold.path.clone(),
        shape: words::tuple(&variable.shape),
        kind: format!("{}, {}{persistent}", variable.dtype, if variable.trainable { "trained" } else { "frozen" }),
        rule: placed.rule.and_then(|rule| Some((rule, placement.rules.get(rule)?.key.clone()))),
        spec: placed.layout.describe(variable.shape.len()),
        shard: match placed.fault {
            Some(code) => Err(code.to_string()),
            None => Ok(words::tuple(placed.layout.shard_shape(&variable.shape, 0))),
        },
        bytes: placed.bytes(variable, 0).saturating_mul(count),
    }
}
