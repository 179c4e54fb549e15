//! Prove it: runs the small experiment on a click, and gives the command that runs the real size.

use std::rc::Rc;

use yew::prelude::*;

use super::widgets::{button, figure, listing, problem, prose, sign, tag};
use crate::report::escape;
use crate::versions::Library;
use crate::web::answers::Question;
use crate::web::answers::proof::{Collective, Proof};
use crate::web::client::{self, Reply, use_answer};
use crate::web::state::Dispatch;
use crate::web::workspace::Workspace;
use crate::words;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    /// An embed has no files to save, and so no command.
    pub has_command: bool,
    pub dispatch: Dispatch,
}

#[component]
pub(super) fn Prove(props: &Props) -> Html {
    let answered = use_answer::<Option<String>>(&props.workspace, Question::Experiment);
    let offer = answered.as_ref().and_then(|answered| answered.value()?.as_deref());
    if offer.is_none() && !props.has_command {
        return Html::default();
    }
    let command = validate_command(&props.workspace);
    let (dispatch, text) = (props.dispatch.clone(), command.clone());
    let copy = Callback::from(move |_| dispatch.copy("the command", text.clone()));
    html! {
        <section class="card prove" aria-label="Prove it">
            { tag("h2", "", "Prove it") }
            if let Some(offer) = offer {
                { tag("p", "muted", offer) }
                <Run workspace={&props.workspace} />
            }
            if props.has_command {
                { tag("p", "muted", "To run the plan at its real size, save the files and run this command on your own machine.") }
                <div class="command">{ listing(&command) }{ button("", "Copy command", copy) }</div>
            }
        </section>
    }
}

#[derive(PartialEq, Properties)]
struct RunProps {
    workspace: Rc<Workspace>,
}

enum Stage {
    Starting,
    /// The steps that are done, and how many there are.
    Stepping(usize, usize),
    Done(Reply<Proof>),
}

/// A run belongs to the workspace on which it was started. An edit ends it, and takes its result away.
#[component]
fn Run(RunProps { workspace }: &RunProps) -> Html {
    let (started, stage) = (use_state(|| None::<Rc<Workspace>>), use_state(|| Stage::Starting));
    let (attempt, current) = (use_state(|| 0u32), (*started).clone().filter(|started| started == workspace));
    let (set_started, set_stage) = (started.setter(), stage.setter());
    use_effect_with((current.clone(), *attempt), move |(current, _)| {
        if current.is_none() {
            set_started.set(None);
        }
        let withdraw = current.clone().map(|workspace| {
            let set_steps = set_stage.clone();
            let progress = Callback::from(move |(done, all)| set_steps.set(Stage::Stepping(done, all)));
            client::follow(workspace, Question::Prove, progress, move |reply| set_stage.set(Stage::Done(reply)))
        });
        move || withdraw.into_iter().for_each(|withdraw| withdraw())
    });

    let shown = current.map(|_| &*stage);
    let is_running = matches!(shown, Some(Stage::Starting | Stage::Stepping(..)));
    let (workspace, set_stage) = (workspace.clone(), stage.setter());
    // One button does both, and has the same neighbours throughout, so that it keeps the focus.
    let toggle = Callback::from(move |_| {
        set_stage.set(Stage::Starting);
        started.set((!is_running).then(|| workspace.clone()));
        attempt.set(*attempt + 1);
    });
    html! {
        <>
        <div class="actions">
            { if is_running { button("", "Cancel", toggle) } else { button("primary", "Run the small model", toggle) } }
            <span class="actions">{ for shown.map(progress) }</span>
        </div>
        <div class="proof" aria-live="polite">
            if let Some(Stage::Done(reply)) = shown {
                { reply.as_deref().map_or_else(|failure| problem(&failure.message()), proof) }
            }
        </div>
        </>
    }
}

fn progress(stage: &Stage) -> Html {
    let (value, max, text) = match stage {
        Stage::Starting => (None, None, "Starting…".to_owned()),
        Stage::Stepping(done, all) => {
            (Some(done.to_string()), Some(all.to_string()), format!("Step {} of {all}", done + 1))
        }
        Stage::Done(_) => return Html::default(),
    };
    let share = value.as_ref().zip(max.as_ref()).map(|(value, max)| format!("--done: calc({value} / {max})"));
    html! {
        <>
        <span class="steps" role="progressbar" aria-label="Steps" aria-valuenow={value} aria-valuemax={max}
            style={share}></span>
        { tag("span", "muted", &text) }
        </>
    }
}

fn proof(proof: &Proof) -> Html {
    html! {
        <>
        <p class="fit">{ sign(proof.tone) }{ tag("strong", "", &proof.headline) }</p>
        <p>{ prose(&proof.details.join(" ")) }</p>
        <div class="charts" aria-live="off">
            { for proof.chart.iter().map(figure) }
            if !proof.collectives.is_empty() {
                { collectives(&proof.collectives) }
            }
        </div>
        </>
    }
}

fn collectives(all: &[Collective]) -> Html {
    let row = |collective: &Collective| {
        html! {
            <tr>
                <th scope="row">{ tag("code", "", &collective.layer) }<br />{ prose(&collective.what) }</th>
                { tag("td", "", &words::bytes(collective.bytes)) }
            </tr>
        }
    };
    let total = words::bytes(all.iter().map(|collective| collective.bytes).sum());
    html! {
        <figure>
            { tag("figcaption", "", &format!("In a step of the small model, a device sends {total}")) }
            <div class="collectives" tabindex="0" role="group" aria-label="Collectives">
                <table><tbody>{ for all.iter().map(row) }</tbody></table>
            </div>
        </figure>
    }
}

fn validate_command(workspace: &Workspace) -> String {
    let model = workspace.model_file().map(|file| &workspace.files[file].name);
    let files = workspace.files.iter().filter(|file| !file.is_blank() && Some(&file.name) != model);
    let files = files.map(|file| format!("{}{}", if file.name.starts_with('-') { "./" } else { "" }, file.name));
    let options = workspace.settings().flat_map(|(name, value)| match Library::parse(name) {
        Ok(library) => vec!["--pin".to_owned(), format!("{}=={value}", library.name())],
        Err(_) if value.starts_with('-') => vec![format!("--{}={value}", name.replace('_', "-"))],
        Err(_) => vec![format!("--{}", name.replace('_', "-")), value.to_owned()],
    });
    files.chain(options).fold("shardlens validate".to_owned(), |command, word| format!("{command} {}", quoted(&word)))
}

/// One word for a POSIX shell.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./=,:+@".contains(c);
    if word.starts_with('=') || word.is_empty() || !word.chars().all(is_plain) {
        return format!("'{}'", escape::line(word).replace('\'', r"'\''"));
    }
    word.to_owned()
}
