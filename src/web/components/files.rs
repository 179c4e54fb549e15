//! The bar above the editor: a tab for each file, and what can be done with them.

use std::rc::Rc;

use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::widgets::{button, tag};
use crate::web::browser;
use crate::web::state::{Action, Dispatch};
use crate::web::workspace::{Document, Workspace};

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
    let chooser = use_node_ref();
    let choose = {
        let chooser = chooser.clone();
        Callback::from(move |_| chooser.cast::<HtmlInputElement>().into_iter().for_each(|input| input.click()))
    };
    let chosen = {
        let dispatch = dispatch.clone();
        Callback::from(move |event: Event| {
            let input = event.target_unchecked_into::<HtmlInputElement>();
            dispatch.add_files(browser::files(input.files()));
            // So that the same file can be chosen again.
            input.set_value("");
        })
    };
    let open = props.workspace.files.get(props.open).filter(|file| file.text().is_some()).cloned();
    let save = open
        .map(|file| Callback::from(move |_| browser::download(&file.name, file.input().content().unwrap_or_default())));
    let tab = |(index, file): (usize, &Document)| {
        html! {
            <li class={(index == props.open).then_some("open")}>
                <button type="button" aria-current={(index == props.open).then_some("true")}
                    onclick={dispatch.on(Action::Open(index))}>{ tag("span", "", &file.name) }</button>
                if !props.readonly {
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
                { for save.map(|save| button("quiet", "Save", save)) }
                { button("quiet", "Open…", choose) }
                <input ref={chooser} type="file" multiple=true hidden=true onchange={chosen} />
            }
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
