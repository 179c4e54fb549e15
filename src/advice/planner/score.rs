//! Which of two plans is better.

use crate::cost::{Cost, Verdict};
use crate::model::Variable;
use crate::placement::Placement;

/// The most that a device may hold, in hundredths of an even split.
const EVEN: u64 = 115;

/// A plan this even stays so when adapters are added later.
const EVEN_WITH_ROOM: u64 = 108;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Room {
    Enough,
    Tight,
    /// With the step's peak.
    Short(u64),
}

/// Lower is better, and earlier fields count for more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score {
    room: Room,
    /// What a device holds, in hundredths of an even split. All plans that are even enough are equal here.
    load: u64,
    warnings: usize,
    /// Bytes that a device sends for each token, since meshes differ in their smallest batch.
    traffic: u64,
}

impl Score {
    /// `spread` is the number of devices over which the plan means to spread the weights.
    pub fn of(placement: &Placement, cost: &Cost, spread: u64, warnings: usize) -> Self {
        let room = match cost.fit.as_ref().map(|fit| fit.verdict) {
            _ if cost.is_likely_short() => Room::Short(cost.peak()),
            Some(Verdict::Tight | Verdict::OutOfMemory) => Room::Tight,
            Some(Verdict::Fits | Verdict::Unknown) | None => Room::Enough,
        };
        let load = match (100.0 * unevenness(placement, spread)).ceil() as u64 {
            ..=EVEN_WITH_ROOM => 0,
            load => load.max(EVEN),
        };
        Self { room, load, warnings, traffic: cost.sent(placement) / cost.step.tokens().max(1) }
    }

    pub fn fits(self) -> bool {
        self.room <= Room::Tight
    }

    pub fn is_comfortable(self) -> bool {
        self.room == Room::Enough
    }

    /// Whether it fits, spreads the weights evenly and earns no warning.
    pub fn is_sound(self) -> bool {
        self.fits() && self.load <= EVEN && self.warnings == 0
    }
}

/// What the fullest device holds, as a multiple of an even split over `devices`.
pub(super) fn unevenness(placement: &Placement, devices: u64) -> f64 {
    let whole: u64 = placement.model.variables.iter().map(Variable::bytes).sum();
    placement.weights(0) as f64 * devices as f64 / whole.max(1) as f64
}
