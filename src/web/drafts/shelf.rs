//! Long texts and the bytes of opened files, in IndexedDB. Local storage is too small for them.

use std::cell::OnceCell;
use std::rc::Rc;

use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen]
extern "C" {
    /// The `Shelf` of `static/script/page.js`. Its promises never fail: they give nothing, or `false`.
    pub type Shelf;

    #[wasm_bindgen(method, js_name = get)]
    fn fetch(this: &Shelf, key: &str) -> Promise;

    #[wasm_bindgen(method, js_name = put)]
    fn store(this: &Shelf, key: &str, bytes: Vec<u8>) -> Promise;

    /// Removes the keys from `first` to `last`.
    #[wasm_bindgen(method, js_name = remove)]
    fn remove_range(this: &Shelf, first: &str, last: &str);
}

thread_local! {
    static SHELF: OnceCell<Shelf> = const { OnceCell::new() };
}

pub(in crate::web) fn connect(shelf: Shelf) {
    SHELF.with(|cell| _ = cell.set(shelf));
}

fn with<T>(work: impl FnOnce(&Shelf) -> T) -> Option<T> {
    SHELF.with(|cell| cell.get().map(work))
}

/// One thing on the shelf.
#[derive(Clone)]
pub(super) enum Item {
    Text(Rc<str>),
    Original(Rc<Vec<u8>>),
}

impl Item {
    /// Whether it is the very same, which takes no reading to tell.
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.bytes(), other.bytes())
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Original(bytes) => bytes,
        }
    }

    /// Its key, as part of a file in a draft.
    pub fn key(&self, draft: &str, file: &str) -> String {
        if matches!(self, Self::Text(_)) { text_key(draft, file) } else { original_key(draft, file) }
    }
}

pub(super) fn text_key(draft: &str, file: &str) -> String {
    format!("{draft}/text/{file}")
}

pub(super) fn original_key(draft: &str, file: &str) -> String {
    format!("{draft}/original/{file}")
}

pub(super) async fn get(key: &str) -> Option<Vec<u8>> {
    let found = JsFuture::from(with(|shelf| shelf.fetch(key))?).await.ok()?;
    Some(found.dyn_into::<Uint8Array>().ok()?.to_vec())
}

/// Starts to write at once. The promise gives `true` when the browser has kept it.
pub(super) fn put(key: &str, item: &Item) -> Promise {
    with(|shelf| shelf.store(key, item.bytes().to_vec())).unwrap_or_else(|| Promise::resolve(&JsValue::FALSE))
}

pub(super) fn remove(key: &str) {
    with(|shelf| shelf.remove_range(key, key));
}

pub(super) fn remove_draft(draft: &str) {
    // `0` follows `/`.
    with(|shelf| shelf.remove_range(&format!("{draft}/"), &format!("{draft}0")));
}
