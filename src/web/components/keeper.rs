//! Saves typing at a pause, tells how saving has gone, and follows Back and Forward.

use std::cell::RefCell;
use std::rc::Rc;

use gloo::events::EventListener;
use gloo::timers::callback::Timeout;
use gloo::utils::{document, window};
use wasm_bindgen_futures::spawn_local;
use yew::prelude::*;

use super::widgets::problem;
use crate::web::drafts::visit::Visit;
use crate::web::drafts::{SAVE_DELAY, Saving};
use crate::web::state::{Action, Dispatch, Notice};
use crate::web::workspace::Workspace;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub visit: Rc<Visit>,
    pub workspace: Rc<Workspace>,
    pub dispatch: Dispatch,
}

/// How the saves of one visit have gone.
#[derive(Default)]
struct Progress {
    under_way: usize,
    /// It stays in view, since the next keystroke would take a notice away.
    problem: Option<String>,
    is_unrecorded: bool,
}

#[component]
pub(super) fn Keeper(props: &Props) -> Html {
    let Props { visit, workspace, dispatch } = props;
    let progress = use_memo(visit.clone(), |_| RefCell::new(Progress::default()));
    let redraw = use_force_update();

    for saving in visit.draft.take_begun() {
        watch(saving, &progress, &redraw, dispatch);
    }

    let saved = visit.clone();
    let save = Callback::from(move |()| {
        saved.save();
        redraw.force_update();
    });
    let at_a_pause = save.clone();
    use_effect_with(workspace.clone(), move |_| {
        let timer = Timeout::new(SAVE_DELAY, move || at_a_pause.emit(()));
        || drop(timer)
    });
    use_effect_with(visit.clone(), move |_| {
        let on = |target: &web_sys::EventTarget, event: &'static str| {
            let save = save.clone();
            EventListener::new(target, event, move |_| save.emit(()))
        };
        // A phone may end a hidden page without a word. `storage` tells of what other tabs write.
        let listeners = [on(&window(), "pagehide"), on(&document(), "visibilitychange"), on(&window(), "storage")];
        || drop(listeners)
    });
    use_effect_with(dispatch.clone(), |dispatch| {
        let dispatch = dispatch.clone();
        let listener = EventListener::new(&window(), "popstate", move |_| {
            let dispatch = dispatch.clone();
            spawn_local(async move { dispatch.send(Action::Visit(Visit::current().await)) });
        });
        || drop(listener)
    });

    let progress = progress.borrow();
    let is_saving = progress.under_way > 0 || !visit.draft.has_kept(workspace);
    html! {
        <div class="keeper" data-saving={is_saving.to_string()}>{ for progress.problem.as_deref().map(problem) }</div>
    }
}

fn watch(saving: Saving, progress: &Rc<RefCell<Progress>>, redraw: &UseForceUpdateHandle, dispatch: &Dispatch) {
    progress.borrow_mut().under_way += 1;
    let had_failed = std::mem::replace(&mut progress.borrow_mut().is_unrecorded, !saving.is_recorded);
    let (progress, redraw, dispatch) = (progress.clone(), redraw.clone(), dispatch.clone());
    spawn_local(async move {
        if saving.is_copy {
            dispatch.notify(Notice::Done(
                "Another tab changed this draft, so your edits here are kept as a copy.".to_owned(),
            ));
        }
        let problem = saving.problem().await;
        {
            let mut progress = progress.borrow_mut();
            progress.under_way -= 1;
            // A file that the shelf refused is not tried again, so that problem stands.
            if problem.is_some() || had_failed {
                progress.problem = problem;
            }
        }
        redraw.force_update();
    });
}
