//! The playground and the `<shard-lens>` element.
//!
//! The page holds one `State`, and never runs the engine itself. Components put `Question`s about
//! the `Workspace` to workers, which run this same Wasm module and send back `answers`. So typing
//! waits for nothing, and a failure of the engine costs only a worker. `static/script`
//! loads the module, and later its [parts](crate::parts), and starts the workers.

mod answers;
mod browser;
mod client;
mod completion;
mod components;
mod drafts;
mod element;
mod fields;
mod gallery;
mod history;
mod hub;
mod indent;
mod loader;
mod notebook;
mod saving;
mod share;
mod state;
mod stored;
mod syntax;
mod text;
mod workspace;

use wasm_bindgen::prelude::*;
use yew::AppHandle;

use components::app::{App, Mode, Props};
use drafts::visit::Visit;

/// Makes a panic an exception that carries its message. It runs in the page and in each worker.
pub fn start() {
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(&panic.to_string())));
}

/// Shows the whole playground in `root`, on what its address names or else on a draft.
#[wasm_bindgen]
pub async fn mount_page(root: web_sys::Element, shelf: drafts::shelf::Shelf) {
    drafts::shelf::connect(shelf);
    render(root, Props { mode: Mode::Page(Visit::first().await) });
}

/// The app runs until it is destroyed through its handle.
fn render(root: web_sys::Element, props: Props) -> AppHandle<App> {
    let renderer = yew::Renderer::<App>::with_root_and_props(root, props);
    yew::set_custom_panic_hook(std::panic::take_hook());
    renderer.render()
}

/// Gives the page its workers: one for the verdict and the table, one for what may take longer, one for experiments.
#[wasm_bindgen]
pub fn connect(quick: client::Worker, slow: client::Worker, experiments: client::Worker, loader: loader::Loader) {
    loader::connect(loader);
    client::connect([quick, slow, experiments]);
}

/// What a worker does with each message. `progress` is told how many steps are done, and how many there are.
#[wasm_bindgen]
pub fn answer(request: &[u8], progress: &js_sys::Function) -> Vec<u8> {
    answers::respond(request, &mut |done, all| _ = progress.call2(&JsValue::NULL, &done.into(), &all.into()))
}
