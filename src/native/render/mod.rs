//! What a validation found, as JSON for scripts, and as text and HTML for people. All are written from the same data.

mod entry;
mod html;
mod text;

use serde::Serialize;

use self::entry::{Entry, Status};
use super::backend::Adapter;
use super::validation::Validation;
use crate::checks::torch::tells_of_wrong_run;
use crate::experiment::precision::Precision;
use crate::experiment::{Method, describe};
use crate::finding::Code;
use crate::report::json;
use crate::{Report, words};

#[derive(Serialize)]
struct Summary<'a> {
    passed: bool,
    backend: &'static str,
    adapters: &'a [Adapter],
    devices: u64,
    tokens: u64,
    dtype: Precision,
    method: Method,
    /// The widest of any run.
    tolerance: f32,
    cut_failures: Vec<CutFailure<'a>>,
    disagreements: Vec<String>,
    layers: Vec<Entry<'a>>,
    untried_styles: &'a [String],
    not_run: Vec<NotRun<'a>>,
}

#[derive(Serialize)]
struct CutFailure<'a> {
    code: Code,
    path: &'a str,
    count: usize,
    reason: &'a str,
}

#[derive(Serialize)]
struct NotRun<'a> {
    reason: &'static str,
    count: u64,
    paths: &'a [String],
}

impl<'a> Summary<'a> {
    fn new(validation: &'a Validation, report: &Report) -> Self {
        let cut_failures = validation.refusals.iter().map(|refusal| CutFailure {
            code: refusal.code,
            path: &refusal.path,
            count: refusal.variables.len(),
            reason: &refusal.reason,
        });
        let omitted = validation.omissions.iter();
        let of_layers = validation.outcomes.iter().map(Entry::of_layers);
        let of_experiments = validation.experiments.iter().map(|run| Entry::of_experiment(run, validation.placement));
        let layers: Vec<_> = of_layers.chain(of_experiments).collect();
        let is_foretold = report.status() != crate::Status::Passed || report.findings.iter().any(tells_of_wrong_run);
        let surprises = validation.experiments.iter().filter(|run| run.failed() && !is_foretold);
        let surprises =
            surprises.map(|run| format!("the check finds no error, but the run of {} fails", words::code(run.title())));
        Self {
            passed: !validation.failed() && !report.has_errors() && validation.check_complete().is_ok(),
            backend: validation.backend,
            adapters: &validation.adapters,
            devices: validation.placement.mesh.devices(),
            tokens: validation.tokens,
            dtype: validation.precision,
            method: describe::method(validation.placement),
            tolerance: layers
                .iter()
                .map(|run| run.tolerance)
                .reduce(f32::max)
                .unwrap_or(validation.precision.tolerance(1, 1)),
            cut_failures: cut_failures.collect(),
            disagreements: validation.disagreements.iter().cloned().chain(surprises).collect(),
            layers,
            untried_styles: &validation.untried,
            not_run: omitted.map(|o| NotRun { reason: o.reason, count: o.variables, paths: &o.paths }).collect(),
        }
    }
}

/// How many paths stand for the variables that were not run.
const EXAMPLES: usize = 3;

fn examples(paths: &[String]) -> String {
    words::join(paths.iter().take(EXAMPLES), ", ") + if paths.len() > EXAMPLES { ", …" } else { "" }
}

const ALARM: &str = "THE CHECK AND THE RUN DISAGREE. This is a bug in shardlens: trust neither, and report it.";

/// The wording that the text and the HTML share.
impl Summary<'_> {
    fn heading(&self) -> String {
        let adapters = self.adapters.iter().map(|adapter| {
            format!(
                "{}{}",
                adapter.name,
                if adapter.software { ", which is a software renderer and not a real GPU" } else { "" }
            )
        });
        let (tokens, devices) = (words::count(self.tokens, "token"), words::count(self.devices, "logical device"));
        let (dtype, backend) = (self.dtype.name(), self.backend.to_uppercase());
        let heading = format!("{tokens} in {dtype} on {devices}, on the {backend}: {}", words::join(adapters, "; "));
        if self.adapters.iter().any(|adapter| adapter.software) {
            format!("{heading}. {}", super::gpu::ADVICE)
        } else {
            heading
        }
    }

    fn left_out(&self) -> Vec<String> {
        let variables = self.not_run.iter().map(|omitted| {
            format!(
                "{}, since {}: {}",
                words::count(omitted.count, "variable"),
                omitted.reason,
                examples(omitted.paths)
            )
        });
        let styles = Some(self.untried_styles).filter(|keys| !keys.is_empty()).map(|keys| {
            let count = words::count(keys.len() as u64, "style");
            format!("{count}, since shardlens does not know how the model uses these modules: {}", examples(keys))
        });
        styles.into_iter().chain(variables).collect()
    }

    fn uncut(&self) -> impl Iterator<Item = String> {
        self.cut_failures.iter().map(|failure| {
            format!(
                "{}: {} ({}): {}",
                failure.code,
                failure.path,
                words::count(failure.count as u64, "variable"),
                failure.reason
            )
        })
    }

    fn verdict(&self, report: &Report) -> String {
        let count = |status| self.layers.iter().filter(|layer| layer.status == status).count() as u64;
        let tolerance: f32 = format!("{:.1e}", self.tolerance).parse().unwrap_or(self.tolerance);
        let matched =
            format!("{} matched the unsharded step within {tolerance:e}", words::count(count(Status::Passed), "run"));
        let unfinished = [(Status::TooLarge, "would not fit in memory"), (Status::Error, "could not be run")];
        let unfinished = unfinished.iter().filter(|(status, _)| count(*status) > 0);
        if !self.disagreements.is_empty() {
            "Failed: the check and the run disagree.".to_owned()
        } else if !self.cut_failures.is_empty() {
            "Failed: the tensors cannot be split as the plan says, which `shardlens check` also reports.".to_owned()
        } else if self.layers.iter().any(|run| run.raises.is_some()) {
            "Failed: the sharded model raises an error.".to_owned()
        } else if count(Status::Failed) > 0 {
            "Failed: the sharded model computes different results from the unsharded one.".to_owned()
        } else if report.has_errors() {
            "Failed: the plan has errors of a kind that this run cannot test.".to_owned()
        } else if !self.passed {
            let unfinished = unfinished.map(|(status, why)| format!("{} {why}", words::number(count(*status))));
            format!("Incomplete: {matched}, and {}.", words::list(unfinished, "and"))
        } else if !self.untried_styles.is_empty() {
            format!(
                "Passed in part: {matched}, and {} could not be tried.",
                words::count(self.untried_styles.len() as u64, "style")
            )
        } else {
            format!("Passed: {matched}.")
        }
    }
}

/// `check`'s report, after the runs and their loss curves.
pub(crate) fn to_html(validation: &Validation, report: &Report) -> String {
    html::write(&Summary::new(validation, report), report)
}

/// The fields of `check`'s report, and those of the run.
pub(crate) fn to_json(validation: &Validation, report: &Report) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        check: json::Document<'a>,
        #[serde(flatten)]
        run: Summary<'a>,
    }
    json::write(&Document { check: json::Document::new(report), run: Summary::new(validation, report) })
}

/// With colour codes.
pub(crate) fn to_terminal(validation: &Validation, report: &Report, width: usize) -> String {
    text::write(&Summary::new(validation, report), report, width)
}
