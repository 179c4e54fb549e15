//! A sharded step as a list of operations that every device performs on its own shards.

use super::cut::{Cut, Digit, axis_names, extent};
use super::{Collective, Transfer};
use crate::model::elements;
use crate::placement::Mesh;

/// An index into [`Program::tensors`].
pub(crate) type Id = usize;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Dimension {
    pub size: u64,
    pub cut: Cut,
}

/// A tensor spread over the devices. The first dimension of an activation counts tokens.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tensor {
    pub name: &'static str,
    /// Which of the unit's projections it belongs to.
    pub projection: usize,
    pub dimensions: Vec<Dimension>,
    /// Along these, each device holds one term of a sum that is still to be taken.
    pub partial: Vec<Digit>,
    /// Of one element.
    pub bits: u64,
}

impl Tensor {
    #[cfg_attr(not(all(command_line, feature = "native")), expect(dead_code))]
    pub fn shape(&self) -> Vec<u64> {
        self.dimensions.iter().map(|dimension| dimension.size).collect()
    }

    pub fn cuts(&self) -> Vec<Cut> {
        self.dimensions.iter().map(|dimension| dimension.cut.clone()).collect()
    }

    pub fn shard_shape(&self, device: u64) -> Vec<u64> {
        self.dimensions.iter().map(|dimension| dimension.cut.length(dimension.size, device)).collect()
    }

    /// The digits along which devices hold different values. Along all others they hold replicas.
    pub fn varies(&self) -> Vec<Digit> {
        self.dimensions.iter().flat_map(|dimension| &dimension.cut.digits).chain(&self.partial).copied().collect()
    }
}

/// Which end of a tensor's dimensions a product sums over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Front,
    Back,
}

impl End {
    pub fn opposite(self) -> Self {
        if self == Self::Front { Self::Back } else { Self::Front }
    }

    /// The `depth` items at this end, and the others.
    pub fn split<T>(self, items: &[T], depth: usize) -> (&[T], &[T]) {
        let (front, back) = items.split_at(if self == Self::Front { depth } else { items.len() - depth });
        if self == Self::Front { (front, back) } else { (back, front) }
    }
}

/// `scale` times a matrix product over `depth` dimensions of each side. The others stay, the left side's first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Product {
    pub left: (Id, End),
    pub right: (Id, End),
    pub depth: usize,
    pub scale: f64,
}

/// How a tensor is made. Only `Collective` reads another device's data.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operation {
    Product(Product),
    /// The elements in their order, cut short or padded with zeros to fill the new shape.
    Copy(Id),
    /// The device's own part of one dimension.
    Slice(Id, usize),
    /// For each token, its row of a table; zeros where another device holds that row.
    Lookup(Id),
    /// The reverse of `Lookup`: each token's row, added to its row of the table.
    Scatter(Id),
    /// What stands in for attention and activation functions. Both sides' features fall into this many
    /// blocks. Each block is added to its counterpart, the shorter of the two repeating to cover the longer.
    Meet(Id, u64),
    /// Among the devices along `digits`. A gather or scatter changes the cut of `dimension`.
    Collective {
        kind: Collective,
        from: Id,
        digits: Vec<Digit>,
        dimension: usize,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub operation: Operation,
    pub result: Id,
    /// A tensor of the same layout that the operation's value is added to, and that nothing reads again.
    pub onto: Option<Id>,
    pub backward: bool,
}

impl Step {
    /// The tensors that it needs, apart from `onto`.
    #[cfg_attr(not(all(command_line, feature = "native")), expect(dead_code))]
    pub fn reads(&self) -> Vec<Id> {
        use Operation::*;
        match self.operation {
            Product(product) => vec![product.left.0, product.right.0],
            Copy(from) | Slice(from, _) | Lookup(from) | Scatter(from) | Meet(from, _) | Collective { from, .. } => {
                vec![from]
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Program {
    pub tensors: Vec<Tensor>,
    pub inputs: Vec<Id>,
    pub steps: Vec<Step>,
    pub outputs: Vec<Id>,
}

impl Program {
    /// Each collective with the projection that needs it, costed as a ring that pads uneven pieces to the largest.
    pub fn transfers(&self, mesh: &Mesh) -> Vec<(usize, Transfer)> {
        let largest = |id: Id| elements(&self.tensors[id].shard_shape(0));
        let transfer = |step: &Step| {
            let Operation::Collective { kind, from, ref digits, .. } = step.operation else { return None };
            let (tensor, devices) = (&self.tensors[step.result], extent(digits));
            let to_each_peer = match kind {
                Collective::AllGather => largest(from),
                Collective::ReduceScatter => largest(step.result),
                Collective::AllReduce => largest(from).div_ceil(devices).saturating_mul(2),
            };
            let bytes = to_each_peer.saturating_mul(devices - 1).saturating_mul(tensor.bits).div_ceil(8);
            let axis = axis_names(digits, mesh);
            let transfer = Transfer { collective: kind, axis, tensor: tensor.name, backward: step.backward, bytes };
            Some((tensor.projection, transfer))
        };
        self.steps.iter().filter_map(transfer).collect()
    }
}
