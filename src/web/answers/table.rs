//! The table of variables: folded, filtered and sorted here, and sent a screenful at a time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Session;
use crate::maps::HashSet;
use crate::pattern::{self, Pattern};
use crate::placement::fold::Fold;
use crate::placement::{Layout, Placement};
use crate::report::picture::fate::{Fate, Fates};
use crate::report::picture::pieces::Cutting;
use crate::report::picture::{self, Picture};
use crate::words;

/// Bands of pieces drawn along one side of a tensor.
const MOST_BANDS: u64 = 16;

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
    /// Where the name of its layer starts in the path. From there on, the path tells it from its neighbours.
    pub name: usize,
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
    /// Why that is not simply what each device holds.
    pub remark: String,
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
    let Some(fates) = &Fates::new(&session.report) else { return Page::default() };
    let kept = session.order.take().filter(|order| order.query == query);
    let order = session.order.insert(kept.unwrap_or_else(|| order(fates, query)));
    let length = order.folds.len();
    let cursor = cursor.filter(|row| *row < length).unwrap_or(order.telling);
    let first = rows.start.min(length.saturating_sub(rows.len()));
    Page {
        length,
        variables: order.folds.iter().map(|fold| fold.variables.len() as u64).sum(),
        first,
        rows: order.folds.iter().skip(first).take(rows.len()).map(|fold| row(fates, fold)).collect(),
        cursor,
        picture: order.folds.get(cursor).map(|fold| picture::picture(fates, fold.variables[0], MOST_BANDS)),
    }
}

fn order(fates: &Fates, query: Query) -> Order {
    let (report, placement) = (fates.report, fates.placement);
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
    Order { telling: picture::most_telling(fates, &folds), query, folds }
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

fn row(fates: &Fates, fold: &Fold) -> Row {
    let (placement, index, count) = (fates.placement, fold.variables[0], fold.variables.len() as u64);
    let (variable, placed) = (&placement.model.variables[index], &placement.placed[index]);
    let (layout, persistent) = (&placed.layout, if placed.persistent == Some(true) { ", persistent" } else { "" });
    let (spec, shard) = (layout.describe(variable.shape.len()), words::tuple(layout.shard_shape(&variable.shape, 0)));
    let is_uneven = || {
        let cutting = Cutting::new(variable, layout, &placement.mesh);
        matches!(layout, Layout::Tiled(_)) && (cutting.smallest().is_some() || cutting.empty_pieces() > 0)
    };
    let (spec, shard, remark) = match fates.of(index) {
        Fate::Failed(code) if *layout == Layout::Whole => ("none".to_owned(), Err(code.to_string()), "counted whole"),
        Fate::Failed(code) => (spec, Err(code.to_string()), "counted whole"),
        Fate::Stray => ("device 0 only".to_owned(), Ok(shard), "on device 0"),
        Fate::Unknown => ("not known".to_owned(), Ok("not known".to_owned()), "counted whole"),
        Fate::Placed if fates.is_averaged(index) => (spec, Ok(format!("≈ {shard}")), "on average"),
        Fate::Placed if placed.persistent == Some(true) && layout.pieces() > 1 => (spec, Ok(shard), "+ gathered"),
        Fate::Placed if fates.is_offloaded(index) => (spec, Ok(shard), "on the host"),
        Fate::Placed if is_uneven() => (spec, Ok(format!("≤ {shard}")), "at most"),
        Fate::Placed => (spec, Ok(shard), ""),
    };
    Row {
        variable: index,
        count,
        name: name_start(&fold.path),
        path: fold.path.clone(),
        shape: words::tuple(&variable.shape),
        kind: format!("{}, {}{persistent}", variable.dtype, if variable.trainable { "trained" } else { "frozen" }),
        rule: placed.rule.and_then(|rule| Some((rule, placement.rules.get(rule)?.key.clone()))),
        spec,
        shard,
        bytes: placed.bytes(variable, 0).saturating_mul(count),
        remark: remark.to_owned(),
    }
}

/// The part before those that PEFT adds, or else the last part but one: `q_proj.lora_A.default.weight`, `query/kernel`.
fn name_start(path: &str) -> usize {
    const WRAPPERS: [&str; 5] = [".lora_", ".base_layer.", ".modules_to_save.", ".original_module.", ".token_adapter."];
    let wrapped = WRAPPERS.iter().filter_map(|part| path.find(part)).min();
    let layer = &path[..wrapped.or_else(|| path.rfind(['/', '.'])).unwrap_or(0)];
    layer.rfind(['/', '.']).map_or(0, |at| at + 1)
}
