//! The playground's picture of the most telling variable, drawn with tables.

use super::sentence;
use crate::Report;
use crate::report::picture::fate::Fates;
use crate::report::picture::pieces::{Grid, Piece};
use crate::report::picture::{self, Tensor, side};
use crate::words;

/// Bands of pieces drawn along one side of a tensor.
const MOST_BANDS: u64 = 8;
const MOST_CAVEATS: usize = 2;
/// Red, green and blue for eight devices. They are drawn translucent, so that they suit light and dark themes.
const COLOURS: [&str; 8] =
    ["79,127,224", "160,110,230", "225,100,170", "235,120,80", "215,165,40", "120,180,60", "39,170,141", "50,170,210"];

pub(super) fn render(report: &Report) -> Option<String> {
    let fates = Fates::new(report)?;
    let folds = fates.placement.folds();
    let chosen = folds.get(picture::most_telling(&fates, &folds))?.variables[0];
    let picture = picture::picture(&fates, chosen, MOST_BANDS);

    let title = sentence(&format!("{} on the mesh {}", words::code(&picture.path), words::code(&fates.placement.mesh)));
    let is_numbered = picture.tensors.iter().any(|tensor| tensor.grid.drawn() > 0);
    let legend = is_numbered.then_some("Each piece shows the number of the first device that holds it.");
    let remarks = [&picture.reason].into_iter().chain(picture.caveats.iter().take(MOST_CAVEATS)).map(String::as_str);
    let remarks = words::join(remarks.chain(legend).map(sentence), " ");
    let tensors: String = picture.tensors.iter().map(tensor).collect();
    Some(format!(
        "<p class=\"title\"><strong>{title}</strong></p>\n<p>{remarks}</p>\n<div class=\"tensors\">\n{tensors}</div>\n"
    ))
}

fn tensor(tensor: &Tensor) -> String {
    let name = sentence(&format!("{} {}", words::code(&tensor.name), tensor.shape));
    let notes = tensor.fault.iter().chain(&tensor.notes).map(|note| format!("<br>{}", sentence(note)));
    let (down, across) =
        if tensor.is_flat { (24, 200) } else { (side(tensor.grid.extent.0), side(tensor.grid.extent.1)) };
    format!(
        "<div class=\"tensor\"><div class=\"stage\">{}</div><p><strong>{name}</strong>{}</p></div>\n",
        table(&tensor.grid, down, across),
        notes.collect::<String>()
    )
}

/// The pieces, with `down` and `across` pixels shared out between their bands.
fn table(grid: &Grid, down: u32, across: u32) -> String {
    let share = |bands: &[u64], band: usize, pixels: u32| {
        let all: u128 = bands.iter().copied().map(u128::from).sum();
        (u128::from(bands[band]) * u128::from(pixels) / all.max(1)).max(18)
    };
    let row = |(row, pieces): (usize, &[Piece])| {
        let cells = pieces.iter().enumerate().map(|(column, piece)| {
            let width = (row == 0).then(|| format!(" width=\"{}\"", share(&grid.columns, column, across)));
            let height = (column == 0).then(|| format!(" height=\"{}\"", share(&grid.rows, row, down)));
            let (look, label) = look(*piece);
            format!("<td{}{}{look}>{label}</td>", width.unwrap_or_default(), height.unwrap_or_default())
        });
        format!("<tr>{}</tr>", cells.collect::<String>())
    };
    let rows: String = grid.pieces.chunks(grid.columns.len().max(1)).enumerate().map(row).collect();
    format!("<table class=\"pieces\">{rows}</table>")
}

/// A piece's attribute and text.
fn look(piece: Piece) -> (String, String) {
    let filled = |colour: &str| format!(" style=\"background-color:rgba({colour},0.4)\"");
    match piece {
        // Each further round of devices starts one colour later, so that pieces 8 apart differ.
        Piece::Held(device) => (filled(COLOURS[((device + device / 8) % 8) as usize]), device.to_string()),
        Piece::Empty(device) => (String::new(), format!("<s>{device}</s>")),
        Piece::Gap => (String::new(), "⋯".to_owned()),
        Piece::Whole => (filled("140,140,140"), "all".to_owned()),
        Piece::Failed => (filled("235,50,50"), "×".to_owned()),
        Piece::Unknown => (filled("140,140,140"), "?".to_owned()),
    }
}
