//! Logical devices that run a program, each on its own shards.

use rayon::prelude::*;

use super::array::{Array, sizes};
use super::backend::{Backend, Multiplication};
use super::collectives::Exchange;
use super::moves::{Held, Moves, Stretch};
use crate::cost::communication::cut::{Digit, extent, position};
use crate::cost::communication::program::{End, Id, Operation, Product, Program, Step, Tensor};
use crate::error::Result;
use crate::model::elements;

/// A tensor on the devices. Replicas are only ever read, so devices that hold the same values share one buffer.
pub(super) struct Sharded<Buffer> {
    varies: Vec<Digit>,
    pub shards: Vec<Buffer>,
}

impl<Buffer> Sharded<Buffer> {
    pub fn on(&self, device: u64) -> &Buffer {
        &self.shards[position(&self.varies, device) as usize]
    }
}

/// The devices that differ from `device` along `digits` at most, in the order of their positions there.
pub(super) fn along(digits: &[Digit], device: u64) -> Vec<u64> {
    digits.iter().fold(vec![device], |devices, digit| {
        let first = |device: u64| device - digit.position(device) * digit.stride;
        devices.into_iter().flat_map(|device| (0..digit.size).map(move |i| first(device) + i * digit.stride)).collect()
    })
}

/// For each step, the tensors that nothing reads after it.
pub(super) fn spent_after(program: &Program) -> Vec<Vec<Id>> {
    let mut last_use = vec![None; program.tensors.len()];
    for (index, step) in program.steps.iter().enumerate() {
        step.reads().into_iter().chain(step.onto).for_each(|id| last_use[id] = Some(index));
    }
    program.inputs.iter().chain(&program.outputs).for_each(|kept| last_use[*kept] = None);
    let mut spent = vec![Vec::new(); program.steps.len()];
    for (id, index) in last_use.into_iter().enumerate() {
        index.into_iter().for_each(|index| spent[index].push(id));
    }
    spent
}

/// How many elements a tensor takes on all devices together, at most.
pub(super) fn stored_elements(tensor: &Tensor) -> u64 {
    elements(&tensor.shard_shape(0)).saturating_mul(extent(&tensor.varies()))
}

pub(super) struct Cluster<'a, B: Backend> {
    backend: &'a B,
    program: &'a Program,
    devices: u64,
    /// The program's tensors. One that does not exist yet, or any more, has no shards.
    pub values: Vec<Sharded<B::Buffer>>,
    /// Each token's row in an embedding table.
    ids: &'a [usize],
}

impl<'a, B: Backend> Cluster<'a, B> {
    pub fn new(backend: &'a B, program: &'a Program, devices: u64, ids: &'a [usize]) -> Self {
        let values = program.tensors.iter().map(|tensor| Sharded { varies: tensor.varies(), shards: Vec::new() });
        Self { backend, program, devices, values: values.collect(), ids }
    }

    /// Cuts a whole tensor and hands each device its shard.
    pub fn load(&mut self, id: Id, whole: Array) {
        let (backend, tensor, value) = (self.backend, &self.program.tensors[id], &mut self.values[id]);
        let upload = |device, data| backend.upload(device, &sizes(&tensor.shard_shape(device)), data);
        value.shards = if value.varies.is_empty() {
            vec![upload(0, whole.data)]
        } else {
            let cut = |device| upload(device, whole.cut(&Held::new(&tensor.dimensions, device)));
            along(&value.varies, 0).into_par_iter().map(cut).collect()
        };
    }

    /// Puts a tensor together from the devices' shards.
    pub fn collect(&self, id: Id) -> Result<Array> {
        let (tensor, value) = (&self.program.tensors[id], &self.values[id]);
        let mut whole = Array::zeros(sizes(&tensor.shape()));
        for device in along(&value.varies, 0) {
            whole.paste(&Held::new(&tensor.dimensions, device), &self.backend.download(value.on(device))?);
        }
        Ok(whole)
    }

    /// Runs the program, and returns the bytes that each collective moved for its busiest device.
    pub fn run(&mut self) -> Result<Vec<u64>> {
        self.program.steps.iter().for_each(|step| self.values[step.result].shards.clear());
        let mut moved = Vec::new();
        for (step, spent) in self.program.steps.iter().zip(spent_after(self.program)) {
            moved.extend(self.perform(step));
            spent.into_iter().for_each(|id| self.values[id].shards.clear());
        }
        self.backend.finish()?;
        Ok(moved)
    }

    fn perform(&mut self, step: &Step) -> Option<u64> {
        let tensor = &self.program.tensors[step.result];
        let devices = along(&self.values[step.result].varies, 0);
        let blank = |device: &u64| self.backend.zeros(*device, &sizes(&tensor.shard_shape(*device)));
        let mut shards = match step.onto {
            Some(onto) => std::mem::take(&mut self.values[onto].shards),
            None => devices.par_iter().map(blank).collect(),
        };
        let work = shards.par_iter_mut().zip(devices).with_max_len(1);
        let moved = if let Operation::Collective { kind, from, digits, dimension } = &step.operation {
            let source = (&self.program.tensors[*from], &self.values[*from]);
            let exchange = Exchange::new(self.backend, self.devices, digits, source, (tensor, *dimension));
            work.for_each(|(shard, device)| exchange.perform(*kind, shard, device));
            Some(exchange.bytes())
        } else {
            work.for_each(|(shard, device)| self.compute(&step.operation, tensor, shard, device));
            None
        };
        self.values[step.result].shards = shards;
        moved
    }

    /// One device's part of an operation, which reads that device's shards and no others.
    fn compute(&self, operation: &Operation, result: &Tensor, into: &mut B::Buffer, device: u64) {
        let source = |id: &Id| &self.program.tensors[*id];
        let (from, moves) = match operation {
            Operation::Product(product) => return self.multiply(product, result, into, device),
            Operation::Collective { .. } => return,
            Operation::Copy(from) => {
                let length = |tensor: &Tensor| elements(&tensor.shard_shape(device)) as usize;
                (from, Moves::straight(length(source(from)).min(length(result))))
            }
            Operation::Slice(from, dimension) => (from, overlap((source(from), device), (result, device), *dimension)),
            Operation::Lookup(from) => {
                let links =
                    self.ids.iter().enumerate().map(|(token, row)| Stretch { from: *row, to: token, length: 1 });
                (from, linked((source(from), device), (result, device), 0, links))
            }
            Operation::Scatter(from) => {
                let links =
                    self.ids.iter().enumerate().map(|(token, row)| Stretch { from: token, to: *row, length: 1 });
                (from, linked((source(from), device), (result, device), 0, links))
            }
            Operation::Meet(from, blocks) => (from, meeting(source(from), result, *blocks as usize, device)),
        };
        if moves.elements() > 0 {
            self.backend.add(into, self.values[*from].on(device), &moves);
        }
    }

    fn multiply(&self, product: &Product, result: &Tensor, into: &mut B::Buffer, device: u64) {
        let sides = |(id, end): (Id, End)| {
            let shape = self.program.tensors[id].shard_shape(device);
            let (summed, kept) = end.split(&shape, product.depth);
            (elements(summed) as usize, elements(kept) as usize)
        };
        let ((k, m), (_, n)) = (sides(product.left), sides(product.right));
        if m > 0 && n > 0 && k > 0 {
            let (left_transposed, right_transposed) = (product.left.1 == End::Front, product.right.1 == End::Back);
            let (scale, devices) = (product.scale as f32, extent(&result.varies()) as usize);
            let shape = Multiplication { m, n, k, left_transposed, right_transposed, scale, devices };
            let (left, right) = (self.values[product.left.0].on(device), self.values[product.right.0].on(device));
            self.backend.multiply(into, left, right, shape);
        }
    }
}

/// What two shards have in common, when they are cut alike in all dimensions but one.
pub(super) fn overlap(from: (&Tensor, u64), to: (&Tensor, u64), dimension: usize) -> Moves {
    linked(from, to, dimension, [Stretch { from: 0, to: 0, length: from.0.dimensions[dimension].size as usize }])
}

/// Follows links between the indices of one dimension.
fn linked(
    from: (&Tensor, u64),
    to: (&Tensor, u64),
    dimension: usize,
    links: impl IntoIterator<Item = Stretch>,
) -> Moves {
    let held = |(tensor, device): (&Tensor, u64)| Held::new(&tensor.dimensions[dimension..=dimension], device);
    let shape = from.0.shard_shape(from.1);
    let around = (elements(&shape[..dimension]) as usize, elements(&shape[dimension + 1..]) as usize);
    Moves::between((&held(from), &held(to)), around, links)
}

fn meeting(from: &Tensor, to: &Tensor, blocks: usize, device: u64) -> Moves {
    let block = |tensor: &Tensor| elements(&tensor.shape()[1..]) as usize / blocks;
    let (source, target) = (block(from), block(to));
    let (short, long) = (source.min(target), source.max(target));
    let links = (0..blocks).flat_map(|index| {
        (0..long).step_by(short).map(move |offset| Stretch {
            from: index * source + offset % source,
            to: index * target + offset % target,
            length: short.min(long - offset),
        })
    });
    let held = |tensor: &Tensor| Held::new(&tensor.dimensions[1..], device);
    Moves::between((&held(from), &held(to)), (from.shard_shape(device)[0] as usize, 1), links)
}
