//! A draft as local storage holds it, under `shardlens.draft.ID`. What is bulky lies on the [shelf](super::shelf).

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::web::browser;

pub(super) const VERSION: u64 = 2;
const PREFIX: &str = "shardlens.draft.";

#[derive(Serialize, Deserialize)]
pub(in crate::web) struct Record {
    pub version: u64,
    /// The one that the user gave it.
    pub name: Option<String>,
    /// Milliseconds since 1970.
    pub saved: f64,
    /// Changes with the content, so that a tab can tell when another has written.
    pub stamp: String,
    pub files: Vec<File>,
    pub options: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::web) struct File {
    pub name: String,
    /// Without it, and unless it is `absent`, the text is on the shelf.
    pub text: Option<Rc<str>>,
    /// Why its content is not kept.
    pub absent: Option<String>,
    /// Whether the bytes that it was opened from are on the shelf.
    pub has_original: bool,
    pub is_example: bool,
}

impl Record {
    /// `None` if there is no such draft.
    pub fn read(id: &str) -> Option<Result<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let json = browser::storage()?.get_item(&format!("{PREFIX}{id}")).ok()??;
        Some(match serde_json::from_str(&json) {
            Ok(Versioned { version }) if version != VERSION => Err(Error::new(format!(
                "another release of shardlens saved it in format {version}, and this release reads format {VERSION}"
            ))),
            _ => serde_json::from_str(&json).map_err(|_| Error::new("it is damaged")),
        })
    }

    /// Whether the browser kept it.
    pub fn write(&self, id: &str) -> bool {
        let ready = browser::storage().zip(serde_json::to_string(self).ok());
        ready.is_some_and(|(storage, json)| storage.set_item(&format!("{PREFIX}{id}"), &json).is_ok())
    }

    pub fn remove(id: &str) {
        browser::storage().into_iter().for_each(|storage| _ = storage.remove_item(&format!("{PREFIX}{id}")));
    }

    /// Every draft with its id, the latest first.
    pub fn all() -> Vec<(String, Result<Self>)> {
        let Some(storage) = browser::storage() else { return Vec::new() };
        let keys = (0..storage.length().unwrap_or(0)).filter_map(|index| storage.key(index).ok()?);
        let mut all: Vec<(String, Result<Self>)> = Vec::new();
        let saved = |record: &Result<Self>| record.as_ref().map_or(0.0, |record| record.saved);
        for id in keys.filter_map(|key| Some(key.strip_prefix(PREFIX)?.to_owned())) {
            if let Some(record) = Self::read(&id) {
                all.insert(all.partition_point(|(_, known)| saved(known) > saved(&record)), (id, record));
            }
        }
        all
    }

    /// Its name, or else that of its first file.
    pub fn title(&self) -> &str {
        self.name.as_deref().or(self.files.first().map(|file| file.name.as_str())).unwrap_or("Empty")
    }
}
