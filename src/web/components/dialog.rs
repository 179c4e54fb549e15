//! The modal frame, and which dialog goes in it.

use std::rc::Rc;

use web_sys::HtmlDialogElement;
use yew::prelude::*;

use super::compare::Compare;
use super::drafts::Drafts;
use super::explore::Explore;
use super::gallery;
use super::manual::Manual;
use super::models::Models;
use super::paste_model::PasteModel;
use super::planner::Planner;
use super::share::Share;
use super::widgets::{button, listing, tag};
use crate::web::answers::summary::Summary;
use crate::web::state::{Action, Dialog, Dispatch, State};
use crate::web::workspace::Workspace;

/// What the dialogs about the plan in view are given.
#[derive(Clone, PartialEq, Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    pub summary: Option<Rc<Summary>>,
    pub dispatch: Dispatch,
}

pub(super) fn show(dialog: &Dialog, state: &State, props: Props) -> Html {
    let dispatch = &props.dispatch.clone();
    let (title, class, children) = match dialog {
        Dialog::Drafts => {
            let draft = state.visit.as_ref().map(|visit| visit.draft.clone()).unwrap_or_default();
            ("Your drafts", "", html! { <Drafts {draft} {dispatch} /> })
        }
        Dialog::PasteModel => ("Paste a model", "", html! { <PasteModel ..props /> }),
        Dialog::Gallery => ("Examples of common failures", "wide", gallery::examples(dispatch)),
        Dialog::Models => ("Choose a model", "", html! { <Models ..props /> }),
        Dialog::Share => ("Share this plan", "", html! { <Share ..props /> }),
        Dialog::Planner => ("A suggested plan", "wide", html! { <Planner ..props /> }),
        Dialog::Explore => ("Which hardware the model fits on", "wide", html! { <Explore ..props /> }),
        Dialog::Compare => ("Two versions, side by side", "wide", html! { <Compare ..props /> }),
        Dialog::Manual(code) => {
            (code.as_str(), "", html! { <Manual workspace={props.workspace} code={code.clone()} /> })
        }
        Dialog::Copy(text) => ("The browser would not copy this, so copy it by hand", "by-hand", listing(text)),
    };
    html! { <Frame key={title} title={title.to_owned()} {class} {children} {dispatch} /> }
}

#[derive(PartialEq, Properties)]
struct FrameProps {
    title: String,
    class: &'static str,
    children: Html,
    dispatch: Dispatch,
}

#[component]
fn Frame(props: &FrameProps) -> Html {
    let node = use_node_ref();
    use_effect_with(node.clone(), |node| {
        let dialog = node.cast::<HtmlDialogElement>().inspect(|dialog| _ = dialog.show_modal());
        // Closing, unlike removing, gives the focus back to whatever opened it.
        || dialog.into_iter().for_each(|dialog| dialog.close())
    });
    let (dispatch, frame) = (props.dispatch.clone(), node.clone());
    let on_backdrop = Callback::from(move |event: MouseEvent| {
        if event.target() == frame.get().map(Into::into) {
            dispatch.send(Action::Show(None));
        }
    });
    html! {
        <dialog ref={node} class={props.class} aria-label={props.title.clone()} onmousedown={on_backdrop}
            onclose={props.dispatch.on(Action::Show(None))}>
            <div class="heading">
                { tag("h2", "", &props.title) }
                { button("quiet", "Close", props.dispatch.on(Action::Show(None))) }
            </div>
            <div class="body">{ props.children.clone() }</div>
        </dialog>
    }
}
