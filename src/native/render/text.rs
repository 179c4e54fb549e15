//! A validation for the terminal.

use super::entry::{Entry, Kind, Status};
use super::{ALARM, Summary};
use crate::report::escape;
use crate::report::terminal::{BOLD, DIM, GREEN, RED, Text, paint};
use crate::{Report, words};

pub(super) fn write(summary: &Summary, report: &Report, width: usize) -> String {
    let mut blocks = Vec::new();
    if !report.findings.is_empty() || !report.unchecked.is_empty() {
        blocks.push(report.to_terminal(&Text::brief(width)));
    }
    if !summary.layers.is_empty() {
        blocks.push(format!("{}\n{}\n", paint(BOLD, &summary.heading()), summary.method.meaning()));
    }
    blocks.extend(summary.layers.iter().map(run));
    blocks.extend(list(&paint(BOLD, "Split, but not run"), summary.left_out()));
    blocks.extend(list(&paint(RED, "Cannot be split"), summary.uncut()));
    blocks.extend(list(&paint(RED, ALARM), summary.disagreements.iter().cloned()));
    blocks.push(paint(if summary.passed { GREEN } else { RED }, &summary.verdict(report)) + "\n");
    blocks.join("\n")
}

fn list(title: &str, items: impl IntoIterator<Item = String>) -> Option<String> {
    let lines: String = items.into_iter().map(|item| format!("  {}\n", escape::line(&item))).collect();
    (!lines.is_empty()).then(|| format!("{title}\n{lines}"))
}

fn run(run: &Entry) -> String {
    let status = paint(if run.status == Status::Passed { GREEN } else { RED }, run.status.word());
    let title = format!("{status} {}{}", paint(BOLD, &run.path), paint(DIM, &run.like_it()));
    let mut lines = Vec::new();
    for member in run.members.iter().filter(|_| matches!(run.kind, Kind::Layer | Kind::Pair)) {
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
        lines.push(format!("{}{}", run.owner(member), words::join(shards, ", ")));
    }
    // The small model's collectives are those of the blocks, at other sizes.
    lines.extend(run.traffic().filter(|_| run.kind != Kind::Training));
    list(&title, lines.into_iter().chain(run.findings())).unwrap_or(title)
}
