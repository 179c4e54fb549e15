//! The verdict, which comes before all else.

use yew::prelude::*;

use super::app::Checked;
use super::files::opener;
use super::widgets::{button, fact, prose, sentence, sign, tag};
use crate::web::answers::refusals::Refusal;
use crate::web::answers::seam::Owner;
use crate::web::answers::summary::{Summary, Tone};
use crate::web::client::Failure;
use crate::web::fields;
use crate::web::state::{Dialog, Dispatch};
use crate::web::workspace::{Content, Workspace};
use crate::words;

pub(super) fn banner(checked: &Checked, workspace: &Workspace, dispatch: &Dispatch) -> Html {
    let reply = checked.as_ref().map(|checked| &checked.reply);
    let (tone, headline, detail) = match reply {
        Some(Ok(summary)) => (summary.tone, summary.headline.as_str(), subject(summary)),
        Some(Err(Failure::Refused(reason))) => (Tone::Error, "This cannot be checked", fields::without_flags(reason)),
        Some(Err(Failure::Unloaded(reason))) => (Tone::Error, "No verdict yet: trying again", reason.clone()),
        Some(Err(crash)) => (Tone::Error, "shardlens failed", crash.message()),
        None if workspace.is_blank() => {
            let inputs = "Paste your rules and your model, or a script, a notebook, a config or a traceback.";
            (Tone::Note, "Nothing to check yet", inputs.to_owned())
        }
        None => (Tone::Note, "Checking…", String::new()),
    };
    let summary = reply.and_then(|reply| reply.as_ref().ok());
    html! {
        <section class={classes!("verdict", tone.name())} aria-label="Verdict">
            { sign(tone) }
            <div class="words" role="status">
                { tag("h2", "", headline) }
                <p>{ sentence(&detail) }</p>
                for refusal in summary.iter().flat_map(|summary| &summary.refusals) {
                    <p class="refusal">{ prose(&refused(refusal)) }</p>
                }
            </div>
            { for summary.map(|summary| figures(summary)) }
            if workspace.files.iter().any(|file| matches!(file.content, Content::Absent(_))) {
                { opener("primary", "Open the missing files…") }
            }
            if workspace.is_blank() {
                { button("", "See an example", dispatch.show(Dialog::Gallery)) }
            }
        </section>
    }
}

fn refused(Refusal { option, reason }: &Refusal) -> String {
    format!(
        "The value in the {} field is not used. {}",
        fields::label(option).unwrap_or(option),
        fields::complaint(option, reason)
    )
}

/// What the verdict is about, and what it leaves out.
fn subject(summary: &Summary) -> String {
    let plan = summary
        .plan
        .as_ref()
        .map(|plan| format!("`{}` on {} · {}", plan.model, words::count(plan.devices, "device"), plan.dialect));
    let unchecked = summary.unchecked.len() as u64;
    let caveat = (unchecked > 0).then(|| format!("{} not checked", words::count(unchecked, "thing")));
    let known = summary.findings.iter().filter(|finding| finding.owner == Owner::Earlier).count() as u64;
    let others = [(known, "from earlier blocks"), (summary.ignored.1, "ignored")].into_iter();
    let others =
        others.filter(|(count, _)| *count > 0).map(|(n, what)| format!("{} {what}", words::count(n, "finding")));
    words::join(plan.into_iter().chain(caveat).chain(others), " · ")
}

fn figures(summary: &Summary) -> Html {
    let Some(plan) = &summary.plan else { return Html::default() };
    let fit = summary.step.as_ref().and_then(|step| step.fit.as_ref());
    html! {
        <dl class="facts">
            { fact("Weights per device", &words::bytes(plan.weights), "") }
            { for fit.map(|fit| fact(&fit.accelerator, &fit.verdict, fit.tone.name())) }
        </dl>
    }
}
