//! An embed's last line, with its link to the playground.

use std::rc::Rc;

use yew::prelude::*;

use crate::web::answers::Question;
use crate::web::client::use_answer;
use crate::web::share::Link;
use crate::web::workspace::Workspace;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    pub playground: Option<String>,
    /// The author's text is public, and goes whole. What a reader pasted is trimmed like any share link.
    pub edited: bool,
}

#[component]
pub(super) fn EmbedFooter(props: &Props) -> Html {
    html! {
        <p class="credit">
            <span><span class="logo" aria-hidden="true"></span>{ "Checked in your browser by shardlens" }</span>
            if props.playground.is_some() {
                <Open workspace={&props.workspace} playground={props.playground.clone()} edited={props.edited} />
            }
        </p>
    }
}

#[component]
fn Open(props: &Props) -> Html {
    let link = use_answer::<Link>(&props.workspace, Question::Share { trimmed: props.edited });
    let fragment = link.as_ref().and_then(|link| link.value()).map(|link| &link.fragment);
    let href = props.playground.as_ref().zip(fragment).map(|(page, fragment)| format!("{page}#{fragment}"));
    html! { <a {href} target="_blank" rel="noopener">{ "Open in playground" }</a> }
}
