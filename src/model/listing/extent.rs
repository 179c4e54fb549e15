//! Where a listing starts and ends among other lines.

use std::ops::Range;

use super::{Listing, is_foreign, names, printed, reprs, rows};
use crate::log::decolour;

pub(crate) struct Extent {
    /// From the start of its first line to the end of its last.
    pub range: Range<usize>,
    /// Whether it has what only a model has: a row named as parameters are, or a tree of modules.
    pub has_parameter: bool,
    /// Whether it has several rows, and none that would be refused.
    pub is_sound: bool,
}

impl Extent {
    pub(super) fn of_rows(range: Range<usize>, listing: &Listing) -> Self {
        let Listing { rows, broken, .. } = listing;
        let is_sound = rows.len() > 1 && broken.is_empty() && rows.iter().all(|row| row.shape != [0]);
        Self { range, has_parameter: rows.iter().any(|row| names::is_parameter(&row.path)), is_sound }
    }
}

/// The lines from the first row to the last, if there is a row.
pub(crate) fn extent(text: &str) -> Option<Extent> {
    if !text.contains(['\n', '\r']) && is_foreign(text) {
        return None;
    }
    let plain = decolour(text);
    let extent = printed::extent(&plain).or_else(|| reprs::extent(&plain)).or_else(|| rows::extent(&plain))?;
    Some(Extent { range: same_lines(&plain, extent.range.clone(), text), ..extent })
}

/// Where a slice of `text` lies in it.
pub(super) fn range_of(slice: &str, text: &str) -> Range<usize> {
    let start = slice.as_ptr().addr().saturating_sub(text.as_ptr().addr());
    start..start + slice.len()
}

/// The lines of `coloured` that stand where a range of `plain` does.
pub(super) fn same_lines(plain: &str, range: Range<usize>, coloured: &str) -> Range<usize> {
    let line = |offset: usize| {
        let number = plain.get(..offset).unwrap_or(plain).matches(['\n', '\r']).count();
        coloured.split(['\n', '\r']).nth(number).map_or(0..0, |line| range_of(line, coloured))
    };
    line(range.start).start..line(range.end).end
}
