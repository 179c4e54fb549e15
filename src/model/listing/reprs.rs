//! Keras's and TensorFlow's own text for a variable: `<Variable path=dense/kernel, shape=(3, 4), …>`.

use super::extent::{Extent, range_of};
use super::{Listing, Row, shape};

const OPENINGS: [&str; 3] = ["Variable ", "KerasVariable ", "tf.Variable "];

/// Whether a line starts with a variable, or with a list of them.
pub(super) fn recognise(text: &str) -> bool {
    text.split(['\n', '\r']).any(starts_variable)
}

fn starts_variable(line: &str) -> bool {
    line.trim_start().trim_start_matches('[').strip_prefix('<').is_some_and(opens)
}

/// From the first variable to the end of the last one's value.
pub(super) fn extent(text: &str) -> Option<Extent> {
    let start = range_of(text.split(['\n', '\r']).find(|line| starts_variable(line))?, text).start;
    let last = range_of(text.split('<').rfind(|piece| opens(piece))?, text).start;
    let closed = text[last..].find('>').map_or(last, |at| last + at);
    let end = text[closed..].find("...]").filter(|at| *at < 8).map_or(closed, |at| closed + at);
    Some(Extent::of_rows(start..end, &read(text.get(start..)?)))
}

fn opens(text: &str) -> bool {
    OPENINGS.iter().any(|opening| text.starts_with(opening))
}

/// What lies between the variables is their values.
pub(super) fn read(text: &str) -> Listing<'_> {
    let mut listing = Listing::default();
    for variable in text.split('<').filter(|piece| opens(piece)) {
        let line = variable.lines().next().unwrap_or_default();
        match row(line) {
            Some(row) => listing.rows.push(row),
            None => listing.broken.push(line),
        }
    }
    listing.passed_over.extend(text.split(['\n', '\r']).find(|line| line.trim() == "...]"));
    listing
}

fn row(line: &str) -> Option<Row> {
    let field = |name: &str| line.split_once(name)?.1.split([',', ' ', '>']).next();
    let path = field("path=").or_else(|| line.split('\'').nth(1).map(|name| name.trim_end_matches(":0")))?;
    let sizes = line.split_once("shape=")?.1.split_inclusive(')').next()?;
    let dtype = field("dtype=").and_then(shape::dtype);
    Some(Row { path: path.to_owned(), shape: shape::of_cell(sizes)?, dtype, trainable: None })
}
