//! The keys that work anywhere in the page.

use wasm_bindgen::JsCast;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use crate::web::state::{Action, Dispatch, State};

/// Undo and redo. One-line fields keep the browser's own.
pub(super) fn shortcuts(_state: &State, dispatch: &Dispatch) -> Callback<KeyboardEvent> {
    let dispatch = dispatch.clone();
    Callback::from(move |event: KeyboardEvent| {
        let in_field = event.target().is_some_and(|target| target.has_type::<HtmlInputElement>());
        if in_field || event.alt_key() || !(event.ctrl_key() || event.meta_key()) {
            return;
        }
        match (event.key().to_lowercase().as_str(), event.shift_key()) {
            ("z", false) => dispatch.send(Action::Undo),
            ("z", true) | ("y", false) => dispatch.send(Action::Redo),
            _ => return,
        }
        event.prevent_default();
    })
}
