//! A line about what just happened. Problems stay until they are dismissed.

use gloo::timers::callback::Timeout;
use yew::prelude::*;

use super::widgets::{button, prose};
use crate::web::browser;
use crate::web::state::{Action, Dispatch, Notice};

/// Milliseconds for which good news stays.
const STAY: u32 = 8000;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub notice: Option<Notice>,
    pub dispatch: Dispatch,
}

#[component]
pub(super) fn Toast(props: &Props) -> Html {
    let dispatch = props.dispatch.clone();
    use_effect_with(props.notice.clone(), move |notice| {
        let passes = matches!(notice, Some(Notice::Done(_) | Notice::Changed(_) | Notice::Opened(_)));
        let timer = passes.then(|| Timeout::new(STAY, move || dispatch.send(Action::Notify(None))));
        || drop(timer)
    });
    let show = |notice: &Notice| {
        let (Notice::Done(text) | Notice::Changed(text) | Notice::Opened(text) | Notice::Problem(text)) = notice;
        html! {
            <div class={classes!("notice", matches!(notice, Notice::Problem(_)).then_some("error"))}>
                <p>{ prose(text) }</p>
                if matches!(notice, Notice::Changed(_)) {
                    { button("", "Undo this", props.dispatch.on(Action::Undo)) }
                }
                if matches!(notice, Notice::Opened(_)) {
                    { button("", "Go back", Callback::from(|_| browser::go_back())) }
                }
                { button("quiet", "Dismiss", props.dispatch.on(Action::Notify(None))) }
            </div>
        }
    };
    html! { <div class="notices" role="status">{ for props.notice.iter().map(show) }</div> }
}
