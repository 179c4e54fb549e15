//! Will it fit? The step's memory and communication, in figures and charts.

use std::rc::Rc;

use yew::prelude::*;

use super::widgets::{answer, fact, figure, prose, sign, tag};
use crate::web::answers::summary::{Fit, Step, Summary};
use crate::web::answers::{Charts, Question};
use crate::web::client::use_answer;
use crate::web::workspace::Workspace;
use crate::words;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    pub summary: Rc<Summary>,
}

#[component]
pub(super) fn Memory(props: &Props) -> Html {
    let charts = use_answer::<Charts>(&props.workspace, Question::Charts);
    html! {
        <section class="card memory" aria-label="Will it fit?">
            { tag("h2", "", "Will it fit?") }
            if let Some(step) = &props.summary.step {
                { step.fit.as_ref().map_or_else(|| tag("p", "muted", "To find out, name an accelerator, such as v5e-8 or a100-40gb."), fit) }
                { figures(step, charts.as_ref().and_then(|charts| charts.value()).map(|charts| charts.sent)) }
                if step.high.is_some() {
                    { tag("p", "muted", &format!("The gap between “at least” and “at most” is made up of {}.", step.between)) }
                }
            }
            <div class="charts">{ answer(charts.as_deref(), |charts| charts.figures.iter().map(figure).collect()) }</div>
        </section>
    }
}

fn fit(fit: &Fit) -> Html {
    let limit = format!(" on {}, with {} usable on each device.", fit.accelerator, words::bytes(fit.limit));
    html! {
        <p class="fit">
            { sign(fit.tone) }
            <span>
                { tag("strong", "", &fit.verdict) }{ limit }
                { for fit.remedy.iter().map(|remedy| prose(&format!(" To make it fit, {remedy}."))) }
            </span>
        </p>
    }
}

fn figures(step: &Step, sent: Option<u64>) -> Html {
    let estimate = |name: &str, figure: String| fact(name, &format!("≈ {figure}"), "estimated");
    let fit = step.fit.as_ref();
    html! {
        <dl class="facts">
            { fact("At least", &words::bytes(step.low), "") }
            { for step.high.map(|high| estimate("At most", words::bytes(high))) }
            { for fit.and_then(|fit| fit.largest_batch).map(|n| estimate("Largest batch", words::number(n))) }
            { for fit.and_then(|fit| fit.longest_sequence).map(|n| estimate("Longest sequence", words::number(n))) }
            { for step.host.map(|bytes| estimate("Host RAM to load", words::bytes(bytes))) }
            { for sent.map(|sent| fact("Sent by a device per step", &words::bytes(sent), "")) }
        </dl>
    }
}
