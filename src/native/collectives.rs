//! The only way from one device to another, with a count of what takes it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::backend::Backend;
use super::cluster::{Sharded, along, overlap};
use super::moves::Moves;
use crate::cost::communication::Collective;
use crate::cost::communication::cut::Digit;
use crate::cost::communication::program::Tensor;
use crate::model::elements;

/// The elements that each device sent and received in one round.
struct Round {
    sent: Vec<AtomicU64>,
    received: Vec<AtomicU64>,
}

impl Round {
    fn new(devices: u64) -> Self {
        let counters = || (0..devices).map(|_| AtomicU64::new(0)).collect();
        Self { sent: counters(), received: counters() }
    }

    fn record(&self, from: u64, to: u64, elements: usize) {
        if from != to {
            self.sent[from as usize].fetch_add(elements as u64, Relaxed);
            self.received[to as usize].fetch_add(elements as u64, Relaxed);
        }
    }

    /// With even pieces all counters are equal. With uneven ones, the busiest sets the pace.
    fn busiest(&self) -> u64 {
        self.sent.iter().chain(&self.received).map(|counter| counter.load(Relaxed)).max().unwrap_or(0)
    }
}

/// One collective, in every group of devices that lie along the same digits.
pub(super) struct Exchange<'a, B: Backend> {
    backend: &'a B,
    digits: &'a [Digit],
    from: &'a Tensor,
    shards: &'a Sharded<B::Buffer>,
    to: &'a Tensor,
    dimension: usize,
    scattering: Round,
    gathering: Round,
}

impl<'a, B: Backend> Exchange<'a, B> {
    pub fn new(
        backend: &'a B,
        devices: u64,
        digits: &'a [Digit],
        (from, shards): (&'a Tensor, &'a Sharded<B::Buffer>),
        (to, dimension): (&'a Tensor, usize),
    ) -> Self {
        let (scattering, gathering) = (Round::new(devices), Round::new(devices));
        Self { backend, digits, from, shards, to, dimension, scattering, gathering }
    }

    /// Fills the result's shard on `device`. After a gather or an all-reduce, its whole group shares that shard.
    pub fn perform(&self, kind: Collective, into: &mut B::Buffer, device: u64) {
        let group = along(self.digits, device);
        match kind {
            Collective::AllGather => {
                for sender in &group {
                    let moved = self.deliver(into, *sender, &self.overlap(*sender, device));
                    group.iter().for_each(|receiver| self.gathering.record(*sender, *receiver, moved));
                }
            }
            Collective::ReduceScatter => {
                for sender in group {
                    self.scattering.record(sender, device, self.deliver(into, sender, &self.overlap(sender, device)));
                }
            }
            Collective::AllReduce => self.all_reduce(into, &group),
        }
    }

    /// Each device is sent all terms of one chunk, and sends their sum back to all.
    fn all_reduce(&self, into: &mut B::Buffer, group: &[u64]) {
        for sender in group {
            let term = Moves::straight(elements(&self.from.shard_shape(*sender)) as usize);
            let mut left = self.deliver(into, *sender, &term);
            let chunk = left.div_ceil(group.len());
            for owner in group {
                let length = chunk.min(left);
                self.scattering.record(*sender, *owner, length);
                self.gathering.record(*owner, *sender, length);
                left -= length;
            }
        }
    }

    fn overlap(&self, sender: u64, receiver: u64) -> Moves {
        overlap((self.from, sender), (self.to, receiver), self.dimension)
    }

    /// Adds part of a sender's shard to the result, and says how many elements that was.
    fn deliver(&self, into: &mut B::Buffer, sender: u64, moves: &Moves) -> usize {
        if moves.elements() > 0 {
            self.backend.add(into, self.shards.on(sender), moves);
        }
        moves.elements()
    }

    pub fn bytes(&self) -> u64 {
        (self.scattering.busiest() + self.gathering.busiest()) * size_of::<f32>() as u64
    }
}
