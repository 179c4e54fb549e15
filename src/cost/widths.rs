//! How many values one token makes on one device, read from the layers' jobs and layouts.

use crate::model::{Job, Layer, LayerKind, Role, Variable};
use crate::placement::{Partitioned, Placed, Placement};

/// Elements for each token, summed over all layers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Widths {
    pub blocks: f64,
    pub hidden: f64,
    /// Inputs of the norms.
    pub norms: f64,
    /// Query heads.
    pub heads: f64,
    /// Query heads times their size.
    pub attention: f64,
    /// Units of the MLPs, and of the experts that a token visits.
    pub mlp: f64,
    pub is_gated: bool,
    /// Outputs of matrix products that are neither attention nor MLP, such as a Mamba mixer's.
    pub other: f64,
    /// Inputs of the layers that have an adapter.
    pub adapted: f64,
    /// Inputs of the layers whose own weight is trained.
    pub trained: f64,
    pub logits: f64,
    /// Keys and values, which generation keeps for every token.
    pub cached: f64,
}

impl Widths {
    /// `None` for a model that is no transformer. `every_expert` says that each token passes through all experts.
    pub fn of(placement: &Placement, every_expert: bool) -> Option<Self> {
        let (model, architecture) = (&placement.model, &placement.model.architecture);
        let hidden = architecture.hidden? as f64;
        let mut widths = Self { hidden, ..Self::default() };
        let (mut attentions, mut visited, mut head_pieces, mut table_pieces) = (0.0, 1.0, None, 1.0);

        for (variable, placed) in placement.iter().filter(|(variable, _)| variable.is_weight()) {
            let Some(layer) = model.layers.get(variable.layer) else { continue };
            let weight = Weight { placement, variable, placed, layer };
            if let Some(experts) = weight.size(Role::Expert).filter(|_| !every_expert) {
                visited = architecture.active_experts.map_or(1.0, |active| (active as f64 / experts).min(1.0));
            }
            // Before Transformers 5 each expert has layers of its own, which follow their router.
            let share = if layer.path.contains(".experts") { visited } else { 1.0 };
            match (layer.kind, layer.job) {
                (LayerKind::Norm, _) if variable.elements() as f64 >= hidden => widths.norms += hidden,
                (LayerKind::Norm, _) => widths.norms += weight.heads_normed(),
                (LayerKind::Experts, _) => {
                    // Gate, up and down each count for a third of the units.
                    widths.mlp += share * variable.elements() as f64 / hidden / 3.0 / weight.inner_pieces();
                    widths.is_gated = true;
                }
                (_, Job::TokenEmbedding) if variable.role(0) != Role::Hidden => {
                    table_pieces = weight.vocabulary_pieces();
                }
                (_, Job::Head | Job::TokenEmbedding) => head_pieces = Some(weight.vocabulary_pieces()),
                (_, Job::AttentionOutput) => {
                    attentions += 1.0;
                    widths.attention += weight.input();
                    widths.heads += architecture.query_heads.unwrap_or(1) as f64 / weight.head_pieces();
                }
                (_, Job::Key | Job::Value) => widths.cached += weight.output(),
                (_, Job::FusedQkv) => {
                    let queries = architecture.query_heads.unwrap_or(1) as f64;
                    let pairs = 2.0 * architecture.kv_heads.map_or(queries, |heads| heads as f64);
                    widths.cached += weight.output() * pairs / (queries + pairs).max(1.0);
                }
                (_, Job::Down) => widths.mlp += share * weight.input(),
                (_, Job::Gate | Job::FusedGateUp) => widths.is_gated = true,
                (LayerKind::Linear, Job::Other) => widths.other += variable.elements() as f64 / weight.whole_input(),
                _ => {}
            }
            if layer.kind == LayerKind::Linear {
                widths.adapted += if layer.lora_scale.is_some() { share * weight.input() } else { 0.0 };
                // Layers that read the same input keep it once.
                let shares_input = matches!(layer.job, Job::Key | Job::Value | Job::Gate);
                widths.trained += if variable.trainable && !shares_input { share * weight.input() } else { 0.0 };
            }
        }

        widths.blocks = architecture.blocks.map_or(attentions, |blocks| blocks as f64).max(1.0);
        // A listing's norms may go unrecognised.
        widths.norms = widths.norms.max(attentions * hidden);
        if architecture.has_logits {
            let is_head = |index: &usize| model.layers.get(*index).is_some_and(|layer| layer.job == Job::Head);
            let gathers = placement.boundaries.iter().any(|(index, edge)| edge.gathers_output && is_head(index));
            let pieces = if gathers { 1.0 } else { head_pieces.unwrap_or(table_pieces) };
            widths.logits = architecture.vocabulary? as f64 / pieces;
        }
        (attentions > 0.0).then_some(widths)
    }
}

struct Weight<'a> {
    placement: &'a Placement,
    variable: &'a Variable,
    placed: &'a Placed,
    layer: &'a Layer,
}

impl Weight<'_> {
    fn size(&self, role: Role) -> Option<f64> {
        let dimension = self.variable.roles.iter().position(|known| *known == role)?;
        self.variable.shape.get(dimension).map(|size| *size as f64)
    }

    /// Into how many pieces the work on the chosen dimensions is split. A split that only stores does not count.
    fn pieces(&self, chosen: impl Fn(usize) -> bool) -> f64 {
        if self.placed.fault.is_some() || self.placement.partitioned == Partitioned::Parameters {
            return 1.0;
        }
        let splits = self.placed.layout.splits().iter().enumerate().filter(|(dimension, split)| {
            chosen(*dimension) && !split.axes.iter().any(|axis| self.placement.batch_axes.contains(axis))
        });
        splits.map(|(_, split)| split.pieces.max(1) as f64).product()
    }

    fn inner_pieces(&self) -> f64 {
        self.pieces(|dimension| self.variable.role(dimension) != Role::Hidden)
    }

    fn vocabulary_pieces(&self) -> f64 {
        self.pieces(|dimension| self.variable.role(dimension) == Role::Vocabulary)
    }

    fn arrives_whole(&self) -> bool {
        self.placement.boundaries.get(&self.variable.layer).is_some_and(|boundary| boundary.splits_input)
    }

    /// Among how many devices the heads that feed this output projection are shared out.
    fn head_pieces(&self) -> f64 {
        let counts_heads = |d: usize| self.layer.contracts.contains(&d) && self.variable.role(d) != Role::HeadSize;
        if self.arrives_whole() { 1.0 } else { self.pieces(counts_heads) }
    }

    /// The width that a norm over each head covers.
    fn heads_normed(&self) -> f64 {
        let architecture = &self.placement.model.architecture;
        let heads = if self.layer.name().starts_with('k') { architecture.kv_heads } else { architecture.query_heads };
        let devices = self.placement.mesh.devices() / self.placement.mesh.extent(&self.placement.batch_axes).max(1);
        self.variable.elements() as f64 * heads.unwrap_or(1).div_ceil(devices.max(1)) as f64
    }

    fn whole_input(&self) -> f64 {
        let sizes = self.layer.contracts.iter().filter_map(|dimension| self.variable.shape.get(*dimension));
        sizes.map(|size| *size as f64).product::<f64>().max(1.0)
    }

    /// The width of the layer's output on one device.
    fn output(&self) -> f64 {
        self.variable.elements() as f64 / self.whole_input() / self.pieces(|d| !self.layer.contracts.contains(&d))
    }

    /// The width of the layer's input on one device.
    fn input(&self) -> f64 {
        let pieces = if self.arrives_whole() { 1.0 } else { self.pieces(|d| self.layer.contracts.contains(&d)) };
        self.whole_input() / pieces
    }
}
