//! What only the whole page has: its header, and the way in from an example.

use yew::prelude::*;

use super::files::opener;
use super::widgets::{button, tag};
use crate::web::browser;
use crate::web::state::{Dialog, Dispatch};

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub shows_example: bool,
    pub dispatch: Dispatch,
}

#[component]
pub(super) fn Header(props: &Props) -> Html {
    let dispatch = &props.dispatch;
    html! {
        <header>
            <div class="masthead">
                <h1><span class="logo" aria-hidden="true"></span>{ "shardlens" }</h1>
                <p>{ "See what a sharding plan will do, before you queue for an accelerator." }</p>
                <nav aria-label="Tools">
                    { button("", "Drafts", dispatch.show(Dialog::Drafts)) }
                    { button("", "Examples", dispatch.show(Dialog::Gallery)) }
                    { button("", "Suggest a plan", dispatch.show(Dialog::Planner)) }
                    { button("", "Explore hardware", dispatch.show(Dialog::Explore)) }
                    { button("", "Compare versions", dispatch.show(Dialog::Compare)) }
                    if browser::address().is_some() {
                        { button("primary", "Share", dispatch.show(Dialog::Share)) }
                    }
                </nav>
            </div>
            if props.shows_example {
                <div class="invitation">
                    { button("primary", "Paste your plan", dispatch.start_blank()) }
                    { opener("", "Open your files…") }
                    { tag("p", "", "This is an example. You can paste your own rules and your model together.") }
                </div>
            }
        </header>
    }
}
