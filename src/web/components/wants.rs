//! What the verdict lacks, and the user can get with a click: files that the text names, and models of the Hub.

use yew::prelude::*;

use super::app::Checked;
use super::files::opener;
use super::widgets::{button, place, problem, prose, tag};
use crate::hub::{self, CONFIG, ENDPOINT};
use crate::web::answers::summary::Wanted;
use crate::web::fields;
use crate::web::hub::{Refused, fetch};
use crate::web::state::{Action, Dispatch, Notice};
use crate::web::workspace::Workspace;
use crate::words;

pub(super) fn list(checked: &Checked, workspace: &Workspace, dispatch: &Dispatch) -> Html {
    let Some(checked) = checked else { return Html::default() };
    let summary = checked.value();
    // The engine refuses a model that it does not know, when that comes from the form.
    let is_refused = match &checked.reply {
        Ok(summary) => summary.refusals.iter().any(|refusal| fields::names_hub(&refusal.reason)),
        Err(failure) => fields::names_hub(&failure.message()),
    };
    let typed = is_refused.then(|| hub::bare(checked.workspace.option("model")));
    let ids = summary.iter().flat_map(|summary| &summary.wanted_models).map(String::as_str).chain(typed);
    let has_config = |id: &str| workspace.files.iter().any(|file| file.name == config_of(id) && !file.is_blank());
    let model = |id: &str| html! { <Model key={id} id={id.to_owned()} {dispatch} /> };
    let models: Vec<Html> = ids.filter(|id| hub::is_id(id) && !has_config(id)).map(model).collect();
    let files = summary.map_or(&[][..], |summary| &summary.wanted_files);
    if models.is_empty() && files.is_empty() {
        return Html::default();
    }
    html! {
        <ul class="wants card" aria-label="What the check still needs">
            { for models }
            { for files.iter().map(|wanted| file(wanted, dispatch)) }
        </ul>
    }
}

fn config_of(id: &str) -> String {
    format!("{id}/{CONFIG}")
}

fn file(wanted: &Wanted, dispatch: &Dispatch) -> Html {
    html! {
        <li>
            <p>
                { prose(&format!("Your files refer to {}, which is not open here. ", words::code(&wanted.path))) }
                { place(wanted.place.as_ref(), dispatch) }
            </p>
            <div class="actions">{ opener("primary", "Open it…") }{ paste(&wanted.path, dispatch) }</div>
        </li>
    }
}

/// A button that gives the file an empty tab, or goes to the one that it has.
fn paste(name: &str, dispatch: &Dispatch) -> Html {
    button("", "Paste it", dispatch.on(Action::Blank(name.to_owned())))
}

#[derive(PartialEq, Properties)]
struct ModelProps {
    id: String,
    dispatch: Dispatch,
}

#[derive(PartialEq)]
enum Progress {
    Unasked,
    Asking,
    Refused(Refused),
}

#[component]
fn Model(ModelProps { id, dispatch }: &ModelProps) -> Html {
    let progress = use_state(|| Progress::Unasked);
    // An answer that comes after the user has gone on to another draft, or another model, is dropped.
    let is_wanted = use_mut_ref(|| true);
    let flag = is_wanted.clone();
    use_effect_with((), move |()| move || *flag.borrow_mut() = false);
    let (own, send, setter) = (id.clone(), dispatch.clone(), progress.setter());
    let onclick = Callback::from(move |_| {
        let (id, dispatch, setter, is_wanted) = (own.clone(), send.clone(), setter.clone(), is_wanted.clone());
        setter.set(Progress::Asking);
        wasm_bindgen_futures::spawn_local(async move {
            let mut files = Vec::new();
            let outcome = fetch(id, &mut files).await;
            let is_adapter = !files.is_empty();
            if !files.is_empty() && *is_wanted.borrow() {
                dispatch.send(Action::Answer(files));
            }
            // The base of an adapter takes this button's place, so its refusal is told apart from it.
            if let Some(refused) = outcome.as_ref().err().filter(|_| is_adapter) {
                dispatch.notify(Notice::Problem(format!("That is an adapter, and {}.", refused.message)));
            }
            setter.set(outcome.map_or_else(Progress::Refused, |()| Progress::Unasked));
        });
    });
    let (host, is_asking) = (ENDPOINT.trim_start_matches("https://"), *progress == Progress::Asking);
    html! {
        <li>
            <div class="actions">
                <button type="button" class="primary" disabled={is_asking} {onclick}>
                    { format!("{} {host} for the config of {id}", if is_asking { "Asking" } else { "Ask" }) }
                </button>
            </div>
            { tag("p", "muted", "Only this name is sent. If it is an adapter, its base model is asked for too.") }
            if let Progress::Refused(Refused { id, message }) = &*progress {
                { problem(&format!("{message}.")) }
                <div class="actions">
                    <a href={hub::address(ENDPOINT, id, CONFIG)} target="_blank" rel="noopener noreferrer">
                        { "Open the config on the Hub, where you can sign in" }
                    </a>
                    { paste(&config_of(id), dispatch) }
                </div>
            }
        </li>
    }
}
