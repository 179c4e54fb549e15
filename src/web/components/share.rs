//! A share link, shown with everything that is in it.

use yew::prelude::*;

use super::dialog::Props;
use super::widgets::{answer, button, listing, problem, tag};
use crate::web::answers::Question;
use crate::web::browser;
use crate::web::client::use_answer;
use crate::web::share::Link;
use crate::web::state::{Action, Dispatch};
use crate::words;

/// Characters past which Chrome refuses an address.
const LONGEST_ADDRESS: usize = 2 << 20;

#[component]
pub(super) fn Share(props: &Props) -> Html {
    let link = use_answer::<Link>(&props.workspace, Question::Share { trimmed: true });
    answer(link.as_deref(), |link| contents(link, &props.dispatch))
}

fn contents(link: &Link, dispatch: &Dispatch) -> Html {
    let page = browser::shareable_address();
    let address = format!("{}#{}", page.as_deref().unwrap_or_default(), link.fragment);
    let (label, action, what) = match page {
        Some(_) => ("Link", "Copy link", "the link"),
        None => ("End of a link", "Copy it", "the end of a link"),
    };
    if address.len() > LONGEST_ADDRESS {
        return problem("This plan is too long for a link. Download the HTML report instead.");
    }
    let (dispatch, text) = (dispatch.clone(), address.clone());
    let copy = Callback::from(move |_| {
        dispatch.send(Action::Show(None));
        dispatch.copy(what, text.clone());
    });
    let options = words::join(link.workspace.settings().map(|(name, value)| format!("{name} = {value}")), "\n");
    html! {
        <>
        if page.is_none() {
            <p>{ "This playground is a file on your computer, so a link to it would not open for anyone else. Send the \
                text below instead. Added to the address of any shardlens playground, it opens your plan there." }</p>
        }
        <div class="command">
            <input type="text" readonly=true aria-label={label} value={address} />
            { button("primary", action, copy) }
        </div>
        <p>{ description(link) }</p>
        if !link.faithful {
            { problem("The link gives a different verdict from the one you see, because something had to be left out of it.") }
        }
        for file in &link.workspace.files {
            { tag("h3", "", &file.name) }
            { listing(file.text().map_or("", |text| text.trim_end())) }
        }
        if !options.is_empty() {
            { tag("h3", "", "Options") }
            { listing(&options) }
        }
        </>
    }
}

fn description(link: &Link) -> String {
    let left_out = [
        (link.lines_left_out > 0)
            .then(|| format!("{} that the verdict does not need", words::count(link.lines_left_out as u64, "line"))),
        (link.checkpoints_left_out > 0).then(|| words::count(link.checkpoints_left_out as u64, "checkpoint")),
        link.redacted.then(|| "secrets and strings that do not matter, which now read REDACTED".to_owned()),
    ];
    let held = "The link holds the text below and nothing else. No server sees it.";
    match words::list(left_out.into_iter().flatten(), "and") {
        nothing if nothing.is_empty() => held.to_owned(),
        left_out => format!("{held} Left out: {left_out}."),
    }
}
