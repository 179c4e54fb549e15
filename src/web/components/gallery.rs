//! The examples, each to be opened broken or mended.

use yew::prelude::*;

use super::widgets::{button, prose, tag};
use crate::web::drafts::visit::Visit;
use crate::web::gallery::{EXAMPLES, Example};
use crate::web::state::{Action, Dispatch};

pub(super) fn examples(dispatch: &Dispatch) -> Html {
    html! { <ul class="gallery">{ for EXAMPLES.iter().enumerate().map(|(index, example)| card(index, example, dispatch)) }</ul> }
}

fn card(index: usize, example: &Example, dispatch: &Dispatch) -> Html {
    let open = |class, label, mended, notice| {
        button(class, label, dispatch.on(Action::Visit(Visit::example(index, mended).onward(Some(notice)))))
    };
    html! {
        <li class="card" data-code={example.code}>
            <p class="muted">{ example.stack }{ " · " }{ tag("code", "", example.code) }</p>
            { tag("h3", "", example.title) }
            <p>{ prose(example.story) }</p>
            <p>{ tag("strong", "", "Fix: ") }{ prose(example.fix) }</p>
            <div class="actions">
                { open("primary", "Open", false, format!("Opened “{}”", example.title)) }
                if example.mended().is_some() {
                    { open("", "Open with the fix", true, format!("This is the example with its fix: {}", example.fix)) }
                }
            </div>
        </li>
    }
}
