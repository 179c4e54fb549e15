//! What the page gets from the network after it has started: its own [parts](crate::parts), and files of the Hub.

use std::cell::OnceCell;

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// The `Loader` of `static/script/modules.js`.
    #[derive(Clone)]
    pub type Loader;

    #[wasm_bindgen(method, catch)]
    async fn load(this: &Loader, part: &str) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(method, catch)]
    async fn join(this: &Loader, part: &str) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(method)]
    async fn get(this: &Loader, url: &str) -> JsValue;

    #[wasm_bindgen(js_name = String)]
    fn describe(error: &JsValue) -> String;
}

thread_local! {
    static LOADER: OnceCell<Loader> = const { OnceCell::new() };
}

pub(super) fn connect(loader: Loader) {
    LOADER.with(|cell| _ = cell.set(loader));
}

fn loader() -> Loader {
    LOADER.with(|cell| cell.get().cloned()).expect("the page is connected before it is mounted")
}

/// Loads a part for the workers.
pub(super) async fn load(part: &str) -> Result<(), String> {
    loader().load(part).await.map(drop).map_err(|error| complaint(&error))
}

/// Loads a part for the page's own thread too.
pub(super) async fn join(part: &str) -> Result<(), String> {
    loader().join(part).await.map(drop).map_err(|error| complaint(&error))
}

pub(super) fn complaint(error: &JsValue) -> String {
    format!(
        "a part of shardlens did not arrive. Your draft is safe. Check the connection, or reload the page if the site \
         was updated. ({})",
        describe(error)
    )
}

/// An answer's status, which is 0 if there was none, its `X-Error-Code` and its body.
pub(super) async fn get(url: &str) -> (u16, String, String) {
    let answer: js_sys::Array = loader().get(url).await.unchecked_into();
    let text = |index| answer.get(index).as_string().unwrap_or_default();
    (answer.get(0).as_f64().unwrap_or_default() as u16, text(1), text(2))
}
