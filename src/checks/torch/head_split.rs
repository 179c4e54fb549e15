//! # head-split
//!
//! Tensor parallelism leaves a device with part of an attention head.
//!
//! `colwise` cuts a projection's rows evenly and knows nothing of heads. Transformers does not check
//! this while loading, so the job starts, and the first forward pass fails with
//! `shape '[1, 7, -1, 128]' is invalid for input of size 448`. The size must divide both the query
//! heads and the KV heads. Qwen2.5-7B has 28 and 4, so 8 devices fail:
//!
//! ```python
//! DistributedConfig(tp_size=8)
//! ```
//!
//! Use a size that divides both, and give the other devices to FSDP:
//!
//! ```python
//! DistributedConfig(tp_size=4, fsdp_size=2)
//! ```
//!
//! Or gather the projections (`colwise_gather_output`, with `rowwise_split_input` after them), which
//! works for any size and makes every device compute all the heads.
//!
//! A listing of variables seldom shows the number of heads, which is then reported as not checked.

use super::restyle::{Pairing, WrittenPlan};
use crate::basis::Aspects;
use crate::basis::Found;
use crate::checks::Analysis;
use crate::checks::errors;
use crate::checks::torch::edit;
use crate::finding::{Code, Edit, Finding, Fix, Safety};
use crate::model::Job;
use crate::place::torch::tp::style::Style;
use crate::place::torch::tp::{Block, Module};
use crate::placement::fold;
use crate::run::torch::Harness;
use crate::run::torch::arguments;
use crate::run::torch::tensor::Route;
use crate::words;

/// Whether this finding already speaks for the block.
pub(super) fn is_in(plan: &WrittenPlan, block: &Block) -> bool {
    block.inputs.iter().any(|(module, _)| plan.split_heads(module).is_some())
}

/// Says so when `colwise` cuts a projection whose heads cannot be counted.
pub(super) fn list_unknown(plan: &WrittenPlan, analysis: &Analysis) {
    let has_heads = |module: &Module| matches!(module.layer.job, Job::Query | Job::Key | Job::Value | Job::FusedQkv);
    let mut columns = plan.modules.values().filter(|module| module.style == Some(Style::Column));
    if columns.any(|module| has_heads(module) && plan.heads(module).is_none()) {
        let config = &plan.model.config;
        let remedy = match plan.model.architecture.query_heads {
            _ if plan.model.family.is_some() => "their number is not known for every attention module",
            Some(_) => "only those of the text model are known",
            None if plan.model.shows_modules() => "no single `num_heads` applies to every attention module",
            None if config.keys().all(|field| field == "model_type" || field == "architectures") => {
                "give the `config.json` together with the listing"
            }
            None => "the config has no `num_attention_heads` that fits the weights",
        };
        let what = format!("whether the attention heads can be split {} ways: {remedy}", plan.size);
        analysis.doubt(Aspects::ACCEPTANCE, what, plan.request.span);
    }
}

pub(super) fn check(plan: &WrittenPlan, harness: &Harness) -> Option<Finding> {
    let splits: Vec<_> = plan.modules.values().filter_map(|module| plan.split_heads(module)).collect();
    let first = splits.first()?;
    let mut counts: Vec<_> = splits.iter().map(|split| split.role.describe(split.heads)).collect();
    counts.dedup();

    let cut: Vec<_> = splits.iter().filter(|split| split.cuts_a_head()).map(|s| s.module).collect();
    let paths = plan.weights(&cut);
    let message = format!(
        "{} cannot be split {} ways: device 0 gets {} rows of {}, but one head has {}{}",
        words::list(counts, "and"),
        plan.size,
        first.rows,
        first.module.name(),
        first.head_rows,
        if paths.is_empty() { String::new() } else { format!(" ({})", fold::count_in_blocks(&paths)) },
    );
    let sizes = working_sizes(plan);
    let mut finding = Finding::error(Code::HEAD_SPLIT, message).at(plan.span(first.module.rule)).about(paths);
    finding.rule = first.module.rule;
    finding = finding.help(match sizes.as_slice() {
        [_] => "no tensor-parallel size above 1 divides the heads".to_owned(),
        sizes => format!("the sizes that work are {}", words::list(sizes, "and")),
    });
    if plan.request.route != Route::Neuron {
        let failure = errors::BROKEN_HEADS.with(&[&format!("batch, sequence, -1, {}", first.head_rows)]);
        finding = finding
            .raises(failure)
            .help("or gather the projections with `colwise_gather_output`, which works for any size");
    }
    let smaller = sizes.iter().rfind(|size| **size > 1 && plan.size.is_multiple_of(**size));
    finding = finding.propose(smaller.and_then(|size| resize(plan, harness, *size)));
    let (blocks, _) = plan.blocks();
    let block = blocks.iter().find(|block| is_in(plan, block));
    Some(finding.propose(block.and_then(|block| plan.pair(block, Pairing::Gathered))))
}

/// The sizes that divide every head count which `colwise` cuts.
fn working_sizes(plan: &WrittenPlan) -> Vec<u64> {
    let columns = plan.modules.values().filter(|module| module.style == Some(Style::Column));
    let counts: Vec<u64> = columns.flat_map(|module| plan.heads_by_block(module)).map(|(.., heads)| heads).collect();
    let most = counts.iter().copied().min().unwrap_or(1).min(1024);
    (1..=most).filter(|size| counts.iter().all(|heads| heads.is_multiple_of(*size))).collect()
}

/// Lowers the size wherever it is written: in the plan, on the launch line and in accelerate's config.
fn resize(plan: &WrittenPlan, harness: &Harness, size: u64) -> Option<Fix> {
    let factor = plan.size / size;
    let launched = harness
        .launch
        .as_ref()
        .and_then(|launch| launch.process_flag.as_ref())
        .or(harness.accelerate.get("num_processes"));
    let launched = launched.filter(|_| plan.request.route != Route::Neuron).and_then(arguments::count);
    let lower = |count: &Found<u64>| {
        count.value.is_multiple_of(factor).then(|| edit::number(count.span, count.value / factor, plan.sources))?
    };
    let edits: Vec<Edit> = plan.request.size.iter().chain(&launched).filter_map(lower).collect();
    (!edits.is_empty()).then(|| Fix::new(format!("split the tensors over {size} devices"), Safety::Unsafe, edits))
}
