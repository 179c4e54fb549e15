//! The chosen variable cut across the mesh, beside its LoRA factors.

use yew::prelude::*;

use super::widgets::{prose, sentence, tag};
use crate::web::answers::picture::{Picture, Piece, Tensor};
use crate::words;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub picture: Picture,
}

#[component]
pub(super) fn Pictures(props: &Props) -> Html {
    let picture = &props.picture;
    let undrawn = picture.devices - picture.twins.len() as u64;
    let device = |(device, twin): (usize, &u64)| html! { <span class="piece" style={hue(*twin)}>{ device }</span> };
    html! {
        <section class="picture" aria-label="Across the mesh">
            <h3>{ tag("code", "", &picture.path) }{ " across the mesh" }</h3>
            <p class="muted">{ sentence(&picture.reason) }</p>
            <div class="tensors">{ for picture.tensors.iter().map(tensor) }</div>
            <div class="mesh">
                <div class="devices" aria-hidden="true" style={format!("--across:{}", picture.mesh_columns)}>
                    { for picture.twins.iter().enumerate().map(device) }
                </div>
                <p class="muted">
                    { sentence(&format!("The mesh `{}`. Devices of one colour hold the same piece.", picture.mesh)) }
                    { for (undrawn > 0).then(|| format!(" {} not drawn.", words::count(undrawn, "device"))) }
                </p>
            </div>
        </section>
    }
}

fn tensor(tensor: &Tensor) -> Html {
    let tracks = |lengths: &[u64]| {
        let longest = lengths.iter().max().map_or(1, |longest| *longest.max(&1));
        let share = |length: &u64| format!("minmax(14px,{}fr)", length.saturating_mul(100) / longest);
        if lengths.is_empty() { "1fr".to_owned() } else { words::join(lengths.iter().map(share), " ") }
    };
    let (down, across) = (side(tensor.extent.0), side(tensor.extent.1));
    let style = format!(
        "min-height:{down}px;min-width:{across}px;grid-template:{}/{}",
        tracks(&tensor.rows),
        tracks(&tensor.columns)
    );
    let is_flat = tensor.extent.1 == u64::MAX;
    html! {
        <figure class={classes!("tensor", tensor.selected.then_some("selected"), is_flat.then_some("flat"))}>
            <div class="stage" aria-hidden="true">
                <div class="pieces" {style}>
                    if tensor.fault.is_some() {
                        { tag("span", "piece failed", "×") }
                    } else if tensor.pieces.is_empty() {
                        { tag("span", "piece whole", "all") }
                    }
                    { for tensor.pieces.iter().map(piece) }
                </div>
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

fn piece(piece: &Piece) -> Html {
    let label = piece.device.map(|device| device.to_string()).unwrap_or_default();
    let class = classes!("piece", piece.empty.then_some("empty"));
    html! { <span {class} style={piece.device.map(hue)}>{ label }</span> }
}

/// Pixels for a side of so many elements. The scale is logarithmic, so that a rank of 4 can be seen.
fn side(elements: u64) -> u32 {
    (8 + 11 * elements.max(1).ilog2()).clamp(24, 152)
}

/// Eight devices go once round the circle. Each further round is turned a little, to keep its hues apart.
fn hue(device: u64) -> String {
    format!("--hue:{}", (250 + device * 45 + device / 8 * 26) % 360)
}
