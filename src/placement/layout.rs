//! How one tensor lies across the devices.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::Mesh;
use crate::model::{elements, times};
use crate::words;

/// How one dimension is cut. Pieces are `ceil(size / pieces)` long, so late ones may be short or empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Split {
    /// The mesh axes it is spread over, the first varying slowest. Empty for a whole dimension.
    pub axes: Vec<String>,
    /// Usually the axes' extent. When it is a divisor of that, neighbouring devices share a piece.
    pub pieces: u64,
    /// How many runs the dimension holds, each cut on its own: 2 for a packed gate and up.
    pub packs: u64,
}

impl Split {
    pub const WHOLE: Self = Self { axes: Vec::new(), pieces: 1, packs: 1 };

    /// One piece for each device along `axes`.
    pub fn over(axes: Vec<String>, mesh: &Mesh) -> Self {
        Self { pieces: mesh.extent(&axes), axes, packs: 1 }
    }

    /// Which piece a device holds.
    pub fn piece(&self, mesh: &Mesh, device: u64) -> u64 {
        if device == 0 {
            return 0;
        }
        mesh.position(device, &self.axes) / (mesh.extent(&self.axes) / self.pieces.max(1)).max(1)
    }

    /// The indices of a dimension of `size` that make up one piece: a range for each pack.
    pub fn ranges(&self, size: u64, piece: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        let (pieces, longest) = (self.pieces.max(1), size.div_ceil(self.packs.max(1)));
        (0..self.packs.max(1)).map(move |index| {
            let first = (index * longest).min(size);
            let pack = longest.min(size - first);
            let chunk = pack.div_ceil(pieces);
            let start = chunk.saturating_mul(piece).min(pack);
            first + start..first + start.saturating_add(chunk).min(pack)
        })
    }

    pub fn length(&self, size: u64, piece: u64) -> u64 {
        match (self.packs, piece) {
            (1, 0) => size.div_ceil(self.pieces.max(1)),
            _ => self.ranges(size, piece).map(|range| range.end - range.start).sum(),
        }
    }
}

/// A spec with the mesh that its axes belong to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    /// Nearly always the placement's mesh, but a Keras `TensorLayout` may bring its own.
    pub mesh: Mesh,
    /// As the plan wrote them: dimensions past the end are whole, and a faulty spec may be too long.
    pub splits: Vec<Split>,
}

impl Tiling {
    fn lengths(&self, shape: &[u64], device: u64) -> impl Iterator<Item = u64> {
        shape.iter().enumerate().map(move |(dimension, size)| match self.splits.get(dimension) {
            Some(split) => split.length(*size, split.piece(&self.mesh, device)),
            None => *size,
        })
    }
}

/// The names of the axes are left to the comparison, which is quick for the clones of one layout.
impl Hash for Tiling {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.splits.iter().for_each(|split| state.write_u64(split.pieces));
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Layout {
    /// Every device holds all of it.
    Whole,
    Tiled(Arc<Tiling>),
    /// Flattened, padded and cut into equal partitions, one for each device, as ZeRO-3 does.
    Flat {
        pieces: u64,
    },
}

impl Layout {
    /// A layout from the axes named for each dimension.
    pub fn tiled(mesh: &Mesh, spec: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self::from_splits(mesh, spec.into_iter().map(|axes| Split::over(axes, mesh)).collect())
    }

    pub fn from_splits(mesh: &Mesh, splits: Vec<Split>) -> Self {
        Self::Tiled(Arc::new(Tiling { mesh: mesh.clone(), splits }))
    }

    pub fn splits(&self) -> &[Split] {
        match self {
            Self::Tiled(tiling) => &tiling.splits,
            Self::Whole | Self::Flat { .. } => &[],
        }
    }

    pub fn split(&self, dimension: usize) -> &Split {
        static WHOLE: Split = Split::WHOLE;
        self.splits().get(dimension).unwrap_or(&WHOLE)
    }

    /// How many different pieces there are.
    pub fn pieces(&self) -> u64 {
        match self {
            Self::Flat { pieces } => *pieces,
            _ => self.splits().iter().fold(1, |product, split| times(product, split.pieces)),
        }
    }

    /// The shape of what a device holds. No device holds more than device 0.
    pub fn shard_shape(&self, shape: &[u64], device: u64) -> Vec<u64> {
        match self {
            Self::Whole => shape.to_vec(),
            Self::Flat { .. } => vec![self.shard_elements(shape, device)],
            Self::Tiled(tiling) => tiling.lengths(shape, device).collect(),
        }
    }

    /// How many elements a device holds.
    pub fn shard_elements(&self, shape: &[u64], device: u64) -> u64 {
        match self {
            Self::Whole => elements(shape),
            Self::Flat { pieces } => elements(shape).div_ceil((*pieces).max(1)),
            Self::Tiled(tiling) => tiling.lengths(shape, device).fold(1, times),
        }
    }

    /// The spec for people, padded to `rank`: `("model", None, None)`, `replicated`, `flat 1/8`.
    pub fn describe(&self, rank: usize) -> String {
        let quoted = |axis: &String| words::python_string(axis, '"');
        match self {
            Self::Whole => "replicated".to_owned(),
            Self::Flat { pieces } => format!("flat 1/{pieces}"),
            Self::Tiled(tiling) => words::tuple((0..rank.max(tiling.splits.len())).map(|dimension| {
                match self.split(dimension).axes.as_slice() {
                    [] => "None".to_owned(),
                    [axis] => quoted(axis),
                    axes => words::tuple(axes.iter().map(quoted)),
                }
            })),
        }
    }
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// Every element lies on as many devices as share its piece, and device 0 holds the most.
        #[test]
        fn shards_tile_their_tensor(
            sizes in prop::collection::vec(1..5u64, 3),
            homes in prop::collection::vec(0..3usize, 3),
            rows in 0..12u64,
            columns in 1..17u64,
            packs in 1..3u64,
        ) {
            let mesh = Mesh::new(["a", "b", "c"].into_iter().zip(sizes)).unwrap();
            let over = |dimension| mesh.axes().iter().zip(&homes).filter(|(_, home)| **home == dimension).map(|(axis, _)| axis.name.clone()).collect();
            let layout = Layout::from_splits(&mesh, vec![Split::over(over(0), &mesh), Split { packs, ..Split::over(over(1), &mesh) }]);
            let shape = [rows, columns];

            let mut holders = vec![0; (shape[0] * shape[1]) as usize];
            for device in 0..mesh.devices() {
                let held = |at: usize| layout.split(at).ranges(shape[at], layout.split(at).piece(&mesh, device)).flatten().collect::<Vec<_>>();
                let (rows, columns) = (held(0), held(1));
                rows.iter().for_each(|row| columns.iter().for_each(|column| holders[(row * shape[1] + column) as usize] += 1));
                prop_assert_eq!(layout.shard_shape(&shape, device), [rows.len() as u64, columns.len() as u64]);
                prop_assert!(layout.shard_shape(&shape, device).iter().zip(layout.shard_shape(&shape, 0)).all(|(own, first)| *own <= first));
            }
            prop_assert!(holders.iter().all(|count| *count == mesh.devices() / layout.pieces()));
        }
    }
}
