//! # zero-fetch-order
//!
//! Jamba's fast path hides a bias from ZeRO-3, which then stops with a `tracing error`.
//!
//! Before transformers 4.46.0, the Mamba mixer sets `dt_proj.bias` to `None` while it calls `dt_proj`. ZeRO-3 has that
//! bias in its fetch queue, and the next module finds it there in place of its own weight. The error appears only when
//! the model is too large to be prefetched at once, so a small trial passes and the real job fails.
//!
//! ```text
//! pip install transformers==4.41.2
//! ```
//!
//! Any of three things fixes it: transformers 4.46.0, `use_mamba_kernels=False`, or making the whole decoder layer a
//! leaf:
//!
//! ```python
//! deepspeed.utils.set_z3_leaf_modules(model, [JambaMambaDecoderLayer])
//! ```
//!
//! A higher persistence threshold does not, nor does making the expert block a leaf. Making
//! `JambaMambaMixer` a leaf breaks training in another way.

use super::leaf_module;
use crate::basis::{Aspects, Gap};
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding, Severity};
use crate::model::{Model, Variable};
use crate::run::Fact;
use crate::run::torch::arguments;
use crate::run::torch::events::Events;
use crate::run::torch::zero::Zero;
use crate::versions::{self, Library};

const DEFAULT_PREFETCH: u64 = 50_000_000;
const DEFAULT_LIVE: u64 = 1_000_000_000;

pub(super) fn check(zero: &Zero, events: &Events, model: &Model, analysis: &Analysis, findings: &mut Findings) {
    let is_mixer = |layer: usize| model.layers.get(layer).is_some_and(|layer| layer.path.ends_with(".mamba.dt_proj"));
    if !(0..model.layers.len()).any(is_mixer)
        || analysis.has(&versions::JAMBA_KEEPS_BIAS)
        || !uses_kernels(events, model, analysis)
    {
        return;
    }
    let Some(leaves) = zero.leaves(model, analysis) else { return };
    let is_hidden =
        |variable: &&Variable| is_mixer(variable.layer) && variable.path.ends_with(".bias") && !leaves[variable.layer];
    let hidden: Vec<_> = model.variables.iter().filter(is_hidden).map(|variable| variable.path.as_str()).collect();
    if hidden.is_empty() {
        return;
    }
    let limit = |name, default| zero.stage3(name).map_or(default, |value| arguments::whole(&value).unwrap_or(0));
    let ahead = limit("prefetch_bucket_size", DEFAULT_PREFETCH).min(limit("max_live_parameters", DEFAULT_LIVE));
    let severity = if model.parameters() > ahead { Severity::Error } else { Severity::Warning };
    let message = format!(
        "in transformers {}, Jamba's fast path hides `dt_proj.bias` from ZeRO-3's fetch queue, in {} blocks",
        analysis.version(Library::Transformers),
        hidden.len(),
    );
    let finding = Finding::new(severity, Code::ZERO_FETCH_ORDER, message)
        .at(zero.span)
        .about(hidden)
        .raises(errors::FETCH_ORDER)
        .help(format!("upgrade to transformers {}", versions::JAMBA_KEEPS_BIAS.since))
        .help("or load the model with `use_mamba_kernels=False`, which is slower")
        .help("or make `JambaMambaDecoderLayer` a leaf module")
        .propose(super::upgrade(&versions::JAMBA_KEEPS_BIAS, analysis.sources, analysis))
        .propose(leaf_module::add_leaf(zero, "JambaMambaDecoderLayer", analysis.sources, analysis));
    findings.report(finding);
}

fn uses_kernels(events: &Events, model: &Model, analysis: &Analysis) -> bool {
    match &events.mamba_kernels {
        Fact::Known(on, _) => *on,
        Fact::Absent => model.config.get("use_mamba_kernels").and_then(serde_json::Value::as_bool) != Some(false),
        Fact::Unknown(unknown) => {
            let what = format!("`use_mamba_kernels`, which depends on {}", unknown.cause);
            analysis.open(Gap::new(Aspects::ACCEPTANCE, what).at(unknown.span).help("write it into the script"));
            false
        }
    }
}
