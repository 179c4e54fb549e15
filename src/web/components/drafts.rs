//! The recent drafts, each to be opened, renamed or deleted.

use std::rc::Rc;

use wasm_bindgen::JsValue;
use yew::prelude::*;

use super::widgets::{NameField, button, problem, tag};
use crate::error::Result;
use crate::web::drafts::visit::Visit;
use crate::web::drafts::{self, Draft, Record};
use crate::web::state::{Action, Dispatch, Notice};
use crate::words;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    /// The one in view.
    pub draft: Rc<Draft>,
    pub dispatch: Dispatch,
}

/// What is being done to the draft of this id.
#[derive(Clone, PartialEq)]
enum Task {
    Rename(String),
    Delete(String),
}

#[component]
pub(super) fn Drafts(props: &Props) -> Html {
    let task = use_state(|| None);
    let all = Record::all();
    let about = match all.len() {
        0 => "There are none yet. Whatever you edit is kept here, in this browser only.",
        _ => "Whatever you edit is kept here, in this browser only. Opening something else does not change a draft.",
    };
    html! {
        <>
        <div class="command">
            { tag("p", "muted", about) }
            { button("primary", "New draft", props.dispatch.start_blank()) }
        </div>
        <ul class="drafts" aria-label="Recent drafts">
            { for all.iter().map(|(id, record)| row(props, &task, id, record)) }
        </ul>
        </>
    }
}

fn row(props: &Props, task: &UseStateHandle<Option<Task>>, id: &str, record: &Result<Record>) -> Html {
    let is_open = props.draft.id().as_deref() == Some(id);
    let title = record.as_ref().map_or("A draft that cannot be opened", Record::title).to_owned();
    let begin = |next: Option<Task>| {
        let task = task.clone();
        Callback::from(move |_| task.set(next.clone()))
    };
    let (done, own) = (task.clone(), id.to_owned());
    let rename = Callback::from(move |name: Option<String>| {
        name.into_iter().for_each(|name| drafts::rename(&own, &name));
        done.set(None);
    });
    let (done, own, dispatch) = (task.clone(), id.to_owned(), props.dispatch.clone());
    let delete = Callback::from(move |_| {
        drafts::delete(&own);
        done.set(None);
        if is_open {
            dispatch.send(Action::Visit(Visit::blank()));
        }
    });
    let action = |label: &str, onclick| {
        html! { <button type="button" class="quiet" aria-label={format!("{label} {title}")} {onclick}>{ label }</button> }
    };
    html! {
        <li key={id} aria-current={is_open.then_some("true")}>
            if **task == Some(Task::Rename(id.to_owned())) {
                <NameField label="Name of the draft" name={title.clone()} ondone={rename} />
            } else {
                { match record {
                    Ok(record) => opener(props, id, record, is_open),
                    Err(error) => problem(&format!("{title}: {error}.")),
                } }
                if **task == Some(Task::Delete(id.to_owned())) {
                    { button("quiet fault", "Delete for good", delete) }
                    { button("quiet", "Keep", begin(None)) }
                } else {
                    { for record.is_ok().then(|| action("Rename", begin(Some(Task::Rename(id.to_owned()))))) }
                    { action("Delete", begin(Some(Task::Delete(id.to_owned())))) }
                }
            }
        </li>
    }
}

fn opener(props: &Props, id: &str, record: &Record, is_open: bool) -> Html {
    let (id, dispatch) = (id.to_owned(), props.dispatch.clone());
    let onclick = Callback::from(move |_| {
        let (id, dispatch) = (id.clone(), dispatch.clone());
        if is_open {
            return dispatch.send(Action::Show(None));
        }
        wasm_bindgen_futures::spawn_local(async move {
            dispatch.send(Action::Show(None));
            match Visit::draft(&id).await {
                Some(visit) => dispatch.send(Action::Visit(visit.onward(None))),
                None => dispatch.notify(Notice::Problem("Another tab has deleted this draft.".to_owned())),
            }
        });
    });
    let time = js_sys::Date::new(&record.saved.into()).to_locale_string("default", &JsValue::UNDEFINED);
    let files = words::join(record.files.iter().map(|file| &file.name), ", ");
    let about = format!("{}{} · {files}", if is_open { "Open now · " } else { "" }, String::from(time));
    html! {
        <button type="button" class="opener" {onclick}>
            { tag("strong", "", record.title()) }
            { tag("small", "", &about) }
            { for last_line(record).map(|line| tag("small", "sample", &line)) }
        </button>
    }
}

/// It tells drafts of one name apart better than the first line, which is mostly an import.
fn last_line(record: &Record) -> Option<String> {
    let text = record.files.iter().find_map(|file| file.text.as_ref())?;
    let line = text.lines().rfind(|line| line.contains(char::is_alphanumeric))?;
    Some(line.trim().chars().take(120).collect())
}
