//! Rows under a header that names their columns: TSV, CSV and Markdown tables.

use super::{Row, shape};

const DELIMITERS: [char; 6] = ['\t', '|', '│', '┃', ';', ','];

/// Which cell holds what.
pub(super) struct Columns {
    delimiter: char,
    count: usize,
    path: usize,
    shape: usize,
    dtype: Option<usize>,
    trainable: Option<usize>,
}

impl Columns {
    pub fn of_header(line: &str) -> Option<Self> {
        if line.len() > super::LONGEST_PATH || line.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        DELIMITERS.into_iter().find_map(|delimiter| {
            let titles: Vec<_> = cells(line, delimiter).iter().map(|title| title.to_lowercase()).collect();
            let column = |names: &[&str]| names.iter().find_map(|name| titles.iter().position(|title| title == name));
            Some(Self {
                delimiter: if delimiter == '┃' { '│' } else { delimiter },
                count: titles.len(),
                path: column(&["path", "name", "variable", "parameter", "param", "weight", "key", "tensor", "layer"])?,
                shape: column(&["shape", "dims", "dimensions", "size"])?,
                dtype: column(&["dtype", "type"]),
                trainable: column(&["trainable", "requires_grad"]),
            })
        })
    }

    /// The row of a line that has the header's cells and a shape in its place.
    pub fn row(&self, line: &str) -> Option<Row> {
        let cells = cells(line, self.delimiter);
        let cell = |column: Option<usize>| cells.get(column?).copied();
        let (path, sizes) = (cell(Some(self.path))?, cell(Some(self.shape))?);
        let dtype = cell(self.dtype).and_then(shape::dtype);
        // A note below the table has empty cells too, but no dtype.
        let is_row = cells.len() == self.count && !path.is_empty() && (!sizes.is_empty() || dtype.is_some());
        let is_total = ["total", "sum"].iter().any(|word| word.eq_ignore_ascii_case(path));
        let shape = shape::of_cell(sizes).filter(|_| is_row && !is_total)?;
        Some(Row {
            path: path.replace("\\_", "_"),
            shape,
            dtype,
            trainable: cell(self.trainable).and_then(shape::truth),
        })
    }
}

/// The cells of a line, without their quotes. A comma in quotes or brackets divides nothing.
fn cells(line: &str, delimiter: char) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0usize, false);
    let divides = |c: char| {
        match c {
            '"' => is_quoted = !is_quoted,
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == delimiter && (c != ',' || (depth == 0 && !is_quoted))
    };
    line.split(divides).map(|cell| unquoted(cell.trim())).collect()
}

fn unquoted(cell: &str) -> &str {
    ["\"", "'", "`", "**"].iter().find_map(|mark| cell.strip_prefix(mark)?.strip_suffix(mark)).unwrap_or(cell).trim()
}
