//! What is wrong and what to do about it; then what was not checked.

use std::rc::Rc;

use yew::prelude::*;

use super::widgets::{button, listing, place, problem, sentence, sign, tag};
use crate::web::answers::Question;
use crate::web::answers::fixes::{Offer, Offers};
use crate::web::answers::seam::Owner;
use crate::web::answers::summary::{Finding, Help, Summary, Tone};
use crate::web::client::{Failure, use_answer};
use crate::web::element::panels::{Panel, Panels};
use crate::web::fields;
use crate::web::state::{Action, Dialog, Dispatch};
use crate::web::workspace::Workspace;
use crate::words;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    pub summary: Rc<Summary>,
    /// Whether the user has typed on since.
    pub stale: bool,
    pub readonly: bool,
    pub panels: Panels,
    pub dispatch: Dispatch,
}

#[component]
pub(super) fn Findings(props: &Props) -> Html {
    let Props { summary, dispatch, .. } = props;
    let answered = use_answer::<Offers>(&props.workspace, Question::Fixes);
    // Fixes for an earlier text stay in view, so that nothing jumps, but cannot be applied.
    let usable = !props.stale && answered.as_ref().is_some_and(|answered| answered.workspace == props.workspace);
    let offers = answered.as_ref().and_then(|answered| answered.value());
    let failure =
        answered.iter().find_map(|answered| answered.reply.as_ref().err()).filter(|_| !summary.findings.is_empty());
    let card = |(index, finding): (usize, &Finding)| {
        let own = offers.and_then(|offers| offers.get(index)).filter(|(code, _)| *code == finding.code);
        let fixes = own.iter().flat_map(|(_, fixes)| fixes).enumerate();
        card(props, index, finding, fixes.map(|(rank, offer)| fix(props, offer, rank == 0, usable)).collect())
    };
    let mut new = summary.findings.iter().enumerate().filter(|(_, finding)| finding.owner == Owner::This).peekable();
    html! {
        <>
        if new.peek().is_some() {
            <ol class="findings" aria-label="Findings" data-busy={(!usable).to_string()}>
                { for new.map(card) }
            </ol>
        }
        if let Some(Failure::Unloaded(reason)) = failure {
            { problem(&format!("There are no fixes yet: {reason}")) }
        }
        if summary.unlisted > 0 {
            { tag("p", "muted", &format!("{} more are not shown here. The JSON report has them all.", words::number(summary.unlisted))) }
        }
        { ignored(&summary.ignored, dispatch) }
        if !summary.unchecked.is_empty() {
            <section class="unchecked" aria-label="Not checked">
                <h3>{ sign(Tone::Note) }{ "Not checked" }</h3>
                <ul>
                    for gap in &summary.unchecked {
                        <li>
                            { sentence(&gap.what) }{ " " }{ place(gap.place.as_ref(), dispatch) }
                            if !gap.open.is_empty() {
                                { tag("p", "help", &format!("Because of this, shardlens cannot tell {}.", gap.open)) }
                            }
                            for help in &gap.help {
                                <p class="help">{ sentence(&help.text) }{ controls(props, help) }</p>
                            }
                        </li>
                    }
                </ul>
            </section>
        }
        </>
    }
}

/// What comments and the ignore option silence, folded away.
fn ignored((findings, count): &(Vec<Finding>, u64), dispatch: &Dispatch) -> Html {
    html! {
        if *count > 0 {
            <details class="ignored">
                { tag("summary", "", &format!("{} ignored", words::count(*count, "finding"))) }
                <ul>
                    for finding in findings {
                        <li>
                            { sign(finding.tone) }{ " " }{ tag("code", "", &finding.code) }{ " " }
                            { place(finding.place.as_ref(), dispatch) }
                            <p class="muted">{ sentence(&finding.message) }</p>
                        </li>
                    }
                </ul>
            </details>
        }
    }
}

fn card(props: &Props, index: usize, finding: &Finding, fixes: Html) -> Html {
    let dispatch = &props.dispatch;
    let in_table = finding.variables > 0 && props.panels.has(Panel::Table) && props.summary.plan.is_some();
    let variables = format!("Show {}", words::count(finding.variables, "variable"));
    html! {
        <li class={classes!("finding", "card", finding.tone.name())} data-code={finding.code.clone()}>
            <div class="heading">
                { sign(finding.tone) }
                { tag("h3", "", &finding.code) }
                { place(finding.place.as_ref(), dispatch) }
                <span class="spacer"></span>
                { for in_table.then(|| button("link", &variables, dispatch.on(Action::Filter(Some(index))))) }
                { button("link", "Explain", dispatch.show(Dialog::Manual(finding.code.clone()))) }
            </div>
            <p class="message">{ sentence(&finding.message) }</p>
            for (at, label) in &finding.related {
                <p class="help">{ place(at.as_ref(), dispatch) }{ " " }{ sentence(label) }</p>
            }
            for help in &finding.help {
                <p class="help">{ sentence(&help.text) }{ controls(props, help) }</p>
            }
            { fixes }
            if let Some(raises) = &finding.raises {
                <details>{ tag("summary", "", "What the framework would say") }{ listing(raises) }</details>
            }
        </li>
    }
}

/// What takes the user to the value that is asked for, or to the tool that is named.
fn controls(props: &Props, help: &Help) -> Html {
    let dispatch = &props.dispatch;
    let buttons = match help.option.as_deref() {
        _ if props.readonly => return Html::default(),
        Some("model") => html! {
            <>
            { button("primary", "Paste the model", dispatch.show(Dialog::PasteModel)) }
            { button("", "Choose it by name", dispatch.show(Dialog::Models)) }
            </>
        },
        Some(option) if props.panels.has(Panel::Fields) => {
            let label = format!("Fill in {}", fields::label(option).unwrap_or(option));
            button("primary", &label, dispatch.on(Action::Seek(option.to_owned())))
        }
        None if help.text.contains("`shardlens suggest`") => {
            button("", "Suggest one here", dispatch.show(Dialog::Planner))
        }
        _ => return Html::default(),
    };
    html! { <span class="actions">{ buttons }</span> }
}

fn fix(props: &Props, offer: &Offer, is_best: bool, usable: bool) -> Html {
    let grade =
        if offer.safe { "Tested, and safe to apply" } else { "Tested, but it makes a choice that you should review" };
    let before = props.summary.plan.as_ref().map(|plan| plan.weights);
    let effect = match offer.weights.map(words::bytes).zip(before.map(words::bytes)) {
        Some((after, before)) if after != before => format!(" · weights per device {before} → {after}"),
        _ => String::new(),
    };
    let apply = offer.texts.clone().map(|texts| props.dispatch.on(Action::Fix(texts, offer.title.clone())));
    html! {
        <div class="fix">
            <div class="offer">
                <p><strong>{ sentence(&offer.title) }</strong>{ tag("small", "", &format!("{grade}{effect}")) }</p>
                if apply.is_none() {
                    { tag("small", "", "Make this change in the earlier block.") }
                } else if !props.readonly {
                    <button type="button" class={is_best.then_some("primary")} disabled={!usable} onclick={apply}
                        aria-label={format!("Apply fix: {}", offer.title)}>{ "Apply fix" }</button>
                }
            </div>
            if is_best {
                { for offer.removed.iter().map(|line| tag("del", "", line)) }
                { for offer.added.iter().map(|line| tag("ins", "", line)) }
            }
        </div>
    }
}
