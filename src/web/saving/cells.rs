//! Puts edited code back among a notebook's prose, outputs and metadata.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::edits;
use crate::error::Result;
use crate::input;
use crate::source::place_in;
use crate::web::notebook;

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Cell<'a> {
    #[serde(skip)]
    json: &'a str,
    #[serde(default)]
    cell_type: String,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
}

impl Cell<'_> {
    fn is_code(&self) -> bool {
        self.cell_type == "code" && self.source.is_some()
    }

    /// Its JSON, with `code` for its source.
    fn with(&self, code: &str) -> Result<String> {
        let source = self.source.map_or(self.json, RawValue::get);
        let lines = serde_json::from_str::<Vec<String>>(source).map(|lines| lines.concat());
        let old = lines.or_else(|_| serde_json::from_str(source)).unwrap_or_default();
        let (edits, mut json) = (edits::typed(&old, &notebook::shown(&old), code), self.json.to_owned());
        if !edits.is_empty() {
            let edits = edits.iter().map(|(range, text)| (range.clone(), text.as_str()));
            json.replace_range(place_in(self.json, source), &input::edit_source(source, edits)?);
        }
        Ok(json)
    }
}

/// The notebook `json` with the code cells of `text`, or `None` if `json` is no notebook.
///
/// A marker claims the cell of its number. Code without one is a new cell, and a cell that none claims is gone.
pub(super) fn rewrite(json: &str, text: &str) -> Result<Option<String>> {
    let parsed = notebook::resembles(json).then(|| serde_json::from_str::<Notebook>(json).ok()).flatten();
    let raw = parsed.iter().flat_map(|notebook| &notebook.cells).map(|cell| cell.get());
    let cells: Vec<Cell> = raw.map(|json| Cell { json, ..serde_json::from_str(json).unwrap_or_default() }).collect();
    let Some(first_code) = cells.iter().position(Cell::is_code) else { return Ok(None) };

    let mut unclaimed: Vec<bool> = cells.iter().map(Cell::is_code).collect();
    let mut prose = cells.iter().enumerate().filter(|(_, cell)| !cell.is_code()).peekable();
    let mut written = Vec::new();
    for (marker, range) in notebook::sections(text) {
        let code = text[range].trim_end_matches('\n');
        let claimed = marker.and_then(|number| number.checked_sub(1));
        let claimed = claimed.filter(|index| unclaimed.get_mut(*index).is_some_and(std::mem::take));
        while let Some((_, cell)) = prose.next_if(|(index, _)| *index < claimed.unwrap_or(first_code)) {
            written.push(cell.json.to_owned());
        }
        written.push(match claimed {
            Some(index) => cells[index].with(code)?,
            None => new_cell(code, cells[first_code].id.map(|_| free_id(json, written.len()))),
        });
    }
    written.extend(prose.map(|(_, cell)| cell.json.to_owned()));
    Ok(Some(lay_out(json, &cells, &written)))
}

/// `json` with `written` in place of its cells, which are at least one, and with the spacing that those had.
fn lay_out(json: &str, cells: &[Cell], written: &[String]) -> String {
    let places: Vec<_> = cells.iter().map(|cell| place_in(json, cell.json)).collect();
    let (head, tail) = (&json[..places[0].start], &json[places[places.len() - 1].end..]);
    let usual = format!(",{}", &head[head.trim_end().len()..]);
    let gaps = places.windows(2).map(|pair| &json[pair[0].end..pair[1].start]);
    let gaps = std::iter::once("").chain(gaps).chain(std::iter::repeat(usual.as_str()));
    let body = gaps.zip(written).flat_map(|(gap, cell)| [gap, cell]);
    std::iter::once(head).chain(body).chain([tail]).collect()
}

/// From nbformat 4.5 every cell must have an id, and before that none may.
fn new_cell(code: &str, id: Option<String>) -> String {
    let mut cell = notebook::code_cell(code);
    if let Some(id) = id {
        cell["id"] = json!(id);
    }
    cell.to_string()
}

fn free_id(json: &str, position: usize) -> String {
    (1..).map(|number| format!("added-{position}-{number}")).find(|id| !json.contains(id)).unwrap_or_default()
}
