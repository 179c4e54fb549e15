//! The program of a whole unit, and of a variable that belongs to none.

use std::collections::BTreeMap;

use super::builder::{Builder, Terms};
use super::cut::Cut;
use super::meeting::Meeting;
use super::passes::Passes;
use super::program::{Dimension, Id, Operation, Program, Tensor};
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
    #[cfg_attr(not(all(command_line, feature = "native")), expect(dead_code))]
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
    let tokens = Dimension { size: load.tokens, cut: batch_cut(placement) };
    let mut passes = Passes { builder: Builder::default(), tokens, bits: load.activation_bits };
    match layers {
        [] => {}
        [layer] => single(&mut passes, layer, edges),
        [feeders @ .., last] => pair(&mut passes, feeders, last, edges),
    }
    passes.builder.program
}

fn single(passes: &mut Passes, layer: &Projection, edges: Edges) {
    let input = whole_if(edges == Edges::Whole, layer.input());
    let x = (!layer.site.looks_up).then(|| passes.builder.input(passes.activation("x", &input)));
    let dx = there_and_back(passes, layer, x, edges);
    finish(passes, dx, &input);
}

/// Both passes of a unit's last layer. Returns the gradient of its input.
fn there_and_back(passes: &mut Passes, layer: &Projection, x: Option<Id>, edges: Edges) -> Terms {
    let output = whole_if(edges == Edges::Whole && layer.site.job != Job::Head, layer.output());
    let (mut y, mut dx) = (Terms::new(), Terms::new());
    let saved = passes.forward(layer, x, &mut y);
    finish(passes, y, &output);
    passes.builder.backward = true;
    let dy = passes.builder.input(passes.activation("dy", &output));
    passes.backward(layer, &saved, dy, &mut dx);
    dx
}

/// For each feeder, the first that reads the same input. Only latent attention has feeders that differ in it.
pub(crate) fn sources(feeders: &[Projection]) -> Vec<usize> {
    let inputs: Vec<_> = feeders.iter().map(|feeder| whole_if(true, feeder.input())).collect();
    inputs.iter().map(|input| inputs.iter().take_while(|other| *other != input).count()).collect()
}

fn pair(passes: &mut Passes, feeders: &[Projection], last: &Projection, edges: Edges) {
    let (meeting, sources) = (Meeting::new(feeders, last), sources(feeders));
    let input = |source: usize| whole_if(edges == Edges::Whole, feeders[source].input());
    let (mut xs, mut saved, mut met) = (BTreeMap::new(), Vec::new(), None);
    for (index, (feeder, feed)) in feeders.iter().zip(&meeting.feeds).enumerate() {
        passes.builder.projection = index;
        let x =
            *xs.entry(sources[index]).or_insert_with(|| passes.builder.input(passes.activation("x", &input(index))));
        let mut y = Terms::new();
        saved.push(passes.forward(feeder, Some(x), &mut y));
        let Some(y) = passes.builder.sum(y, &passes.cuts(&feed.features)) else { return };
        let joined = passes.activation("x", &meeting.features);
        met = Some(passes.builder.push(Operation::Meet(y, feed.blocks), joined, met));
    }

    passes.builder.projection = feeders.len();
    let d_met = there_and_back(passes, last, met, edges);
    let Some(d_met) = passes.builder.sum(d_met, &passes.cuts(&meeting.features)) else { return };
    let mut dxs = BTreeMap::<usize, Terms>::new();
    for (index, (feeder, feed)) in feeders.iter().zip(&meeting.feeds).enumerate() {
        passes.builder.projection = index;
        let tensor = Tensor { partial: feed.shared.clone(), ..passes.activation("dy", &feed.features) };
        let dy = passes.builder.push(Operation::Meet(d_met, feed.blocks), tensor, None);
        passes.backward(feeder, &saved[index], dy, dxs.entry(sources[index]).or_default());
    }
    for (source, dx) in dxs {
        passes.builder.projection = source;
        finish(passes, dx, &input(source));
    }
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
