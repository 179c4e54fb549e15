//! Partition specs as JAX judges them, which is also how Keras's are judged.

use crate::maps::HashSet;
use crate::model::elements;
use crate::placement::{Fault, Layout, Mesh};
use crate::source::Span;

/// For each dimension, the mesh axes that it is split over.
pub(crate) type Spec = Vec<Vec<String>>;

/// Where the parts of a rule stand in the user's text, so that a fix can edit them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Written {
    /// The expression that gave the key; `None` for a stock rule.
    pub key: Option<Span>,
    /// The tuple, list or `PartitionSpec` call that holds the spec; `None` for a stock rule.
    pub spec: Option<Span>,
    /// The call that added it: `map[key]`, `map.update(…)` or `get_layout_map(…)`. `None` in bare data.
    pub call: Option<Span>,
    /// The statement of that call.
    pub statement: Option<Span>,
    /// The statement that made the map.
    pub map: Option<Span>,
    /// What the spec came to.
    pub axes: Spec,
    /// Whether the script deletes the rule again.
    pub is_removed: bool,
}

/// The span to show for a rule: its statement, or else its entry in the list or dict that a loop reads.
pub(crate) fn rule_span(key: Span, value: Span, statement: Option<Span>) -> Span {
    match statement {
        Some(statement) if statement.contains(key) => statement,
        _ if key.file == value.file && key.end <= value.start && value.start - key.end < 120 => {
            Span { end: value.end, ..key }
        }
        _ => key,
    }
}

/// Keras makes a variable of this many bytes, over all devices, through `jit`, which checks more.
const LARGE_VARIABLE: u64 = 250 << 20;

pub(crate) fn is_large(shape: &[u64], mesh: &Mesh) -> bool {
    elements(shape).saturating_mul(4).saturating_mul(mesh.devices()) >= LARGE_VARIABLE
}

pub(crate) fn unknown_axes(layout: &Layout) -> Vec<&String> {
    let Layout::Tiled(tiling) = layout else { return Vec::new() };
    tiling.splits.iter().flat_map(|split| &split.axes).filter(|axis| tiling.mesh.size(axis).is_none()).collect()
}

pub(crate) fn repeated_axis(layout: &Layout) -> Option<&String> {
    let mut seen = HashSet::default();
    layout.splits().iter().flat_map(|split| &split.axes).find(|axis| !seen.insert(*axis))
}

/// The first dimension that its pieces do not divide.
pub(crate) fn indivisible_dimension(layout: &Layout, shape: &[u64]) -> Option<usize> {
    layout.splits().iter().zip(shape).position(|(split, size)| !size.is_multiple_of(split.pieces))
}

/// What is wrong with a spec whatever it is put on.
pub(crate) fn own_fault(layout: &Layout) -> Option<Fault> {
    if unknown_axes(layout).is_empty() {
        repeated_axis(layout).map(|_| Fault::DuplicateAxis)
    } else {
        Some(Fault::UnknownAxis)
    }
}

/// The first error that putting a sound spec on a tensor of `shape` raises.
pub(crate) fn fault(layout: &Layout, shape: &[u64]) -> Option<Fault> {
    let Layout::Tiled(tiling) = layout else { return None };
    // With one device, `device_put` has nothing to do and checks nothing.
    if tiling.splits.len() > shape.len() && (tiling.mesh.devices() > 1 || is_large(shape, &tiling.mesh)) {
        return Some(Fault::RankMismatch);
    }
    indivisible_dimension(layout, shape).map(|_| Fault::Indivisible)
}
