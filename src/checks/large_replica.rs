//! # large-replica
//!
//! Large tensors stay whole on every device, in a plan that is meant to split the model.
//!
//! A variable that no rule matches is silently copied to every device. KerasHub's built-in layout maps leave an untied
//! `reverse_embeddings` and all experts that way, and so do the default `tp_plan`s of mixture-of-experts models:
//!
//! ```python
//! layout_map = keras_hub.models.Llama3Backbone.get_layout_map(mesh)
//! ```
//!
//! Give them a rule:
//!
//! ```python
//! layout_map = keras_hub.models.Llama3Backbone.get_layout_map(mesh)
//! layout_map["token_embedding/reverse_embeddings"] = (None, "model")
//! ```
//!
//! It is reported when unsplit tensors of a million elements or more, not counting adapters, make up at least 256 MiB
//! and at least a fifth of the weights on a device.

use super::{Analysis, Findings, layouts};
use crate::finding::{Code, Finding};
use crate::placement::Dialect;

use crate::words;

const LEAST_ELEMENTS: u64 = 1_000_000;
const LEAST_BYTES: u64 = 256 << 20;

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Some(placement) = analysis.placement() else { return };
    let splits =
        matches!(placement.dialect, Dialect::LayoutMap | Dialect::JaxRules | Dialect::Annotations | Dialect::TpPlan)
            && placement.mesh.devices() > 1;
    // These already explain why tensors are whole.
    let explained = |finding: &Finding| {
        matches!(finding.code, Code::MIXED_PLACEMENT | Code::SYNTAX_ERROR | Code::INVALID_CALL | Code::INVALID_LAYOUT)
            && finding.is_error()
    };
    if !splits || analysis.run.is_spare || findings.earlier().iter().any(explained) {
        return;
    }
    let is_large_replica = |(variable, placed): &(&crate::model::Variable, &crate::placement::Placed)| {
        placed.fault.is_none()
            && placed.layout.pieces() == 1
            && variable.elements() >= LEAST_ELEMENTS
            && !variable.part.is_adapter()
    };
    let mut whole: Vec<_> = placement.iter().filter(is_large_replica).collect();
    let (bytes, all) = (whole.iter().map(|(variable, _)| variable.bytes()).sum::<u64>(), placement.weights(0));
    if bytes < LEAST_BYTES || bytes < all / 5 {
        return;
    }
    whole.sort_by_key(|(variable, _)| std::cmp::Reverse(variable.bytes()));
    let paths: Vec<_> = whole.iter().map(|(variable, _)| variable.path.as_str()).collect();
    let message = format!(
        "{} of the {} on each device is not split, so all {} devices hold a full copy of {}",
        words::bytes(bytes),
        words::bytes(all),
        placement.mesh.devices(),
        layouts::subject(&paths)
    );
    let (_, largest) = whole[0];
    let help = match (largest.rule, largest.layout.splits().iter().flat_map(|split| &split.axes).next()) {
        (Some(_), Some(axis)) => {
            format!("their rule splits them over {}, which has only one device", words::code(axis))
        }
        (Some(_), None) => "their rule splits no dimension".to_owned(),
        (None, _) if placement.dialect == Dialect::Annotations => {
            "nothing shards them; wrap their initializers in `with_partitioning`".to_owned()
        }
        (None, _) => "no rule matches them; `shardlens suggest` writes a plan that splits them".to_owned(),
    };
    let span = largest.rule.and_then(|rule| placement.rules.get(rule)?.span);
    findings.report(Finding::warning(Code::LARGE_REPLICA, message).at(span).about(paths).help(help));
}
