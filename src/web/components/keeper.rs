//! Saves the draft as it changes, and ties it to the browser's history.

use std::cell::RefCell;
use std::rc::Rc;

use gloo::events::EventListener;
use gloo::timers::callback::Timeout;
use gloo::utils::{document, window};
use wasm_bindgen_futures::spawn_local;
use yew::prelude::*;

use super::widgets::problem;
use crate::web::browser;
use crate::web::drafts::visit::{Entry, Visit};
use crate::web::state::{Action, Dispatch, Notice};
use crate::web::workspace::Workspace;

/// Milliseconds of quiet after which typing is saved.
const SAVE_DELAY: u32 = 400;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub visit: Rc<Visit>,
    pub workspace: Rc<Workspace>,
    /// A dialog may list the drafts or lead to another, so saving does not wait while one is open.
    pub at_once: bool,
    pub dispatch: Dispatch,
}

/// How the saves of one visit have gone.
#[derive(Default)]
struct Progress {
    /// The latest workspace, which is saved when the visit ends.
    latest: Option<Rc<Workspace>>,
    under_way: usize,
    /// It stays in view, since the next keystroke would take a notice away.
    problem: Option<String>,
    is_unrecorded: bool,
}

#[component]
pub(super) fn Keeper(props: &Props) -> Html {
    let Props { visit, workspace, at_once, dispatch } = props;
    let progress = use_memo(visit.clone(), |_| RefCell::new(Progress::default()));
    progress.borrow_mut().latest = Some(workspace.clone());
    let redraw = use_force_update();

    let ending = progress.clone();
    use_effect_with(visit.clone(), move |visit| {
        let label = visit.draft.id().unwrap_or_else(|| visit.label.clone());
        match visit.entry {
            Entry::Link => {}
            Entry::Same => browser::label_entry(&label),
            Entry::New => browser::push_entry(&label),
        }
        let draft = visit.draft.clone();
        move || ending.borrow().latest.iter().for_each(|workspace| _ = draft.save(workspace))
    });

    let (tracked, notify) = (progress.clone(), dispatch.clone());
    use_effect_with((visit.clone(), workspace.clone(), *at_once), move |(visit, workspace, at_once)| {
        let waits = !at_once && visit.draft.can_wait(workspace);
        let (visit, workspace) = (visit.clone(), workspace.clone());
        let save = Callback::from(move |()| save(&visit, &workspace, &tracked, &redraw, &notify));
        let on = |target: &web_sys::EventTarget, event: &'static str| {
            let save = save.clone();
            EventListener::new(target, event, move |_| save.emit(()))
        };
        // A phone may end a hidden page without a word. `storage` tells of what other tabs write.
        let listeners = [on(&window(), "pagehide"), on(&document(), "visibilitychange"), on(&window(), "storage")];
        if !waits {
            save.emit(());
        }
        let timer = waits.then(|| Timeout::new(SAVE_DELAY, move || save.emit(())));
        || drop((listeners, timer))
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

fn save(
    visit: &Visit,
    workspace: &Rc<Workspace>,
    progress: &Rc<RefCell<Progress>>,
    redraw: &UseForceUpdateHandle,
    dispatch: &Dispatch,
) {
    let before = visit.draft.id();
    let Some(saving) = visit.draft.save(workspace) else { return };
    if let Some(id) = visit.draft.id().filter(|id| before.as_ref() != Some(id)) {
        browser::label_entry(&id);
    }
    if saving.is_copy {
        dispatch.notify(Notice::Done("Another tab changed this draft, so this one goes on as a copy.".to_owned()));
    }
    progress.borrow_mut().under_way += 1;
    let had_failed = std::mem::replace(&mut progress.borrow_mut().is_unrecorded, !saving.is_recorded);
    let (progress, redraw) = (progress.clone(), redraw.clone());
    spawn_local(async move {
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
