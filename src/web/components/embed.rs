//! What only an embed has: the author's choice of panels, the mistakes in its attributes, and its last line.

use std::rc::Rc;

use yew::prelude::*;

use super::app::Checked;
use super::widgets::{prose, tag};
use crate::web::answers::Question;
use crate::web::client::use_answer;
use crate::web::element::panels::{Panel, Panels};
use crate::web::element::{Embedding, Looks};
use crate::web::share::Link;
use crate::web::state::State;
use crate::web::workspace::Workspace;

/// Tells the embed of each edit, and gives the workspace with what it continues.
#[hook]
pub(super) fn use_embedding(embedding: Option<&Embedding>, state: &State) -> Rc<Workspace> {
    let kept = embedding.map(|embedding| (embedding.onedit.clone(), state.lasting()));
    use_effect_with(state.workspace.clone(), |_| kept.into_iter().for_each(|(onedit, state)| onedit.emit(state)));
    let neighbours = embedding.map(|embedding| embedding.neighbours.clone()).unwrap_or_default();
    (*use_memo((state.workspace.clone(), neighbours), |(own, neighbours)| neighbours.around(own))).clone()
}

/// The `chosen` panels. If one of them has nothing to draw, or a value is refused, the verdict comes too and says why.
pub(super) fn panels(chosen: Panels, checked: &Checked, workspace: &Workspace) -> Panels {
    let is_drawn = match checked.as_ref().map(|checked| checked.value()) {
        None => !workspace.is_blank(),
        Some(summary) => summary.is_some_and(|summary| summary.plan.is_some() && summary.refusals.is_empty()),
    };
    if is_drawn || !chosen.has_details() { chosen } else { chosen.with(Panel::Verdict).with(Panel::Findings) }
}

pub(super) fn class(looks: &Looks) -> Classes {
    let shown = looks.panels;
    let is_beside = shown.has(Panel::Rules) && shown.has(Panel::Picture) && !shown.has(Panel::Table);
    classes!("embed", looks.compact.then_some("compact"), is_beside.then_some("beside"))
}

pub(super) fn mistakes(embedding: &Embedding) -> Html {
    let all: Vec<_> = embedding.looks.mistakes.iter().chain(&embedding.neighbours.mistake).collect();
    html! {
        if !all.is_empty() {
            <div class="mistakes" role="alert">
                { tag("strong", "", "This page's <shard-lens> element needs correcting.") }
                for mistake in all {
                    <p>{ prose(mistake) }</p>
                }
            </div>
        }
    }
}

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
