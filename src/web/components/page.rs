//! What only the whole page has: its header, its draft, and its address.

use std::rc::Rc;

use gloo::events::EventListener;
use gloo::timers::callback::Timeout;
use gloo::utils::window;
use yew::prelude::*;

use super::widgets::button;
use crate::web::state::{Action, Dialog, Dispatch, Notice, State};
use crate::web::workspace::Workspace;
use crate::web::{browser, gallery, share, stored};

/// Milliseconds of quiet after which the draft is saved.
const SAVE_DELAY: u32 = 400;

/// What the link holds, or else the draft, or else the first example.
pub(super) fn first_state() -> State {
    let example = || State::new(gallery::EXAMPLES[0].broken());
    let mut state = match browser::load_draft().map(|draft| stored::read(&draft)) {
        None => example(),
        Some(Ok(draft)) => State::new(draft),
        Some(Err(error)) => {
            State { notice: Some(Notice::Problem(format!("Your draft cannot be opened: {error}."))), ..example() }
        }
    };
    if let Some(link) = share::open(&browser::fragment()) {
        state.follow(link);
    }
    state
}

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    pub is_draft: bool,
    pub dispatch: Dispatch,
}

#[component]
pub(super) fn Header(props: &Props) -> Html {
    let dispatch = &props.dispatch;
    use_draft(props.is_draft.then(|| props.workspace.clone()), dispatch.clone());
    use_effect_with(dispatch.clone(), |dispatch| {
        let dispatch = dispatch.clone();
        let listener = EventListener::new(&window(), "hashchange", move |_| {
            share::open(&browser::fragment()).into_iter().for_each(|link| dispatch.send(Action::Follow(link)));
        });
        || drop(listener)
    });
    html! {
        <header class="masthead">
            <h1><span class="logo" aria-hidden="true"></span>{ "shardlens" }</h1>
            <p>{ "See what a sharding plan will do, before you queue for an accelerator." }</p>
            <nav aria-label="Tools">
                { button("", "Examples", dispatch.show(Dialog::Gallery)) }
                { button("", "Suggest a plan", dispatch.show(Dialog::Planner)) }
                { button("", "Compare versions", dispatch.show(Dialog::Compare)) }
                if browser::address().is_some() {
                    { button("primary", "Share", dispatch.show(Dialog::Share)) }
                }
            </nav>
        </header>
    }
}

/// Saves the draft when typing pauses, and when the page is left.
#[hook]
fn use_draft(draft: Option<Rc<Workspace>>, dispatch: Dispatch) {
    let warned = use_mut_ref(|| false);
    use_effect_with(draft, move |draft| {
        let guards = draft.clone().map(|draft| {
            if !browser::fragment().is_empty() {
                browser::clear_fragment();
            }
            let save = Rc::new(move || {
                if !browser::save_draft(&stored::write(&draft)) && !warned.replace(true) {
                    let problem = "The browser will not keep this draft, so a reload would lose it.";
                    dispatch.notify(Notice::Problem(problem.to_owned()));
                }
            });
            let on_leaving = save.clone();
            (Timeout::new(SAVE_DELAY, move || save()), EventListener::new(&window(), "pagehide", move |_| on_leaving()))
        });
        || drop(guards)
    });
}
