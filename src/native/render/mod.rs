//! What a validation found, as JSON for scripts and as text for people. The text is written from the same data.

mod text;

use serde::Serialize;

use super::backend::Adapter;
use super::selection;
use super::trial::{Measured, TOLERANCE, Trial};
use super::validation::{Outcome, Validation};
use crate::Report;
use crate::cost::communication::program::Id;
use crate::cost::communication::schedule::Edges;
use crate::finding::Code;
use crate::report::json;

#[derive(Serialize)]
struct Summary<'a> {
    passed: bool,
    backend: &'static str,
    adapters: &'a [Adapter],
    devices: u64,
    tokens: u64,
    tolerance: f32,
    cut_failures: Vec<CutFailure<'a>>,
    disagreements: &'a [String],
    layers: Vec<Entry>,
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

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Status {
    Passed,
    Failed,
    TooLarge,
}

#[derive(Serialize)]
struct Entry {
    path: String,
    /// More than one for a pair.
    members: Vec<String>,
    count: u64,
    /// Whether activations enter and leave as between a model's blocks, so that the traffic is the step's.
    in_place: bool,
    status: Status,
    memory: u64,
    tensors: Vec<Tensor>,
    collectives: Vec<Collective>,
    bytes: u64,
    error: Option<f32>,
    seconds: Option<f64>,
    gflops: Option<f64>,
}

#[derive(Serialize)]
struct Tensor {
    layer: String,
    name: &'static str,
    shape: Vec<u64>,
    shard_shape: Vec<u64>,
    /// Of a result.
    error: Option<f32>,
}

#[derive(Serialize)]
struct Collective {
    layer: String,
    collective: &'static str,
    axis: String,
    tensor: &'static str,
    pass: &'static str,
    bytes: u64,
}

/// JSON has no infinity.
fn finite(error: f32) -> f32 {
    error.min(f32::MAX)
}

impl Entry {
    fn new(outcome: &Outcome) -> Self {
        let (trial, measured) = (&outcome.trial, outcome.measured.as_ref());
        let members: Vec<_> = trial.layers.iter().map(|layer| selection::name(trial.placement, &layer.site)).collect();
        let transfers = measured.iter().flat_map(|measured| &measured.transfers);
        let collectives: Vec<_> = transfers
            .map(|(member, transfer)| Collective {
                layer: members[*member].clone(),
                collective: transfer.collective.name(),
                axis: transfer.axis.clone(),
                tensor: transfer.tensor,
                pass: if transfer.backward { "backward" } else { "forward" },
                bytes: transfer.bytes,
            })
            .collect();
        let seconds = measured.map(|measured| measured.time.as_secs_f64());
        let ends = trial.program.inputs.iter().chain(&trial.program.outputs);
        Self {
            path: trial.title(),
            count: outcome.count,
            in_place: trial.edges == Edges::Whole,
            status: measured.map_or(Status::TooLarge, |run| if run.passed() { Status::Passed } else { Status::Failed }),
            memory: outcome.memory,
            tensors: ends.map(|id| Tensor::new(trial, *id, &members, measured)).collect(),
            bytes: collectives.iter().map(|collective| collective.bytes).sum(),
            error: measured.map(|measured| finite(measured.worst_error())),
            gflops: seconds.map(|seconds| trial.operations() / seconds.max(1e-9) / 1e9),
            members,
            collectives,
            seconds,
        }
    }
}

impl Tensor {
    fn new(trial: &Trial, id: Id, members: &[String], measured: Option<&Measured>) -> Self {
        let (member, name) = trial.key(id);
        let error = measured.and_then(|measured| measured.errors.get(&(member, name))).copied().map(finite);
        Self {
            layer: members[member].clone(),
            name,
            shape: trial.whole_shape(id),
            shard_shape: trial.shard_shape(id),
            error,
        }
    }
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
        Self {
            passed: !validation.failed() && !report.has_errors() && validation.check_complete().is_ok(),
            backend: validation.backend,
            adapters: &validation.adapters,
            devices: validation.placement.mesh.devices(),
            tokens: validation.tokens,
            tolerance: TOLERANCE,
            cut_failures: cut_failures.collect(),
            disagreements: &validation.disagreements,
            layers: validation.outcomes.iter().map(Entry::new).collect(),
            not_run: omitted.map(|o| NotRun { reason: o.reason, count: o.variables, paths: &o.paths }).collect(),
        }
    }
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
pub(crate) fn to_terminal(validation: &Validation, report: &Report) -> String {
    text::write(&Summary::new(validation, report), report)
}
