//! Lays a table out in aligned columns.

use clap::builder::styling::Style;

use super::{DIM, RED, paint};
use crate::report::escape;
use crate::report::sections::{Column, Table, Tone};

pub(super) fn lines(table: &Table) -> Vec<String> {
    let style = |tone| match tone {
        Tone::Plain | Tone::Code => Style::new(),
        Tone::Estimate => Style::new().italic(),
        Tone::Fault => RED,
    };
    let mut rows: Vec<Vec<_>> = vec![table.columns.iter().map(|column| (DIM, column.title())).collect()];
    rows.extend(table.rows.iter().map(|row| row.iter().map(|cell| (style(cell.tone), cell.text.as_str())).collect()));

    let width = |text: &str| escape::line(text).chars().count();
    let mut widths = vec![0; table.columns.len()];
    for row in &rows {
        for (widest, (_, text)) in widths.iter_mut().zip(row) {
            *widest = width(text).max(*widest);
        }
    }
    let line = |row: &Vec<(Style, &str)>| {
        let cells = row.iter().zip(table.columns).zip(&widths).map(|(((style, text), column), widest)| {
            let padding = " ".repeat(widest - width(text));
            match column {
                Column::Left(_) => paint(*style, text) + &padding,
                Column::Right(_) => padding + &paint(*style, text),
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
