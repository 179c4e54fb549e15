//! The planner's suggestion, with its reasons.

use yew::prelude::*;

use super::dialog::Props;
use super::widgets::{Select, answer, button, listing, problem, sentence};
use crate::web::answers::{Question, Suggestion, TARGETS};
use crate::web::client::use_answer;
use crate::web::drafts::visit::Visit;
use crate::web::fields;
use crate::web::state::Action;
use crate::web::workspace::{Document, Workspace};

/// What the user's text said, and a plan alone would not.
const CARRIED: [&str; 12] = [
    "model",
    "devices",
    "lora_rank",
    "lora_targets",
    "dtype",
    "quantization",
    "batch_size",
    "sequence_length",
    "accumulation",
    "checkpointing",
    "optimizer",
    "keras",
];

#[component]
pub(super) fn Planner(props: &Props) -> Html {
    let target = use_state_eq(|| None);
    let suggestion = use_answer::<Suggestion>(&props.workspace, Question::Suggest(*target));
    let languages = TARGETS.iter().enumerate().map(|(index, (_, name))| (index.to_string(), name.to_string()));
    let choices: Vec<_> = [(String::new(), "The model's framework".to_owned())].into_iter().chain(languages).collect();
    let value = target.map(|index: usize| index.to_string()).unwrap_or_default();
    let onchange = Callback::from(move |index: String| target.set(index.parse().ok()));
    html! {
        <>
        <div class="actions">{ fields::TARGET }<Select label={fields::TARGET} {choices} {value} {onchange} /></div>
        { answer(suggestion.as_deref(), |suggestion| plan(props, suggestion)) }
        </>
    }
}

fn plan(props: &Props, suggestion: &Suggestion) -> Html {
    let (dispatch, source) = (props.dispatch.clone(), suggestion.source.clone());
    let copy = Callback::from(move |_| {
        dispatch.send(Action::Show(None));
        dispatch.copy("the plan", source.clone());
    });
    let notice = "Opened the suggested plan as a draft of its own".to_owned();
    let open = Action::Visit(Visit::made(with_plan(props, &suggestion.source)).onward(Some(notice)));
    html! {
        <>
        { for (!suggestion.fits).then(|| problem("No plan fits this accelerator.")) }
        <ul>for reason in &suggestion.reasons { <li>{ sentence(&fields::reword(reason)) }</li> }</ul>
        { listing(suggestion.source.trim_end()) }
        <div class="actions">
            { button("primary", "Try this plan", props.dispatch.on(open)) }
            { button("", "Copy", copy) }
        </div>
        </>
    }
}

/// The suggestion in place of the user's plan, for the same model and the same training step.
fn with_plan(props: &Props, source: &str) -> Workspace {
    let name = if source.starts_with('{') { "suggested.json" } else { "suggested.py" };
    let files = vec![Document::new(props.workspace.free_name(name), source)];
    let mut workspace = Workspace { files, ..(*props.workspace).clone() };
    let assumptions = props.summary.iter().flat_map(|summary| &summary.assumptions);
    for assumed in assumptions.filter(|assumed| assumed.place.is_some() && CARRIED.contains(&assumed.name.as_str())) {
        let model_file =
            props.workspace.files.iter().find(|file| assumed.name == "model" && file.name == assumed.value);
        match model_file {
            // Rules that were pasted with the model are left out, since the field reads only a model from it.
            Some(file) => {
                workspace.files.push(file.clone());
                workspace.set_option("model", &file.name);
            }
            None if crate::Options::default().set(&assumed.name, &assumed.value).is_ok() => {
                workspace.set_option(&assumed.name, &assumed.value);
            }
            None => {}
        }
    }
    workspace
}
