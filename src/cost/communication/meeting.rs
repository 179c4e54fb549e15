//! Where the outputs of a unit's first layers must lie for attention or an activation function to join them.

use super::cut::{Cut, Digit};
use super::program::Dimension;
use super::projection::{Projection, whole_if};
use crate::model::{Job, elements};
use crate::numbers::gcd;

/// What the meeting asks of one layer's output.
pub(crate) struct Feed {
    /// Its features, cut so that each device holds all that its part of the meeting reads.
    pub(super) features: Vec<Dimension>,
    /// Along these, devices read the same values, as query heads do a shared KV head.
    pub(super) shared: Vec<Digit>,
    /// See [`Operation::Meet`](super::program::Operation::Meet).
    pub blocks: u64,
}

pub(crate) struct Meeting {
    /// The input of the last layer.
    pub(super) features: Vec<Dimension>,
    pub feeds: Vec<Feed>,
}

fn shape(features: &[Dimension]) -> Vec<u64> {
    features.iter().map(|dimension| dimension.size).collect()
}

/// The first dimension in which two lists of features differ, if any.
fn difference(output: &[Dimension], input: &[Dimension]) -> Option<usize> {
    if output.len() != input.len() {
        return Some(0);
    }
    output.iter().zip(input).position(|(a, b)| a.size != b.size)
}

impl Meeting {
    pub fn new(feeders: &[Projection], last: &Projection) -> Self {
        let mut features = last.input();
        if features.iter().all(|dimension| dimension.cut.is_whole()) && !last.boundary.splits_input {
            // Gathering once after the meeting is cheaper than gathering each output before it.
            let alike = feeders.iter().map(Projection::output).find(|output| shape(output) == shape(&features));
            features = alike.unwrap_or(features);
        }
        features = whole_if(feeders.iter().any(|feeder| feeder.boundary.gathers_output), features);

        let attends = last.site.job == Job::AttentionOutput;
        let differs = feeders.iter().filter_map(|feeder| difference(&feeder.output(), &features)).min();
        let last_cut = if attends { Some(0) } else { differs };
        for dimension in features.iter_mut().skip(last_cut.map_or(usize::MAX, |last| last + 1)) {
            dimension.cut = Cut::WHOLE;
        }
        if last.heads[0].is_some_and(|heads| attends && !heads.is_multiple_of(features[0].cut.pieces())) {
            features[0].cut = Cut::WHOLE;
        }
        let feeds = feeders.iter().map(|feeder| feed(feeder, last, &features)).collect();
        Self { features, feeds }
    }
}

fn feed(feeder: &Projection, last: &Projection, meeting: &[Dimension]) -> Feed {
    let output = feeder.output();
    let Some(at) = difference(&output, meeting) else {
        return Feed { features: meeting.to_vec(), shared: Vec::new(), blocks: 1 };
    };
    let (own, wanted) = (&output[at], &meeting[at]);
    let has_halves = output.len() == meeting.len()
        && at + 1 == output.len()
        && own.size == wanted.size.saturating_mul(2)
        && (feeder.site.job == Job::FusedGateUp || own.cut.packs > 1);
    let (blocks, cut, shared) = if has_halves {
        (1, Cut::new(wanted.cut.digits.clone(), wanted.cut.packs * 2), Vec::new())
    } else {
        let heads = |heads: Option<u64>| heads.filter(|_| at == 0);
        let parts = heads(last.heads[0]).unwrap_or(wanted.size);
        let common = gcd(heads(feeder.heads[1]).unwrap_or(own.size), parts);
        let pieces = gcd(common, wanted.cut.pieces());
        let is_regular = wanted.cut.packs == 1 && parts.is_multiple_of(wanted.cut.pieces());
        let coarse = wanted.cut.coarsen(pieces).filter(|_| is_regular);
        let (cut, shared) = coarse.unwrap_or_else(|| (Cut::WHOLE, wanted.cut.digits.clone()));
        (if last.site.job == Job::AttentionOutput { common } else { pieces }, cut, shared)
    };
    let mut features = whole_if(true, output.clone());
    features[..at].clone_from_slice(&meeting[..at]);
    features[at].cut = cut;
    Feed { features, shared, blocks: elements(&shape(&meeting[..at])).saturating_mul(blocks) }
}
