//! The layout maps that KerasHub's backbones offer.

use crate::basis::Basis;
use crate::model::family::KERAS;
use crate::versions::{STOCK_LLAMA, STRICT_STOCK_GEMMA};

/// One rule of a backbone's `get_layout_map`, its axes already named.
pub(crate) type StockRule = (String, Vec<Option<String>>);

/// The rules of `get_layout_map`, or `None` for a family without it.
pub(crate) fn stock_rules(family: &str, model_axis: &str, data_axis: &str, basis: &Basis) -> Option<Vec<StockRule>> {
    let family = KERAS.get(family)?;
    let own = family.property("layout")?;
    let layout = match family.property("first_layout") {
        Some(first) if !basis.has(&STRICT_STOCK_GEMMA) => first,
        None if !basis.has(&STOCK_LLAMA) => return None,
        _ if own.head.is_empty() => own,
        _ => KERAS.get(own.head)?.property("layout")?,
    };
    let axis = |cell| match cell {
        "model" => Some(model_axis.to_owned()),
        "data" => Some(data_axis.to_owned()),
        _ => None,
    };
    let rule = |row: &'static str| {
        let mut cells = row.split_ascii_whitespace();
        Some((cells.next()?.to_owned(), cells.map(axis).collect()))
    };
    layout.rows().map(rule).collect()
}
