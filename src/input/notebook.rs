//! Jupyter's `.ipynb` format. Images and other outputs are passed over without being copied.

use std::borrow::Cow;
use std::ops::Range;

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Signs;
use crate::error::{Error, Result};
use crate::log;
use crate::maps::HashMap;
use crate::source::Cell;

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(default, borrow)]
    cells: Vec<RawCell<'a>>,
    /// Where version 3 keeps its cells.
    #[serde(default, borrow)]
    worksheets: Vec<Notebook<'a>>,
}

#[derive(Deserialize)]
struct RawCell<'a> {
    #[serde(default)]
    cell_type: String,
    #[serde(alias = "input", borrow)]
    source: Option<&'a RawValue>,
    #[serde(default, borrow)]
    outputs: Vec<Output<'a>>,
}

#[derive(Deserialize)]
struct Output<'a> {
    ename: Option<String>,
    evalue: Option<String>,
    #[serde(borrow)]
    traceback: Option<&'a RawValue>,
    /// What the cell printed.
    #[serde(borrow)]
    text: Option<&'a RawValue>,
}

/// A cell's source or output is a string or a list of lines.
#[derive(Deserialize)]
#[serde(untagged)]
enum Text {
    Whole(String),
    Lines(Vec<String>),
}

impl Text {
    fn read(json: &str, separator: &str) -> Option<String> {
        Some(match serde_json::from_str(json).ok()? {
            Self::Whole(text) => text,
            Self::Lines(lines) => lines.join(separator),
        })
    }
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

/// The outputs of a cell that show a failure to do with sharding, as logs.
fn failures(outputs: &[Output], signs: &Signs) -> Vec<String> {
    let plain = |text: String| text.split_inclusive('\n').map(log::decolour).collect::<String>();
    let streams = || outputs.iter().filter_map(|output| output.text).map(RawValue::get);
    // A launcher's errors are printed, not raised.
    let printed = streams()
        .any(|json| json.contains("Error") || json.contains("UserWarning"))
        .then(|| streams().filter_map(|json| Text::read(json, "")).collect::<String>())
        .filter(|text| (signs.has_known_cause)(text));
    let raised = |output: &Output| {
        let (class, message) = output.ename.as_ref().zip(output.evalue.as_ref())?;
        let frames = output.traceback.and_then(|json| Text::read(json.get(), "\n")).map(plain).unwrap_or_default();
        let has_message = frames.contains(&format!("{class}: "));
        let text = if has_message { frames } else { format!("{frames}\n{class}: {message}").trim_start().to_owned() };
        let lower = message.to_lowercase();
        (SHARDING_WORDS.iter().any(|word| lower.contains(word)) || (signs.has_known_cause)(&text)).then_some(text)
    };
    printed.map(plain).into_iter().chain(outputs.iter().filter_map(raised)).collect()
}

/// Python writes `NaN` and `Infinity` into outputs, which JSON lacks. Each becomes a number of the same length.
fn with_finite_numbers(json: &str) -> Cow<'_, str> {
    let mut finite = Cow::from(json);
    if json.contains("NaN") || json.contains("Infinity") {
        let mut scanner = Scanner::new(json, &ScannerOptions::default());
        while let Ok(Some(token)) = scanner.scan() {
            if matches!(token, Token::Number(text) if text.ends_with(['N', 'y'])) {
                let place = scanner.token_start()..scanner.token_end();
                finite.to_mut().replace_range(place.clone(), &"1".repeat(place.len()));
            }
        }
    }
    finite
}

/// The code cells and sharding errors in a row, with where each lies; `None` if this is no notebook.
pub(super) fn read(json: &str, signs: &Signs) -> Result<Option<(String, Vec<Cell>)>> {
    if !json.trim_start().starts_with('{')
        || !json.contains("\"cells\"")
        || !(json.contains("\"cell_type\"") || json.contains("\"nbformat\""))
    {
        return Ok(None);
    }
    let refuse = |error| Error::new(format!("this notebook is damaged or cut off: {error}"));
    let json = &*with_finite_numbers(json);
    let notebook: Notebook = serde_json::from_str(json).map_err(refuse)?;
    let (mut text, mut cells) = (String::new(), Vec::new());
    let mut add = |number, content: &str, json| {
        cells.push(Cell { number, text: text.len()..text.len() + content.len(), json });
        text.extend([content, "\n"]);
    };
    for (number, cell) in
        (1..).zip(notebook.cells.iter().chain(notebook.worksheets.iter().flat_map(|sheet| &sheet.cells)))
    {
        let Some(source) = cell.source.map(RawValue::get).filter(|_| cell.cell_type == "code") else { continue };
        let code =
            Text::read(source, "").ok_or_else(|| Error::new(format!("the source of cell {number} is not text")))?;
        let start = source.as_ptr().addr() - json.as_ptr().addr();
        add(number, &code, Some(start..start + source.len()));
        for failure in failures(&cell.outputs, signs) {
            add(number, &failure, None);
        }
    }
    if cells.is_empty() {
        return Err(Error::new("this notebook has no code cells"));
    }
    Ok(Some((text, cells)))
}

/// `old`, a cell's `source` value, with edits made to its code. Lines that do not change keep their spelling.
pub(crate) fn edit_source<'a>(old: &str, edits: impl Iterator<Item = (Range<usize>, &'a str)>) -> Result<String> {
    // The mark keeps one that the code itself starts with from being taken for the encoding's.
    let marked = format!("\u{feff}{}", Text::read(old, "").unwrap_or_default());
    let edited = crate::source::splice(marked.as_bytes(), edits)?;
    let code = crate::source::decode(&edited);
    let written: Vec<&RawValue> = serde_json::from_str(old).unwrap_or_default();
    let spelling: HashMap<_, _> =
        written.iter().filter_map(|line| Some((Text::read(line.get(), "")?, line.get()))).collect();
    let quote = |text: &str| {
        if let Some(json) = spelling.get(text) {
            return (*json).to_owned();
        }
        let json = serde_json::Value::from(text).to_string();
        if !old.is_ascii() {
            return json;
        }
        json.encode_utf16()
            .map(|unit| if unit < 0x80 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") })
            .collect()
    };
    let Some(inner) = old.strip_prefix('[').and_then(|old| old.strip_suffix(']')) else { return Ok(quote(&code)) };
    let (before, after) = (&inner[..inner.len() - inner.trim_start().len()], &inner[inner.trim_end().len()..]);
    let separator = if before.is_empty() && inner.contains("\", \"") { " " } else { before };
    let lines: Vec<_> = code.split_inclusive('\n').map(quote).collect();
    Ok(format!("[{before}{}{after}]", lines.join(&format!(",{separator}"))))
}
