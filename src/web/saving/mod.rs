//! What Save writes: the user's own file, with their edits and no other change.

mod cells;
mod edits;

use super::notebook;
use super::workspace::Document;
use crate::error::Result;

/// The file that a document stands for.
pub(super) fn bytes(document: &Document) -> Result<Vec<u8>> {
    let text = document.text().map_or("", |text| text);
    let Some(original) = &document.original else {
        return Ok(if lacks_notebook(document) { notebook::pack(text) } else { text.to_owned() }.into_bytes());
    };
    let decoded = crate::source::decode(original);
    let edits = match cells::rewrite(&decoded, text)? {
        Some(json) => edits::exact(&decoded, &json),
        None => edits::typed(&decoded, &super::workspace::with_line_feeds(&decoded), text),
    };
    crate::source::splice(original, edits.iter().map(|(range, text)| (range.clone(), text.as_str())))
}

/// Whether it is a notebook of which we have only the code, as one from a link is.
pub(super) fn lacks_notebook(document: &Document) -> bool {
    document.original.is_none() && document.is_notebook() && notebook::is_named(&document.name)
}
