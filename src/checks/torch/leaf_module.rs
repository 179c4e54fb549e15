//! # leaf-module
//!
//! Under ZeRO-3, a mixture-of-experts block is not marked as a leaf module, or the wrong class is marked.
//!
//! ZeRO-3 gathers each module's weights when it runs, and all ranks must take part. Ranks whose tokens go to different
//! experts wait for each other for ever. A leaf module is gathered as one unit, which avoids that. From 0.18.0
//! DeepSpeed makes Mixtral's and Qwen's blocks leaves by itself, and no others:
//!
//! ```json
//! {"zero_optimization": {"stage": 3}}
//! ```
//!
//! ```json
//! {"zero_optimization": {"stage": 3, "leaf_module": {"classes": ["JambaSparseMoeBlock"]}}}
//! ```
//!
//! Transformers 5 stacks the experts in one module, which all ranks run, so there it is only a note.
//! It is an error to make `JambaMambaMixer` a leaf, or to give `set_z3_leaf_modules` only classes
//! that the model lacks.

use crate::basis::Basis;
use crate::checks::torch::edit;
use crate::finding::{Code, Finding, Fix, Safety};
use crate::model::{Job, Layer, LayerKind, Model};
use crate::python::Value;
use crate::source::Source;

use crate::basis::Aspects;
use crate::checks::{Analysis, Findings, errors};
use crate::run::torch::zero::{Zero, class_name};
use crate::{versions, words};

pub(crate) const CODE: Code = Code("leaf-module");

pub(super) fn check(zero: &Zero, model: &Model, analysis: &Analysis, findings: &mut Findings) {
    absent_classes(zero, model, findings);
    let has_class = |class: &str| model.layers.iter().any(|layer| *layer.class == *class);
    let is_experts = |layer: &Layer| layer.name() == "experts";
    if !model.layers.iter().any(is_experts) && !has_class("JambaMambaMixer") {
        return;
    }
    let Some(leaves) = zero.leaves(model, analysis) else {
        return analysis.doubt(Aspects::ACCEPTANCE, "which modules are ZeRO-3 leaves", zero.span);
    };
    let index_of = |path: &str| model.layers.iter().position(|layer| layer.path == path);
    let parent = |layer: &Layer| index_of(layer.path.rsplit_once('.')?.0);

    let mixer =
        model.layers.iter().zip(&leaves).find(|(layer, is_leaf)| **is_leaf && &*layer.class == "JambaMambaMixer");
    if mixer.and_then(|(layer, _)| parent(layer)).is_some_and(|block| !leaves[block]) {
        let mut listed = zero.leaves_in_code.clone();
        listed.extend(
            zero.get("zero_optimization.leaf_module.classes").and_then(|list| list.items()).unwrap_or_default(),
        );
        let written = listed.iter().find(|class| class_name(class) == Some("JambaMambaMixer"));
        let fix = written.and_then(|class| edit::text(class, "JambaMambaDecoderLayer", analysis.sources));
        let finding = Finding::error(CODE, "`JambaMambaMixer` cannot be a leaf module: the backward pass then fails")
            .at(written.map_or(zero.span, |class| class.span))
            .raises(errors::RELEASED_PARAMETER)
            .help("make `JambaMambaDecoderLayer` the leaf");
        findings.report(
            finding.propose(fix.map(|edit| Fix::new("make the decoder layer the leaf", Safety::Unsafe, vec![edit]))),
        );
    }

    let loose = model.layers.iter().zip(&leaves).find(|(layer, is_leaf)| is_experts(layer) && !**is_leaf);
    let Some((experts, block)) = loose.and_then(|(layer, _)| Some((layer, model.layers.get(parent(layer)?)?))) else {
        return;
    };
    let is_routed = model.layers.iter().any(|layer| layer.job == Job::Router);
    let name = words::code(if block.class.is_empty() { &block.path } else { &*block.class });
    let finding = match experts.kind {
        LayerKind::Experts => Finding::note(
            CODE,
            format!(
                "{name} is not a ZeRO-3 leaf module, which is safe only while its experts are stacked, as in \
                 transformers 5"
            ),
        ),
        _ if is_routed => Finding::warning(
            CODE,
            format!("{name} is not a ZeRO-3 leaf module, so ranks that pick different experts hang"),
        ),
        _ => return,
    };
    let finding = finding.at(zero.span).help(format!(
        "have ZeRO-3 gather it as one unit, with `deepspeed.utils.set_z3_leaf_modules(model, [{}])`",
        block.class
    ));
    let fix = add_leaf(zero, &block.class, analysis.sources, analysis).filter(|_| experts.kind != LayerKind::Experts);
    findings.report(finding.propose(fix));
}

fn absent_classes(zero: &Zero, model: &Model, findings: &mut Findings) {
    let lacks =
        |class: &Value| class_name(class).is_some_and(|name| model.layers.iter().all(|layer| *layer.class != *name));
    let all_absent =
        |list: &Value| list.items().is_some_and(|classes| !classes.is_empty() && classes.iter().all(lacks));
    let message = |list: &Value| {
        format!("the model does not contain the classes that are named as leaf modules: {}", words::code(list.repr()))
    };
    if model.family.is_none() && !model.shows_modules() {
        return;
    }
    for list in zero.required_leaves.iter().filter(|list| all_absent(list)) {
        let finding = Finding::error(CODE, message(list)).at(list.span);
        findings.report(finding.raises(errors::NO_LEAF));
    }
    if let Some(list) = zero.get("zero_optimization.leaf_module.classes").filter(all_absent) {
        findings.report(Finding::warning(CODE, message(&list)).at(list.span));
    }
}

/// Names `class` as a leaf in a config that has no leaves yet.
pub(super) fn add_leaf(zero: &Zero, class: &str, sources: &[Source], basis: &Basis) -> Option<Fix> {
    let section =
        zero.get("zero_optimization").filter(|section| section.get("leaf_module").is_none() && !class.is_empty())?;
    let quoted = |text| words::python_string(text, edit::quote_in(section.span.text(sources)));
    let entry = format!("{}: {{{}: [{}]}}", quoted("leaf_module"), quoted("classes"), quoted(class));
    let edit = edit::insert(&section, &[entry], sources).filter(|_| basis.has(&versions::LEAF_MODULE_CONFIG))?;
    Some(Fix::new(format!("make `{class}` a leaf module"), Safety::Unsafe, vec![edit]))
}
