//! Drafts: the user's work, kept in the browser.
//!
//! Whatever is opened gets a [`Draft`] of its own, which is first stored when it is edited. A tab never writes over
//! what another has written: it goes on in a copy. A script is written in one synchronous call, so that it is safe
//! however the page is left, and whatever becomes of the long files beside it.

mod record;
pub(super) mod shelf;
pub(super) mod visit;

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::Promise;
use record::File;
pub(super) use record::Record;
use shelf::Item;
use wasm_bindgen_futures::JsFuture;

use super::workspace::{Content, Document, Workspace};
use crate::words;

/// Bytes of text past which it goes on the shelf.
const MOST_INLINE: usize = 64 << 10;

/// Milliseconds of quiet after which typing is saved.
pub(super) const SAVE_DELAY: u32 = 400;

const NOT_KEPT: &str = "the browser did not keep it";

/// Where the workspace in view is stored.
#[derive(Default)]
pub(super) struct Draft {
    keeping: RefCell<Keeping>,
    /// The workspace as it stands, saved or not.
    latest: RefCell<Option<Rc<Workspace>>>,
    /// Saves whose outcome nobody is waiting for yet.
    begun: RefCell<Vec<Saving>>,
}

#[derive(Default)]
struct Keeping {
    /// None until it is first stored.
    id: Option<String>,
    /// The record's stamp, time and name, as this tab last saw them.
    stamp: String,
    saved: f64,
    name: Option<String>,
    /// What needs no saving: it was saved, or can be opened again from where it came.
    kept: Option<Rc<Workspace>>,
    /// What the record has on the shelf, by file.
    shelved: Vec<(String, Item)>,
}

impl PartialEq for Draft {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl std::fmt::Debug for Draft {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Draft")
    }
}

/// A save that has begun.
pub(super) struct Saving {
    pub is_recorded: bool,
    /// Whether the draft went on as a copy, since another tab had changed it.
    pub is_copy: bool,
    /// Each file that is on its way to the shelf.
    writes: Vec<(String, Promise)>,
}

impl Saving {
    /// What went wrong, once it has ended.
    pub async fn problem(self) -> Option<String> {
        if !self.is_recorded {
            return Some(
                "The browser will not keep this draft, so a reload would lose it. Save your files, or delete old drafts."
                    .to_owned(),
            );
        }
        let mut lost = Vec::new();
        for (name, write) in self.writes {
            if !JsFuture::from(write).await.is_ok_and(|kept| kept.is_truthy()) && lost.last() != Some(&name) {
                lost.push(name);
            }
        }
        let names = words::list(lost.iter().map(words::code), "and");
        (!lost.is_empty()).then(|| format!("The browser will not keep all of {names}. The rest of the draft is kept."))
    }
}

impl Draft {
    /// For what can be opened again from where it came, and so is stored only once it is edited.
    pub fn unedited(workspace: &Rc<Workspace>) -> Self {
        Self { keeping: Keeping { kept: Some(workspace.clone()), ..Keeping::default() }.into(), ..Self::default() }
    }

    /// A stored draft, its workspace, and the files whose original bytes are lost.
    async fn load(id: String, record: Record) -> (Self, Rc<Workspace>, Vec<String>) {
        let Record { stamp, saved, name, files, options, .. } = record;
        let mut workspace = Workspace { options, ..Workspace::default() };
        let (mut shelved, mut lost) = (Vec::new(), Vec::new());
        for File { name, mut text, absent, has_original, is_example } in files {
            if text.is_none() && absent.is_none() {
                let bytes = shelf::get(&shelf::text_key(&id, &name)).await;
                text = bytes.and_then(|bytes| Some(String::from_utf8(bytes).ok()?.into()));
                shelved.extend(text.clone().map(|text| (name.clone(), Item::Text(text))));
            }
            let mut original = None;
            if has_original {
                original = shelf::get(&shelf::original_key(&id, &name)).await.map(Rc::new);
                shelved.extend(original.clone().map(|bytes| (name.clone(), Item::Original(bytes))));
                lost.extend((original.is_none() && text.is_some()).then(|| name.clone()));
            }
            let content = text.map_or_else(|| Content::Absent(absent.unwrap_or(NOT_KEPT.to_owned())), Content::Text);
            workspace.files.push(Document { name, content, original, is_example });
        }
        let workspace = Rc::new(workspace);
        let keeping = Keeping { id: Some(id), stamp, saved, name, kept: Some(workspace.clone()), shelved };
        (Self { keeping: keeping.into(), ..Self::default() }, workspace, lost)
    }

    pub fn id(&self) -> Option<String> {
        self.keeping.borrow().id.clone()
    }

    pub fn take_begun(&self) -> Vec<Saving> {
        self.begun.take()
    }

    pub fn has_kept(&self, workspace: &Rc<Workspace>) -> bool {
        self.keeping.borrow().kept.as_ref() == Some(workspace)
    }

    fn is_just_saved(&self) -> bool {
        js_sys::Date::now() - self.keeping.borrow().saved < f64::from(SAVE_DELAY)
    }

    /// Whether `workspace` differs from what is stored only as typing makes it, so that saving can wait for a pause.
    fn can_wait(&self, workspace: &Workspace) -> bool {
        let keeping = self.keeping.borrow();
        let names = |workspace: &Workspace| workspace.files.iter().map(|file| file.name.clone()).collect::<Vec<_>>();
        keeping.id.is_some() && keeping.kept.as_ref().is_some_and(|kept| names(kept) == names(workspace))
    }

    /// Stores the workspace if it has changed, or if another tab has written over it.
    fn save(&self, workspace: &Rc<Workspace>) -> Option<Saving> {
        let is_edited = !self.has_kept(workspace);
        let keeping = &mut *self.keeping.borrow_mut();
        let stored = keeping.id.as_deref().and_then(Record::read);
        let own = stored.as_ref().and_then(|read| read.as_ref().ok()).filter(|record| record.stamp == keeping.stamp);
        let is_copy = stored.is_some() && own.is_none();
        match own {
            Some(record) => keeping.name.clone_from(&record.name),
            None if is_copy || is_edited => keeping.shelved.clear(),
            None => {}
        }
        if !is_edited && !is_copy {
            return None;
        }
        let (mut stamp, mut saved) = (keeping.stamp.clone(), keeping.saved);
        if is_edited {
            (stamp, saved) = (random_id(), js_sys::Date::now());
        }
        let id = if is_copy { copy_id(&stamp) } else { keeping.id.clone().unwrap_or_else(random_id) };

        let written = [MOST_INLINE, 0].into_iter().find_map(|most_inline| {
            let (files, items) = divide(workspace, most_inline);
            let (name, stamp, options) = (keeping.name.clone(), stamp.clone(), workspace.options.clone());
            Record { version: record::VERSION, name, saved, stamp, files, options }.write(&id).then_some(items)
        });
        let Some(items) = written else { return Some(Saving { is_recorded: false, is_copy: false, writes: vec![] }) };
        let writes = shelve(&id, &keeping.shelved, &items);
        let name = keeping.name.take();
        *keeping = Keeping { id: Some(id), stamp, saved, name, kept: Some(workspace.clone()), shelved: items };
        Some(Saving { is_recorded: true, is_copy, writes })
    }
}

/// A workspace's files as a record lists them, and what of them goes on the shelf.
fn divide(workspace: &Workspace, most_inline: usize) -> (Vec<File>, Vec<(String, Item)>) {
    let mut items = Vec::new();
    let file = |Document { name, content, original, is_example }: &Document| {
        let (text, absent) = match content {
            Content::Text(text) if text.len() <= most_inline => (Some(text.clone()), None),
            Content::Text(text) => {
                items.push((name.clone(), Item::Text(text.clone())));
                (None, None)
            }
            // What was read of one may hold some of its weights.
            Content::Checkpoint { .. } => (None, Some("drafts do not keep checkpoints".to_owned())),
            Content::Absent(reason) => (None, Some(reason.clone())),
        };
        items.extend(original.clone().map(|bytes| (name.clone(), Item::Original(bytes))));
        File { name: name.clone(), text, absent, has_original: original.is_some(), is_example: *is_example }
    };
    (workspace.files.iter().map(file).collect(), items)
}

/// Brings a draft's part of the shelf from `old` to `new`.
fn shelve(id: &str, old: &[(String, Item)], new: &[(String, Item)]) -> Vec<(String, Promise)> {
    let keys: Vec<String> = new.iter().map(|(name, item)| item.key(id, name)).collect();
    let unused = old.iter().map(|(name, item)| item.key(id, name)).filter(|key| !keys.contains(key));
    let is_there = |name: &String, item: &Item| old.iter().any(|(known, held)| known == name && held.is(item));
    let fresh = new.iter().zip(&keys).filter(|((name, item), _)| !is_there(name, item));
    let writes = fresh.map(|((name, item), key)| (name.clone(), shelf::put(key, item))).collect();
    unused.for_each(|key| shelf::remove(&key));
    writes
}

/// Tabs that show the same content share one copy of it, for as long as none has changed that.
fn copy_id(stamp: &str) -> String {
    let is_free = Record::read(stamp).is_none_or(|read| read.is_ok_and(|record| record.stamp == stamp));
    if is_free { stamp.to_owned() } else { random_id() }
}

fn random_id() -> String {
    format!("{:013x}", (js_sys::Math::random() * (1u64 << 52) as f64) as u64)
}

/// An empty name takes the first file's again.
pub(super) fn rename(id: &str, name: &str) {
    if let Some(Ok(record)) = Record::read(id) {
        Record { name: Some(name.trim().to_owned()).filter(|name| !name.is_empty()), ..record }.write(id);
    }
}

pub(super) fn delete(id: &str) {
    Record::remove(id);
    shelf::remove_draft(id);
}
