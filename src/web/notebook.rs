//! A notebook as text that can be edited: its code cells, each below a `# %% cell N` line.
//!
//! The engine is given a notebook again, so that it reads the cells as the command line does.

use std::ops::Range;

use serde_json::json;

use super::workspace::Document;
use crate::error::Result;
use crate::{Input, Options, input};

const MARKER: &str = "# %% cell ";

/// The code and the error outputs of a notebook, or `None` when `text`, the input's, is no notebook.
pub(super) fn unpack(input: &Input, text: &str) -> Result<Option<Vec<Document>>> {
    if !resembles(text) {
        return Ok(None);
    }
    let (sources, _) = input::read(std::slice::from_ref(input), &Options::default())?;
    let Some(source) = sources.first() else { return Ok(None) };
    let (mut code, mut errors) = (String::new(), String::new());
    for cell in &source.cells {
        let text = source.text.get(cell.text.clone()).unwrap_or_default().trim_end_matches(['\r', '\n']);
        match cell.json {
            Some(_) => code += &format!("{MARKER}{}\n{text}\n\n", cell.number),
            None => errors += &format!("{text}\n"),
        }
    }
    let log = (!errors.is_empty()).then(|| Document::new(format!("{}.log", input.name), &errors));
    Ok((!code.is_empty()).then(|| [Document::new(&input.name, &code)].into_iter().chain(log).collect()))
}

/// Whether a text may be a notebook's JSON.
pub(super) fn resembles(text: &str) -> bool {
    text.trim_start().starts_with('{') && text.contains("\"cell_type\"")
}

pub(super) fn is_marker(line: &str) -> bool {
    number(line).is_some()
}

fn number(line: &str) -> Option<u16> {
    line.strip_prefix(MARKER)?.trim_end().parse().ok()
}

/// Each cell's number and place in the text. Empty unless the text opens with a marker.
pub(super) fn cells(text: &str) -> Vec<(usize, Range<usize>)> {
    let mut cells: Vec<(usize, Range<usize>)> = Vec::new();
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        end += line.len();
        match (number(line), cells.last_mut()) {
            (Some(number), last) => {
                let least = last.map_or(1, |(last, _)| *last + 1);
                cells.push((usize::from(number).max(least), end..end));
            }
            (None, Some((_, range))) => range.end = end,
            (None, None) => break,
        }
    }
    cells
}

/// The notebook that the text stands for, if it stands for one. Empty cells keep the numbers right.
pub(super) fn pack(text: &str) -> Option<String> {
    let mut packed = Vec::new();
    for (number, range) in cells(text) {
        packed.resize(number - 1, json!({"cell_type": "markdown", "metadata": {}, "source": ""}));
        let source = text[range].trim_end_matches('\n');
        packed.push(
            json!({"cell_type": "code", "execution_count": null, "metadata": {}, "outputs": [], "source": source}),
        );
    }
    (!packed.is_empty())
        .then(|| json!({"cells": packed, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}).to_string())
}
