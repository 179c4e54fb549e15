//! The keys that work anywhere in the page.

use wasm_bindgen::JsCast;
use web_sys::{HtmlInputElement, HtmlTextAreaElement};
use yew::prelude::*;

use crate::web::state::{Action, Dispatch, State};

/// Undo and redo. One-line fields and input methods keep their own, and nothing changes behind a dialog.
/// In an embed the keys are the host's, unless the editor has the focus.
pub(super) fn shortcuts(state: &State, dispatch: &Dispatch) -> Callback<KeyboardEvent> {
    let (dispatch, has_dialog) = (dispatch.clone(), state.dialog.is_some());
    let is_embed = state.visit.is_none();
    Callback::from(move |event: KeyboardEvent| {
        let is_ours = event.target().is_some_and(|target| match is_embed {
            true => target.has_type::<HtmlTextAreaElement>(),
            false => !target.has_type::<HtmlInputElement>(),
        });
        if has_dialog || !is_ours || event.is_composing() || event.alt_key() || !(event.ctrl_key() || event.meta_key())
        {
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
