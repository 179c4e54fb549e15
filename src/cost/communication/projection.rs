//! A layer's matrix product or table look-up, with its adapter, in terms that suit every framework.

use super::cut::Cut;
use super::program::{Dimension, End};
use super::units::Site;
use super::weight::Weight;
use crate::model::{Framework, Job, Role};
use crate::placement::{Boundary, Placement};

/// A weight whose `depth` dimensions at one `end` meet the last dimensions of its input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Matrix {
    pub weight: Weight,
    pub end: End,
    pub depth: usize,
}

impl Matrix {
    /// The dimensions of its input and of its output, cut as the weight is while in use.
    pub fn features(&self) -> (Vec<Dimension>, Vec<Dimension>) {
        let working = self.weight.dimensions.iter().zip(&self.weight.working);
        let dimensions: Vec<_> =
            working.map(|(stored, cut)| Dimension { size: stored.size, cut: cut.clone() }).collect();
        let (inputs, outputs) = self.end.split(&dimensions, self.depth);
        (inputs.to_vec(), outputs.to_vec())
    }

    /// Cuts for its input and output sides, in the weight's order.
    pub(super) fn join(&self, inputs: &[Cut], outputs: &[Cut]) -> Vec<Cut> {
        if self.end == End::Front { [inputs, outputs].concat() } else { [outputs, inputs].concat() }
    }
}

/// The input passes through `first`, then `second`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Adapter {
    pub first: Matrix,
    pub second: Matrix,
    pub scale: f64,
    /// Whether `W + sAB` is formed before the product, as in Keras. PEFT computes `xW + s(xA)B`.
    pub merged: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Projection {
    pub site: Site,
    pub kernel: Matrix,
    pub adapter: Option<Adapter>,
    /// Whether the kernel gets a gradient here.
    pub trains_kernel: bool,
    pub(super) boundary: Boundary,
    /// How many parts the first dimension of its input, and of its output, has that attention needs in one piece.
    pub(super) heads: [Option<u64>; 2],
}

const KERNEL: [&str; 2] = ["kernel", "d_kernel"];
const LORA_A: [&str; 2] = ["lora_a", "d_lora_a"];
const LORA_B: [&str; 2] = ["lora_b", "d_lora_b"];

impl Projection {
    pub fn new(placement: &Placement, site: &Site) -> Self {
        let model = &placement.model;
        let variable = &model.variables[site.kernel];
        let (inputs, outputs): (Vec<_>, Vec<_>) = (0..variable.shape.len()).partition(|d| site.contracts.contains(d));
        // The last dimension stays last, since Keras's factors divide the kernel there.
        let end = if inputs.last() > outputs.last() { End::Back } else { End::Front };
        let order = if end == End::Front { [&inputs[..], &outputs].concat() } else { [&outputs[..], &inputs].concat() };
        let matrix = |variable, names, order: &[usize], end, depth| Matrix {
            weight: Weight::new(placement, variable, names, order.to_vec()),
            end,
            depth,
        };
        let adapter = site.factors.map(|[a, b]| {
            let merged = model.framework != Framework::Torch;
            let (first, second) = match (merged, end) {
                (true, End::Front) => {
                    (matrix(a, LORA_A, &order, end, inputs.len()), matrix(b, LORA_B, &[0, 1], end, 1))
                }
                (true, End::Back) => (matrix(b, LORA_B, &[0, 1], end, 1), matrix(a, LORA_A, &order, end, inputs.len())),
                (false, _) if site.looks_up => {
                    (matrix(a, LORA_A, &[1, 0], End::Front, 1), matrix(b, LORA_B, &[0, 1], End::Back, 1))
                }
                (false, _) => (matrix(a, LORA_A, &[0, 1], End::Back, 1), matrix(b, LORA_B, &[0, 1], End::Back, 1)),
            };
            Adapter { first, second, scale: model.layers[variable.layer].lora_scale.unwrap_or(1.0), merged }
        });
        let heads = |dimensions: &[usize]| {
            let first = *dimensions.first()?;
            let heads = match (variable.role(first), site.job) {
                (Role::KvHeads | Role::FusedQkv, _) => model.architecture.kv_heads.or(model.architecture.query_heads),
                (Role::QueryHeads, _) | (_, Job::Query | Job::AttentionOutput) => model.architecture.query_heads,
                _ => None,
            };
            heads.filter(|heads| dimensions.len() == 1 && *heads > 0 && variable.shape[first].is_multiple_of(*heads))
        };
        Self {
            site: site.clone(),
            kernel: matrix(site.kernel, KERNEL, &order, end, inputs.len()),
            adapter,
            trains_kernel: variable.trainable && !site.tied,
            boundary: placement.boundaries.get(&site.layer).copied().unwrap_or_default(),
            heads: [heads(&inputs), heads(&outputs)],
        }
    }

    #[cfg_attr(not(all(command_line, feature = "native")), expect(dead_code))]
    pub fn weights(&self) -> impl Iterator<Item = &Weight> {
        let factors = self.adapter.iter().flat_map(|adapter| [&adapter.first, &adapter.second]);
        std::iter::once(&self.kernel).chain(factors).map(|matrix| &matrix.weight)
    }

    /// The features of its input, cut as the layer expects to be handed them.
    pub fn input(&self) -> Vec<Dimension> {
        whole_if(self.boundary.splits_input, self.kernel.features().0)
    }

    /// The features of its output, cut as the layer hands them on.
    pub fn output(&self) -> Vec<Dimension> {
        whole_if(self.boundary.gathers_output, self.kernel.features().1)
    }
}

pub(super) fn whole_if(condition: bool, mut dimensions: Vec<Dimension>) -> Vec<Dimension> {
    if condition {
        dimensions.iter_mut().for_each(|dimension| dimension.cut = Cut::WHOLE);
    }
    dimensions
}
