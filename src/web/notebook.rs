//! A notebook as text that can be edited: its code cells, each below a `# %% cell N` line.
//!
//! The engine is given a notebook again, so that it reads the cells as the command line does.

use std::ops::Range;

use serde_json::{Value, json};

use super::workspace::{Document, with_line_feeds};
use crate::error::Result;
use crate::{Input, Options, input};

const MARKER: &str = "# %% cell ";

/// The code and the error outputs of a notebook, or `None` when `text`, the input's, is no notebook.
pub(super) fn unpack(input: &Input, text: &str) -> Result<Option<Vec<Document>>> {
    if !resembles(text) {
        return Ok(None);
    }
    let (sources, _) = input::read(std::slice::from_ref(input), &Options::default(), &crate::pipeline::SIGNS)?;
    let Some(source) = sources.first() else { return Ok(None) };
    let (mut code, mut errors) = (String::new(), String::new());
    for cell in &source.cells {
        let text = shown(source.text.get(cell.text.clone()).unwrap_or_default());
        match cell.json {
            Some(_) => code += &format!("{MARKER}{}\n{text}\n\n", cell.number),
            None => errors += &format!("{text}\n"),
        }
    }
    let log = (!errors.is_empty()).then(|| Document::new(format!("{}.log", input.name), &errors));
    Ok((!code.is_empty()).then(|| [Document::new(&input.name, &code)].into_iter().chain(log).collect()))
}

/// A cell's source as the editor shows it. A line of its own that reads like a marker is spelt so that it is none.
pub(super) fn shown(source: &str) -> String {
    let source = with_line_feeds(source);
    let lines = source.trim_end_matches('\n').split_inclusive('\n');
    lines.map(|line| if is_marker(line) { line.replace("cell", "Cell") } else { line.to_owned() }).collect()
}

/// Whether a text may be a notebook's JSON.
pub(super) fn resembles(text: &str) -> bool {
    text.trim_start().starts_with('{') && text.contains("\"cell_type\"")
}

pub(super) fn is_named(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("ipynb"))
}

pub(super) fn is_marker(line: &str) -> bool {
    number(line).is_some()
}

fn number(line: &str) -> Option<u16> {
    line.strip_prefix(MARKER)?.trim_end().parse().ok()
}

/// The code below each marker, with the marker's number. Code above the first has none.
pub(super) fn sections(text: &str) -> Vec<(Option<usize>, Range<usize>)> {
    let (mut sections, mut end) = (vec![(None, 0..0)], 0);
    for line in text.split_inclusive('\n') {
        end += line.len();
        match (number(line), sections.last_mut()) {
            (None, Some((_, range))) => range.end = end,
            (number, _) => sections.push((number.map(usize::from), end..end)),
        }
    }
    sections.retain(|(number, range)| number.is_some() || !text[range.clone()].trim().is_empty());
    sections
}

/// Each section's place in the text, with its number in the notebook that [`pack`] writes.
pub(super) fn cells(text: &str) -> Vec<(usize, Range<usize>)> {
    let mut last = 0;
    let cell = |(number, range): (Option<usize>, _)| {
        last = number.unwrap_or(0).max(last + 1);
        (last, range)
    };
    sections(text).into_iter().map(cell).collect()
}

/// The notebook that the text stands for. Empty cells keep the numbers right.
pub(super) fn pack(text: &str) -> String {
    let mut packed = Vec::new();
    for (number, range) in cells(text) {
        packed.resize(number - 1, json!({"cell_type": "markdown", "metadata": {}, "source": ""}));
        packed.push(code_cell(text[range].trim_end_matches('\n')));
    }
    json!({"cells": packed, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}).to_string()
}

/// `text` with the code of `packed`, which is what [`pack`] made of it, since edited. The markers stay as they are.
pub(super) fn refill(text: &str, packed: &str) -> Option<String> {
    let packed: Value = serde_json::from_str(packed).ok()?;
    let mut refilled = text.to_owned();
    for (number, range) in cells(text).into_iter().rev() {
        let end = range.start + text[range.clone()].trim_end_matches('\n').len();
        refilled.replace_range(range.start..end, packed["cells"][number - 1]["source"].as_str()?);
    }
    Some(refilled)
}

pub(super) fn code_cell(source: &str) -> Value {
    json!({"cell_type": "code", "execution_count": null, "metadata": {}, "outputs": [], "source": source})
}
