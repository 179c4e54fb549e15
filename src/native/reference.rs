//! The unsharded step, by the textbook: form `W + sAB`, take its whole gradient, and pass that to A and B.
//!
//! It works on the framework's own shapes and knows nothing of programs, cuts or collectives. The sharded step never
//! forms the kernel's gradient to reach the factors, so the two share no derivation.

use std::borrow::Cow;
use std::collections::BTreeMap;

use gemm::Parallelism;

use super::array::{Array, inverse};
use super::matrix::{self, Matrix, Mode};

/// Whole tensors by their layer's position in the unit, and their name.
pub(super) type Arrays = BTreeMap<(usize, &'static str), Array>;

/// What the reference is told of a layer, beside its tensors.
pub(super) struct Layer {
    pub contracts: Vec<usize>,
    /// The position of the layer whose `x` it reads. A look-up has none.
    pub source: usize,
    pub trains_kernel: bool,
    pub scale: f32,
    /// Whether A is `[r, in]` and B `[out, r]`, as in PEFT. In Keras their product has the kernel's own shape.
    pub peft_shapes: bool,
    /// In how many blocks its output meets the last layer's input.
    pub blocks: usize,
}

/// `y`, `dx` and the weights' gradients. All layers but the last feed the last.
pub(super) fn step(layers: &[Layer], inputs: &Arrays, ids: &[usize]) -> Arrays {
    let mut results = Arrays::new();
    let dense: Vec<_> = layers.iter().enumerate().map(|(index, layer)| Dense::new(index, layer, inputs, ids)).collect();
    let Some((last, feeders)) = dense.split_last() else { return results };
    let x = |dense: &Dense| inputs.get(&(dense.layer.source, "x"));
    let mut met = None;
    for feeder in feeders {
        let met = met.get_or_insert_with(|| last.activation(&last.inputs));
        meet(&feeder.forward(x(feeder)), met, feeder.layer.blocks);
    }
    let input = met.as_ref().or(x(last));
    results.insert((last.index, "y"), last.forward(input));
    let Some(d_input) = last.backward(input, &inputs[&(last.index, "dy")], &mut results) else { return results };
    for feeder in feeders {
        let mut dy = feeder.activation(&feeder.outputs);
        meet(&d_input, &mut dy, feeder.layer.blocks);
        if let Some(term) = feeder.backward(x(feeder), &dy, &mut results) {
            let dx = results.entry((feeder.layer.source, "dx")).or_insert_with(|| feeder.activation(&feeder.inputs));
            add(&mut dx.data, &term.data);
        }
    }
    if feeders.is_empty() {
        results.insert((0, "dx"), d_input);
    }
    results
}

fn add(sum: &mut [f32], term: &[f32]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += term);
}

/// Adds each block of each token's features to its counterpart, the shorter repeating to cover the longer.
fn meet(from: &Array, to: &mut Array, blocks: usize) {
    let count = from.shape[0] * blocks;
    let (sources, width) = (from.data.chunks(from.data.len() / count), to.data.len() / count);
    for (source, target) in sources.zip(to.data.chunks_mut(width)) {
        for index in 0..source.len().max(width) {
            target[index % width] += source[index % source.len()];
        }
    }
}

/// A layer as one matrix.
struct Dense<'a> {
    index: usize,
    layer: &'a Layer,
    kernel: &'a Array,
    factors: Option<(&'a Array, &'a Array)>,
    ids: &'a [usize],
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// The order of the kernel's dimensions in `merged`: the inputs all come first, or all last.
    order: Vec<usize>,
    merged: Cow<'a, Array>,
}

impl<'a> Dense<'a> {
    fn new(index: usize, layer: &'a Layer, arrays: &'a Arrays, ids: &'a [usize]) -> Self {
        let kernel = &arrays[&(index, "kernel")];
        let factors = arrays.get(&(index, "lora_a")).zip(arrays.get(&(index, "lora_b")));
        let (inputs, outputs): (Vec<_>, Vec<_>) = (0..kernel.shape.len()).partition(|d| layer.contracts.contains(d));
        let order = if outputs.last() < inputs.first() { [&outputs[..], &inputs] } else { [&inputs[..], &outputs] };
        let (order, merged) = (order.concat(), Cow::Borrowed(kernel));
        let mut dense = Self { index, layer, kernel, factors, ids, inputs, outputs, order, merged };
        if let Some((left, right)) = dense.update() {
            let merged = &mut dense.merged.to_mut().data;
            matrix::multiply(merged, Mode::Add, left, right, layer.scale, Parallelism::Rayon(0));
        }
        if !dense.order.is_sorted() {
            dense.merged = Cow::Owned(dense.merged.permuted(&dense.order));
        }
        dense
    }

    /// The two matrices whose product has the kernel's shape.
    fn update(&self) -> Option<(Matrix<'a>, Matrix<'a>)> {
        let (a, b) = self.factors?;
        let (a, b) = (as_matrix(a), as_matrix(b));
        Some(match (self.layer.peft_shapes, self.inputs_first()) {
            (false, _) => (a, b),
            (true, false) => (b, a),
            (true, true) => (a.transposed(), b.transposed()),
        })
    }

    fn inputs_first(&self) -> bool {
        self.order[0] == self.inputs[0]
    }

    fn width(&self, dimensions: &[usize]) -> usize {
        dimensions.iter().map(|d| self.kernel.shape[*d]).product()
    }

    fn shape(&self, dimensions: &[usize]) -> Vec<usize> {
        std::iter::once(self.ids.len()).chain(dimensions.iter().map(|d| self.kernel.shape[*d])).collect()
    }

    fn activation(&self, dimensions: &[usize]) -> Array {
        Array::zeros(self.shape(dimensions))
    }

    /// Inputs by outputs.
    fn matrix(&self) -> Matrix<'_> {
        if self.inputs_first() {
            Matrix::new(&self.merged.data, self.width(&self.inputs))
        } else {
            Matrix::new(&self.merged.data, self.width(&self.outputs)).transposed()
        }
    }

    fn by_token<'b>(&self, activation: &'b Array) -> Matrix<'b> {
        Matrix::new(&activation.data, self.ids.len())
    }

    fn forward(&self, x: Option<&Array>) -> Array {
        let width = self.width(&self.outputs);
        let data = match x {
            Some(x) => self.by_token(x).times(self.matrix(), 1.0),
            None => self.ids.iter().flat_map(|row| &self.merged.data[row * width..][..width]).copied().collect(),
        };
        Array { shape: self.shape(&self.outputs), data }
    }

    /// Records the weights' gradients, and returns that of `x`.
    fn backward(&self, x: Option<&Array>, dy: &Array, results: &mut Arrays) -> Option<Array> {
        if self.factors.is_some() || self.layer.trains_kernel {
            let d_kernel = self.kernel_gradient(x, dy);
            if let Some(((a, b), (left, right))) = self.factors.zip(self.update()) {
                let (d_merged, scale) = (as_matrix(&d_kernel), self.layer.scale);
                let d_left = || d_merged.times(right.transposed(), scale);
                let d_right = || left.transposed().times(d_merged, scale);
                let (d_a, d_b) = match (self.layer.peft_shapes, self.inputs_first()) {
                    (false, _) => (d_left(), d_right()),
                    (true, false) => (d_right(), d_left()),
                    (true, true) => {
                        (right.times(d_merged.transposed(), scale), d_merged.transposed().times(left, scale))
                    }
                };
                results.insert((self.index, "d_lora_a"), Array { shape: a.shape.clone(), data: d_a });
                results.insert((self.index, "d_lora_b"), Array { shape: b.shape.clone(), data: d_b });
            }
            if self.layer.trains_kernel {
                results.insert((self.index, "d_kernel"), d_kernel);
            }
        }
        x.map(|x| Array { shape: x.shape.clone(), data: self.by_token(dy).times(self.matrix().transposed(), 1.0) })
    }

    fn kernel_gradient(&self, x: Option<&Array>, dy: &Array) -> Array {
        let shape = self.merged.shape.clone();
        let Some(x) = x else {
            let (mut gradient, width) = (Array::zeros(shape), self.width(&self.outputs));
            for (row, token) in self.ids.iter().zip(dy.data.chunks(width)) {
                add(&mut gradient.data[row * width..][..width], token);
            }
            return gradient;
        };
        let (left, right) = if self.inputs_first() { (x, dy) } else { (dy, x) };
        let data = self.by_token(left).transposed().times(self.by_token(right), 1.0);
        Array { shape, data }.into_permuted(&inverse(&self.order))
    }
}

/// All dimensions but the last, by the last.
fn as_matrix(array: &Array) -> Matrix<'_> {
    Matrix::new(&array.data, array.shape.iter().rev().skip(1).product())
}
