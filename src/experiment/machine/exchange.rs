//! The only way from one device to another, with a count of the bytes that take it.

use std::rc::Rc;
use std::sync::Arc;

use super::{Machine, Running, Shards, Stop, Value, rounded, shared};
use crate::cost::communication::Collective;
use crate::cost::communication::cut::{Digit, along, extent};
use crate::experiment::indices::{Indices, Stretch};
use crate::experiment::matrix::Matrix;
use crate::experiment::network::Dimension;
use crate::experiment::outcome::Sent;
use crate::experiment::precision::Precision;
use crate::words;

/// Which features each device holds. Together, the devices along the digits hold each once.
#[derive(Debug, PartialEq)]
pub(super) struct Spread {
    pub width: usize,
    pub columns: Vec<Indices>,
    pub digits: Vec<Digit>,
}

impl Spread {
    /// As one side of a weight is cut. `None` if it is whole.
    pub fn of(side: &[Dimension], devices: usize) -> Option<Rc<Self>> {
        let digits = digits(side);
        let held = |device| Indices::flattened(side.iter().map(|dimension| dimension.in_use(device)));
        let width = side.iter().map(|dimension| dimension.size).product();
        (!digits.is_empty()).then(|| Rc::new(Self { width, columns: (0..devices).map(held).collect(), digits }))
    }

    /// From a device's columns to those of the whole.
    fn outwards(&self, device: usize) -> Vec<Stretch> {
        self.columns[device].shared_with(&(0..self.width).into())
    }
}

pub(super) fn digits(side: &[Dimension]) -> Vec<Digit> {
    side.iter().flat_map(|dimension| &dimension.cut.digits).copied().collect()
}

/// What happens to a value, or to its gradient, on its way past a hook.
#[derive(Clone)]
pub(super) enum Move {
    Nothing,
    Scale(f32),
    /// An all-reduce.
    Sum(Vec<Digit>),
    /// An all-gather.
    Gather(Rc<Spread>),
    /// A reduce-scatter.
    SumAndKeep(Rc<Spread>),
    /// Each device keeps its own features of a whole value.
    Keep(Rc<Spread>),
    /// Each device puts zeros for the features that it lacks.
    Pad(Rc<Spread>),
}

const UNEQUAL: &str = "the devices pass tensors of mismatched sizes to a collective operation";

impl Machine<'_> {
    /// Moves a value, and later its gradient. `name` tells whether it is the module's input or its output.
    pub(super) fn exchange(
        &mut self,
        value: &Value,
        name: &'static str,
        forward: Move,
        backward: Move,
    ) -> Running<Value> {
        let shards = self.perform(&forward, value.shards.clone(), name, value.precision)?;
        let input = value.clone();
        Ok(self.derived(Value { shards, spread: None, ..*value }, value.node.is_some(), move |machine, gradient| {
            let moved = machine.perform(&backward, gradient, &format!("d{name}"), input.precision)?;
            machine.accumulate(&input, moved)
        }))
    }

    fn perform(&mut self, step: &Move, shards: Shards, name: &str, precision: Precision) -> Running<Shards> {
        let largest = |shards: &Shards| shards.iter().map(|shard| shard.data.len() as u64).max().unwrap_or(0);
        let mut count = |kind, digits: &[Digit], piece: u64| self.count(kind, digits, name, piece * precision.bytes());
        match step {
            Move::Nothing => Ok(shards),
            Move::Sum(digits) if digits.is_empty() => Ok(shards),
            Move::Scale(factor) => each(&shards, |_| (), |_, shard| Ok(shard.map(|value| value * factor))),
            Move::Sum(digits) => {
                count(Collective::AllReduce, digits, 2 * largest(&shards).div_ceil(extent(digits)));
                sum(&shards, digits, precision)
            }
            Move::Gather(spread) => {
                count(Collective::AllGather, &spread.digits, largest(&shards));
                sum(&pad(&shards, spread)?, &spread.digits, precision)
            }
            Move::SumAndKeep(spread) => {
                let kept = keep(&sum(&shards, &spread.digits, precision)?, spread)?;
                count(Collective::ReduceScatter, &spread.digits, largest(&kept));
                Ok(kept)
            }
            Move::Keep(spread) => keep(&shards, spread),
            Move::Pad(spread) => pad(&shards, spread),
        }
    }

    /// Counts a collective in which each device sends `piece` bytes to each of the others along the digits.
    pub(super) fn count(&mut self, collective: Collective, digits: &[Digit], tensor: &str, piece: u64) {
        let axes = self.network.mesh.iter().filter(|(_, axis)| axis.overlaps_any(digits));
        let axis = words::join(axes.map(|(name, _)| name), "+");
        let (layer, tensor, backward) = (self.place.to_owned(), tensor.to_owned(), self.is_backward);
        let sent = Sent { layer, collective, axis, tensor, backward, bytes: piece * (extent(digits) - 1) };
        match self.sent.iter_mut().rfind(|known| Sent { bytes: known.bytes, ..sent.clone() } == **known) {
            Some(known) => known.bytes += sent.bytes,
            None if sent.bytes > 0 => self.sent.push(sent),
            None => {}
        }
    }
}

fn each<K: std::hash::Hash + Eq>(
    shards: &Shards,
    key: impl Fn(usize) -> K,
    change: impl Fn(usize, &Matrix) -> Running<Matrix>,
) -> Running<Shards> {
    let key = |device: usize| (Arc::as_ptr(&shards[device]), key(device));
    Ok(shared(shards.len(), key, |device| change(device, &shards[device]).map(Arc::new))?.into())
}

fn moved(shard: &Matrix, widths: [usize; 2], columns: &[Stretch]) -> Running<Matrix> {
    if shard.columns != widths[0] {
        return Err(Stop::Raised(UNEQUAL.to_owned()));
    }
    let mut moved = Matrix::zeros(shard.rows, widths[1]);
    moved.add_moved(shard, &[Stretch::whole(shard.rows)], columns);
    Ok(moved)
}

fn pad(shards: &Shards, spread: &Spread) -> Running<Shards> {
    let own = |device: usize| &spread.columns[device];
    each(shards, own, |device, shard| moved(shard, [own(device).count(), spread.width], &spread.outwards(device)))
}

fn keep(shards: &Shards, spread: &Spread) -> Running<Shards> {
    let own = |device: usize| &spread.columns[device];
    let inwards = |device| spread.outwards(device).iter().map(Stretch::reversed).collect::<Vec<_>>();
    each(shards, own, |device, shard| moved(shard, [spread.width, own(device).count()], &inwards(device)))
}

/// The first device of the group along `digits` that a device is in.
pub(super) fn leader(digits: &[Digit], device: usize) -> usize {
    device - digits.iter().map(|digit| (digit.position(device as u64) * digit.stride) as usize).sum::<usize>()
}

/// A ring rounds the sum each time that it passes it on.
fn sum(shards: &Shards, digits: &[Digit], precision: Precision) -> Running<Shards> {
    let of_group = |device: usize| {
        let mut total = Matrix::zeros(shards[device].rows, shards[device].columns);
        for term in along(digits, device as u64).into_iter().map(|member| &shards[member as usize]) {
            if term.shape() != total.shape() {
                return Err(Stop::Raised(UNEQUAL.to_owned()));
            }
            total.add(term);
            precision.round(&mut total.data);
        }
        Ok(rounded(total, precision))
    };
    Ok(shared(shards.len(), |device| leader(digits, device), of_group)?.into())
}
