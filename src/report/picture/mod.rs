//! The chosen variable across the mesh: its pieces, and the same in words.

pub(crate) mod fate;
pub(crate) mod link;
pub(crate) mod pieces;

use serde::{Deserialize, Serialize};

use self::fate::{Fate, Fates};
use self::pieces::{Cutting, Grid, Piece};
use crate::maps::HashSet;
use crate::model::{Part, Role, Variable};
use crate::placement::fold::Fold;
use crate::placement::{Layout, Partitioned, Split};
use crate::words;

/// Devices drawn of the mesh, in all and across.
const MOST_DEVICES: u64 = 256;
const MOST_ACROSS: u64 = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tensor {
    pub name: String,
    pub shape: String,
    pub selected: bool,
    /// The code of what prevents its placement.
    pub fault: Option<String>,
    pub is_flat: bool,
    pub grid: Grid,
    /// The picture in words.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Picture {
    pub path: String,
    pub reason: String,
    pub caveats: Vec<String>,
    /// The variable; or, in an adapted layer, the weight and its two factors.
    pub tensors: Vec<Tensor>,
    /// What the first devices hold of the chosen tensor, and how many stand in a row.
    pub devices: Vec<Piece>,
    pub across: u64,
    pub legend: String,
}

/// The first row that goes wrong; else the first that is split, one with adapters if there is one.
pub(crate) fn most_telling(fates: &Fates, folds: &[Fold]) -> usize {
    let placement = fates.placement;
    let variables = &placement.model.variables;
    let adapted: HashSet<usize> = variables.iter().filter(|v| v.part == Part::LoraA).map(|v| v.layer).collect();
    let dullness = |fold: &Fold| {
        let (variable, placed) = (&variables[fold.variables[0]], &placement.placed[fold.variables[0]]);
        (
            matches!(fates.of(fold.variables[0]), Fate::Placed | Fate::Unknown),
            placed.layout.pieces() == 1,
            !adapted.contains(&variable.layer),
        )
    };
    folds.iter().enumerate().min_by_key(|(_, fold)| dullness(fold)).map_or(0, |(row, _)| row)
}

/// Each tensor has at most `most_bands` pieces along a side.
pub(crate) fn picture(fates: &Fates, index: usize, most_bands: u64) -> Picture {
    let placement = fates.placement;
    let variables = &placement.model.variables;
    let (chosen, layout) = (&variables[index], &placement.placed[index].layout);
    let sibling = |part| variables.iter().position(|variable| variable.layer == chosen.layer && variable.part == part);
    let trio: Vec<usize> = [Part::Weight, Part::LoraA, Part::LoraB].into_iter().filter_map(sibling).collect();
    let shown = if trio.contains(&index) { trio } else { vec![index] };

    let cutting = Cutting::new(chosen, layout, &placement.mesh);
    let (mesh, name, uncut) = (cutting.mesh, words::code(short_name(chosen)), uncut(fates, index));
    let held = |device| match uncut {
        None => cutting.piece_of(device),
        Some(Piece::Held(holder)) if device == holder => Piece::Held(holder),
        Some(Piece::Held(_) | Piece::Failed) => Piece::Empty(device),
        Some(piece) => piece,
    };
    let meaning = match uncut {
        None => format!("Each device has the colour of the piece of {name} that it holds."),
        Some(Piece::Held(holder)) => format!("Only device {holder} holds {name}."),
        Some(Piece::Whole) => format!("Every device holds all of {name}."),
        Some(Piece::Failed) => format!("{name} cannot be placed on it."),
        Some(_) => format!("What each device holds of {name} is not known."),
    };
    let mut legend = format!("The mesh {}. {meaning}", words::code(mesh));
    if mesh.devices() > MOST_DEVICES {
        legend += &format!(" The first {MOST_DEVICES} of its {} are drawn.", words::count(mesh.devices(), "device"));
    }
    Picture {
        path: chosen.path.clone(),
        reason: link::variable(fates, index).reason,
        caveats: fates.caveats(),
        tensors: shown.iter().map(|shown| tensor(fates, *shown, *shown == index, most_bands)).collect(),
        devices: (0..mesh.devices().min(MOST_DEVICES)).map(held).collect(),
        across: mesh.axes().iter().map(|axis| axis.size).rfind(|size| *size > 1).unwrap_or(1).min(MOST_ACROSS),
        legend,
    }
}

/// Pixels for a side of so many elements. The scale is logarithmic, so that a rank of 4 can be seen.
pub(crate) fn side(elements: u64) -> u32 {
    (8 + 11 * elements.max(1).ilog2()).clamp(24, 152)
}

/// What stands for all of a variable that has no pieces to draw.
fn uncut(fates: &Fates, index: usize) -> Option<Piece> {
    match fates.of(index) {
        Fate::Failed(_) => Some(Piece::Failed),
        Fate::Stray => Some(Piece::Held(0)),
        Fate::Unknown => Some(Piece::Unknown),
        Fate::Placed if fates.placement.placed[index].layout.pieces() == 1 => Some(Piece::Whole),
        Fate::Placed => fates.is_averaged(index).then_some(Piece::Unknown),
    }
}

fn tensor(fates: &Fates, index: usize, selected: bool, most_bands: u64) -> Tensor {
    let placement = fates.placement;
    let (variable, layout) = (&placement.model.variables[index], &placement.placed[index].layout);
    let (cutting, uncut) = (Cutting::new(variable, layout, &placement.mesh), uncut(fates, index));
    let grid = uncut.map_or_else(|| cutting.grid(most_bands), |piece| Grid::uncut(&variable.shape, piece));
    let (fate, whole) = (fates.of(index), words::bytes(variable.bytes()));
    let mut notes = match fate {
        Fate::Failed(_) => failure(variable, layout),
        Fate::Stray => vec![format!("created while no distribution is set: all {whole} stay on device 0")],
        Fate::Unknown => vec!["not known until the missing value is given".to_owned()],
        Fate::Placed if layout.pieces() == 1 => vec![format!("replicated: all {whole} on every device")],
        Fate::Placed => shares(fates, index, &cutting),
    };
    if fate == Fate::Placed {
        notes.extend(use_in_a_step(fates, index));
    }
    if grid.pieces.contains(&Piece::Gap) && grid.drawn() < layout.pieces() {
        notes.push(format!("{} of its {} are drawn", grid.drawn(), words::count(layout.pieces(), "piece")));
    }
    Tensor {
        name: short_name(variable).to_owned(),
        shape: words::tuple(&variable.shape),
        selected,
        fault: if let Fate::Failed(code) = fate { Some(code.to_string()) } else { None },
        is_flat: matches!(layout, Layout::Flat { pieces: 2.. }),
        grid,
        notes,
    }
}

/// The path's last part that says something: `kernel`, `lora_A`.
fn short_name(variable: &Variable) -> &str {
    let mut parts = variable.path.rsplit(['/', '.']);
    let last = parts.clone().next().unwrap_or_default();
    parts.find(|part| variable.part.is_adapter() && part.starts_with("lora_")).unwrap_or(last)
}

fn failure(variable: &Variable, layout: &Layout) -> Vec<String> {
    let (entries, rank) = (layout.splits().len(), variable.shape.len());
    let surplus = (entries > rank).then(|| {
        format!("the spec has {entries} entries, but the tensor has {}", words::count(rank as u64, "dimension"))
    });
    let asked = (entries > 0).then(|| format!("the rule asks for {}", words::code(layout.describe(rank))));
    asked.into_iter().chain(surplus).collect()
}

/// How a variable is cut, and what that leaves on a device.
fn shares(fates: &Fates, index: usize, cutting: &Cutting) -> Vec<String> {
    let (variable, placed) = (&fates.placement.model.variables[index], &fates.placement.placed[index]);
    let (layout, bytes) = (&placed.layout, words::bytes(placed.bytes(variable, 0)));
    let (pieces, empty) = (layout.pieces(), cutting.empty_pieces());
    let mut notes = Vec::new();
    if fates.is_averaged(index) {
        notes.push(format!("flattened together with other variables, then cut into {pieces} pieces"));
        notes.push(format!("{bytes} for each device on average; a given device may hold all of it, or none"));
        return notes;
    } else if let Layout::Flat { .. } = layout {
        let each = layout.shard_elements(&variable.shape, 0);
        let padding = each.saturating_mul(pieces) - variable.elements();
        notes.push(format!(
            "flattened, then cut into {} of {}",
            words::count(pieces, "partition"),
            words::number(each)
        ));
        notes.extend((padding > 0).then(|| format!("padded with {}", words::count(padding, "element"))));
        notes.extend((empty > 0).then(|| format!("{} with nothing but padding", words::count(empty, "partition"))));
        notes.push(format!("{bytes} each"));
    } else {
        let split = (0..variable.shape.len()).filter(|dimension| layout.split(*dimension).pieces > 1);
        notes.extend(split.map(|dimension| cut(variable, layout.split(dimension), dimension)));
        let (shard, smallest) = (words::tuple(layout.shard_shape(&variable.shape, 0)), cutting.smallest());
        let holder = if smallest.is_some() || empty > 0 { "device 0" } else { "each device" };
        notes.push(format!("`{shard}`, {bytes}, on {holder}"));
        notes.extend(smallest.map(|shape| format!("uneven: the smallest piece is `{}`", words::tuple(shape))));
        notes.extend((empty > 0).then(|| format!("nothing in {empty} of its {}", words::count(pieces, "piece"))));
    }
    if let copies @ 2.. = cutting.mesh.devices() / pieces.max(1) {
        notes.push(format!("each piece is on {copies} devices"));
    }
    notes
}

/// What ZeRO and FSDP do beyond what the layout shows.
fn use_in_a_step(fates: &Fates, index: usize) -> Option<String> {
    let placement = fates.placement;
    let (variable, placed) = (&placement.model.variables[index], &placement.placed[index]);
    let (whole, is_shared) = (words::bytes(variable.bytes()), variable.trainable && placement.mesh.devices() > 1);
    let kept = if fates.is_offloaded(index) { "kept in the host's memory, and " } else { "" };
    match placement.partitioned {
        Partitioned::OptimizerState if is_shared => Some("only its optimizer state is partitioned".to_owned()),
        Partitioned::Gradients if is_shared => Some("its gradient and optimizer state are partitioned".to_owned()),
        Partitioned::Parameters if placed.layout.pieces() > 1 => Some(match placed.persistent {
            Some(true) => format!("persistent: it stays gathered, so every device also keeps all {whole}"),
            _ => format!("{kept}gathered for each use"),
        }),
        _ => None,
    }
}

fn cut(variable: &Variable, split: &Split, dimension: usize) -> String {
    let size = variable.shape[dimension];
    // PyTorch's dimension of heads counts their elements, and not the heads.
    let is_flattened = variable.shape.len() < 3 && matches!(variable.role(dimension), Role::QueryHeads | Role::KvHeads);
    let role = variable.role(dimension);
    let what = if is_flattened || role == Role::Other { format!("of size {size}") } else { role.describe(size) };
    let packs = if split.packs > 1 {
        format!(", within each of the {} tensors that are packed into it", split.packs)
    } else {
        String::new()
    };
    let axes = words::list(split.axes.iter().map(words::code), "and");
    format!("dimension {dimension}, {what}, cut {} ways over {axes}{packs}", split.pieces)
}
