//! The forward and backward pass of one projection. The kernel stays where it is, and activations come to it.

use super::builder::{Builder, Terms};
use super::cut::Cut;
use super::program::{Dimension, End, Id, Operation, Product, Tensor};
use super::projection::{Adapter, Matrix, Projection};
use super::weight::Loaded;

/// Writes passes over the same tokens into one program.
pub(super) struct Passes {
    pub builder: Builder,
    pub tokens: Dimension,
    /// Of an activation's elements.
    pub bits: u64,
}

/// What the backward pass needs of the forward one.
pub(super) struct Saved {
    /// `None` for a look-up, whose input is the tokens themselves.
    x: Option<Id>,
    kernel: Loaded,
    factors: Option<Factors>,
}

struct Factors {
    first: Loaded,
    second: Loaded,
    /// The input as the first factor took it.
    x: Option<Id>,
    /// The input of the second factor.
    hidden: Id,
}

pub(super) fn cuts_of(features: &[Dimension]) -> Vec<Cut> {
    features.iter().map(|dimension| dimension.cut.clone()).collect()
}

impl Passes {
    pub fn activation(&self, name: &'static str, features: &[Dimension]) -> Tensor {
        let dimensions = [std::slice::from_ref(&self.tokens), features].concat();
        Tensor { name, projection: 0, dimensions, partial: Vec::new(), bits: self.bits }
    }

    /// The cuts of an activation with these features.
    pub fn cuts(&self, features: &[Dimension]) -> Vec<Cut> {
        self.activation("", features).cuts()
    }

    /// Adds the layer's result to `y`.
    pub fn forward(&mut self, layer: &Projection, input: Option<Id>, y: &mut Terms) -> Saved {
        let inputs = self.cuts(&layer.kernel.features().0);
        let x = input.map(|input| self.builder.view(input, &inputs));
        let mut kernel = layer.kernel.weight.load(&mut self.builder, &layer.kernel.weight.working);
        let factors = match &layer.adapter {
            Some(adapter) if adapter.merged => Some(self.merge(layer, adapter, &mut kernel, x)),
            _ => None,
        };
        self.apply(y, "y", x, (kernel.id, &layer.kernel), 1.0);
        let factors = factors.or_else(|| Some(self.add_factored(layer, layer.adapter.as_ref()?, input, y)));
        Saved { x, kernel, factors }
    }

    /// Replaces the kernel by `W + sAB`. Each device takes the parts of A and B that its part of W needs.
    fn merge(&mut self, layer: &Projection, adapter: &Adapter, kernel: &mut Loaded, x: Option<Id>) -> Factors {
        let in_order = layer.kernel.end == End::Front;
        let (a, b) = if in_order { (&adapter.first, &adapter.second) } else { (&adapter.second, &adapter.first) };
        let (last, leading) = End::Back.split(&layer.kernel.weight.working, 1);
        let a = a.weight.load(&mut self.builder, &[leading, &[Cut::WHOLE]].concat());
        let b = b.weight.load(&mut self.builder, &[&[Cut::WHOLE], last].concat());
        let merged = self.builder.tensor(kernel.id).clone();
        let copy = self.builder.push(Operation::Copy(kernel.id), merged.clone(), None);
        let product = Product { left: (a.id, End::Back), right: (b.id, End::Front), depth: 1, scale: adapter.scale };
        *kernel = Loaded::kept(self.builder.push(Operation::Product(product), merged, Some(copy)));

        // The gradients go through `xA` and `dy Bᵀ`, which needs no gradient the size of the kernel.
        let (first, second) = if in_order { (a, b) } else { (b, a) };
        let hidden = self.applied("lora_hidden", x, (first.id, &adapter.first));
        Factors { first: Loaded::kept(first.id), second: Loaded::kept(second.id), x, hidden }
    }

    /// Adds `s(xA)B`, with each factor where the plan put it. A whole one follows the kernel's split.
    fn add_factored(&mut self, layer: &Projection, adapter: &Adapter, input: Option<Id>, y: &mut Terms) -> Factors {
        let follow = |own: Vec<Dimension>, rank: &[Dimension], kernel: Vec<Dimension>| {
            if own.iter().chain(rank).all(|dimension| dimension.cut.is_whole()) { kernel } else { own }
        };
        let (inputs, rank) = adapter.first.features();
        let inputs = follow(inputs, &rank, layer.input());
        let first =
            adapter.first.weight.load(&mut self.builder, &adapter.first.join(&cuts_of(&inputs), &cuts_of(&rank)));
        let inputs = self.cuts(&inputs);
        let x = input.map(|input| self.builder.view(input, &inputs));
        let hidden = self.applied("lora_hidden", x, (first.id, &adapter.first));

        let (rank, outputs) = adapter.second.features();
        let outputs = follow(outputs, &rank, layer.output());
        let cuts = adapter.second.join(&cuts_of(&rank), &cuts_of(&outputs));
        let second = adapter.second.weight.load(&mut self.builder, &cuts);
        let hidden = self.builder.redistribute(hidden, &self.cuts(&rank));
        self.apply(y, "y", Some(hidden), (second.id, &adapter.second), adapter.scale);
        Factors { first, second, x, hidden }
    }

    /// Delivers the gradients of the layer's weights, and adds that of its input to `dx`.
    pub fn backward(&mut self, layer: &Projection, saved: &Saved, mut given: Id, dx: &mut Terms) {
        let dy = self.builder.view(given, &self.cuts(&layer.kernel.features().1));
        if !self.builder.tensor(given).partial.is_empty() {
            given = dy;
        }
        if saved.x.is_some() {
            let kernel = layer.kernel.weight.reload(&mut self.builder, saved.kernel);
            self.apply_backwards(dx, "dx", dy, (kernel, &layer.kernel));
        }
        if layer.trains_kernel {
            self.deliver_gradient(saved.x, dy, (saved.kernel.id, &layer.kernel), 1.0);
        }
        let (Some(adapter), Some(factors)) = (&layer.adapter, &saved.factors) else { return };
        let second = adapter.second.weight.reload(&mut self.builder, factors.second);
        let dy = if adapter.merged { dy } else { self.builder.view(given, &self.output_cuts(second, &adapter.second)) };
        self.deliver_gradient(Some(factors.hidden), dy, (second, &adapter.second), adapter.scale);

        let product = self.backwards(dy, (second, &adapter.second), adapter.scale);
        let tensor = self.builder.product_result(product, "d_lora_hidden", self.bits);
        let mut d_hidden = self.builder.push(Operation::Product(product), tensor, None);
        if !adapter.merged {
            d_hidden = self.builder.redistribute(d_hidden, &self.output_cuts(factors.first.id, &adapter.first));
            if saved.x.is_some() {
                let first = adapter.first.weight.reload(&mut self.builder, factors.first);
                self.apply_backwards(dx, "dx", d_hidden, (first, &adapter.first));
            }
        }
        self.deliver_gradient(factors.x, d_hidden, (factors.first.id, &adapter.first), 1.0);
    }

    /// The cuts of what a loaded matrix gives.
    fn output_cuts(&self, id: Id, matrix: &Matrix) -> Vec<Cut> {
        self.cuts(matrix.end.split(&self.builder.tensor(id).dimensions, matrix.depth).1)
    }

    /// The operation that passes an input, or else the tokens, through a matrix, and what it gives.
    fn through(
        &self,
        name: &'static str,
        x: Option<Id>,
        (id, matrix): (Id, &Matrix),
        scale: f64,
    ) -> (Operation, Tensor) {
        let Some(x) = x else {
            let (rows, features) = End::Front.split(&self.builder.tensor(id).dimensions, 1);
            let mut partial = rows[0].cut.digits.clone();
            partial.sort_unstable();
            return (Operation::Lookup(id), Tensor { partial, ..self.activation(name, features) });
        };
        let product = Product { left: (x, End::Back), right: (id, matrix.end), depth: matrix.depth, scale };
        (Operation::Product(product), self.builder.product_result(product, name, self.bits))
    }

    fn apply(&mut self, terms: &mut Terms, name: &'static str, x: Option<Id>, matrix: (Id, &Matrix), scale: f64) {
        let (operation, tensor) = self.through(name, x, matrix, scale);
        self.builder.add_term(terms, operation, tensor);
    }

    fn applied(&mut self, name: &'static str, x: Option<Id>, matrix: (Id, &Matrix)) -> Id {
        let (operation, tensor) = self.through(name, x, matrix, 1.0);
        self.builder.push(operation, tensor, None)
    }

    fn backwards(&self, dy: Id, (id, matrix): (Id, &Matrix), scale: f64) -> Product {
        let depth = matrix.weight.dimensions.len() - matrix.depth;
        Product { left: (dy, End::Back), right: (id, matrix.end.opposite()), depth, scale }
    }

    fn apply_backwards(&mut self, terms: &mut Terms, name: &'static str, dy: Id, matrix: (Id, &Matrix)) {
        let product = self.backwards(dy, matrix, 1.0);
        let tensor = self.builder.product_result(product, name, self.bits);
        self.builder.add_term(terms, Operation::Product(product), tensor);
    }

    fn deliver_gradient(&mut self, x: Option<Id>, dy: Id, (id, matrix): (Id, &Matrix), scale: f64) {
        let (name, bits) = (matrix.weight.gradient_name, matrix.weight.bits);
        let gradient = match x {
            Some(x) => {
                let (left, right) = if matrix.end == End::Front { (x, dy) } else { (dy, x) };
                let depth = self.builder.tensor(x).dimensions.len() - matrix.depth;
                let product = Product { left: (left, End::Front), right: (right, End::Front), depth, scale };
                let tensor = self.builder.product_result(product, name, bits);
                self.builder.push(Operation::Product(product), tensor, None)
            }
            None => {
                let partial = [&self.tokens.cut.digits[..], &self.builder.tensor(dy).partial].concat();
                self.builder.push(
                    Operation::Scatter(dy),
                    Tensor { name, partial, ..self.builder.tensor(id).clone() },
                    None,
                )
            }
        };
        matrix.weight.deliver(&mut self.builder, gradient);
    }
}
