//! # wasteful-layout
//!
//! A rule splits kernels along the hidden size, where splitting their heads, MLP width or vocabulary would use the same
//! memory and far less communication.
//!
//! Split by heads, each device runs its share of attention alone, and a block sums its results
//! once. Split by the hidden size, every projection leaves partial sums that must be added across
//! devices. It often comes from Gemma's rules on another family: Gemma's query kernel is
//! `(heads, hidden, head size)`, but Llama's is `(hidden, heads, head size)`. KerasHub's own
//! layout map for Llama and Qwen has this order too.
//!
//! ```python
//! layout_map[".*self_attention/(query|key|value)/kernel"] = ("model", None, None)
//! ```
//!
//! Put the axis on the heads:
//!
//! ```python
//! layout_map[".*self_attention/(query|key|value)/kernel"] = (None, "model", None)
//! ```
//!
//! It is not reported when the heads cannot be split evenly over the axis, when the split is over the batch axis (which
//! only stores a weight in pieces), or when the extra communication is less than 10%.

use crate::checks::{Analysis, Findings};
use crate::cost::Cost;
use crate::cost::communication;
use crate::finding::{Code, Edit, Finding, Fix, Safety};
use crate::maps::IndexMap;
use crate::model::{Job, Role};
use crate::placement::{Dialect, Layout, Placement, fold};
use crate::source::Span;

use crate::words;

pub(crate) const CODE: Code = Code("wasteful-layout");

/// A kernel with the layout that it would better have.
struct Turned {
    variable: usize,
    layout: Layout,
    /// The dimension that would be split.
    dimension: usize,
}

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Some((placement, Cost { step, .. })) = analysis.placement().zip(analysis.cost) else { return };
    if !step.trains || !matches!(placement.dialect, Dialect::LayoutMap | Dialect::JaxRules | Dialect::Annotations) {
        return;
    }
    let mut by_rule = IndexMap::<usize, Vec<Turned>>::default();
    for (index, placed) in placement.placed.iter().enumerate() {
        if placed.fault.is_some() {
            return;
        }
        if let Some((rule, turned)) = placed.rule.zip(turn(placement, index)) {
            by_rule.entry(rule).or_default().push(turned);
        }
    }
    if by_rule.is_empty() {
        return;
    }

    let mut better = placement.clone();
    for turned in by_rule.values().flatten() {
        better.placed[turned.variable].layout = turned.layout.clone();
    }
    // Only layers of a known job are turned, and how those are grouped does not depend on their layouts.
    let units = communication::units::units(placement);
    let [sent, needed] =
        [placement, &better].map(|each| communication::sent_by(each, &units, step.tokens(), step.activation_bytes()));
    if sent > needed.saturating_add(needed / 10) {
        let finding = describe(placement, &by_rule, (sent, needed), analysis);
        findings.extend(finding);
    }
}

/// For a kernel split along the hidden size, the same split on its heads, MLP width or vocabulary, if that divides.
fn turn(placement: &Placement, index: usize) -> Option<Turned> {
    let (variable, layout) = (&placement.model.variables[index], &placement.placed[index].layout);
    let Layout::Tiled(tiling) = layout else { return None };
    let job = placement.model.layers.get(variable.layer)?.job;
    let makes_logits = variable.role(0) == Role::Hidden || placement.model.architecture.tied_head;
    let is_product = match job {
        Job::TokenEmbedding => makes_logits && placement.model.architecture.has_logits,
        job => !matches!(job, Job::Router | Job::Other),
    };
    if !variable.is_weight() || !is_product {
        return None;
    }
    let find = |roles: &[Role]| variable.roles.iter().position(|role| roles.contains(role));
    let (hidden, dimension) =
        (find(&[Role::Hidden])?, find(&[Role::QueryHeads, Role::KvHeads, Role::Mlp, Role::Vocabulary])?);
    let computes = |dimension: usize| {
        let split = layout.split(dimension);
        split.pieces > 1 && !split.axes.iter().any(|axis| placement.batch_axes.contains(axis))
    };
    let divides = |from: usize, to: usize| variable.shape[to].is_multiple_of(layout.split(from).pieces);
    if !computes(hidden) || computes(dimension) || !divides(hidden, dimension) || !divides(dimension, hidden) {
        return None;
    }
    let mut splits: Vec<_> = (0..variable.shape.len()).map(|dimension| layout.split(dimension).clone()).collect();
    splits.swap(hidden, dimension);
    Some(Turned { variable: index, layout: Layout::from_splits(&tiling.mesh, splits), dimension })
}

/// One finding for all rules, since the saving needs them all to change.
fn describe(
    placement: &Placement,
    by_rule: &IndexMap<usize, Vec<Turned>>,
    (sent, needed): (u64, u64),
    analysis: &Analysis,
) -> Option<Finding> {
    let variables = &placement.model.variables;
    let paths: Vec<_> = by_rule.values().flatten().map(|turned| variables[turned.variable].path.as_str()).collect();
    let (first_rule, first) = by_rule.first().and_then(|(rule, turned)| Some((*rule, turned.first()?)))?;
    let example = &variables[first.variable];
    let message = format!(
        "{} are split along the hidden size, so each device sends {} per step when {} would be enough; {} has {}",
        fold::count_in_blocks(&paths),
        words::bytes(sent),
        words::bytes(needed),
        words::code(&example.path),
        example.role(first.dimension).describe(example.shape[first.dimension]) + " to split instead",
    );
    let mut finding = Finding::warning(CODE, message).at(placement.rules.get(first_rule)?.span).of_rule(first_rule);

    let mut edits = Vec::new();
    for (index, turned) in by_rule {
        let (rule, layout) = (placement.rules.get(*index)?, &turned.first()?.layout);
        let spec = layout.describe(0);
        finding = finding.help(format!("give {} the layout `{spec}`", words::code(&rule.key)));
        // A rule that also reaches other variables must be taken apart by hand.
        let suits_all = rule.matches == turned.len() as u64 && turned.iter().all(|other| other.layout == *layout);
        let value = rule.span.filter(|_| suits_all && !rule.stock).and_then(|span| {
            let start = span.start as usize + analysis.text(span).rfind(&rule.value)?;
            Some(Span::new(span.file, start..start + rule.value.len()))
        });
        edits.push(value.map(|span| Edit { span, text: spec }));
    }
    let edits: Option<Vec<_>> = edits.into_iter().collect();
    let fix =
        edits.map(|edits| Fix::new("split a different dimension instead of the hidden size", Safety::Unsafe, edits));
    Some(finding.about(paths).propose(fix))
}
