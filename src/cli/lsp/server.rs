//! The protocol's methods, and what the editor has been told.

use gen_lsp_types as lsp;
use gen_lsp_types::{Diagnostic, Uri};
use lsp_server::{ErrorCode, Notification, Request};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::diagnostics::{self, Manual};
use super::documents::Documents;
use super::hover::{self, Writer};
use super::text::{self, Encoding};
use super::transport::{log, send};
use super::workspace::Workspace;
use super::{Answer, actions, guarded, refusal};
use crate::maps::{HashMap, IndexMap, IndexSet};

pub(super) struct Server {
    /// What the editor can do. It is read as plain JSON, so that one odd field does not refuse the editor.
    abilities: Value,
    workspace: Workspace,
    manual: Manual,
    /// The version and the diagnostics that each document was last sent.
    published: HashMap<Uri, (Option<i32>, Vec<Diagnostic>)>,
    is_due: bool,
    /// How many requests the editor has been sent.
    requests: i32,
}

fn read<T: DeserializeOwned>(params: Value) -> Answer<T> {
    serde_json::from_value(params).map_err(|error| refusal(ErrorCode::InvalidParams, error))
}

fn lists(list: &Value, item: &str) -> bool {
    list.as_array().is_some_and(|list| list.iter().any(|other| other == item))
}

impl Server {
    pub fn new(params: &Value) -> Self {
        let abilities = params["capabilities"].clone();
        let encoding =
            if lists(&abilities["general"]["positionEncodings"], "utf-8") { Encoding::Utf8 } else { Encoding::Utf16 };
        let folders = params["workspaceFolders"].as_array().into_iter().flatten().map(|folder| &folder["uri"]);
        let folders = folders.chain([&params["rootUri"]]).filter_map(|uri| text::path_of(&uri.as_str()?.into()));
        let workspace = Workspace::new(Documents::new(encoding, folders.collect()));
        Self {
            abilities,
            workspace,
            manual: Manual::default(),
            published: HashMap::default(),
            is_due: false,
            requests: 0,
        }
    }

    fn can(&self, ability: &str) -> bool {
        self.abilities.pointer(ability) == Some(&Value::Bool(true))
    }

    pub fn capabilities(&self) -> Value {
        let cells = json!([{"language": "python"}, {"language": "shellscript"}]);
        json!({
            "serverInfo": {"name": "shardlens", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": {
                "positionEncoding": if self.workspace.documents.encoding == Encoding::Utf8 { "utf-8" } else { "utf-16" },
                // Each change sends the whole text, so that a message which is lost cannot misplace later edits.
                "textDocumentSync": {"openClose": true, "change": lsp::TextDocumentSyncKind::Full, "save": true},
                "notebookDocumentSync": {"notebookSelector": [{"notebook": "*", "cells": cells}], "save": true},
                "hoverProvider": true,
                "inlayHintProvider": true,
                "codeActionProvider": {"codeActionKinds": ["quickfix", actions::FIX_ALL]},
            },
        })
    }

    pub fn notice(&mut self, method: &str, params: Value) -> Answer<()> {
        let Some((kind @ ("textDocument" | "notebookDocument"), event)) = method.split_once('/') else { return Ok(()) };
        let (uri, workspace): (Uri, _) = (read(params[kind]["uri"].clone())?, &mut self.workspace);
        match (kind, event) {
            ("textDocument", "didOpen") => {
                let item = read::<lsp::DidOpenTextDocumentParams>(params)?.text_document;
                workspace.change(&uri, |documents| documents.open(item));
            }
            ("textDocument", "didChange") => {
                let change: lsp::DidChangeTextDocumentParams = read(params)?;
                workspace.change(&uri, |documents| documents.change(change.text_document, change.content_changes));
            }
            (_, "didOpen") => {
                let opened: lsp::DidOpenNotebookDocumentParams = read(params)?;
                let (cells, texts) = (opened.notebook_document.cells, opened.cell_text_documents);
                workspace.change(&uri, |documents| documents.open_notebook(uri.clone(), cells, texts));
            }
            (_, "didChange") => {
                let Some(cells) = read::<lsp::DidChangeNotebookDocumentParams>(params)?.change.cells else {
                    return Ok(());
                };
                workspace.change(&uri, |documents| documents.change_notebook(&uri, cells));
            }
            (_, "didSave") => workspace.change(&uri, |documents| {
                documents.files.get_mut(&uri).into_iter().for_each(|file| file.is_edited = false);
            }),
            (_, "didClose") => workspace.change(&uri, |documents| documents.close(&uri)),
            _ => return Ok(()),
        }
        self.is_due = true;
        Ok(())
    }

    pub fn answer(&mut self, method: &str, params: Value) -> Answer {
        if !matches!(method, "textDocument/hover" | "textDocument/inlayHint" | "textDocument/codeAction") {
            return Err(refusal(ErrorCode::MethodNotFound, format!("shardlens does not answer {method}")));
        }
        while self.workspace.check_next() {}
        let units = self.workspace.units();
        Ok(match method {
            "textDocument/hover" => {
                let place = read::<lsp::HoverParams>(params)?.text_document_position_params;
                let is_markdown = lists(&self.abilities["textDocument"]["hover"]["contentFormat"], "markdown");
                json!(hover::at(&units, &place.text_document.uri, place.position, Writer { is_markdown }))
            }
            "textDocument/inlayHint" => {
                let request: lsp::InlayHintParams = read(params)?;
                json!(hover::hints(&units, &request.text_document.uri, request.range))
            }
            _ => json!(actions::offered(&units, &read(params)?, self.can("/workspace/workspaceEdit/documentChanges"))),
        })
    }

    /// Whether the editor has yet to hear of a change.
    pub fn is_due(&self) -> bool {
        self.is_due
    }

    pub fn look_at_disk(&mut self) {
        self.is_due |= self.workspace.look_at_disk();
    }

    /// Checks one more file or, when all are checked, publishes.
    pub fn advance(&mut self) {
        if self.is_due && !self.workspace.check_next() {
            self.is_due = false;
            let outcome = guarded(|| {
                self.publish();
                Ok(())
            });
            outcome.unwrap_or_else(|error| log(&error.message));
        }
    }

    fn publish(&mut self) {
        let (units, texts) = (self.workspace.units(), &self.workspace.documents.texts);
        let mut all: IndexMap<_, IndexSet<_>> =
            texts.keys().chain(self.published.keys()).map(|uri| (uri.clone(), IndexSet::default())).collect();
        let problems = self.workspace.problems().map(diagnostics::of_problem);
        for (uri, diagnostic) in units.iter().flat_map(|unit| diagnostics::of_unit(unit)).chain(problems) {
            all.entry(uri).or_default().insert(diagnostic);
        }
        let has_links = self.can("/textDocument/publishDiagnostics/codeDescriptionSupport");
        for (uri, found) in all {
            let now = (texts.get(&uri).and_then(|text| text.version), Vec::from_iter(found));
            if self.published.get(&uri) != Some(&now) {
                let link = |it: &Diagnostic| has_links.then(|| self.manual.link(it)).flatten();
                let diagnostics =
                    now.1.iter().map(|it| Diagnostic { code_description: link(it), ..it.clone() }).collect();
                let params = lsp::PublishDiagnosticsParams { uri: uri.clone(), version: now.0, diagnostics };
                send(Notification::new("textDocument/publishDiagnostics".to_owned(), params));
                self.published.insert(uri, now);
            }
        }
        self.published.retain(|_, (version, diagnostics)| version.is_some() || !diagnostics.is_empty());
        // The editor asks for hints after its own edits, but cannot know that another file has changed a count.
        if self.can("/workspace/inlayHint/refreshSupport") && !units.is_empty() {
            self.requests = self.requests.wrapping_add(1);
            send(Request::new(self.requests.into(), "workspace/inlayHint/refresh".to_owned(), Value::Null));
        }
    }
}
