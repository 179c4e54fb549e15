//! The assumptions behind the verdict: each with where it came from, and each open to change.

use std::rc::Rc;

use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement};
use yew::prelude::*;

use super::widgets::{Select, button, place, plain, prose, releases, tag, typed};

use crate::versions::Library;
use crate::web::answers::summary::{Assumption, Summary};
use crate::web::fields::{self, Control, Field, MAIN, MORE};
use crate::web::state::{Action, Dialog, Dispatch};
use crate::web::workspace::Workspace;

#[derive(Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    pub summary: Option<Rc<Summary>>,
    /// The field to put the caret in.
    pub sought: Option<(String, u32)>,
    pub dispatch: Dispatch,
}

/// Typing in a file changes nothing here.
impl PartialEq for Props {
    fn eq(&self, other: &Self) -> bool {
        (&self.workspace.options, &self.summary, &self.sought, &self.dispatch)
            == (&other.workspace.options, &other.summary, &other.sought, &other.dispatch)
    }
}

/// The libraries that the verdict rests on, the one that matters most first.
pub(super) fn libraries(workspace: &Workspace, summary: Option<&Summary>) -> Vec<Library> {
    let is_assumed = |library: &Library| summary.is_some_and(|summary| summary.assumption(library.name()).is_some());
    let is_set = |library: &Library| !workspace.option(library.name()).is_empty();
    let mut used: Vec<Library> = Library::ALL.iter().copied().filter(|l| is_assumed(l) || is_set(l)).collect();
    let leads = |library: &Library| is_assumed(library) && matches!(library, Library::Keras | Library::Transformers);
    if let Some(leader) = used.iter().position(leads) {
        used[..=leader].rotate_right(1);
    }
    if used.is_empty() { vec![Library::Keras] } else { used }
}

#[component]
pub(super) fn Setup(props: &Props) -> Html {
    let libraries = libraries(&props.workspace, props.summary.as_deref());
    let mut versions = libraries.iter().map(|library| (library.name(), library.name(), Control::Version(*library)));
    let main: Vec<Field> = MAIN.into_iter().chain(versions.next()).collect();
    let more: Vec<Field> = MORE.into_iter().chain(versions).collect();
    let assumptions = props.summary.iter().flat_map(|summary| &summary.assumptions);
    let derived = assumptions.filter(|assumed| main.iter().chain(&more).all(|(name, ..)| *name != assumed.name));
    let changed = more.iter().filter(|(name, ..)| !props.workspace.option(name).is_empty()).count();
    let title = if changed == 0 { "More assumptions".to_owned() } else { format!("More assumptions ({changed} set)") };
    let form = use_node_ref();
    let marked: Vec<&str> = more.iter().map(|(name, ..)| *name).filter(|name| mark(props, name).is_some()).collect();
    let root = form.clone();
    use_effect_with(marked, move |marked| marked.iter().for_each(|name| _ = open_field(&root, name)));
    let root = form.clone();
    use_effect_with(props.sought.clone(), move |sought| {
        _ = sought.as_ref().and_then(|(name, _)| open_field(&root, name)?.focus().ok());
    });
    html! {
        <section ref={form} class="card setup" aria-label="Assumptions">
            <div class="fields">{ for main.iter().map(|spec| field(props, spec)) }</div>
            <details>
                { tag("summary", "", &title) }
                <div class="fields">
                    // In one list without keys, a version that joins would move the caret into the next field.
                    <>{ for more[..MORE.len()].iter().map(|spec| field(props, spec)) }</>
                    <>{ for more[MORE.len()..].iter().map(|spec| field(props, spec)) }</>
                    for assumed in derived {
                        <div class="field">
                            { tag("span", "name", &assumed.name.replace('_', " ")) }
                            { origin(props, Some(assumed), false) }
                            { tag("span", "derived", &assumed.value) }
                        </div>
                    }
                </div>
            </details>
        </section>
    }
}

/// Opens the fold that a field lies in, and gives its control.
fn open_field(form: &NodeRef, name: &str) -> Option<HtmlElement> {
    let control =
        form.cast::<Element>()?.query_selector(&format!("[data-option={name}] :is(input, select)")).ok()??;
    if let Ok(Some(fold)) = control.closest("details") {
        _ = fold.set_attribute("open", "");
    }
    control.dyn_into().ok()
}

/// What is the matter with a field: its class, and what to say under it.
fn mark(props: &Props, name: &str) -> Option<(&'static str, String)> {
    let summary = props.summary.as_deref();
    let is_set = !props.workspace.option(name).is_empty();
    let refused = || Some(summary?.refusals.iter().find(|refusal| is_set && refusal.option == name)?.reason.clone());
    if let Some(reason) = props.workspace.check_option(name).err().map(|error| error.to_string()).or_else(refused) {
        return Some(("bad", fields::complaint(name, &reason)));
    }
    let is_asked = summary?.requests().any(|help| help.option.as_deref() == Some(name));
    is_asked.then(|| ("needed", "Fill this in to get a verdict.".to_owned()))
}

fn field(props: &Props, &(name, label, control): &Field) -> Html {
    let assumed = props.summary.as_ref().and_then(|summary| summary.assumption(name));
    let value = props.workspace.option(name).to_owned();
    let is_set = !value.is_empty();
    let found = assumed.filter(|_| !is_set).map(|assumed| assumed.value.clone());
    let dispatch = props.dispatch.clone();
    let set = Callback::from(move |(value, time)| dispatch.send(Action::Set { name: name.to_owned(), value, time }));

    let mark = mark(props, name);
    let (invalid, note) = (mark.is_some().then_some("true"), mark.is_some().then(|| format!("about-{name}")));
    let mut requests = props.summary.iter().flat_map(|summary| summary.requests());
    let suggested = requests.find(|help| help.option.as_deref() == Some(name)).and_then(|help| help.example.as_deref());

    let input = |example: &str, list: Option<&'static str>| {
        let example = suggested.unwrap_or(example);
        let example = (!example.is_empty()).then(|| format!("e.g. {example}"));
        html! {
            <input type="text" aria-label={label} value={value.clone()} placeholder={found.clone().or(example)} {list}
                inputmode={matches!(control, Control::Number).then_some("numeric")}
                spellcheck="false" autocomplete="off" autocapitalize="off"
                aria-invalid={invalid} aria-describedby={note.clone()}
                oninput={set.reform(|event: InputEvent| (typed(&event), Some(event.time_stamp())))} />
        }
    };
    let select = |label: String, mut choices: Vec<(String, String)>| {
        choices.insert(0, (String::new(), found.as_ref().map_or("auto".to_owned(), |found| format!("{found} (auto)"))));
        html! { <Select {label} {choices} value={value.clone()} onchange={set.reform(|value| (value, None))} /> }
    };
    let control = match control {
        Control::Number => input("", None),
        Control::Text(example) => input(example, None),
        Control::Choice(choices) => select(label.to_owned(), plain(choices)),
        Control::Version(library) => select(format!("{label} version"), plain(releases(library))),
        Control::Accelerator => html! {
            <>
            { input("v5e-8", Some("accelerators")) }
            <datalist id="accelerators">for value in crate::run::accelerator::NAMES.iter().copied() { <option {value} /> }</datalist>
            </>
        },
        Control::Model => {
            let model = if is_set { value.clone() } else { found.clone().unwrap_or("Choose…".to_owned()) };
            html! {
                <div class="model">
                    <button type="button" class="picker" aria-label={format!("Model: {model}")}
                        aria-describedby={note.clone()}
                        onclick={props.dispatch.show(Dialog::Models)}>{ tag("span", "", &model) }</button>
                    { button("", "Paste a model", props.dispatch.show(Dialog::PasteModel)) }
                </div>
            }
        }
    };
    html! {
        <div key={name} class={classes!("field", is_set.then_some("set"), mark.as_ref().map(|(class, _)| *class))} data-option={name}>
            { tag("span", "name", label) }{ control }{ origin(props, assumed, is_set) }
            if let Some((_, about)) = &mark {
                <p class="about" id={note}>{ prose(about) }</p>
            }
        </div>
    }
}

fn origin(props: &Props, assumed: Option<&Assumption>, is_set: bool) -> Html {
    match assumed.map(|assumed| assumed.place.as_ref()) {
        _ if is_set => tag("span", "origin", "set here"),
        Some(Some(at)) => html! { <span class="origin">{ place(Some(at), &props.dispatch) }</span> },
        Some(None) => tag("span", "origin", "assumed"),
        None => Html::default(),
    }
}
