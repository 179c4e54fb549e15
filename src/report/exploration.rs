//! The table of `explore`, for the terminal.

use super::escape;
use super::terminal::{BOLD, DIM, GREEN, RED, YELLOW, paint};
use crate::advice::planner::explore::{LEGEND, Row, Table};
use crate::cost::Verdict;
use crate::words;

pub(crate) fn to_terminal(table: &Table) -> String {
    let fixed = ["Devices", "Plan", "Peak", "Sent"].map(str::to_owned);
    let heading: Vec<_> =
        fixed.into_iter().chain(table.accelerators.iter().map(|it| escape::line(&it.name).to_string())).collect();
    let texts: Vec<Vec<_>> = table.rows.iter().enumerate().map(|(index, row)| texts(table, index, row)).collect();
    let width = |column: usize| {
        let cells = texts.iter().chain([&heading]).filter_map(|row| row.get(column));
        cells.map(|text| text.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..heading.len()).map(width).collect();
    let padded = |(column, text): (usize, &String)| match (column, widths[column]) {
        (1, width) => format!("{text:width$}"),
        (_, width) => format!("{text:>width$}"),
    };

    let length =
        table.sequence_length.map(|length| format!(", at {}", words::count(length, "token"))).unwrap_or_default();
    let mut lines = vec![paint(BOLD, &format!("{}{length}", escape::line(&table.model))), String::new()];
    lines.push(paint(BOLD, &words::join(heading.iter().enumerate().map(padded), "  ")));
    for (row, texts) in table.rows.iter().zip(&texts) {
        let painted = texts.iter().enumerate().map(|(column, text)| {
            let text = padded((column, text));
            match column.checked_sub(4).and_then(|column| row.cells.get(column)).map(|cell| cell.fit) {
                Some(Verdict::Fits) => paint(GREEN, &text),
                Some(Verdict::Tight) => paint(YELLOW, &text),
                Some(_) => paint(DIM, &text),
                None => text,
            }
        });
        let reason = row.reason.iter().map(|reason| match row.legal {
            true => paint(DIM, &escape::line(reason)),
            false => paint(RED, &format!("not valid: {}", escape::line(reason))),
        });
        lines.push(words::join(painted.chain(reason), "  "));
    }
    lines.push(String::new());
    lines.extend(LEGEND.map(|line| paint(DIM, line)));
    lines.extend(table.unchecked.iter().map(|what| format!("Not checked: {}.", escape::line(what))));
    lines.push(match table.smallest {
        Some([row, column]) => {
            let (Row { devices, plan, .. }, column) = (&table.rows[row], &table.accelerators[column]);
            let (label, name) = (escape::line(&column.label), escape::line(&column.name));
            format!(
                "The smallest setup that fits, marked *, is {devices} × {label}. To write its plan, give `suggest` \
                 the same files and\n  --write --accelerator {name} --devices {devices} --plan {plan}"
            )
        }
        None => "Nothing here is sure to fit. `suggest` says what to change in the run.".to_owned(),
    });
    lines.join("\n") + "\n"
}

fn texts(table: &Table, index: usize, row: &Row) -> Vec<String> {
    let cells = row.cells.iter().enumerate().map(|(column, cell)| {
        let mark = if table.smallest == Some([index, column]) { "*" } else { "" };
        format!("{mark}{}", row.word(cell))
    });
    let sizes = [row.peak, row.sent].into_iter().flatten().map(words::bytes);
    [row.devices.to_string(), row.plan.clone()].into_iter().chain(sizes).chain(cells).collect()
}
