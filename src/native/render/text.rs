//! A validation for the terminal.

use super::{Entry, NotRun, Status, Summary};
use crate::report::escape;
use crate::report::terminal::{BOLD, DIM, Detail, GREEN, RED, paint};
use crate::{Report, words};

/// How many paths stand for the variables that were not run.
const EXAMPLES: usize = 3;

pub(super) fn write(summary: &Summary, report: &Report) -> String {
    let mut blocks = Vec::new();
    if !report.findings.is_empty() || !report.unchecked.is_empty() {
        blocks.push(report.to_terminal(Detail::Brief, &[]));
    }
    if !summary.layers.is_empty() {
        blocks.push(heading(summary));
    }
    blocks.extend(summary.layers.iter().map(|layer| run(layer, summary.tolerance)));
    blocks.extend(list(&paint(BOLD, "Cut, but not run"), summary.not_run.iter().map(not_run)));
    let failures = summary.cut_failures.iter().map(|failure| {
        let count = words::count(failure.count as u64, "variable");
        format!("{}: {} ({count}): {}", failure.code, failure.path, failure.reason)
    });
    blocks.extend(list(&paint(RED, "Cannot be cut"), failures));
    let alarm =
        paint(RED, "THE ENGINE AND THE RUN DISAGREE. This is a fault in shardlens: trust neither, and report it.");
    blocks.extend(list(&alarm, summary.disagreements.iter().cloned()));
    blocks.push(paint(if summary.passed { GREEN } else { RED }, &verdict(summary, report)) + "\n");
    blocks.join("\n")
}

fn list(title: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let lines: String = items.map(|item| format!("  {}\n", escape::line(&item))).collect();
    (!lines.is_empty()).then(|| format!("{title}\n{lines}"))
}

fn heading(summary: &Summary) -> String {
    let adapters = summary.adapters.iter().map(|adapter| {
        format!("{}{}", adapter.name, if adapter.software { ", a software adapter and no real GPU" } else { "" })
    });
    let (tokens, devices) = (words::count(summary.tokens, "token"), words::count(summary.devices, "logical device"));
    let line = format!(
        "{tokens} in float32 on {devices}, on the {}: {}",
        summary.backend.to_uppercase(),
        words::join(adapters, "; ")
    );
    paint(BOLD, &line) + "\n"
}

fn run(run: &Entry, tolerance: f32) -> String {
    let status = match run.status {
        Status::Passed => paint(GREEN, "ok"),
        Status::Failed => paint(RED, "WRONG"),
        Status::TooLarge => paint(RED, "too large"),
    };
    let mut title = format!("{status} {}", paint(BOLD, &run.path));
    if run.count > 1 {
        title += &paint(DIM, &format!(" and {} like it", words::number(run.count - 1)));
    }
    let mut lines = Vec::new();
    for member in &run.members {
        let tensors = run.tensors.iter().filter(|tensor| tensor.layer == *member && !tensor.name.starts_with('d'));
        let shards = tensors.map(|tensor| {
            let (name, shard) = (tensor.name, words::tuple(&tensor.shard_shape));
            let whole = if tensor.shape == tensor.shard_shape {
                "whole".to_owned()
            } else {
                format!("of {}", words::tuple(&tensor.shape))
            };
            format!("{name} {shard} {whole}")
        });
        lines.push(format!("{}{}", owner(run, member), words::join(shards, ", ")));
    }
    lines.extend(run.collectives.iter().map(|c| {
        let (owner, bytes) = (owner(run, &c.layer), words::bytes(c.bytes));
        format!("{owner}{} {} of {} on {}, {bytes}", c.pass, c.collective, c.tensor, c.axis)
    }));
    let wrong =
        run.tensors.iter().filter_map(|tensor| Some((tensor, tensor.error.filter(|error| *error > tolerance)?)));
    lines.extend(
        wrong.map(|(tensor, error)| format!("{}{} is off by {error:.1e}", owner(run, &tensor.layer), tensor.name)),
    );
    lines.push(match (run.error, run.seconds, run.gflops) {
        (Some(error), Some(seconds), Some(gflops)) => {
            let (bytes, milliseconds) = (words::bytes(run.bytes), seconds * 1e3);
            format!("worst error {error:.1e}, {bytes} sent per device, {milliseconds:.1} ms, {gflops:.1} GFLOP/s")
        }
        _ => format!("it needs {} of memory", words::bytes(run.memory)),
    });
    list(&title, lines.into_iter()).unwrap_or(title)
}

/// Within a pair, the layer that a line is about.
fn owner(run: &Entry, member: &str) -> String {
    let name = member.rsplit(['/', '.']).next().unwrap_or(member);
    if run.members.len() > 1 { format!("{name}: ") } else { String::new() }
}

fn not_run(omitted: &NotRun) -> String {
    let more = if omitted.paths.len() > EXAMPLES { ", …" } else { "" };
    let examples = words::join(omitted.paths.iter().take(EXAMPLES), ", ");
    format!("{}, since {}: {examples}{more}", words::count(omitted.count, "variable"), omitted.reason)
}

fn verdict(summary: &Summary, report: &Report) -> String {
    let count = |status| summary.layers.iter().filter(|layer| layer.status == status).count() as u64;
    let matched = format!(
        "{} matched the unsharded step within {:e}",
        words::count(count(Status::Passed), "run"),
        summary.tolerance
    );
    if !summary.disagreements.is_empty() {
        "Failed: the engine and the run disagree.".to_owned()
    } else if !summary.cut_failures.is_empty() {
        "Failed: the tensors cannot be cut as the plan says, as the engine predicted.".to_owned()
    } else if report.has_errors() {
        "Failed: the plan has errors of a kind that cutting and multiplying tensors cannot test.".to_owned()
    } else if !summary.passed {
        format!("Incomplete: {matched}, and {} would not fit in memory.", words::number(count(Status::TooLarge)))
    } else {
        format!("Passed: {matched}.")
    }
}
