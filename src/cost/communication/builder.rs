//! Writes a program, working out each result's layout and the collectives that a change of layout takes.

use super::Collective;
use super::cut::{Cut, Digit};
use super::program::{Dimension, Id, Operation, Product, Program, Step, Tensor};

/// Terms of one sum that are still in different layouts.
pub(super) type Terms = Vec<Id>;

#[derive(Default)]
pub(super) struct Builder {
    pub program: Program,
    /// What the next tensors belong to.
    pub projection: usize,
    pub backward: bool,
    /// Changes of layout already made, so that layers which share an input pay once.
    moved: Vec<(Id, Vec<Cut>, Id)>,
}

impl Builder {
    pub fn tensor(&self, id: Id) -> &Tensor {
        &self.program.tensors[id]
    }

    fn declare(&mut self, tensor: Tensor) -> Id {
        self.program.tensors.push(Tensor { projection: self.projection, ..tensor });
        self.program.tensors.len() - 1
    }

    pub fn input(&mut self, tensor: Tensor) -> Id {
        let id = self.declare(tensor);
        self.program.inputs.push(id);
        id
    }

    pub fn push(&mut self, operation: Operation, tensor: Tensor, onto: Option<Id>) -> Id {
        let result = self.declare(tensor);
        self.program.steps.push(Step { operation, result, onto, backward: self.backward });
        result
    }

    /// The same elements in other dimensions, none of them cut.
    pub fn reshape(&mut self, id: Id, shape: &[u64]) -> Id {
        let dimensions = shape.iter().map(|size| Dimension { size: *size, cut: Cut::WHOLE }).collect();
        self.push(Operation::Copy(id), Tensor { dimensions, ..self.tensor(id).clone() }, None)
    }

    /// What a product gives. Summing over a cut dimension leaves each device with a partial sum.
    pub fn product_result(&self, product: Product, name: &'static str, bits: u64) -> Tensor {
        let (left, right) = (self.tensor(product.left.0), self.tensor(product.right.0));
        let (summed, rows) = product.left.1.split(&left.dimensions, product.depth);
        let (_, columns) = product.right.1.split(&right.dimensions, product.depth);
        let partial =
            summed.iter().flat_map(|dimension| &dimension.cut.digits).chain(&left.partial).chain(&right.partial);
        let mut partial: Vec<_> = partial.copied().collect();
        partial.sort_unstable();
        Tensor { name, projection: self.projection, dimensions: [rows, columns].concat(), partial, bits }
    }

    /// Adds a term to a sum, in place if the sum already has a term of this layout.
    pub fn add_term(&mut self, terms: &mut Terms, operation: Operation, tensor: Tensor) {
        let alike = |id: &&mut Id| {
            let term = self.tensor(**id);
            term.dimensions == tensor.dimensions && term.partial == tensor.partial
        };
        match terms.iter_mut().find(alike) {
            Some(term) => *term = self.push(operation, tensor, Some(*term)),
            None => terms.push(self.push(operation, tensor, None)),
        }
    }

    /// The finished sum, cut as asked. `None` when it has no terms.
    pub fn sum(&mut self, terms: Terms, cuts: &[Cut]) -> Option<Id> {
        terms.into_iter().fold(None, |sum, term| {
            let term = self.redistribute(term, cuts);
            Some(sum.map_or(term, |sum| self.push(Operation::Copy(term), self.tensor(term).clone(), Some(sum))))
        })
    }

    /// As [`Self::redistribute`], reusing an earlier result.
    pub fn view(&mut self, id: Id, cuts: &[Cut]) -> Id {
        if let Some((.., known)) = self.moved.iter().find(|(from, to, _)| *from == id && to == cuts) {
            return *known;
        }
        let result = self.redistribute(id, cuts);
        self.moved.push((id, cuts.to_vec(), result));
        result
    }

    /// The tensor with its partial sums taken, cut as asked. Whatever shrinks it comes before what grows it.
    pub fn redistribute(&mut self, mut id: Id, cuts: &[Cut]) -> Id {
        id = self.slice(id, cuts);
        for (dimension, cut) in cuts.iter().enumerate() {
            let (tensor, held) = (self.tensor(id), &self.tensor(id).dimensions[dimension]);
            let digits = cut.beyond(&held.cut);
            let scatters = !digits.is_empty() && digits.iter().all(|digit| tensor.partial.contains(digit));
            if scatters && cut.without(&digits, held.size) == held.cut {
                id = self.collective(Collective::ReduceScatter, id, digits, Some((dimension, cut.clone())));
            }
        }
        let partial = self.tensor(id).partial.clone();
        if !partial.is_empty() {
            id = self.collective(Collective::AllReduce, id, partial, None);
            id = self.slice(id, cuts);
        }
        for (dimension, cut) in cuts.iter().enumerate() {
            let held = &self.tensor(id).dimensions[dimension];
            if held.cut != *cut && !held.cut.is_whole() {
                let suffices = held.cut.without(&held.cut.beyond(cut), held.size) == *cut;
                let gathered = if suffices { cut.clone() } else { Cut::WHOLE };
                id =
                    self.collective(Collective::AllGather, id, held.cut.beyond(&gathered), Some((dimension, gathered)));
                id = self.slice(id, cuts);
            }
        }
        id
    }

    /// Makes those of the cuts for which each device already holds its part.
    fn slice(&mut self, mut id: Id, cuts: &[Cut]) -> Id {
        for (dimension, cut) in cuts.iter().enumerate() {
            let (tensor, held) = (self.tensor(id), &self.tensor(id).dimensions[dimension]);
            let new = cut.beyond(&held.cut);
            let is_free = |digit: &Digit| !digit.overlaps_any(&tensor.varies());
            if !new.is_empty() && new.iter().all(is_free) && cut.without(&new, held.size) == held.cut {
                let mut sliced = tensor.clone();
                sliced.dimensions[dimension].cut = cut.clone();
                id = self.push(Operation::Slice(id, dimension), sliced, None);
            }
        }
        id
    }

    fn collective(&mut self, kind: Collective, from: Id, digits: Vec<Digit>, recut: Option<(usize, Cut)>) -> Id {
        let mut tensor = self.tensor(from).clone();
        tensor.partial.retain(|digit| !digits.contains(digit));
        let dimension = recut.as_ref().map_or(0, |(dimension, _)| *dimension);
        if let Some((_, cut)) = recut {
            tensor.dimensions[dimension].cut = cut;
        }
        self.push(Operation::Collective { kind, from, digits, dimension }, tensor, None)
    }
}
