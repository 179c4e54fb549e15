//! Jupyter's `.ipynb` format. Images and other outputs are passed over without being copied.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Cell;
use crate::error::{Error, Result};

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: Vec<RawCell<'a>>,
}

#[derive(Deserialize)]
struct RawCell<'a> {
    #[serde(default)]
    cell_type: String,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
    #[serde(default)]
    outputs: Vec<Output>,
}

#[derive(Deserialize)]
struct Output {
    ename: Option<String>,
    evalue: Option<String>,
}

/// A cell's source is a string or a list of lines.
#[derive(Deserialize)]
#[serde(untagged)]
enum Text {
    Whole(String),
    Lines(Vec<String>),
}

/// Words in a saved error that tie it to sharding. An interrupt or a missing file is not our business.
const SHARDING_WORDS: [&str; 12] = [
    "shard",
    "layout",
    "mesh",
    "partition",
    "incompatible devices",
    "size mismatch",
    "tp_plan",
    "dtensor",
    "target modules",
    "tracing error",
    "out of memory",
    "resource_exhausted",
];

/// The code cells and sharding errors in a row, with where each lies; `None` if this is no notebook.
pub(super) fn read(json: &str) -> Result<Option<(String, Vec<Cell>)>> {
    if !json.trim_start().starts_with('{')
        || !json.contains("\"cells\"")
        || !(json.contains("\"cell_type\"") || json.contains("\"nbformat\""))
    {
        return Ok(None);
    }
    let refuse = |error| Error::new(format!("this notebook is damaged or cut off: {error}"));
    let notebook: Notebook = serde_json::from_str(json).map_err(refuse)?;
    let (mut text, mut cells) = (String::new(), Vec::new());
    let mut add = |number, content: &str, json| {
        cells.push(Cell { number, text: text.len()..text.len() + content.len(), json });
        text.extend([content, "\n"]);
    };
    for (number, cell) in (1..).zip(&notebook.cells) {
        let Some(source) = cell.source.map(RawValue::get).filter(|_| cell.cell_type == "code") else { continue };
        let code = match serde_json::from_str(source)
            .map_err(|_| Error::new(format!("the source of cell {number} is not text")))?
        {
            Text::Whole(code) => code,
            Text::Lines(lines) => lines.concat(),
        };
        let start = source.as_ptr().addr() - json.as_ptr().addr();
        add(number, &code, Some(start..start + source.len()));
        for (class, message) in
            cell.outputs.iter().filter_map(|output| output.ename.as_ref().zip(output.evalue.as_ref()))
        {
            let lower = message.to_lowercase();
            if SHARDING_WORDS.iter().any(|word| lower.contains(word)) {
                add(number, &format!("{class}: {message}"), None);
            }
        }
    }
    if cells.is_empty() {
        return Err(Error::new("this notebook has no code cells"));
    }
    Ok(Some((text, cells)))
}

/// `code` as the JSON value to stand in place of `old`, laid out as that was.
pub(super) fn cell_source(code: &str, old: &str) -> String {
    let quote = |text: &str| {
        let json = serde_json::Value::from(text).to_string();
        if !old.is_ascii() {
            return json;
        }
        json.encode_utf16()
            .map(|unit| if unit < 0x80 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") })
            .collect()
    };
    let Some(inner) = old.strip_prefix('[').and_then(|old| old.strip_suffix(']')) else { return quote(code) };
    let (before, after) = (&inner[..inner.len() - inner.trim_start().len()], &inner[inner.trim_end().len()..]);
    let separator = if before.is_empty() && inner.contains("\", \"") { " " } else { before };
    let lines: Vec<_> = code.split_inclusive('\n').map(quote).collect();
    format!("[{before}{}{after}]", lines.join(&format!(",{separator}")))
}
