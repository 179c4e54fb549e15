//! Small parts that several components use.

use gloo::timers::callback::Timeout;
use wasm_bindgen::JsCast;
use web_sys::{HtmlElement, HtmlInputElement, HtmlSelectElement};
use yew::prelude::*;

use crate::report::escape;
use crate::versions::{CHANGES, Library, Version};
use crate::web::answers::summary::{Place, Tone};
use crate::web::client::Answered;
use crate::web::state::{Action, Dispatch};

/// The last releases before a change, which the table of changes does not name.
const EARLIER: [(Library, Version); 4] = [
    (Library::Keras, Version(3, 13, 2)),
    (Library::Transformers, Version(4, 57, 6)),
    (Library::Transformers, Version(4, 41, 2)),
    (Library::Peft, Version(0, 11, 1)),
];

/// The engine's text, with its `backticks` as code.
pub(super) fn prose(text: &str) -> Html {
    let text = escape::lines(text);
    let part = |(index, part): (usize, &str)| if index % 2 == 1 { tag("code", "", part) } else { part.into() };
    text.split('`').enumerate().map(part).collect()
}

/// The same, opening with a capital unless its first word may be a name in code.
pub(super) fn sentence(text: &str) -> Html {
    let word = text.split([' ', ',']).next().unwrap_or_default();
    let is_word = word.bytes().all(|byte| byte.is_ascii_lowercase()) && Library::parse(word).is_err();
    match text.split_at_checked(1) {
        Some((first, rest)) if is_word => prose(&(first.to_ascii_uppercase() + rest)),
        _ => prose(text),
    }
}

/// An element that holds only text.
pub(super) fn tag(name: &'static str, class: &'static str, text: &str) -> Html {
    html! { <@{name} class={Some(class).filter(|class| !class.is_empty())}>{ escape::lines(text).into_owned() }</@> }
}

/// Text to be read as it is, which the keyboard can scroll.
pub(super) fn listing(text: &str) -> Html {
    html! { <pre class="listing" tabindex="0">{ escape::lines(&text.replace('\t', "    ")).into_owned() }</pre> }
}

pub(super) fn button(class: &'static str, label: &str, onclick: Callback<MouseEvent>) -> Html {
    html! { <button type="button" {class} {onclick}>{ label }</button> }
}

/// A tone as a shape as well as a colour.
pub(super) fn sign(tone: Tone) -> Html {
    let glyph = ["×", "!", "i", "✓"][tone as usize];
    html! { <span class={classes!("sign", tone.name())} data-glyph={glyph} role="img" aria-label={tone.name()}></span> }
}

/// A button that shows a place in the editor, or only its name if it lies in an earlier element.
pub(super) fn place(place: Option<&Place>, dispatch: &Dispatch) -> Html {
    let show = |Place { file, range, label }: &Place| match file {
        Some(file) => button("link", label, dispatch.on(Action::Reveal(*file, range.clone()))),
        None => tag("span", "muted", label),
    };
    place.map(show).unwrap_or_default()
}

pub(super) fn fact(name: &str, value: &str, class: &'static str) -> Html {
    html! { <div {class}>{ tag("dt", "", name) }{ tag("dd", "", value) }</div> }
}

/// A chart under its title. The charts escape every label, so their markup is ours alone.
pub(super) fn figure((title, svg): &(String, String)) -> Html {
    html! { <figure>{ tag("figcaption", "", title) }{ Html::from_html_unchecked(svg.clone().into()) }</figure> }
}

/// An answer, or why there is none, or that it is on its way.
pub(super) fn answer<T>(answered: Option<&Answered<T>>, show: impl FnOnce(&T) -> Html) -> Html {
    match answered.map(|answered| &answered.reply) {
        Some(Ok(value)) => show(value),
        Some(Err(failure)) => problem(&failure.message()),
        None => tag("p", "muted", "Working…"),
    }
}

pub(super) fn problem(message: &str) -> Html {
    html! { <p class="problem" role="alert">{ sentence(message) }</p> }
}

pub(super) fn typed(event: &InputEvent) -> String {
    event.target_unchecked_into::<HtmlInputElement>().value()
}

/// The releases of a library that are worth choosing between, the newest first.
pub(super) fn releases(library: Library) -> Vec<String> {
    let changes = CHANGES.iter().map(|change| (change.library, change.since)).chain(EARLIER);
    let own = changes.filter(|(of, _)| *of == library).map(|(_, version)| version);
    let before = |last: &Version| own.clone().filter(|version| version < last).max();
    std::iter::successors(Some(library.newest()), before).map(|version| version.to_string()).collect()
}

/// A release that many still use, and that behaves unlike the newest.
pub(super) fn earlier(library: Library) -> Option<String> {
    EARLIER.iter().find(|(of, _)| *of == library).map(|(_, version)| version.to_string())
}

#[derive(PartialEq, Properties)]
pub(super) struct NameProps {
    pub label: &'static str,
    pub name: String,
    /// Gets the new name on Enter or when the focus leaves, and nothing on Escape.
    pub ondone: Callback<Option<String>>,
}

/// A name that is being changed. The focus then goes to whatever takes its place.
#[component]
pub(super) fn NameField(props: &NameProps) -> Html {
    let (node, is_done) = (use_node_ref(), use_mut_ref(|| false));
    let (field, name) = (node.clone(), props.name.clone());
    use_effect_with((), move |()| {
        if let Some(field) = field.cast::<HtmlInputElement>() {
            field.set_value(&name);
            _ = field.focus();
            field.select();
        }
    });
    let (field, ondone, old) = (node.clone(), props.ondone.clone(), props.name.clone());
    let finish = Callback::from(move |keep: bool| {
        if !is_done.replace(true) {
            ondone.emit(field.cast::<HtmlInputElement>().map(|field| field.value()).filter(|new| keep && *new != old));
        }
    });
    let onblur = finish.reform(|_| true);
    let onkeydown = Callback::from(move |event: KeyboardEvent| {
        if matches!(event.key().as_str(), "Enter" | "Escape") && !event.is_composing() {
            // Or Escape would close a dialog too.
            event.prevent_default();
            let parent = event.target_unchecked_into::<HtmlElement>().parent_element();
            finish.emit(event.key() == "Enter");
            let refocus = move || parent?.first_element_child()?.unchecked_into::<HtmlElement>().focus().ok();
            Timeout::new(0, move || _ = refocus()).forget();
        }
    });
    html! { <input ref={node} type="text" aria-label={props.label} spellcheck="false" {onblur} {onkeydown} /> }
}

#[derive(PartialEq, Properties)]
pub(super) struct SelectProps {
    pub label: String,
    /// Values with their names. `value` joins them if it is not among them.
    pub choices: Vec<(String, String)>,
    pub value: String,
    pub onchange: Callback<String>,
}

/// Choices that go by their values.
pub(super) fn plain<S: ToString>(values: impl IntoIterator<Item = S>) -> Vec<(String, String)> {
    values.into_iter().map(|value| (value.to_string(), value.to_string())).collect()
}

#[component]
pub(super) fn Select(props: &SelectProps) -> Html {
    let node = use_node_ref();
    let (select, value) = (node.clone(), props.value.clone());
    // Once a menu has been used, only its property moves it.
    use_effect(move || select.cast::<HtmlSelectElement>().into_iter().for_each(|select| select.set_value(&value)));
    let onchange = props.onchange.reform(|event: Event| event.target_unchecked_into::<HtmlSelectElement>().value());
    let other = props.choices.iter().all(|(value, _)| *value != props.value).then_some(&props.value);
    let choices = props.choices.iter().cloned().chain(plain(other));
    html! {
        <select ref={node} aria-label={props.label.clone()} {onchange}>
            { for choices.map(|(value, name)| html! { <option {value}>{ name }</option> }) }
        </select>
    }
}
