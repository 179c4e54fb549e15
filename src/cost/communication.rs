//! Which collectives a step needs, and how many bytes they move.

use crate::placement::Placement;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Collective {
    AllReduce,
    AllGather,
    ReduceScatter,
}

impl Collective {
    pub fn name(self) -> &'static str {
        match self {
            Self::AllReduce => "all-reduce",
            Self::AllGather => "all-gather",
            Self::ReduceScatter => "reduce-scatter",
        }
    }
}

/// One collective of one layer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Transfer {
    pub collective: Collective,
    pub axis: String,
    /// What is moved: `y`, `dx`, `kernel`, `d_lora_a`.
    pub tensor: &'static str,
    pub backward: bool,
    /// Sent by each device.
    pub bytes: u64,
}

/// The traffic of all layers that are alike.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Traffic {
    /// The layer's path, with `*` for the block number.
    pub path: String,
    /// How many layers it stands for.
    pub layers: u64,
    /// Of one such layer.
    pub transfers: Vec<Transfer>,
}

/// One forward and backward pass over `tokens` tokens in all, with activations of `activation_bytes` each.
pub(crate) fn step(_placement: &Placement, _tokens: u64, _activation_bytes: u64) -> Vec<Traffic> {
    Vec::new()
}

/// Bytes that each device sends in the step.
pub(crate) fn total(traffic: &[Traffic]) -> u64 {
    let each = traffic.iter().flat_map(|t| t.transfers.iter().map(|transfer| transfer.bytes.saturating_mul(t.layers)));
    each.fold(0, u64::saturating_add)
}
