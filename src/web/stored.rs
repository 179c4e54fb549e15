//! A workspace as versioned JSON: the format of share links, of an embed's state, and of the first drafts.
//!
//! `{"version": 1, "files": [{"name": "plan.py", "text": "…"}], "options": {"devices": "8"}}`

use serde_json::{Value, json};

use super::workspace::{Document, Workspace};
use crate::Input;
use crate::error::{Error, Result};

const VERSION: u64 = 1;

/// It holds only the text in the editor: no original bytes, and no checkpoint, whose header may hold weights.
pub(super) fn write(workspace: &Workspace) -> String {
    let file = |file: &Document| Some(json!({"name": file.name, "text": file.text()?}));
    let files: Vec<Value> = workspace.files.iter().filter_map(file).collect();
    let options: Value = workspace.options.iter().cloned().collect();
    json!({"version": VERSION, "files": files, "options": options}).to_string()
}

pub(super) fn read(json: &str) -> Result<Workspace> {
    let damaged = || Error::new("it is damaged or cut short");
    let stored: Value = serde_json::from_str(json).map_err(|_| damaged())?;
    check_version(stored["version"].as_u64().ok_or_else(damaged)?)?;
    let mut workspace = Workspace::default();
    for file in stored["files"].as_array().ok_or_else(damaged)? {
        let (name, text) = file["name"].as_str().zip(file["text"].as_str()).ok_or_else(damaged)?;
        // Text that cannot be read is kept as it is, and the verdict says why.
        let documents = Document::open(&Input::new(name, text));
        for document in documents.unwrap_or_else(|_| vec![Document::new(name, text)]) {
            workspace.files.push(Document { name: workspace.free_name(&document.name), ..document });
        }
    }
    for (name, value) in stored["options"].as_object().into_iter().flatten() {
        workspace.set_option(name, value.as_str().ok_or_else(damaged)?);
    }
    Ok(workspace)
}

pub(super) fn check_version(version: u64) -> Result<()> {
    if version != VERSION {
        return Err(Error::new(format!(
            "another release of shardlens saved it in format {version}, and this release reads format {VERSION}"
        )));
    }
    Ok(())
}
