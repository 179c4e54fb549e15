//! Lets what is not the verdict wait for a pause in typing.

use std::rc::Rc;

use gloo::timers::callback::Timeout;
use yew::prelude::*;

use super::app::Checked;
use crate::web::workspace::Workspace;

/// Milliseconds after a verdict in which nothing else is worked out or drawn.
const PAUSE: u32 = 250;

/// `checked` as it was at the last pause in which it was about `workspace`. The first verdict does not wait.
#[hook]
pub(super) fn use_lagging(checked: &Checked, workspace: &Rc<Workspace>) -> Checked {
    let shown = use_mut_ref(|| None);
    let redraw = use_force_update();
    let has_summary = |checked: &Checked| checked.as_ref().is_some_and(|checked| checked.value().is_some());
    if !has_summary(&shown.borrow()) || checked.is_none() {
        shown.replace(checked.clone());
    }
    let due = checked.clone().filter(|checked| checked.workspace == *workspace);
    let kept = shown.clone();
    use_effect_with(due, move |due| {
        let timer = due.clone().map(|due| {
            Timeout::new(PAUSE, move || {
                kept.replace(Some(due));
                redraw.force_update();
            })
        });
        || drop(timer)
    });
    shown.borrow().clone()
}
