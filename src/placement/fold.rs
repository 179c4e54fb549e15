//! Folds the variables of repeated blocks together.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::Placement;
use crate::words;

/// Variables that differ only in their block number.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fold {
    /// The one path of a fold of one; else the path with `*` for the block number.
    pub path: String,
    /// Indices into `Model::variables`. Never empty.
    pub variables: Vec<usize>,
}

/// The first number that ends a part of the path before the last: the 3 of `decoder_block_3/…` or `layers.3.…`.
fn block_number(path: &str) -> Option<std::ops::Range<usize>> {
    path.match_indices(['/', '.']).find_map(|(end, _)| {
        let stem = path[..end].trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.len() < end && (stem.is_empty() || stem.ends_with(['_', '.', '/']))).then_some(stem.len()..end)
    })
}

/// Layers inside a block that KerasHub leaves unnamed, so that Keras numbers them across all blocks.
const COUNTED: [&str; 2] = ["moe_block", "t5_layer_norm"];

/// The path with `*` in place of its block number, and of the `_7` that Keras adds to a layer counted across blocks.
pub(crate) fn template(path: &str) -> String {
    let Some(number) = block_number(path) else { return path.to_owned() };
    let (before, inside) = (&path[..number.start], &path[number.end..]);
    let counted = COUNTED.iter().find_map(|name| {
        let (layer, rest) = inside.split_at(inside.find(name)? + name.len());
        Some((layer, rest.trim_start_matches(|c: char| c == '_' || c.is_ascii_digit())))
            .filter(|(_, rest)| rest.starts_with('/'))
    });
    counted.map_or_else(|| format!("{before}*{inside}"), |(layer, rest)| format!("{before}*{layer}*{rest}"))
}

/// "56 variables in 28 blocks", or "2 variables" when they do not repeat.
pub(crate) fn count_in_blocks<S: AsRef<str>>(paths: &[S]) -> String {
    let numbered = paths.iter().map(AsRef::as_ref).filter_map(|path| Some(&path[..block_number(path)?.end]));
    let variables = words::count(paths.len() as u64, "variable");
    match numbered.collect::<HashSet<_>>().len() {
        0 | 1 => variables,
        blocks => format!("{variables} in {blocks} blocks"),
    }
}

impl Placement {
    /// Rows for a table: variables fold when everything shown about them is equal.
    pub fn folds(&self) -> Vec<Fold> {
        let mut folds = IndexMap::<_, Vec<usize>>::new();
        for (index, (variable, placed)) in self.iter().enumerate() {
            let key = (template(&variable.path), &variable.shape, variable.dtype, variable.trainable, placed);
            folds.entry(key).or_default().push(index);
        }
        let fold = |((template, ..), variables): ((String, _, _, _, _), Vec<usize>)| match variables[..] {
            [only] => Fold { path: self.model.variables[only].path.clone(), variables },
            _ => Fold { path: template, variables },
        };
        folds.into_iter().map(fold).collect()
    }
}
