//! Takes the same steps on the sharded network and on the unsharded one.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::compare;
use super::functions::softmax;
use super::indices::Part;
use super::machine::weights::{Copies, Gradient, Piece};
use super::machine::{Machine, Running, Shards, Stop, shared};
use super::matrix::{Matrix, Processor};
use super::network::{Method, Network, Parameter};
use super::outcome::{Curves, Kind, Outcome, Sent};
use super::seeded::{Seeded, hash};
use crate::cost::communication::cut::extent;
use crate::error::{Error, Result};
use crate::maps::HashMap;

/// Adam's step, as a share of the deviation that a parameter starts with.
const RATE: f32 = 0.03;
const DECAYS: [f32; 2] = [0.9, 0.999];
/// Large enough that a gradient which is only noise moves nothing.
const EPSILON: f32 = 1e-4;

/// What one forward and backward pass gave.
#[derive(Default)]
struct Pass {
    loss: f32,
    outputs: Vec<(String, Shards)>,
    input_gradient: Option<Shards>,
    /// For each trainable parameter, its index and each device's gradient.
    gradients: Vec<(usize, Vec<Rc<Gradient>>)>,
    sent: Vec<Sent>,
    operations: f64,
    raised: Option<(String, String)>,
}

/// A network with its parameters and its optimizer.
struct Learner<'a> {
    network: &'a Network,
    processor: &'a dyn Processor,
    /// Empty for a network that takes no steps, whose parameters may be too large to keep.
    copies: Vec<Copies>,
    /// For each parameter and device, Adam's two moments.
    moments: Vec<Vec<Rc<[Vec<f32>; 2]>>>,
}

fn token(row: usize, vocabulary: usize) -> usize {
    hash(row as u32 + 1) as usize % vocabulary.max(1)
}

impl<'a> Learner<'a> {
    fn new(network: &'a Network, processor: &'a dyn Processor) -> Result<Self> {
        let kept = if network.steps > 0 { &network.parameters[..] } else { &[] };
        let copies = |parameter: &Parameter| {
            let piece = |part: Part| Arc::new(Piece { values: parameter.values.part(&part), part });
            shared(network.devices(), |device| parameter.stored(device), |device| Ok(piece(parameter.stored(device))))
        };
        let copies = kept.iter().map(copies).collect::<Result<_>>()?;
        Ok(Self { network, processor, copies, moments: vec![vec![Rc::default(); network.devices()]; kept.len()] })
    }

    /// A seeded row of the stream's width for each token.
    fn stream(&self, seed: u32) -> Matrix {
        let part = Part { rows: (0..self.network.tokens()).into(), columns: (0..self.network.hidden).into() };
        Seeded::new(u32::MAX - seed, 1.0, self.network.precision).part(&part)
    }

    fn pass(&self) -> Result<Pass> {
        let mut pass = Pass { raised: self.network.refusal.clone(), ..Pass::default() };
        if pass.raised.is_some() {
            return Ok(pass);
        }
        let mut machine = Machine::new(self.network, self.processor, (!self.copies.is_empty()).then_some(&self.copies));
        match self.there_and_back(&mut machine, &mut pass) {
            Ok(()) => {}
            Err(Stop::Raised(error)) => pass.raised = Some((machine.place.to_owned(), error)),
            Err(Stop::Broken(error)) => return Err(error),
        }
        let outputs = machine.outputs.into_iter().map(|(path, shards)| (path.to_owned(), shards)).collect();
        Ok(Pass { outputs, sent: machine.sent, operations: machine.operations, ..pass })
    }

    fn there_and_back(&self, machine: &mut Machine, pass: &mut Pass) -> Running<()> {
        let network = self.network;
        let whole = match &network.table {
            Some(table) => {
                let vocabulary = network.parameters[table.weights.kernel].shape()[1];
                let mut one_hot = Matrix::zeros(network.tokens(), vocabulary);
                (0..one_hot.rows).for_each(|row| one_hot.row_mut(row)[token(row, vocabulary)] = 1.0);
                one_hot
            }
            None => self.stream(1),
        };
        let x = machine.deal(&whole)?;
        let (input, x) = if network.passes_gradient { machine.track(x)? } else { (x.clone(), x) };
        let y = machine.forward(x)?;

        // Under a compiler the loss exists once. Under a `tp_plan`, each device starts from its own.
        let counted = if network.method == Method::Styles { 1 } else { extent(&network.sharing()) };
        let (share, targets) = (1.0 / (network.tokens() as u64 * counted) as f32, self.stream(2));
        let key = |device: usize| (Arc::as_ptr(&y.shards[device]), network.rows(device));
        let losses = shared(y.shards.len(), key, |device| {
            let (loss, gradient) = self.loss(&y.shards[device], network.rows(device).start, &targets);
            Running::Ok((loss, Arc::new(gradient.map(|value| value * share))))
        })?;
        let seen = network.rows(0).len() * losses.len();
        pass.loss = losses.iter().map(|(loss, _)| loss).sum::<f32>() / seen as f32;
        machine.backward(&y, losses.into_iter().map(|(_, gradient)| gradient).collect())?;

        pass.input_gradient = machine.gradient(&input);
        for index in (0..network.parameters.len()).rev().filter(|index| network.parameters[*index].trainable) {
            pass.gradients.push((index, machine.reduced(index)?));
        }
        Ok(())
    }

    /// The summed loss of the tokens from `first` on, and its gradient: the cross-entropy of the next token after a
    /// head, and else the mean square of the distance from a target.
    fn loss(&self, y: &Matrix, first: usize, targets: &Matrix) -> (f32, Matrix) {
        let (mut loss, mut gradient) = (0.0, y.clone());
        for row in (0..y.rows).filter(|_| y.columns > 0) {
            let values = gradient.row_mut(row);
            if self.network.head.is_some() {
                let next = token(first + row + 1, y.columns);
                softmax(values);
                loss -= values[next].max(f32::MIN_POSITIVE).ln();
                values[next] -= 1.0;
            } else {
                for (value, target) in values.iter_mut().zip(targets.row(first + row)) {
                    loss += (*value - target).powi(2) / y.columns as f32;
                    *value = 2.0 * (*value - target) / y.columns as f32;
                }
            }
        }
        (loss, gradient)
    }

    /// Each device updates its own piece from its own gradient.
    fn update(&mut self, pass: &Pass, step: i32) -> Result<()> {
        let corrections = DECAYS.map(|decay| 1.0 - decay.powi(step));
        for (index, gradients) in &pass.gradients {
            let (seeded, copies, moments) =
                (self.network.parameters[*index].values, &self.copies[*index], &self.moments[*index]);
            let key = |device: usize| (Arc::as_ptr(&copies[device]), Rc::as_ptr(&gradients[device]));
            let updated = shared(copies.len(), key, |device| {
                let (mut piece, mut gradient) = (Piece::clone(&copies[device]), Matrix::default());
                gradients[device].evaluate(&piece.part, self.processor, &mut gradient)?;
                let [mut mean, mut square] = (*moments[device]).clone();
                [&mut mean, &mut square].into_iter().for_each(|moment| moment.resize(gradient.data.len(), 0.0));
                for (at, (value, gradient)) in piece.values.data.iter_mut().zip(gradient.data).enumerate() {
                    mean[at] += (1.0 - DECAYS[0]) * (gradient - mean[at]);
                    square[at] += (1.0 - DECAYS[1]) * (gradient * gradient - square[at]);
                    let direction = mean[at] / corrections[0] / ((square[at] / corrections[1]).sqrt() + EPSILON);
                    *value -= RATE * seeded.deviation * direction;
                }
                seeded.precision.round(&mut piece.values.data);
                Result::Ok((Arc::new(piece), Rc::new([mean, square])))
            })?;
            (self.copies[*index], self.moments[*index]) = updated.into_iter().unzip();
        }
        Ok(())
    }

    /// How far apart the copies of each trained parameter are, where several devices hold the same piece.
    fn drift(&self) -> Vec<(String, f32)> {
        let of_parameter = |(parameter, copies): (&Parameter, &Copies)| {
            let (mut first, mut drift) = (HashMap::default(), 0.0f32);
            for piece in copies {
                let values = &first.entry(&piece.part).or_insert(piece).values;
                drift = drift.max(piece.values.largest_difference(values) / values.largest().max(f32::MIN_POSITIVE));
            }
            (parameter.trainable && first.len() < copies.len()).then(|| (parameter.path.clone(), drift))
        };
        self.network.parameters.iter().zip(&self.copies).filter_map(of_parameter).collect()
    }
}

/// Runs the network sharded and unsharded. `progress` is told how many steps are done, and how many there are.
///
/// # Errors
///
/// When the processor fails. A plan that raises or computes wrongly is an outcome.
pub(crate) fn run(
    network: &Network,
    processor: &dyn Processor,
    progress: &mut dyn FnMut(usize, usize),
) -> Result<Outcome> {
    let unsharded = network.unsharded();
    let (mut ours, mut theirs) = (Learner::new(network, processor)?, Learner::new(&unsharded, processor)?);
    let mut outcome = Outcome {
        method: network.method,
        precision: network.precision,
        tolerance: network.tolerance(),
        raised: None,
        tensors: Vec::new(),
        collectives: Vec::new(),
        curves: Curves::default(),
        time: Duration::ZERO,
        operations: 0.0,
    };
    for step in 0..network.steps.max(1) {
        progress(step, network.steps.max(1));
        let start = processor.clock();
        let found = ours.pass()?;
        outcome.time += processor.clock() - start;
        if found.raised.is_some() {
            return Ok(Outcome { raised: found.raised, collectives: found.sent, ..outcome });
        }
        let expected = theirs.pass()?;
        if let Some((layer, error)) = expected.raised {
            return Err(Error::new(format!(
                "the unsharded run failed in {layer}, which is a bug in shardlens: {error}"
            )));
        }
        outcome.operations += expected.operations;
        if step == 0 {
            compare_all(network, &found, &expected, processor, &mut outcome)?;
            outcome.collectives.clone_from(&found.sent);
        }
        if network.steps > 0 {
            outcome.curves.sharded.push(found.loss);
            outcome.curves.unsharded.push(expected.loss);
            ours.update(&found, step as i32 + 1)?;
            theirs.update(&expected, step as i32 + 1)?;
        }
    }
    outcome.curves.copies = ours.drift();
    Ok(outcome)
}

fn compare_all(
    network: &Network,
    found: &Pass,
    expected: &Pass,
    processor: &dyn Processor,
    outcome: &mut Outcome,
) -> Result<()> {
    for ((path, shards), (_, whole)) in found.outputs.iter().zip(&expected.outputs) {
        outcome.tensors.push(compare::activation(network, path, Kind::Output, shards, &whole[0])?);
    }
    for ((index, gradients), (_, whole)) in found.gradients.iter().zip(&expected.gradients) {
        outcome.tensors.push(compare::gradient(&network.parameters[*index], gradients, &whole[0], processor)?);
    }
    if let Some((shards, whole)) = found.input_gradient.as_ref().zip(expected.input_gradient.as_ref()) {
        outcome.tensors.push(compare::activation(network, &network.name, Kind::InputGradient, shards, &whole[0])?);
    }
    Ok(())
}

/// For each trainable parameter of the unsharded network: its path, its gradient's length, and the slope of the loss
/// in that direction by a central difference.
#[cfg(all(test, command_line, feature = "native"))]
pub(crate) fn slopes(network: &Network, processor: &dyn Processor) -> Vec<(String, f32, f32)> {
    const STEP: f32 = 0.02;
    let network = network.unsharded();
    let mut learner = Learner::new(&network, processor).unwrap();
    let slope = |(index, gradients): (usize, Vec<Rc<Gradient>>)| {
        let (start, mut gradient) = (learner.copies[index][0].clone(), Matrix::default());
        gradients[0].evaluate(&start.part, processor, &mut gradient).unwrap();
        let length = gradient.data.iter().map(|value| value * value).sum::<f32>().sqrt();
        let [ahead, behind] = [STEP, -STEP].map(|step| {
            let mut moved = Piece::clone(&start);
            super::matrix::add(&mut moved.values.data, &gradient.data, step / length.max(f32::MIN_POSITIVE));
            learner.copies[index][0] = Arc::new(moved);
            learner.pass().unwrap().loss
        });
        learner.copies[index][0] = start;
        (network.parameters[index].path.clone(), length, (ahead - behind) / (2.0 * STEP))
    };
    // A sample, since each takes two passes.
    Learner::new(&network, processor).unwrap().pass().unwrap().gradients.into_iter().rev().take(16).map(slope).collect()
}
