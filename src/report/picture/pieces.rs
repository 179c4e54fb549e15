//! A tensor's pieces as a grid, and the devices that hold them.
//!
//! One dimension runs across and all the others run down, so any rank can be drawn. A piece is known by the first
//! device that holds it: a kernel and its LoRA factors then agree in colour.

use serde::{Deserialize, Serialize};

use crate::maps::HashSet;
use crate::model::{Variable, times};
use crate::placement::{Layout, Mesh, Split};

/// Of too many bands along one side, so many of the first and the last are drawn, with a gap between them.
const BEFORE_GAP: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Piece {
    /// With the first device that holds it.
    Held(u64),
    /// The tensor ends before this device's piece starts.
    Empty(u64),
    /// Stands for pieces that are not drawn.
    Gap,
    /// All of the tensor, on every device.
    Whole,
    Failed,
    Unknown,
}

impl Piece {
    pub fn holder(&self) -> Option<u64> {
        if let Self::Held(device) | Self::Empty(device) = self { Some(*device) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grid {
    /// Elements down and across.
    pub extent: (u64, u64),
    /// The length of each band of pieces, down and across.
    pub rows: Vec<u64>,
    pub columns: Vec<u64>,
    /// Row by row.
    pub pieces: Vec<Piece>,
}

impl Grid {
    /// The tensor as one piece.
    pub fn uncut(shape: &[u64], piece: Piece) -> Self {
        let (across, down) = shape.split_last().unwrap_or((&1, &[]));
        Self { extent: (crate::model::elements(down), *across), rows: vec![1], columns: vec![1], pieces: vec![piece] }
    }

    /// How many different pieces it shows.
    pub fn drawn(&self) -> u64 {
        self.pieces.iter().filter_map(Piece::holder).collect::<HashSet<_>>().len() as u64
    }
}

/// A sound layout of one tensor. A flat one is a tensor of one dimension.
pub(crate) struct Cutting<'a> {
    pub mesh: &'a Mesh,
    /// Each dimension's size, and how it is cut.
    dimensions: Vec<(u64, Split)>,
}

/// A strip of pieces: the part of their first holder's number that it decides, and its length.
type Band = (u64, u64);

impl<'a> Cutting<'a> {
    pub fn new(variable: &Variable, layout: &'a Layout, mesh: &'a Mesh) -> Self {
        let dimensions = match layout {
            Layout::Flat { pieces } => {
                // Under hybrid sharding the partitions lie along one axis, and are copied along the other.
                let own = mesh.axes().iter().filter(|axis| axis.size == *pieces).max_by_key(|axis| axis.name == "fsdp");
                let axes = own.map_or(mesh.axes(), std::slice::from_ref).iter().map(|axis| axis.name.clone());
                vec![(variable.elements(), Split { axes: axes.collect(), pieces: *pieces, packs: 1 })]
            }
            _ => variable.shape.iter().enumerate().map(|(at, size)| (*size, layout.split(at).clone())).collect(),
        };
        Self { mesh: if let Layout::Tiled(tiling) = layout { &tiling.mesh } else { mesh }, dimensions }
    }

    pub fn piece_of(&self, device: u64) -> Piece {
        let bands = self.dimensions.iter().map(|(size, split)| self.band(*size, split, split.piece(self.mesh, device)));
        piece(bands.fold((0, 1), nest))
    }

    /// How many of the pieces hold no element.
    pub fn empty_pieces(&self) -> u64 {
        let filled = |(size, split): &(u64, Split)| {
            let pack = size.div_ceil(split.packs.max(1));
            pack.div_ceil(pack.div_ceil(split.pieces.max(1)).max(1))
        };
        let all = self.dimensions.iter().map(|(_, split)| split.pieces).fold(1, times);
        all.saturating_sub(self.dimensions.iter().map(filled).fold(1, times))
    }

    /// The shape of the smallest piece that holds anything, unless it is as large as the first.
    pub fn smallest(&self) -> Option<Vec<u64>> {
        let lengths = |(size, split): &(u64, Split)| {
            let pack = size.div_ceil(split.packs.max(1));
            let last = pack.saturating_sub(1) / pack.div_ceil(split.pieces.max(1)).max(1);
            (split.length(*size, 0), split.length(*size, last))
        };
        let (first, last): (Vec<_>, Vec<_>) = self.dimensions.iter().map(lengths).unzip();
        (first != last).then_some(last)
    }

    pub fn grid(&self, most_bands: u64) -> Grid {
        // The last dimension runs across, unless that would leave two cuts to run down and none across.
        let cut: Vec<_> = (0..self.dimensions.len()).filter(|at| self.dimensions[*at].1.pieces > 1).collect();
        let across = if let [_, .., last] = cut[..] { last } else { self.dimensions.len().saturating_sub(1) };
        let side = |is_across: bool| -> Vec<_> {
            self.dimensions
                .iter()
                .enumerate()
                .filter(|(at, _)| (*at == across) == is_across)
                .map(|(_, it)| it)
                .collect()
        };
        let (down, across) = (side(false), side(true));
        let (rows, columns) = (self.bands(&down, most_bands), self.bands(&across, most_bands));
        let meet =
            |row: Option<Band>, column: Option<Band>| row.zip(column).map_or(Piece::Gap, |(a, b)| piece(nest(a, b)));
        let extent = |side: &[&(u64, Split)]| side.iter().map(|(size, _)| *size).fold(1, times);
        // A gap is twice as long as the first band.
        let lengths = |bands: &[Option<Band>]| {
            let gap = bands[0].map_or(1, |(_, length)| length.saturating_mul(2));
            bands.iter().map(|band| band.map_or(gap, |(_, length)| length)).collect()
        };
        Grid {
            extent: (extent(&down), extent(&across)),
            pieces: rows.iter().flat_map(|row| columns.iter().map(|column| meet(*row, *column))).collect(),
            rows: lengths(&rows),
            columns: lengths(&columns),
        }
    }

    /// The bands that some dimensions make together, the last varying fastest. `None` is the gap.
    fn bands(&self, side: &[&(u64, Split)], most: u64) -> Vec<Option<Band>> {
        let runs = |split: &Split| times(split.pieces, split.packs).max(1);
        let band = |mut index: u64| {
            Some(side.iter().rev().fold((0, 1), |inner, (size, split)| {
                let piece = index % split.pieces.max(1);
                index /= runs(split);
                nest(self.band(*size, split, piece), inner)
            }))
        };
        match side.iter().map(|(_, split)| runs(split)).fold(1, times) {
            count if count <= most => (0..count).map(band).collect(),
            count => (0..BEFORE_GAP).map(band).chain([None, band(count - 1)]).collect(),
        }
    }

    fn band(&self, size: u64, split: &Split, piece: u64) -> Band {
        let (mut position, mut device) = (piece * (self.mesh.extent(&split.axes) / split.pieces.max(1)).max(1), 0);
        for name in split.axes.iter().rev() {
            let mut from_axis = self.mesh.axes().iter().skip_while(|axis| axis.name != *name).map(|axis| axis.size);
            let along = from_axis.next().unwrap_or(1);
            device += position % along * from_axis.product::<u64>();
            position /= along;
        }
        (device, split.length(size, piece))
    }
}

fn nest(a: Band, b: Band) -> Band {
    (a.0 + b.0, times(a.1, b.1))
}

fn piece((device, elements): Band) -> Piece {
    if elements == 0 { Piece::Empty(device) } else { Piece::Held(device) }
}
