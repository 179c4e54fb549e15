//! How a tensor is cut across the mesh, as a grid of pieces.
//!
//! The last dimension runs across and all the others run down, so any rank can be drawn. A piece
//! is known by the first device that holds it: a kernel and its LoRA factors then agree in colour.

use serde::{Deserialize, Serialize};

use super::links;
use crate::maps::HashMap;
use crate::model::{Part, Role, Variable};
use crate::placement::{Layout, Mesh, Placed, Placement, Split};
use crate::words;

/// Pieces drawn along one side, and devices drawn of the mesh.
const MOST_BANDS: u64 = 16;
const MOST_DEVICES: u64 = 64;
/// Devices searched for the holder of a piece.
const MOST_SEARCHED: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Piece {
    pub device: Option<u64>,
    pub empty: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Tensor {
    pub name: String,
    pub shape: String,
    pub selected: bool,
    /// The code of what prevents its placement.
    pub fault: Option<String>,
    /// Elements down and across.
    pub extent: (u64, u64),
    /// The length of each band of pieces, down and across.
    pub rows: Vec<u64>,
    pub columns: Vec<u64>,
    /// Row by row. Empty when every device has all of it.
    pub pieces: Vec<Piece>,
    /// The picture in words.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::web) struct Picture {
    pub path: String,
    pub reason: String,
    /// The variable; or, in an adapted layer, the weight and its two factors.
    pub tensors: Vec<Tensor>,
    pub mesh: String,
    pub mesh_columns: u64,
    /// For the first devices, the first device that holds the same piece of the first tensor.
    pub twins: Vec<u64>,
    pub devices: u64,
}

pub(super) fn picture(placement: &Placement, index: usize) -> Picture {
    let variables = &placement.model.variables;
    let chosen = &variables[index];
    let sibling = |part| variables.iter().position(|variable| variable.layer == chosen.layer && variable.part == part);
    let trio: Vec<usize> = [Part::Weight, Part::LoraA, Part::LoraB].into_iter().filter_map(sibling).collect();
    let shown = if trio.contains(&index) { trio } else { vec![index] };

    let lead = &placement.placed[shown[0]];
    let mesh = if let Layout::Tiled(tiling) = &lead.layout { &tiling.mesh } else { &placement.mesh };
    let mut first_holders = HashMap::default();
    let twin = |device| *first_holders.entry(held(lead, mesh, device)).or_insert(device);
    Picture {
        path: chosen.path.clone(),
        reason: links::variable(placement, index).reason,
        tensors: shown.iter().map(|i| tensor(&variables[*i], &placement.placed[*i], mesh, *i == index)).collect(),
        mesh: mesh.to_string(),
        mesh_columns: mesh.axes().iter().map(|axis| axis.size).rfind(|size| *size > 1).unwrap_or(1).min(MOST_BANDS),
        twins: (0..mesh.devices().min(MOST_DEVICES)).map(twin).collect(),
        devices: mesh.devices(),
    }
}

/// Which piece of each dimension a device holds.
fn held(placed: &Placed, mesh: &Mesh, device: u64) -> Vec<u64> {
    match &placed.layout {
        _ if placed.fault.is_some() => Vec::new(),
        Layout::Flat { pieces } => vec![device % pieces.max(&1)],
        layout => layout.splits().iter().map(|split| split.piece(mesh, device)).collect(),
    }
}

fn tensor(variable: &Variable, placed: &Placed, mesh: &Mesh, selected: bool) -> Tensor {
    let mesh = if let Layout::Tiled(tiling) = &placed.layout { &tiling.mesh } else { mesh };
    let across = variable.shape.last().copied().unwrap_or(1);
    let mut tensor = Tensor {
        name: short_name(variable).to_owned(),
        shape: words::tuple(&variable.shape),
        selected,
        fault: placed.fault.map(|code| code.to_string()),
        extent: (variable.elements() / across.max(1), across),
        rows: Vec::new(),
        columns: Vec::new(),
        pieces: Vec::new(),
        notes: notes(variable, placed, mesh),
    };
    match &placed.layout {
        _ if placed.fault.is_some() => {}
        Layout::Flat { pieces } => {
            let (elements, split) = (variable.elements(), Split { axes: Vec::new(), pieces: *pieces, packs: 1 });
            let piece = |device| Piece { device: Some(device), empty: split.length(elements, device) == 0 };
            tensor.pieces = (0..MOST_BANDS.min(*pieces)).map(piece).collect();
            (tensor.extent, tensor.rows, tensor.columns) = ((1, u64::MAX), vec![1], vec![1; tensor.pieces.len()]);
        }
        layout if layout.pieces() > 1 => tile(&mut tensor, variable, placed, mesh),
        _ => {}
    }
    tensor
}

fn tile(tensor: &mut Tensor, variable: &Variable, placed: &Placed, mesh: &Mesh) {
    let rank = variable.shape.len();
    let mut holders = HashMap::default();
    for device in 0..mesh.devices().min(MOST_SEARCHED) {
        let mut pieces = held(placed, mesh, device);
        pieces.resize(rank, 0);
        holders.entry(pieces).or_insert(device);
    }
    let last = rank.saturating_sub(1);
    let (rows, columns) = (bands(variable, &placed.layout, 0..last), bands(variable, &placed.layout, last..rank));
    for (row, height) in &rows {
        for (column, width) in &columns {
            let device = holders.get(&[&row[..], column].concat()).copied();
            tensor.pieces.push(Piece { device, empty: *height == 0 || *width == 0 });
        }
    }
    tensor.rows = rows.into_iter().map(|(_, length)| length).collect();
    tensor.columns = columns.into_iter().map(|(_, length)| length).collect();
}

/// The first bands that some dimensions make together: each with its piece of every dimension, and its length.
fn bands(variable: &Variable, layout: &Layout, dimensions: std::ops::Range<usize>) -> Vec<(Vec<u64>, u64)> {
    dimensions.fold(vec![(Vec::new(), 1)], |outer, dimension| {
        let (split, size) = (layout.split(dimension), variable.shape[dimension]);
        let inner = (0..split.packs).flat_map(|_| 0..split.pieces);
        let nest = |(pieces, length): (Vec<u64>, u64)| {
            let band =
                move |piece| ([&pieces[..], &[piece]].concat(), length.saturating_mul(split.length(size, piece)));
            inner.clone().map(band)
        };
        outer.into_iter().flat_map(nest).take(MOST_BANDS as usize).collect()
    })
}

/// The path's last part that says something: `kernel`, `lora_A`.
fn short_name(variable: &Variable) -> &str {
    let mut parts = variable.path.rsplit(['/', '.']);
    let last = parts.clone().next().unwrap_or_default();
    parts.find(|part| variable.part.is_adapter() && part.starts_with("lora_")).unwrap_or(last)
}

fn notes(variable: &Variable, placed: &Placed, mesh: &Mesh) -> Vec<String> {
    let (layout, rank) = (&placed.layout, variable.shape.len());
    if placed.fault.is_some() {
        let (entries, dimensions) = (layout.splits().len(), words::count(rank as u64, "dimension"));
        let surplus = (entries > rank).then(|| format!("that is {entries} entries for {dimensions}"));
        let asked = (entries > 0).then(|| format!("asked for `{}`", layout.describe(rank)));
        return asked.into_iter().chain(surplus).collect();
    }
    let bytes = words::bytes(placed.bytes(variable, 0));
    if let Layout::Flat { pieces } = layout {
        let each = variable.elements().div_ceil((*pieces).max(1));
        let padding = each.saturating_mul(*pieces) - variable.elements();
        let cut = format!("flattened, then cut into {} of {}", words::count(*pieces, "partition"), words::number(each));
        let padded = (padding > 0).then(|| format!("padded with {}", words::count(padding, "element")));
        let kept = if placed.persistent == Some(true) { "stays gathered after use" } else { "gathered for each use" };
        return [cut].into_iter().chain(padded).chain([format!("{bytes} each; {kept}")]).collect();
    }
    if layout.pieces() == 1 {
        return vec![format!("replicated: all {bytes} on every device")];
    }
    let split = (0..rank).filter(|dimension| layout.split(*dimension).pieces > 1);
    let mut notes: Vec<String> = split.map(|dimension| cut(variable, layout.split(dimension), dimension)).collect();
    notes.push(format!("`{}`, {bytes}, on device 0", words::tuple(layout.shard_shape(&variable.shape, 0))));
    if let copies @ 2.. = mesh.devices() / layout.pieces().max(1) {
        notes.push(format!("each piece is on {copies} devices"));
    }
    notes
}

fn cut(variable: &Variable, split: &Split, dimension: usize) -> String {
    let size = variable.shape[dimension];
    // PyTorch's dimension of heads counts their elements, and not the heads.
    let is_flattened = variable.shape.len() < 3 && matches!(variable.role(dimension), Role::QueryHeads | Role::KvHeads);
    let what = if is_flattened { Role::Other } else { variable.role(dimension) }.describe(size);
    let packs = if split.packs > 1 { format!(", in each of {} packs", split.packs) } else { String::new() };
    let drawn = if split.pieces > MOST_BANDS { format!(" (the first {MOST_BANDS} are drawn)") } else { String::new() };
    let axes = words::list(split.axes.iter().map(words::code), "and");
    format!("dimension {dimension}, {what}, cut {} ways over {axes}{packs}{drawn}", split.pieces)
}
