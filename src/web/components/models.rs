//! The model picker.

use web_sys::HtmlElement;
use yew::prelude::*;

use super::dialog::Props;
use super::widgets::{answer, button, tag, typed};
use crate::web::answers::Question;
use crate::web::client::use_answer;
use crate::web::state::Action;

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
    let found: Vec<_> = all.filter(|(name, _)| is_wanted(name)).collect();

    // Enter takes the first match, or else the text itself, which may be a Kaggle handle.
    let (first, pick) = (found.first().map_or((*search).clone(), |(name, _)| name.clone()), choose.clone());
    let onkeydown = Callback::from(move |event: KeyboardEvent| {
        if event.key() == "Enter" {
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
    html! {
        <>
        <input ref={field} type="search" aria-label="Search models" placeholder="Search, as in: llama 8b"
            spellcheck="false" {value} {onkeydown}
            oninput={Callback::from(move |event| search.set(typed(&event)))} />
        { answer(models.as_deref(), |_| list) }
        { tag("p", "muted", "For any other model, drop its config.json, or a listing of its variables, on the page.") }
        if !props.workspace.option("model").is_empty() {
            <div class="actions">
                { button("", "Use the model that the files name", choose.reform(|_| String::new())) }
            </div>
        }
        </>
    }
}

fn abridged(parameters: u64) -> String {
    match parameters / 1_000_000 {
        millions @ 1000.. => format!("{}.{}B", millions / 1000, millions % 1000 / 100),
        millions => format!("{millions}M"),
    }
}
