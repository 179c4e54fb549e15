//! # unknown-axis
//!
//! A spec names an axis that the mesh does not have.
//!
//! Keras raises an error on the line that adds the rule, even if the rule would match nothing.
//!
//! ```python
//! mesh = DeviceMesh((1, 8), ("batch", "model"))
//! layout_map["token_embedding/embeddings"] = ("modle", None)
//! ```
//!
//! Spell it as the mesh does. Two other mistakes give this finding: `TensorLayout("model")` is read as five axes, one
//! for each letter, and a tuple of axes for one dimension, which JAX allows, is an unknown axis to Keras.

use crate::checks::errors;
use crate::finding::{Code, Finding};
use crate::maps::IndexSet;
use crate::placement::spec;
use crate::placement::{Dialect, Layout};
use crate::words;

pub(super) fn finding(layout: &Layout, dialect: Dialect) -> Option<Finding> {
    let (Layout::Tiled(tiling), unknown) = (layout, spec::unknown_axes(layout)) else { return None };
    let first = unknown.first()?;
    let known = || tiling.mesh.axes().iter().map(|axis| axis.name.as_str());
    let message =
        format!("the mesh has no axis {}, only {}", words::code(first), words::list(known().map(words::code), "and"));
    let quoted = |names: Vec<&str>| {
        words::join(
            names.into_iter().map(|name| if name.starts_with('(') { name.to_owned() } else { format!("'{name}'") }),
            ", ",
        )
    };
    let used: IndexSet<_> = tiling.splits.iter().flat_map(|split| &split.axes).map(String::as_str).collect();
    let raises = match dialect {
        Dialect::JaxRules | Dialect::Annotations => errors::NO_SUCH_AXIS.with(&[
            &first,
            &format!("P{}", layout.describe(0).replace('"', "'")),
            &quoted(known().collect()),
        ]),
        _ => errors::INVALID_AXES.with(&[&quoted(known().collect()), &quoted(used.into_iter().collect())]),
    };
    let help = match first.as_str() {
        name if name.starts_with(['(', '[']) => {
            "JAX allows several axes on one dimension, but Keras takes only one".to_owned()
        }
        "None" | "none" | "null" => "write `None` without quotes to leave a dimension whole".to_owned(),
        _ if unknown.len() > 2 && unknown.iter().all(|name| name.chars().count() == 1) => {
            "`TensorLayout` reads a plain string as one axis per letter; give it a tuple".to_owned()
        }
        name => format!("did you mean {}?", words::code(words::nearest(name, known(), 1).first()?)),
    };
    Some(Finding::error(Code::UNKNOWN_AXIS, message).raises(raises).help(help))
}
