//! # no-lora-target
//!
//! A LoRA target names no layer that can take an adapter, so nothing is trained there.
//!
//! KerasHub's `enable_lora` looks for layers whose own name is exactly one of the targets. A name that matches nothing
//! is silently skipped, as is a layer that has no `enable_lora`. The backbone is frozen all the same: with no target
//! left, training runs and changes nothing in it.
//!
//! ```python
//! model.backbone.enable_lora(rank=8, target_layer_names=["q_proj", "v_proj"])
//! ```
//!
//! Those are the names in Transformers. Use the last part of the layer's path in Keras:
//!
//! ```python
//! model.backbone.enable_lora(rank=8, target_layer_names=["query", "value"])
//! ```
//!
//! The default targets are `query`, `value`, `query_dense` and `value_dense`. They match nothing in T5, whose layers
//! are called `query_projector` and `value_projector`.
//!
//! PEFT raises an error when no target matches, and skips a target silently when another one does.

use std::collections::BTreeSet;

use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding};
use crate::maps::HashMap;
use crate::model::keras::MissedTargets;
use crate::model::{Job, Layer, Model};
use crate::run::Parallelism;
use crate::words;

/// How many missed targets get a hint of their own.
const MOST_HINTS: usize = 8;

pub(in crate::checks) fn check(analysis: &Analysis, findings: &mut Findings) {
    let (Parallelism::Keras(keras), Some(model)) = (&analysis.run.parallelism, &analysis.run.model) else { return };
    findings.extend(keras.missed_targets.iter().map(|(missed, span)| finding(missed, model).at(*span)));
}

fn finding(missed: &MissedTargets, model: &Model) -> Finding {
    let layers: &[_] = &model.layers.iter().zip(missed.adaptable.iter().copied()).collect::<Vec<_>>();
    let adaptable: HashMap<&str, Job> = layers.iter().filter(|(_, can)| *can).map(|(l, _)| (l.name(), l.job)).collect();
    let MissedTargets { names: ref missed, are_defaults, are_all, .. } = *missed;
    let names = words::list(missed.iter().take(MOST_HINTS).map(words::code), "or");
    let outcome = if are_all { "`enable_lora` adds no adapter at all" } else { "`enable_lora` skips that target" };
    let message = match (missed.is_empty(), are_defaults) {
        (true, _) => format!("the list of LoRA targets is empty, so {outcome}"),
        (_, true) => format!("no layer has one of the default target names {names}, so {outcome}"),
        _ => format!("no layer that supports LoRA is called {names}, so {outcome}"),
    };
    let hints: Vec<String> = if are_defaults {
        let usual = with_jobs(&adaptable, &[Job::Query, Job::Value]);
        let names = if usual.is_empty() { adaptable.keys().copied().collect() } else { usual };
        let names = words::join(names.iter().take(MOST_HINTS).map(|name| words::python_string(name, '"')), ", ");
        (!names.is_empty())
            .then(|| format!("name the layers, as in `target_layer_names=[{names}]`"))
            .into_iter()
            .collect()
    } else {
        missed.iter().take(MOST_HINTS).filter_map(|target| hint(target, layers, &adaptable)).collect()
    };
    hints.into_iter().fold(Finding::warning(Code::NO_LORA_TARGET, message), Finding::help)
}

fn with_jobs<'a>(adaptable: &HashMap<&'a str, Job>, jobs: &[Job]) -> BTreeSet<&'a str> {
    adaptable.iter().filter(|(_, job)| jobs.contains(job)).map(|(name, _)| *name).collect()
}

fn hint(target: &str, layers: &[(&Layer, bool)], adaptable: &HashMap<&str, Job>) -> Option<String> {
    let quoted = words::code(target);
    if let Some((layer, _)) = layers.iter().find(|(layer, _)| layer.name() == target && !layer.class.is_empty()) {
        return Some(format!("{quoted} is a {}, which this `enable_lora` does not adapt", words::code(&layer.class)));
    }
    let last = target.rsplit(['/', '.']).next().unwrap_or(target);
    if adaptable.contains_key(last) {
        return Some(format!("a target is a layer's own name, not a path or a pattern: use {}", words::code(last)));
    }
    let job = match last {
        "q_proj" | "query" => Some(Job::Query),
        "k_proj" | "key" => Some(Job::Key),
        "v_proj" | "value" => Some(Job::Value),
        "o_proj" => Some(Job::AttentionOutput),
        "gate_proj" => Some(Job::Gate),
        "up_proj" => Some(Job::Up),
        "down_proj" => Some(Job::Down),
        _ => None,
    };
    let same_job = with_jobs(adaptable, job.as_slice());
    if !same_job.is_empty() {
        return Some(format!(
            "in this model, {quoted} is called {}",
            words::list(same_job.iter().map(words::code), "or")
        ));
    }
    let nearest = words::nearest(target, adaptable.keys().copied(), 3);
    let names = words::list(nearest.iter().map(words::code), "and");
    (!nearest.is_empty()).then(|| format!("nearest to {quoted}: {names}"))
}
