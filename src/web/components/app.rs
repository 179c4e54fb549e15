//! The root: holds the state, asks for the verdict, and lays out the panels.

use std::rc::Rc;

use web_sys::Element;
use yew::prelude::*;

use super::editor::Editor;
use super::embed::{self, EmbedFooter};
use super::files::Files;
use super::findings::Findings;
use super::keeper::Keeper;
use super::lag::use_lagging;
use super::memory::Memory;
use super::next::Next;
use super::notice::Toast;
use super::page::Header;
use super::prove::Prove;
use super::setup::Setup;
use super::shortcuts::shortcuts;
use super::table::Variables;
use super::wants;
use super::widgets::sentence;
use super::{dialog, verdict};
use crate::web::answers::Question;
use crate::web::answers::links::{Link, Subject};
use crate::web::answers::summary::Summary;
use crate::web::browser;
use crate::web::client::{Answered, use_answer};
use crate::web::drafts::visit::Visit;
use crate::web::element::Embedding;
use crate::web::element::panels::Panel;
use crate::web::state::{Dispatch, State};

#[derive(Clone, Debug, PartialEq)]
pub(in crate::web) enum Mode {
    /// The whole page, and what it opens on.
    Page(Visit),
    Embed(Embedding),
}

#[derive(PartialEq, Properties)]
pub(in crate::web) struct Props {
    pub mode: Mode,
}

/// The latest verdict. There is none before the first, nor for a blank workspace.
pub(super) type Checked = Option<Rc<Answered<Summary>>>;

#[component]
pub(in crate::web) fn App(props: &Props) -> Html {
    let state = use_reducer(|| match &props.mode {
        Mode::Page(visit) => State::visiting(visit.clone()),
        Mode::Embed(embedding) => (*embedding.first).clone(),
    });
    let dispatch = Dispatch(state.dispatcher());
    let embedding = if let Mode::Embed(embedding) = &props.mode { Some(embedding) } else { None };
    let workspace = &embed::use_embedding(embedding, &state);
    let answered = use_answer::<Summary>(workspace, Question::Summary);
    // Details are asked of the workspace that has a verdict, so that they never get ahead of it.
    let settled = answered.as_ref().map_or(workspace, |answered| &answered.workspace).clone();
    let link = use_answer::<Link>(&settled, Question::Link(state.pointed.clone()));
    let link = link.and_then(|link| link.value().cloned()).unwrap_or_default();
    let checked: Checked = answered.filter(|_| !settled.is_blank());
    let summary = checked.as_ref().and_then(|checked| checked.value()).cloned();
    let lagging = use_lagging(&checked, workspace);
    let detailed = lagging.as_ref().and_then(|lagging| Some((&lagging.workspace, lagging.value()?)));

    let looks = embedding.map(|embedding| embedding.looks.clone()).unwrap_or_default();
    let (shown, readonly, is_page) =
        (embed::panels(looks.panels, &checked, workspace), looks.readonly, embedding.is_none());
    let lit_rules = match &state.pointed {
        Subject::Rules(rules) => rules.clone(),
        _ => link.rule.into_iter().collect(),
    };
    let panels = html! {
        <>
        <div class="answer">
            if shown.has(Panel::Verdict) {
                { verdict::banner(&checked, workspace, &dispatch) }
            }
            if shown.has(Panel::Findings) {
                { for (!readonly).then(|| wants::list(&checked, workspace, &dispatch)) }
                if let Some(summary) = &summary {
                    <Findings workspace={settled.clone()} summary={summary} stale={settled != *workspace}
                        {readonly} panels={shown} dispatch={&dispatch} />
                }
            }
        </div>
        <div class="source">
            if shown.has(Panel::Rules) {
                <section class="card plan" aria-label="Your plan">
                    <Files workspace={workspace} open={state.open} {readonly} dispatch={&dispatch}
                        can_undo={state.history.can_undo()} can_redo={state.history.can_redo()} />
                    <Editor workspace={workspace} open={state.open} checked={&checked} reveal={state.reveal.clone()}
                        lit={lit_rules.clone()} {readonly} dispatch={&dispatch} />
                    <p class="reason" role="status">{ sentence(&link.reason) }</p>
                </section>
            }
            if shown.has(Panel::Fields) {
                <Setup workspace={workspace} summary={detailed.map(|(_, summary)| summary.clone())}
                    sought={state.sought.clone()} dispatch={&dispatch} />
            }
        </div>
        if let Some((about, summary)) = detailed.filter(|_| shown.has_details()) {
            <div class="detail" data-busy={(about != workspace).to_string()}>
                if summary.plan.is_some() {
                    if shown.has_variables() {
                        <Variables workspace={about} summary={summary} finding={state.finding} lit={lit_rules}
                            panels={shown} filter={looks.variable.clone()} dispatch={&dispatch} />
                    }
                    if shown.has(Panel::Memory) {
                        <Memory workspace={about} summary={summary} />
                    }
                    if shown.has(Panel::Proof) {
                        <Prove workspace={about} has_command={is_page} dispatch={&dispatch} />
                    }
                }
                if is_page {
                    <Next workspace={&settled} dispatch={&dispatch} />
                }
            </div>
        }
        </>
    };
    let subject =
        || dialog::Props { workspace: workspace.clone(), summary: summary.clone(), dispatch: dispatch.clone() };
    let class = classes!("app", embedding.map_or(classes!("page"), |embedding| embed::class(&embedding.looks)));
    let busy = (settled != *workspace || (checked.is_none() && !workspace.is_blank())).to_string();
    let takes_files = !readonly && shown.has(Panel::Rules);
    html! {
        <div {class} data-busy={busy} tabindex="-1" onkeydown={shortcuts(&state, &dispatch)}
            ondragover={takes_files.then(|| accept_files(true))} ondragleave={takes_files.then(|| accept_files(false))}
            ondrop={takes_files.then(|| take_files(&dispatch))}>
            if let Some(embedding) = embedding {
                { embed::mistakes(embedding) }
                <div class="panels">{ panels }</div>
                <EmbedFooter workspace={workspace} playground={looks.playground.clone()}
                    edited={state.history.can_undo() || embedding.neighbours.is_edited} />
            } else {
                <Header shows_example={state.shows_example()} dispatch={&dispatch} />
                if let Some(visit) = &state.visit {
                    <Keeper {visit} {workspace} dispatch={&dispatch} />
                }
                <main class="panels">{ panels }</main>
            }
            <Toast notice={state.notice.clone()} dispatch={&dispatch} />
            // With `for`, the number of children would change, and Yew would build all that stands above anew.
            if let Some(open) = &state.dialog {
                { dialog::show(open, &state, subject()) }
            }
        </div>
    }
}

/// Lets files be dropped anywhere, and shows whether they are `over` us. Dragged text is left to the editor.
fn accept_files(over: bool) -> Callback<DragEvent> {
    Callback::from(move |event: DragEvent| {
        if event.data_transfer().is_some_and(|data| data.types().includes(&"Files".into(), 0)) {
            event.prevent_default();
            show_drop_zone(&event, over);
        }
    })
}

fn show_drop_zone(event: &DragEvent, shown: bool) {
    if let Some(app) = event.target_dyn_into::<Element>().and_then(|target| target.closest(".app").ok()?) {
        _ = app.toggle_attribute_with_force("data-dropping", shown);
    }
}

fn take_files(dispatch: &Dispatch) -> Callback<DragEvent> {
    let dispatch = dispatch.clone();
    Callback::from(move |event: DragEvent| {
        show_drop_zone(&event, false);
        let files = browser::files(event.data_transfer().and_then(|data| data.files()));
        if !files.is_empty() {
            event.prevent_default();
            dispatch.add_files(files);
        }
    })
}
