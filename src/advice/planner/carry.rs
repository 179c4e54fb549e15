//! A plan as the roles of the dimensions that it splits, which mean the same in every framework.

use crate::maps::IndexMap;
use crate::model::{Job, LayerKind, Part, Role, Variable};
use crate::placement::{Dialect, Layout, Partitioned, Placement};
use crate::words;

/// The dimension along which a kind of weight is split among the devices that share a sequence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Side {
    Whole,
    /// Its heads, its MLP's width or its vocabulary.
    Own,
    Hidden,
    Other(Role),
}

#[derive(Clone, Debug)]
pub(super) struct Carried {
    /// By the layer's job, and whether it is a stack of experts.
    sides: IndexMap<(Job, bool), Side>,
    /// How many devices share a sequence, and how many such groups there are.
    pub tensor: u64,
    pub replicas: u64,
    /// Whether the groups each store a piece of the weights.
    pub stores: bool,
    /// Whether norms, biases or other layers are split too.
    splits_more: bool,
}

/// What a weight does. Keras keeps an untied head in the embedding's layer.
pub(super) fn kind(variable: &Variable, job: Job, layer: LayerKind) -> Option<(Job, bool)> {
    let job = if job == Job::TokenEmbedding && variable.part != Part::Weight { Job::Head } else { job };
    let is_experts = layer == LayerKind::Experts;
    let is_known = is_experts || !matches!(job, Job::Other | Job::Router);
    (is_known && variable.is_weight() && variable.shape.len() > 1)
        .then_some((if is_experts { Job::Up } else { job }, is_experts))
}

impl Carried {
    /// `None` where there is no plan.
    pub fn of(placement: &Placement) -> Option<Self> {
        let replicas = placement.mesh.extent(&placement.batch_axes);
        let tensor = placement.mesh.devices() / replicas;
        let stores = placement.partitioned == Partitioned::Parameters;
        let mut carried = Self { sides: IndexMap::default(), tensor, replicas, stores, splits_more: false };
        let is_batch = |axis: &String| placement.batch_axes.contains(axis);
        for (variable, placed) in placement.iter().filter(|(variable, _)| !variable.part.is_adapter()) {
            let splits = if let Layout::Tiled(_) = placed.layout { placed.layout.splits() } else { &[] };
            let cuts = |axis: &&String| placement.mesh.size(axis).is_some_and(|size| size > 1);
            carried.stores |= splits.iter().any(|split| split.axes.iter().filter(cuts).any(is_batch));
            let dimension = splits.iter().position(|split| split.axes.iter().filter(cuts).any(|axis| !is_batch(axis)));
            let side = match dimension.map(|dimension| variable.role(dimension)) {
                None => Side::Whole,
                Some(Role::Hidden) => Side::Hidden,
                Some(role @ (Role::HeadSize | Role::Expert | Role::Position | Role::Other)) => Side::Other(role),
                Some(_) => Side::Own,
            };
            let layer = placement.model.layers.get(variable.layer)?;
            match kind(variable, layer.job, layer.kind) {
                Some(kind) => _ = carried.sides.entry(kind).or_insert(side),
                None => carried.splits_more |= side != Side::Whole && variable.part != Part::Bias,
            }
        }
        (placement.dialect != Dialect::Replicated).then_some(carried)
    }

    /// A fused weight stands for its parts, and the reverse.
    pub fn side(&self, job: Job, is_experts: bool) -> Option<Side> {
        let other = match job {
            Job::Query | Job::Key | Job::Value => Job::FusedQkv,
            Job::FusedQkv => Job::Query,
            Job::Gate | Job::Up => Job::FusedGateUp,
            Job::FusedGateUp => Job::Up,
            _ => job,
        };
        [job, other].into_iter().find_map(|job| self.sides.get(&(job, is_experts)).copied())
    }

    /// What of this plan the `new` one lacks, as sentences.
    pub fn losses(&self, new: &Placement) -> Vec<String> {
        let Some(after) = Self::of(new) else { return Vec::new() };
        let mut losses = Vec::new();
        if after.replicas != self.replicas || after.tensor != self.tensor {
            let mesh = |it: &Self| {
                format!("{} of {}", words::count(it.replicas, "replica"), words::count(it.tensor, "device"))
            };
            losses.push(format!("Your {} have no equivalent here, so the new plan has {}.", mesh(self), mesh(&after)));
        }
        if self.stores && !after.stores {
            losses.push(
                "This framework's plan cannot store the weights in pieces along the batch axis, as yours does."
                    .to_owned(),
            );
        }
        let mut changed = IndexMap::<_, Vec<_>>::default();
        for ((job, is_experts), side) in &self.sides {
            if let Some(now) = after.side(*job, *is_experts).filter(|now| now != side && after.tensor > 1) {
                changed.entry((describe(*side), describe(now))).or_default().push(name(*job, *is_experts));
            }
        }
        for ((was, is), names) in changed {
            let names = words::list(names, "and");
            losses.push(format!(
                "Your plan has {names} {was}, which has no equivalent here; the new plan has them {is}."
            ));
        }
        if self.splits_more && !after.splits_more {
            losses.push("Your plan also splits norms or other layers, which stay whole here.".to_owned());
        }
        losses
    }
}

fn describe(side: Side) -> &'static str {
    match side {
        Side::Whole => "whole",
        Side::Own => "split by heads, width or vocabulary",
        Side::Hidden => "split along the hidden size",
        Side::Other(Role::Expert) => "distributed as whole experts",
        Side::Other(Role::HeadSize) => "split within each head",
        Side::Other(_) => "split along another dimension",
    }
}

fn name(job: Job, is_experts: bool) -> &'static str {
    match job {
        _ if is_experts => "the experts",
        Job::TokenEmbedding => "the embeddings",
        Job::Query | Job::FusedQkv => "the query weights",
        Job::Key => "the key weights",
        Job::Value => "the value weights",
        Job::AttentionOutput => "attention's output weights",
        Job::Gate => "the gate weights",
        Job::Up | Job::FusedGateUp => "the up weights",
        Job::Down => "the down weights",
        Job::Head | Job::Router | Job::Other => "the head's weights",
    }
}
