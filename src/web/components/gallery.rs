//! The examples, each to be opened broken or mended.

use std::rc::Rc;

use yew::prelude::*;

use super::widgets::{button, prose, tag};
use crate::web::gallery::{EXAMPLES, Example};
use crate::web::state::{Action, Dispatch};

pub(super) fn examples(dispatch: &Dispatch) -> Html {
    html! { <ul class="gallery">{ for EXAMPLES.iter().map(|example| card(example, dispatch)) }</ul> }
}

fn card(example: &Example, dispatch: &Dispatch) -> Html {
    let open =
        |class, label, workspace, notice| button(class, label, dispatch.on(Action::Load(Rc::new(workspace), notice)));
    html! {
        <li class="card" data-code={example.code}>
            <p class="muted">{ example.stack }{ " · " }{ tag("code", "", example.code) }</p>
            { tag("h3", "", example.title) }
            <p>{ prose(example.story) }</p>
            <p>{ tag("strong", "", "Fix: ") }{ prose(example.fix) }</p>
            <div class="actions">
                { open("primary", "Open", example.broken(), format!("Opened “{}”", example.title)) }
                if let Some(mended) = example.mended() {
                    { open("", "Open mended", mended, format!("Mended: {}", example.fix)) }
                }
            </div>
        </li>
    }
}
