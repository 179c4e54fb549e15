//! A variable as the devices store it: how it is fetched for use, and how its gradient gets home.

use super::builder::Builder;
use super::cut::{Cut, Digit, extent};
use super::program::{Dimension, Id, Tensor};
use crate::model::elements;
use crate::placement::{Layout, Partitioned, Placement};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Weight {
    /// Index into `Model::variables`.
    pub variable: usize,
    pub name: &'static str,
    pub gradient_name: &'static str,
    /// The variable's dimensions, in the order in which products want them.
    pub order: Vec<usize>,
    /// In that order, cut as they are stored.
    pub dimensions: Vec<Dimension>,
    /// The padded length and its cut, when it is stored flat.
    pub flat: Option<Dimension>,
    /// How it is cut while in use: never along an axis on which devices see different data.
    pub working: Vec<Cut>,
    pub bits: u64,
    /// Whether it is let go after the forward pass and gathered again for the backward one.
    regathered: bool,
    /// The cut of a flat gradient, where the optimizer is partitioned and the variable is not.
    optimizer: Cut,
}

/// How the tokens are spread over the devices.
pub(crate) fn batch_cut(placement: &Placement) -> Cut {
    let on_batch = |(name, _): &(&str, Digit)| placement.batch_axes.iter().any(|axis| axis == name);
    Cut::new(Digit::of_mesh(&placement.mesh).filter(on_batch).map(|(_, digit)| digit).collect(), 1)
}

/// The cut of each dimension, or of the flattened tensor. `None` for a layout that does not tile these devices.
pub(crate) fn stored_cuts(placement: &Placement, variable: usize) -> Option<Vec<Cut>> {
    let (layout, devices) = (&placement.placed[variable].layout, placement.mesh.devices());
    let rank = placement.model.variables[variable].shape.len();
    match layout {
        Layout::Whole => Some(vec![Cut::WHOLE; rank]),
        Layout::Flat { pieces: 0 | 1 } => Some(vec![Cut::WHOLE]),
        Layout::Flat { pieces } => {
            let all = Digit::of_mesh(&placement.mesh).map(|(_, digit)| digit).collect();
            let neighbours = vec![Digit { stride: 1, size: *pieces }];
            let digits = [batch_cut(placement).digits, all, neighbours].into_iter().find(|d| extent(d) == *pieces)?;
            devices.is_multiple_of(*pieces).then(|| vec![Cut::new(digits, 1)])
        }
        Layout::Tiled(tiling) => {
            let cuts = (0..rank).map(|dimension| Cut::from_split(layout.split(dimension), &tiling.mesh));
            let cuts: Vec<Cut> = cuts.collect::<Option<_>>()?;
            let digits: Vec<Digit> = cuts.iter().flat_map(|cut| cut.digits.clone()).collect();
            let distinct = digits.iter().enumerate().all(|(index, digit)| !digit.overlaps_any(&digits[..index]));
            (distinct && devices.is_multiple_of(tiling.mesh.devices())).then_some(cuts)
        }
    }
}

impl Weight {
    /// A variable that cannot be placed counts as whole.
    pub(super) fn new(placement: &Placement, variable: usize, names: [&'static str; 2], order: Vec<usize>) -> Self {
        let (source, placed) = (&placement.model.variables[variable], &placement.placed[variable]);
        let batch = batch_cut(placement);
        let cuts = stored_cuts(placement, variable).filter(|_| placed.fault.is_none());
        let (flat, cuts) = match (&placed.layout, cuts) {
            (Layout::Flat { .. }, Some(mut cuts)) => (cuts.pop().map(|cut| padded(source.elements(), cut)), Vec::new()),
            (_, cuts) => (None, cuts.unwrap_or_default()),
        };
        let dimension =
            |d: &usize| Dimension { size: source.shape[*d], cut: cuts.get(*d).cloned().unwrap_or(Cut::WHOLE) };
        let dimensions: Vec<_> = order.iter().map(dimension).collect();
        let only_stored = placement.partitioned == Partitioned::Parameters;
        let working = |d: &Dimension| if only_stored { Cut::WHOLE } else { d.cut.without(&batch.digits, d.size) };
        let shards_optimizer = matches!(placement.partitioned, Partitioned::OptimizerState | Partitioned::Gradients);
        Self {
            variable,
            name: names[0],
            gradient_name: names[1],
            order,
            working: dimensions.iter().map(working).collect(),
            dimensions,
            flat,
            bits: source.dtype.bits(),
            regathered: only_stored && placed.persistent != Some(true),
            optimizer: if shards_optimizer && placed.layout == Layout::Whole { batch } else { Cut::WHOLE },
        }
    }

    pub fn shape(&self) -> Vec<u64> {
        self.dimensions.iter().map(|dimension| dimension.size).collect()
    }

    /// Makes it an input of the program, and brings it into the given cuts.
    pub(super) fn load(&self, builder: &mut Builder, cuts: &[Cut]) -> Loaded {
        let dimensions = self.flat.clone().map_or_else(|| self.dimensions.clone(), |flat| vec![flat]);
        let stored =
            builder.input(Tensor { name: self.name, projection: 0, dimensions, partial: Vec::new(), bits: self.bits });
        Loaded { stored: self.regathered.then_some(stored), id: self.fetch(builder, stored, cuts) }
    }

    /// The loaded weight for the backward pass.
    pub(super) fn reload(&self, builder: &mut Builder, loaded: Loaded) -> Id {
        let cuts = builder.tensor(loaded.id).cuts();
        loaded.stored.map_or(loaded.id, |stored| self.fetch(builder, stored, &cuts))
    }

    fn fetch(&self, builder: &mut Builder, mut id: Id, cuts: &[Cut]) -> Id {
        if self.flat.is_some() {
            id = builder.redistribute(id, &[Cut::WHOLE]);
            id = builder.reshape(id, &self.shape());
        }
        builder.redistribute(id, cuts)
    }

    /// Sums a gradient into the layout in which the weight is stored, and makes it an output of the program.
    pub(super) fn deliver(&self, builder: &mut Builder, mut gradient: Id) {
        let shape = self.shape();
        let partitioned = (!self.optimizer.is_whole()).then(|| padded(elements(&shape), self.optimizer.clone()));
        if let Some(flat) = self.flat.as_ref().or(partitioned.as_ref()) {
            if builder.tensor(gradient).dimensions.iter().any(|dimension| !dimension.cut.is_whole()) {
                gradient = builder.redistribute(gradient, &vec![Cut::WHOLE; shape.len()]);
            }
            gradient = builder.reshape(gradient, &[flat.size]);
            gradient = builder.redistribute(gradient, std::slice::from_ref(&flat.cut));
        }
        if partitioned.is_some() {
            // Each device updates its own part and shares it. The gradient stands in for the update.
            gradient = builder.redistribute(gradient, &[Cut::WHOLE]);
            gradient = builder.reshape(gradient, &shape);
        } else if self.flat.is_none() {
            gradient =
                builder.redistribute(gradient, &self.dimensions.iter().map(|d| d.cut.clone()).collect::<Vec<_>>());
        }
        builder.program.outputs.push(gradient);
    }
}

/// A weight that is ready for use.
#[derive(Clone, Copy)]
pub(super) struct Loaded {
    /// Its stored form, if the backward pass has to fetch it again.
    stored: Option<Id>,
    pub id: Id,
}

impl Loaded {
    /// One that stays for the backward pass.
    pub fn kept(id: Id) -> Self {
        Self { stored: None, id }
    }
}

fn padded(elements: u64, cut: Cut) -> Dimension {
    Dimension { size: elements.div_ceil(cut.pieces()).saturating_mul(cut.pieces()), cut }
}
