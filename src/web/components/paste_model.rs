//! Takes a model as text: its config, or a listing of its variables.

use web_sys::HtmlTextAreaElement;
use yew::prelude::*;

use super::dialog::Props;
use super::widgets::{listing, prose, tag};
use crate::web::state::Action;

const PRINTING: &str = "for v in model.weights: print(v.path, v.shape, v.dtype)  # Keras
for name, p in model.named_parameters(): print(name, tuple(p.shape))  # PyTorch";

#[component]
pub(super) fn PasteModel(props: &Props) -> Html {
    let (area, is_blank) = (use_node_ref(), use_state_eq(|| true));
    let (dispatch, source) = (props.dispatch.clone(), area.clone());
    let onclick = Callback::from(move |_| {
        source.cast::<HtmlTextAreaElement>().into_iter().for_each(|area| dispatch.send(Action::AddModel(area.value())));
    });
    let disabled = *is_blank;
    let oninput = Callback::from(move |event: InputEvent| {
        is_blank.set(event.target_unchecked_into::<HtmlTextAreaElement>().value().trim().is_empty());
    });
    html! {
        <>
        <p>{ prose("Paste its `config.json`, or a listing of its variables with their shapes.") }</p>
        <textarea ref={area} class="model-text" aria-label="The model's config or listing" rows="10" autofocus=true
            placeholder="decoder_block_0/attention/query/kernel (8, 2048, 256)"
            wrap="off" spellcheck="false" autocapitalize="off" autocorrect="off" {oninput} />
        <div class="actions">
            <button type="button" class="primary" {disabled} {onclick}>{ "Use this model" }</button>
        </div>
        { tag("p", "muted", "Either of these prints a listing:") }
        { listing(PRINTING) }
        </>
    }
}
