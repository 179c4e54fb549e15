//! Two versions of a library, side by side.

use yew::prelude::*;

use super::dialog::Props;
use super::setup::libraries;
use super::widgets::{Select, answer, earlier, plain, prose, releases, sign, tag};
use crate::versions::Library;
use crate::web::answers::Question;
use crate::web::answers::compare::{Comparison, Difference};
use crate::web::answers::summary::{Summary, Tone};
use crate::web::client::use_answer;
use crate::words;

#[component]
pub(super) fn Compare(props: &Props) -> Html {
    let used = libraries(&props.workspace, props.summary.as_deref());
    let chosen = use_state_eq(|| None);
    let usual = || used.iter().map(|library| first_pair(*library, props.summary.as_deref())).collect();
    let pairs: Vec<_> = (*chosen).clone().map_or_else(usual, |pair| vec![pair]);
    let named = pairs.iter().map(|(library, versions)| (library.name().to_owned(), versions.clone()));
    let comparison = use_answer::<Comparison>(&props.workspace, Question::Compare(named.collect()));
    let Some(answered) = comparison.as_deref() else { return tag("p", "muted", "Working…") };
    let shown = pairs.iter().find(|(library, _)| answered.value().is_some_and(|it| it.pair.0 == library.name()));
    let (library, versions) = shown.unwrap_or(&pairs[0]).clone();

    let (setter, summary) = (chosen.setter(), props.summary.clone());
    let onchange = Callback::from(move |name: String| {
        Library::parse(&name).into_iter().for_each(|library| setter.set(Some(first_pair(library, summary.as_deref()))));
    });
    let version = |side: usize, label: &str| {
        let (setter, pair) = (chosen.setter(), versions.clone());
        let onchange = Callback::from(move |version| {
            let mut pair = pair.clone();
            pair[side] = version;
            setter.set(Some((library, pair)));
        });
        let choices = plain(releases(library));
        html! { <Select label={label.to_owned()} {choices} value={versions[side].clone()} {onchange} /> }
    };
    html! {
        <>
        <div class="actions">
            <Select label="Library" choices={plain(used.iter().map(|l| l.name()))} value={library.name()} {onchange} />
            { version(0, "First version") }{ "against" }{ version(1, "Second version") }
        </div>
        { answer(Some(answered), sides) }
        </>
    }
}

/// The version in force against the newest; or, if it is the newest, the last one known to behave otherwise.
fn first_pair(library: Library, summary: Option<&Summary>) -> (Library, [String; 2]) {
    let newest = library.newest().to_string();
    let in_force = summary.and_then(|summary| summary.assumption(library.name())).map(|assumed| assumed.value.clone());
    let older = in_force.filter(|version| *version != newest).or_else(|| earlier(library));
    (library, [older.unwrap_or(newest.clone()), newest])
}

fn sides(comparison: &Comparison) -> Html {
    let (library, versions) = &comparison.pair;
    let [left, right] = &comparison.sides;
    let errors = left.findings.iter().filter(|finding| finding.tone == Tone::Error);
    let shared = errors.map(|error| &error.code).find(|code| right.findings.iter().any(|other| other.code == **code));
    let side = |(summary, version): (&Summary, &String)| {
        let weights = summary.plan.as_ref().map(|plan| format!("{} of weights per device", words::bytes(plan.weights)));
        html! {
            <div class="card side">
                { tag("p", "muted", &format!("{library} {version}")) }
                <h3>{ sign(summary.tone) }{ &summary.headline }</h3>
                { for weights.map(|weights| tag("p", "muted", &weights)) }
                for finding in &summary.findings {
                    <p>{ tag("b", finding.tone.name(), &finding.code) }{ " " }{ prose(&finding.message) }</p>
                }
            </div>
        }
    };
    let row = |difference: &Difference| {
        let path = format!("{} ×{}", difference.path, difference.count);
        html! { <tr>{ tag("th", "", &path) }{ for difference.fates.iter().map(|fate| tag("td", "", fate)) }</tr> }
    };
    html! {
        <>
        if let Some(code) = shared {
            <p>{ prose(&format!("Both versions of {library} give `{code}`, so moving between them does not fix it.")) }</p>
        }
        <div class="sides">{ for comparison.sides.iter().zip(versions).map(side) }</div>
        if comparison.differences.is_empty() {
            { tag("p", "muted", "Both versions place every variable in the same way.") }
        } else {
            <table class="differences">
                <thead>
                    <tr>{ tag("th", "", "Variables that differ") }{ for versions.iter().map(|v| tag("th", "", v)) }</tr>
                </thead>
                <tbody>{ for comparison.differences.iter().map(row) }</tbody>
            </table>
        }
        </>
    }
}
