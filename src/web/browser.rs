//! What we ask of the browser. A sandboxed frame refuses much of it, so nothing here may be counted on.

use std::rc::Rc;

use gloo::file::futures::read_as_bytes;
use gloo::file::{Blob, File, ObjectUrl};
use gloo::timers::callback::Timeout;
use gloo::utils::{document, window};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Clipboard, FileList, HtmlAnchorElement, Storage};

use super::loader;
use super::workspace::{Content, Document};
use crate::error::{Error, Result};
use crate::{Input, checkpoint};

pub(super) fn storage() -> Option<Storage> {
    window().local_storage().ok()?
}

/// The page's address without its fragment; `None` in a `srcdoc` frame, which nothing can link to.
pub(super) fn address() -> Option<String> {
    let href = window().location().href().ok().filter(|href| !href.starts_with("about:"))?;
    href.split('#').next().map(str::to_owned)
}

/// The address, if other people could open it. That of a file on this computer is of no use to them.
pub(super) fn shareable_address() -> Option<String> {
    address().filter(|address| address.starts_with("http"))
}

pub(super) fn fragment() -> String {
    window().location().hash().unwrap_or_default()
}

/// What the current entry of the history was labelled with.
pub(super) fn entry_label() -> Option<String> {
    window().history().ok()?.state().ok()?.as_string()
}

/// Labels the current entry, and takes the fragment off its address, so that a reload goes by the label.
pub(super) fn label_entry(label: &str) {
    if let Ok(history) = window().history() {
        _ = history.replace_state_with_url(&label.into(), "", address().as_deref());
    }
}

pub(super) fn push_entry(label: &str) {
    if let Ok(history) = window().history() {
        _ = history.push_state_with_url(&label.into(), "", address().as_deref());
    }
}

pub(super) fn go_back() {
    _ = window().history().and_then(|history| history.back());
}

/// Whether the text reached the clipboard.
pub(super) async fn copy(text: &str) -> bool {
    let clipboard = js_sys::Reflect::get(&window().navigator(), &"clipboard".into()).unwrap_or_default();
    !clipboard.is_undefined() && JsFuture::from(clipboard.unchecked_into::<Clipboard>().write_text(text)).await.is_ok()
}

pub(super) fn download(name: &str, content: &[u8]) {
    let url = ObjectUrl::from(Blob::new_with_options(content, Some("application/octet-stream")));
    if let Ok(link) = document().create_element("a").map(JsCast::unchecked_into::<HtmlAnchorElement>) {
        link.set_href(&url);
        link.set_download(name);
        link.click();
    }
    // The address must outlive the start of the download.
    Timeout::new(60_000, move || drop(url)).forget();
}

pub(super) fn files(list: Option<FileList>) -> Vec<File> {
    list.map(|list| gloo::file::FileList::from(list).to_vec()).unwrap_or_default()
}

/// Reads as much of a file as a check needs: of a checkpoint, only the header.
pub(super) async fn read(file: &File) -> Result<Vec<Document>> {
    let mut input = Input::unread(file.name(), file.size());
    let mut wanted = Vec::new();
    while let Some(range) = input.wanted() {
        let bytes = read_as_bytes(&file.slice(range.start, range.end)).await.ok();
        let bytes = bytes.filter(|bytes| bytes.len() as u64 == range.end - range.start);
        let unreadable = || Error::new("the browser could not read it; is it a folder?").in_file(&input.name);
        input.supply(range.start, bytes.ok_or_else(unreadable)?);
        wanted.push(range);
        if checkpoint::recognise(&input) {
            loader::join("checkpoints").await.map_err(|reason| Error::new(reason).in_file(&input.name))?;
        }
    }
    if !checkpoint::recognise(&input) {
        let documents = Document::open(&input)?;
        if documents.iter().all(Document::is_blank) {
            return Err(Error::new("this file is empty").in_file(&input.name));
        }
        return Ok(documents);
    }
    let parts = wanted.into_iter().filter_map(|range| Some((range.start, input.bytes(range)?.to_vec())));
    let content = Content::Checkpoint { length: file.size(), parts: Rc::new(parts.collect()) };
    Ok(vec![Document::of(file.name(), content)])
}
