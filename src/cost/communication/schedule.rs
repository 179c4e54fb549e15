//! The program of a whole unit, and of a variable that belongs to none.

use super::builder::{Builder, Terms};
use super::cut::Cut;
use super::meeting::Meeting;
use super::passes::Passes;
use super::program::{Dimension, Operation, Program, Tensor};
use super::projection::{Projection, whole_if};
use super::weight::{Weight, batch_cut};
use crate::model::{Job, LayerKind, Part};
use crate::placement::Placement;

/// How activations lie where they enter and leave a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edges {
    /// As between the units of a model: split by tokens alone. Logits may stay split for the loss.
    Whole,
    /// As the first and last kernel want them, which shows what one layer costs by itself.
    Split,
}

/// The size of a step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    /// On all devices together.
    pub tokens: u64,
    pub activation_bits: u64,
}

/// The forward and backward pass of a unit. Its inputs are the weights, `x` and `dy`.
pub(crate) fn unit(placement: &Placement, layers: &[Projection], edges: Edges, load: Load) -> Program {
    let Some((last, feeders)) = layers.split_last() else { return Program::default() };
    let tokens = Dimension { size: load.tokens, cut: batch_cut(placement) };
    let mut passes = Passes { builder: Builder::default(), tokens, bits: load.activation_bits };
    let input = whole_if(edges == Edges::Whole, layers[0].input());
    let output = whole_if(edges == Edges::Whole && last.site.job != Job::Head, last.output());
    let meeting = Meeting::new(feeders, last);

    let x = (!layers[0].site.looks_up).then(|| passes.builder.input(passes.activation("x", &input)));
    let (mut saved, mut met) = (Vec::new(), None);
    for (index, (feeder, feed)) in feeders.iter().zip(&meeting.feeds).enumerate() {
        passes.builder.projection = index;
        let mut y = Terms::new();
        saved.push(passes.forward(feeder, x, &mut y));
        let Some(y) = passes.builder.sum(y, &passes.cuts(&feed.features)) else { continue };
        met =
            Some(passes.builder.push(Operation::Meet(y, feed.blocks), passes.activation("x", &meeting.features), met));
    }
    passes.builder.projection = feeders.len();
    let mut y = Terms::new();
    let saved_last = passes.forward(last, met.or(x), &mut y);
    finish(&mut passes, y, &output);

    passes.builder.backward = true;
    let dy = passes.builder.input(passes.activation("dy", &output));
    let mut dx = Terms::new();
    passes.backward(last, &saved_last, dy, &mut dx);
    if !feeders.is_empty()
        && let Some(d_met) = passes.builder.sum(std::mem::take(&mut dx), &passes.cuts(&meeting.features))
    {
        for (index, (feeder, feed)) in feeders.iter().zip(&meeting.feeds).enumerate() {
            passes.builder.projection = index;
            let tensor = Tensor { partial: feed.shared.clone(), ..passes.activation("dy", &feed.features) };
            let dy = passes.builder.push(Operation::Meet(d_met, feed.blocks), tensor, None);
            passes.backward(feeder, &saved[index], dy, &mut dx);
        }
    }
    passes.builder.projection = 0;
    finish(&mut passes, dx, &input);
    passes.builder.program
}

/// Makes a sum an output of the program, in the name of the current projection.
fn finish(passes: &mut Passes, terms: Terms, features: &[Dimension]) {
    let cuts = passes.cuts(features);
    let builder = &mut passes.builder;
    if let Some(result) = builder.sum(terms, &cuts) {
        builder.program.tensors[result].projection = builder.projection;
        builder.program.outputs.push(result);
    }
}

/// The traffic of a variable that no product uses: a bias, a norm's scale, a convolution's kernel.
pub(super) fn lone_variable(placement: &Placement, index: usize) -> Program {
    let variable = &placement.model.variables[index];
    let names = if variable.part == Part::Bias { ["bias", "d_bias"] } else { ["weight", "d_weight"] };
    let weight = Weight::new(placement, index, names, (0..variable.shape.len()).collect());
    // What lies beside a split kernel is used split. How other layers would use pieces is unknown, so they get all.
    let kind = placement.model.layers.get(variable.layer).map(|layer| layer.kind);
    let stays_split = matches!(kind, Some(LayerKind::Linear | LayerKind::Embedding | LayerKind::Experts));
    let cuts = if stays_split { weight.working.clone() } else { vec![Cut::WHOLE; variable.shape.len()] };

    let mut builder = Builder::default();
    let loaded = weight.load(&mut builder, &cuts);
    builder.backward = true;
    let used = weight.reload(&mut builder, loaded);
    if variable.trainable {
        let partial = batch_cut(placement).digits;
        let gradient = builder.input(Tensor { name: weight.gradient_name, partial, ..builder.tensor(used).clone() });
        weight.deliver(&mut builder, gradient);
    }
    builder.program
}
