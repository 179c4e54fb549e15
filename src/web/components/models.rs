//! The model picker.

use web_sys::HtmlElement;
use yew::prelude::*;

use super::dialog::Props;
use super::widgets::{answer, button, tag, typed};
use crate::web::answers::Question;
use crate::web::client::use_answer;
use crate::web::state::{Action, Dialog};

#[component]
pub(super) fn Models(props: &Props) -> Html {
    let search = use_state_eq(String::new);
    let models = use_answer::<Vec<(String, Option<u64>)>>(&props.workspace, Question::Models);
    let field = use_node_ref();
    use_effect_with((field.clone(), models.is_some()), |(field, _)| {
        field.cast::<HtmlElement>().into_iter().for_each(|field| _ = field.focus());
    });

    let dispatch = props.dispatch.clone();
    let choose = Callback::from(move |value: String| {
        dispatch.send(Action::Set { name: "model".to_owned(), value, time: None });
        dispatch.send(Action::Show(None));
    });
    let wanted = search.to_lowercase();
    let is_wanted = |name: &str| wanted.split_whitespace().all(|word| name.to_lowercase().contains(word));
    let all = models.iter().filter_map(|models| models.value()).flat_map(|models| models.iter());
    let mut found: Vec<_> = all.filter(|(name, _)| is_wanted(name)).collect();
    if let Some(exact) = found.iter().position(|(name, _)| name.eq_ignore_ascii_case(search.trim())) {
        found[..=exact].rotate_right(1);
    }

    // Enter takes the first match, which is the exact name if there is one,
    // or else the text itself, which may be a Kaggle handle.
    let (first, pick) = (found.first().map_or(search.trim().to_owned(), |(name, _)| name.clone()), choose.clone());
    let is_typed = !search.trim().is_empty();
    let onkeydown = Callback::from(move |event: KeyboardEvent| {
        if event.key() == "Enter" && is_typed && !event.is_composing() {
            event.prevent_default();
            pick.emit(first.clone());
        }
    });
    let item = |(name, parameters): &(String, Option<u64>)| {
        let about = parameters.map_or("Transformers".to_owned(), |count| format!("KerasHub · {}", abridged(count)));
        let value = name.clone();
        html! {
            <li key={name.clone()}>
                <button type="button" onclick={choose.reform(move |_| value.clone())}>
                    { tag("span", "", name) }{ tag("small", "", &about) }
                </button>
            </li>
        }
    };
    let list = html! { <ul class="models" aria-label="Models">{ for found.iter().copied().map(item) }</ul> };
    let value = (*search).clone();
    let files = props.workspace.files.iter().filter(|file| file.text().is_some() && !file.is_blank());
    let use_file = |name: String| button("", &format!("Use {name}"), choose.reform(move |_| name.clone()));
    let chosen = props.workspace.option("model");
    let others = files.filter(|file| props.workspace.files.len() > 1 && file.name != chosen);
    html! {
        <>
        <input ref={field} type="search" aria-label="Search models" placeholder="Search, as in: llama 8b"
            spellcheck="false" {value} {onkeydown}
            oninput={Callback::from(move |event| search.set(typed(&event)))} />
        { answer(models.as_deref(), |_| list) }
        { tag("p", "muted", "For any other model, give its config.json or a listing of its variables.") }
        <div class="actions">
            { button("", "Paste a model", props.dispatch.show(Dialog::PasteModel)) }
            { for others.map(|file| use_file(file.name.clone())) }
            if !chosen.is_empty() {
                { button("", "Use the model that the files name", choose.reform(|_| String::new())) }
            }
        </div>
        </>
    }
}

fn abridged(parameters: u64) -> String {
    match parameters / 1_000_000 {
        millions @ 1000.. => format!("{}.{}B", millions / 1000, millions % 1000 / 100),
        millions => format!("{millions}M"),
    }
}
