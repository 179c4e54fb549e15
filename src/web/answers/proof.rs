//! The small experiment: what there is to run, and what running it showed.

use serde::{Deserialize, Serialize};

use super::Session;
use super::summary::Tone;
use crate::error::{Error, Result};
use crate::experiment::describe::{self, Described, Structure};
use crate::experiment::outcome::Sent;
use crate::experiment::precision::Precision;
use crate::experiment::{self, Outcome, Portable};
use crate::report::curves;
use crate::{Status, words};

/// A row of the table of collectives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Collective {
    pub layer: String,
    /// `forward all-reduce of y on model`
    pub what: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Proof {
    pub tone: Tone,
    pub headline: String,
    /// Whole sentences: the faults or else the figures, and then what the run leaves open.
    pub details: Vec<String>,
    /// The title and the SVG of the two curves. A run that raises has none.
    pub chart: Option<(String, String)>,
    pub collectives: Vec<Collective>,
}

fn small_model(session: &Session) -> Option<Described> {
    Structure::new(session.report.placement.as_ref()?, Precision::of(session.options.dtype))?.small_model()
}

/// What a run would do and could show, if there is anything to run.
pub(super) fn offer(session: &Session) -> Option<String> {
    let devices = session.report.placement.as_ref()?.mesh.devices();
    let network = small_model(session).filter(|_| devices > 1)?.network;
    Some(format!(
        "This trains a small model with the structure of yours, in your browser. It runs once on {} and once \
         unsharded, and compares the two. {}",
        words::count(devices, "simulated device"),
        network.method.meaning()
    ))
}

pub(super) fn prove(session: &Session, progress: &mut dyn FnMut(usize, usize)) -> Result<Proof> {
    let (report, nothing) = (&session.report, || Error::new("there is nothing to run"));
    let (placement, described) = report.placement.as_ref().zip(small_model(session)).ok_or_else(nothing)?;
    let outcome = experiment::run(&described.network, &Portable, progress)?;
    let (faults, untried) = (outcome.faults(), describe::untried(placement, [&described]));
    let (tone, headline) = match report.status() {
        _ if outcome.raised.is_some() => (Tone::Error, "The sharded model raises an error."),
        _ if !faults.is_empty() => (Tone::Error, "The sharded model gives different numbers from the unsharded one."),
        Status::Failed => (Tone::Warning, "The two runs match, but the plan has errors that this run cannot test."),
        Status::Incomplete => (Tone::Warning, "The two runs match, but part of the plan could not be read."),
        Status::Passed if !untried.is_empty() => {
            (Tone::Warning, "The two runs match, but some rules of the plan were not tested.")
        }
        Status::Passed => (Tone::Good, "The sharded run matches the unsharded one."),
    };
    let mut details = if faults.is_empty() { figures(&outcome) } else { faults };
    if !untried.is_empty() {
        let keys = words::list(untried.iter().map(words::code), "and");
        details.push(format!("The small model leaves out {keys}, so that part of the plan is not tested."));
    }
    Ok(Proof {
        tone,
        headline: headline.to_owned(),
        details,
        chart: curves::losses(&outcome.curves).map(|chart| (chart.title.to_owned(), chart.svg)),
        collectives: outcome.collectives.iter().map(collective).collect(),
    })
}

/// Of a run that passed.
fn figures(outcome: &Outcome) -> Vec<String> {
    let curves = &outcome.curves;
    let compared = format!(
        "{} were compared in {}. The largest relative error is {:.1e}, and up to {:.1e} counts as a match.",
        words::count(outcome.tensors.len() as u64, "tensor"),
        outcome.precision.name(),
        outcome.worst_error(),
        outcome.tolerance
    );
    let loss =
        curves.sharded.first().zip(curves.sharded.last()).map(|(first, last)| {
            format!("In {} steps the loss goes from {first:.4} to {last:.4}.", curves.sharded.len())
        });
    let copies = (!curves.copies.is_empty()).then(|| {
        format!("The copies of {} stay equal.", words::count(curves.copies.len() as u64, "replicated parameter"))
    });
    std::iter::once(compared).chain(loss).chain(copies).collect()
}

fn collective(sent: &Sent) -> Collective {
    let pass = if sent.backward { "backward" } else { "forward" };
    let what = format!("{pass} {} of `{}` on {}", sent.collective.name(), sent.tensor, words::code(&sent.axis));
    Collective { layer: sent.layer.clone(), what, bytes: sent.bytes }
}
