//! The files and notebooks that the editor has open.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gen_lsp_types::{
    NotebookCell, NotebookCellKind, NotebookDocumentCellChanges, TextDocumentContentChangeEvent as Change,
    TextDocumentItem, Uri, VersionedTextDocumentIdentifier,
};
use serde_json::json;

use super::text::{self, Encoding, Text};
use crate::cli::files;
use crate::maps::{HashMap, IndexMap};

pub(super) struct File {
    /// For a buffer that was never saved, a name in the editor's folder.
    pub path: PathBuf,
    /// Its [identity](files::identity).
    pub key: PathBuf,
    /// Whether it has been typed into since it was opened or saved.
    pub is_edited: bool,
    /// Those of a notebook.
    pub cells: Option<Vec<NotebookCell>>,
    /// What `check` would read, if it were saved now.
    content: Arc<str>,
}

pub(super) struct Documents {
    pub encoding: Encoding,
    /// The folders that the editor has open.
    folders: Vec<PathBuf>,
    pub files: IndexMap<Uri, File>,
    /// Of the files that are no notebooks, and of the cells.
    pub texts: HashMap<Uri, Rc<Text>>,
}

impl Documents {
    pub fn new(encoding: Encoding, folders: Vec<PathBuf>) -> Self {
        Self { encoding, folders, files: IndexMap::default(), texts: HashMap::default() }
    }

    /// The editor's folder that holds a path, where the user is likeliest to start a run.
    pub fn folder_of<'a>(&'a self, path: &'a Path) -> &'a Path {
        let holders = self.folders.iter().filter(|folder| path.starts_with(folder));
        holders.max().map(PathBuf::as_path).or(path.parent()).unwrap_or(path)
    }

    pub fn open(&mut self, item: TextDocumentItem) {
        let ending = match String::from(item.language_id.clone()).as_str() {
            "markdown" => "md",
            "restructuredtext" => "rst",
            "shellscript" | "bash" => "sh",
            known @ ("mdx" | "rst" | "html" | "sh" | "json" | "yaml") => known,
            _ => "py",
        }
        .to_owned();
        let uri = item.uri.clone();
        self.open_text(item);
        self.add(uri, &ending, None);
    }

    pub fn open_notebook(&mut self, uri: Uri, cells: Vec<NotebookCell>, texts: Vec<TextDocumentItem>) {
        texts.into_iter().for_each(|item| self.open_text(item));
        self.add(uri, "ipynb", Some(cells));
    }

    fn open_text(&mut self, item: TextDocumentItem) {
        self.texts.insert(item.uri.clone(), Rc::new(Text::new(item.uri, Some(item.version), item.text, self.encoding)));
    }

    fn add(&mut self, uri: Uri, ending: &str, cells: Option<Vec<NotebookCell>>) {
        let path = text::path_of(&uri).unwrap_or_else(|| {
            let name = uri.0.replace(|c: char| !c.is_alphanumeric(), "_");
            self.folders.first().cloned().unwrap_or_default().join(format!("{name}.{ending}"))
        });
        let file = File { key: files::identity(&path), path, is_edited: false, cells, content: "".into() };
        self.files.insert(uri.clone(), file);
        self.renew(&uri, false);
    }

    pub fn change(&mut self, document: VersionedTextDocumentIdentifier, changes: Vec<Change>) {
        let uri = &document.text_document_identifier.uri;
        let Some(text) = self.texts.get_mut(uri) else { return };
        for change in changes {
            let new = match change {
                Change::TextDocumentContentChangeWholeDocument(whole) => whole.text,
                Change::TextDocumentContentChangePartial(part) => {
                    let [start, end] = [part.range.start, part.range.end].map(|position| text.offset(position));
                    [&text.text[..start], &part.text, &text.text[end.max(start)..]].concat()
                }
            };
            *text = Rc::new(Text::new(uri.clone(), Some(document.version), new, self.encoding));
        }
        self.renew(uri, true);
    }

    pub fn change_notebook(&mut self, uri: &Uri, changes: NotebookDocumentCellChanges) {
        let Some(mut cells) = self.files.get_mut(uri).and_then(|file| file.cells.take()) else { return };
        if let Some(structure) = changes.structure {
            let start = (structure.array.start as usize).min(cells.len());
            let end = start.saturating_add(structure.array.delete_count as usize).min(cells.len());
            cells.splice(start..end, structure.array.cells.unwrap_or_default());
            structure.did_close.iter().flatten().for_each(|closed| drop(self.texts.remove(&closed.uri)));
            structure.did_open.into_iter().flatten().for_each(|item| self.open_text(item));
        }
        for changed in changes.data.into_iter().flatten() {
            cells.iter_mut().filter(|cell| cell.document == changed.document).for_each(|cell| cell.kind = changed.kind);
        }
        changes.text_content.into_iter().flatten().for_each(|text| self.change(text.document, text.changes));
        self.files[uri].cells = Some(cells);
        self.renew(uri, true);
    }

    fn renew(&mut self, uri: &Uri, is_edited: bool) {
        let Some(file) = self.files.get_mut(uri) else { return };
        let text = |uri: &Uri| self.texts.get(uri).map_or("".into(), |text| text.text.clone());
        let cell = |cell: &NotebookCell| {
            let kind = if cell.kind == NotebookCellKind::Code { "code" } else { "markdown" };
            json!({"cell_type": kind, "source": text(&cell.document)})
        };
        file.is_edited = is_edited;
        file.content = match &file.cells {
            Some(cells) => {
                json!({"nbformat": 4, "cells": cells.iter().map(cell).collect::<Vec<_>>()}).to_string().into()
            }
            None => text(uri),
        };
    }

    pub fn close(&mut self, uri: &Uri) {
        let cells = self.files.shift_remove(uri).and_then(|file| file.cells).unwrap_or_default();
        cells.iter().map(|cell| &cell.document).chain([uri]).for_each(|uri| drop(self.texts.remove(uri)));
    }

    pub fn at(&self, path: &Path) -> Option<(&Uri, &File)> {
        let key = files::identity(path);
        self.files.iter().find(|(_, file)| file.key == key)
    }

    /// What stands in for the files on disk.
    pub fn buffers(&self) -> files::Buffers {
        self.files.values().map(|file| (file.key.clone(), file.content.clone())).collect()
    }
}
