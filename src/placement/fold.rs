//! Folds the variables of repeated blocks together.

use std::fmt;
use std::ops::Range;

use super::Placement;
use crate::maps::{HashSet, IndexMap};
use crate::words;

/// Variables that differ only in their block number.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fold {
    /// The one path of a fold of one; else the path with `*` for the block number.
    pub path: String,
    /// Indices into `Model::variables`. Never empty.
    pub variables: Vec<usize>,
}

/// The first number that ends a part of the path: the 3 of `decoder_block_3/…` or `layers.3.…`. In the last part it
/// counts only for a layer, which may be the block itself.
fn block_number(path: &str, is_layer: bool) -> Option<Range<usize>> {
    let (bytes, mut start) = (path.as_bytes(), 0);
    let is_number =
        |run: &Range<usize>| run.start < run.end && matches!(bytes[..run.start], [] | [.., b'_' | b'.' | b'/']);
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            b'0'..=b'9' => {}
            b'/' | b'.' if is_number(&(start..at)) => return Some(start..at),
            _ => start = at + 1,
        }
    }
    Some(start..bytes.len()).filter(|run| is_layer && is_number(run))
}

/// Layers inside a block that KerasHub leaves unnamed, so that Keras numbers them across all blocks.
const COUNTED: [&str; 2] = ["moe_block", "t5_layer_norm"];

/// A path without its block number, and without the `_7` that Keras adds to a layer counted across blocks. It is shown
/// with `*` for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Template<'a> {
    start: &'a str,
    after_numbers: [Option<&'a str>; 2],
}

impl<'a> Template<'a> {
    pub fn of_variable(path: &'a str) -> Self {
        Self::new(path, false)
    }

    pub fn of_layer(path: &'a str) -> Self {
        Self::new(path, true)
    }

    fn new(path: &'a str, is_layer: bool) -> Self {
        let Some(number) = block_number(path, is_layer) else { return Self { start: path, after_numbers: [None; 2] } };
        let (start, inside) = (&path[..number.start], &path[number.end..]);
        let ends = memchr::memchr_iter(b'/', inside.as_bytes()).chain(is_layer.then_some(inside.len()));
        for end in ends {
            let mut layer = &inside.as_bytes()[..end];
            while let [rest @ .., b'_' | b'0'..=b'9'] = layer {
                layer = rest;
            }
            if COUNTED.iter().any(|name| layer.ends_with(name.as_bytes())) {
                return Self { start, after_numbers: [Some(&inside[..layer.len()]), Some(&inside[end..])] };
            }
        }
        Self { start, after_numbers: [Some(inside), None] }
    }
}

impl fmt::Display for Template<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.start)?;
        self.after_numbers.iter().flatten().try_for_each(|part| write!(f, "*{part}"))
    }
}

/// A variable's path with `*` for its block number.
pub(crate) fn template(path: &str) -> String {
    Template::of_variable(path).to_string()
}

/// The start of a variable's path that names its block, if it is in one.
pub(crate) fn block(path: &str) -> Option<&str> {
    Some(&path[..block_number(path, false)?.end])
}

/// "56 variables in 28 blocks", or "2 variables" when they do not repeat.
pub(crate) fn count_in_blocks<S: AsRef<str>>(paths: &[S]) -> String {
    let numbered = paths.iter().map(AsRef::as_ref).filter_map(block);
    let variables = words::count(paths.len() as u64, "variable");
    match numbered.collect::<HashSet<_>>().len() {
        0 | 1 => variables,
        blocks => format!("{variables} in {blocks} blocks"),
    }
}

impl Placement {
    /// Rows for a table: variables fold when everything shown about them is equal.
    pub fn folds(&self) -> Vec<Fold> {
        let mut folds = IndexMap::<_, Vec<usize>>::default();
        for (index, (variable, placed)) in self.iter().enumerate() {
            let key =
                (Template::of_variable(&variable.path), &variable.shape, variable.dtype, variable.trainable, placed);
            folds.entry(key).or_default().push(index);
        }
        let fold = |((template, ..), variables): ((Template, _, _, _, _), Vec<usize>)| match variables[..] {
            [only] => Fold { path: self.model.variables[only].path.clone(), variables },
            _ => Fold { path: template.to_string(), variables },
        };
        folds.into_iter().map(fold).collect()
    }
}
