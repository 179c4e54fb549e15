//! Writes edits back into the user's files, leaving every other byte as it was.

use super::{Input, Source, encoding, notebook};
use crate::error::{Error, Result};
use crate::finding::Edit;

/// The inputs with `edits` made, in their own encoding and format. Untouched inputs are cloned.
pub(crate) fn apply(inputs: &[Input], sources: &[Source], edits: &[Edit]) -> Result<Vec<Input>> {
    let edited = |(file, (input, source)): (u32, (&Input, &Source))| {
        let mut edits: Vec<_> = edits.iter().filter(|edit| edit.span.file == file).collect();
        edits.sort_by_key(|edit| edit.span);
        edits.dedup();
        if edits.is_empty() {
            return Ok(input.clone());
        }
        let (original, encoding) = encoding::decode(input.content().unwrap_or_default())?;
        if input.content() != Some(&encoding::encode(&original, encoding)) {
            return Err(Error::new("it holds bytes that are not valid in its encoding, which an edit would lose")
                .in_file(&input.name));
        }
        let text = if source.cells.is_empty() {
            splice(&original, 0, edits.iter().map(|e| (e.span.range(), e.text.as_str())))
        } else {
            edit_cells(&original, source, &edits)
        };
        let text = text.ok_or_else(|| Error::new("the edits overlap, or do not fit the text").in_file(&input.name))?;
        let mut changed = Input::new(&input.name, encoding::encode(&text, encoding));
        changed.is_model = input.is_model;
        Ok(changed)
    };
    (0..).zip(inputs.iter().zip(sources)).map(edited).collect()
}

/// `text`, which starts at offset `start`, with rising ranges replaced.
fn splice<'a>(
    text: &str,
    start: usize,
    edits: impl IntoIterator<Item = (std::ops::Range<usize>, &'a str)>,
) -> Option<String> {
    let (mut result, mut done) = (String::new(), 0);
    for (range, replacement) in edits {
        result.extend([text.get(done..range.start.checked_sub(start)?)?, replacement]);
        done = range.end.checked_sub(start)?;
    }
    Some(result + text.get(done..)?)
}

fn edit_cells(json: &str, source: &Source, edits: &[&Edit]) -> Option<String> {
    let mut changed = Vec::new();
    for edits in edits.chunk_by(|a, b| source.cell(a.span.start as usize) == source.cell(b.span.start as usize)) {
        let cell = source.cell(edits.first()?.span.start as usize)?;
        // An edit of whole lines may take in the line break that we put after the cell.
        let within = |edit: &&'_ Edit| (edit.span.start as usize)..(edit.span.end as usize).min(cell.text.end);
        let code = splice(
            source.text.get(cell.text.clone())?,
            cell.text.start,
            edits.iter().map(|edit| (within(edit), edit.text.as_str())),
        )?;
        let place = cell.json.clone()?;
        changed.push((place.clone(), notebook::cell_source(&code, json.get(place)?)));
    }
    splice(json, 0, changed.iter().map(|(place, text)| (place.clone(), text.as_str())))
}
