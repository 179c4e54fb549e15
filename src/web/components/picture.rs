//! The chosen variable cut across the mesh, beside its LoRA factors.

use yew::prelude::*;

use super::widgets::{prose, sentence, tag};
use crate::report::picture::pieces::Piece;
use crate::report::picture::{Picture, Tensor, side};
use crate::words;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub picture: Picture,
}

#[component]
pub(super) fn Pictures(props: &Props) -> Html {
    let picture = &props.picture;
    let device = |(device, held): (usize, &Piece)| piece(*held, &device.to_string());
    html! {
        <section class="picture" aria-label="Across the mesh">
            <h3>{ tag("code", "", &picture.path) }{ " across the mesh" }</h3>
            <p class="muted">{ sentence(&picture.reason) }</p>
            for caveat in &picture.caveats {
                <p class="caveat">{ sentence(caveat) }</p>
            }
            <div class="tensors">{ for picture.tensors.iter().map(tensor) }</div>
            <div class="mesh">
                <div class="devices" aria-hidden="true" style={measures(picture.across as usize, picture.devices.len() as u64 - 1)}>
                    { for picture.devices.iter().enumerate().map(device) }
                </div>
                <p class="muted">{ sentence(&picture.legend) }</p>
            </div>
        </section>
    }
}

/// What the styles need to fit a row of numbered pieces into any width.
fn measures(across: usize, highest: u64) -> String {
    format!("--across:{across};--digits:{}", highest.to_string().len())
}

fn tensor(tensor: &Tensor) -> Html {
    let tracks = |lengths: &[u64], least: &str| {
        let longest = lengths.iter().max().map_or(1, |longest| *longest.max(&1));
        // Shares stay within 1fr, or the least size of an empty band would be multiplied for the others.
        let shares = lengths.iter().map(|length| length.saturating_mul(100) / longest);
        words::join(shares.map(|share| format!("minmax({least},{}.{:02}fr)", share / 100, share % 100)), " ")
    };
    let grid = &tensor.grid;
    let sizes = measures(grid.columns.len(), grid.pieces.iter().filter_map(Piece::holder).max().unwrap_or(0));
    let style = format!(
        "--down:{}px;--wide:{}px;grid-template:{}/{}",
        side(grid.extent.0),
        side(grid.extent.1),
        tracks(&grid.rows, "14px"),
        tracks(&grid.columns, "var(--cell)")
    );
    let label = |piece: &Piece| match piece {
        Piece::Held(device) | Piece::Empty(device) => device.to_string(),
        Piece::Gap => "⋯".to_owned(),
        Piece::Whole => "all".to_owned(),
        Piece::Failed => "×".to_owned(),
        Piece::Unknown => "?".to_owned(),
    };
    html! {
        <figure class={classes!("tensor", tensor.selected.then_some("selected"), tensor.is_flat.then_some("flat"))} style={sizes}>
            <div class="stage" aria-hidden="true">
                <div class="pieces" {style}>{ for grid.pieces.iter().map(|held| piece(*held, &label(held))) }</div>
            </div>
            <figcaption>
                <p>{ tag("b", "", &tensor.name) }{ " " }{ tag("span", "shape", &tensor.shape) }</p>
                { for tensor.fault.iter().map(|fault| tag("p", "fault", fault)) }
                for note in &tensor.notes {
                    <p class="muted">{ prose(note) }</p>
                }
            </figcaption>
        </figure>
    }
}

fn piece(piece: Piece, label: &str) -> Html {
    let kind = match piece {
        Piece::Held(_) => "held",
        Piece::Empty(_) => "empty",
        Piece::Gap => "gap",
        Piece::Whole => "whole",
        Piece::Failed => "failed",
        Piece::Unknown => "unknown",
    };
    html! { <span class={classes!("piece", kind)} style={piece.holder().map(hue)}>{ label }</span> }
}

/// Eight devices go once round the circle. Each further round is turned a little, to keep its hues apart.
fn hue(device: u64) -> String {
    format!("--hue:{}", (250 + device * 45 + device / 8 * 26) % 360)
}
