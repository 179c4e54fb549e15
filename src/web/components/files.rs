//! The bar above the editor: a tab for each file, and what can be done with them.

use std::rc::Rc;

use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::widgets::{NameField, button, sentence, tag};
use crate::web::state::{Action, Dispatch, Notice};
use crate::web::workspace::{Content, Document, Workspace};
use crate::web::{browser, saving};

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    pub open: usize,
    pub can_undo: bool,
    pub can_redo: bool,
    pub readonly: bool,
    pub dispatch: Dispatch,
}

#[component]
pub(super) fn Files(props: &Props) -> Html {
    let dispatch = &props.dispatch;
    let renaming = use_state_eq(|| None);
    let open = props.workspace.files.get(props.open).filter(|file| file.text().is_some()).cloned();
    let on_save = open.map(|file| {
        let dispatch = dispatch.clone();
        Callback::from(move |_| save(&file, &dispatch))
    });
    let tab = |(index, file): (usize, &Document)| {
        let (is_open, setter) = (index == props.open, renaming.setter());
        let rename = Callback::from(move |_| setter.set(Some(index)));
        let (setter, send) = (renaming.setter(), dispatch.clone());
        let ondone = Callback::from(move |name: Option<String>| {
            setter.set(None);
            name.into_iter().for_each(|name| send.send(Action::Rename(index, name)));
        });
        let is_absent = matches!(file.content, Content::Absent(_));
        html! {
            <li class={classes!(is_open.then_some("open"), is_absent.then_some("absent"))}>
                if *renaming == Some(index) {
                    <NameField label="Name of the file" name={file.name.clone()} {ondone} />
                } else {
                    <button type="button" aria-current={is_open.then_some("true")}
                        onclick={dispatch.on(Action::Open(index))}
                        ondblclick={(!props.readonly).then(|| rename.clone())}>{ tag("span", "", &file.name) }</button>
                }
                if !props.readonly {
                    { for is_open.then(|| icon("✎", format!("Rename {}", file.name), true, rename)) }
                    { icon("×", format!("Remove {}", file.name), true, dispatch.on(Action::Remove(index))) }
                }
            </li>
        }
    };
    html! {
        <div class="files">
            <ul aria-label="Files">{ for props.workspace.files.iter().enumerate().map(tab) }</ul>
            if !props.readonly {
                { icon("+", "New file".to_owned(), true, dispatch.on(Action::NewFile)) }
                <span class="spacer"></span>
                { icon("↶", "Undo".to_owned(), props.can_undo, dispatch.on(Action::Undo)) }
                { icon("↷", "Redo".to_owned(), props.can_redo, dispatch.on(Action::Redo)) }
                { for on_save.map(|save| button("quiet", "Save", save)) }
                { opener("quiet", "Open…") }
                <input type="file" multiple=true hidden=true onchange={take_chosen(dispatch)} />
            }
        </div>
    }
}

fn save(file: &Document, dispatch: &Dispatch) {
    match saving::bytes(file) {
        Ok(bytes) => browser::download(&file.name, &bytes),
        Err(error) => dispatch.notify(Notice::Problem(format!("{} cannot be saved: {error}.", file.name))),
    }
    if saving::lacks_notebook(file) {
        let what = "Saved the code cells. This copy of the notebook came without its prose and outputs.";
        dispatch.notify(Notice::Done(what.to_owned()));
    }
}

fn take_chosen(dispatch: &Dispatch) -> Callback<Event> {
    let dispatch = dispatch.clone();
    Callback::from(move |event: Event| {
        let input = event.target_unchecked_into::<HtmlInputElement>();
        dispatch.add_files(browser::files(input.files()));
        // So that the same file can be chosen again.
        input.set_value("");
    })
}

/// A button, anywhere in the app, that opens the bar's file chooser.
pub(super) fn opener(class: &'static str, label: &str) -> Html {
    let choose = |event: MouseEvent| {
        let app = event.target_unchecked_into::<web_sys::Element>().closest(".app").ok()??;
        let chooser = app.query_selector(".files input[type=file]").ok()??;
        wasm_bindgen::JsCast::unchecked_into::<HtmlInputElement>(chooser).click();
        Some(())
    };
    button(class, label, Callback::from(move |event| _ = choose(event)))
}

/// What stands in the editor's place for a file that is not there.
pub(super) fn absent(reason: &str) -> Html {
    html! {
        <div class="editor binary">
            <p>{ sentence(&format!("this file was not checked: {reason}.")) }</p>
            <div class="actions">{ opener("primary", "Open it again…") }</div>
        </div>
    }
}

fn icon(glyph: &str, name: String, enabled: bool, onclick: Callback<MouseEvent>) -> Html {
    html! {
        <button type="button" class="quiet icon" aria-label={name.clone()} title={name} disabled={!enabled} {onclick}>
            { glyph }
        </button>
    }
}
