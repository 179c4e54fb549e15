//! Each plan against each accelerator, as a heat map. A cell leads to its plan.

use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement};
use yew::prelude::*;

use super::dialog::Props;
use super::planner::Proposal;
use super::widgets::{answer, button, prose, sentence, tag};
use crate::advice::planner::explore::{Cell, LEGEND, Row, Table};
use crate::cost::Verdict;
use crate::web::answers::Question;
use crate::web::answers::plans::{Map, Request};
use crate::web::client::use_answer;
use crate::web::fields;
use crate::words;

/// A row and a column.
type Spot = [usize; 2];

#[component]
pub(super) fn Explore(props: &Props) -> Html {
    let own = use_state_eq(|| false);
    let accelerator = props.workspace.option("accelerator");
    let (is_own, setter) = (*own, own.setter());
    html! {
        <>
        if !accelerator.is_empty() {
            <label class="actions">
                <input type="checkbox" checked={is_own} onchange={move |_| setter.set(!is_own)} />
                { format!("Only {accelerator}") }
            </label>
        }
        <Explorer key={is_own.to_string()} {is_own} dialog={props.clone()} />
        </>
    }
}

#[derive(PartialEq, Properties)]
struct ExplorerProps {
    is_own: bool,
    dialog: Props,
}

#[component]
fn Explorer(props: &ExplorerProps) -> Html {
    let Props { workspace, dispatch, .. } = &props.dialog;
    let answered = use_answer::<Map>(workspace, Question::Explore { own: props.is_own });
    // The cell that last had the focus, and whether its plan is shown in place of the map.
    let (place, node) = (use_state_eq(|| None::<(Spot, bool)>), use_node_ref());
    use_effect_with((*place, node.clone()), |(place, node)| {
        let selector = place.map(|(_, is_open)| if is_open { "button" } else { "[role=grid] [tabindex='0']" });
        let target = selector.and_then(|selector| node.cast::<Element>()?.query_selector(selector).ok()?);
        target.into_iter().for_each(|target| _ = target.unchecked_into::<HtmlElement>().focus());
    });
    let go = place.setter();
    let go = Callback::from(move |to: (Spot, bool)| go.set(Some(to)));
    let show = |map: &Map| match place.filter(|(spot, _)| cell_at(&map.table, *spot).is_some()) {
        Some((spot @ [row, column], true)) => {
            let (Row { plan, devices, .. }, name) = (&map.table.rows[row], &map.table.accelerators[column].name);
            let request = Request::Cell { plan: plan.clone(), devices: *devices, accelerator: name.clone() };
            html! {
                <>
                <div class="actions">
                    { button("", "Back to the map", go.reform(move |_| (spot, false))) }
                    { tag("h3", "", &describe(&map.table, spot)) }
                </div>
                <Proposal {workspace} {request} {dispatch} />
                </>
            }
        }
        place => overview(map, place.map(|(spot, _)| spot), &go),
    };
    html! { <div class="explore" ref={node}>{ answer(answered.as_deref(), show) }</div> }
}

fn overview(map: &Map, cursor: Option<Spot>, go: &Callback<(Spot, bool)>) -> Html {
    let table = &map.table;
    let first = || table.rows.iter().position(|row| !row.cells.is_empty()).map(|row| [row, 0]);
    let cursor = cursor.or(table.smallest).or_else(first).unwrap_or_default();
    let length = table.sequence_length.map(|length| format!(" at {}", words::count(length, "token")));
    let subject = format!("{}{}", words::code(&table.model), length.unwrap_or_default());
    let headline = match table.smallest {
        Some([row, column]) => {
            let (Row { devices, plan, .. }, label) = (&table.rows[row], &table.accelerators[column].label);
            format!(
                "For {subject}, the smallest setup that fits is {devices} × {label}, with `{plan}`. That cell has a star."
            )
        }
        None => format!("For {subject}, nothing here is sure to fit. Choose a cell to see what would help."),
    };
    let counts: Vec<_> = table.rows.iter().map(|row| row.cells.len()).collect();
    let mover = go.clone();
    let onkeydown = move |event: KeyboardEvent| {
        if let Some(spot) = moved(&counts, cursor, &event.key()) {
            event.prevent_default();
            mover.emit((spot, false));
        }
    };
    html! {
        <>
        <p>{ prose(&headline) }</p>
        <p class="muted">{ prose(&LEGEND.join(" ")) }{ " Choose a cell to see what its plan changes." }</p>
        <div class="heat" role="grid" aria-label="Plans and accelerators" {onkeydown}>
            <div role="row" class="columns">
                <div role="columnheader">{ "Devices × plan" }</div>
                <div class="strip">
                    for column in &table.accelerators {
                        <div role="columnheader" title={column.label.clone()}>
                            { tag("b", "", &column.name) }{ tag("small", "", &words::bytes(column.bytes)) }
                        </div>
                    }
                </div>
            </div>
            { for (0..table.rows.len()).map(|index| row(map, index, cursor, go)) }
        </div>
        for what in &table.unchecked {
            <p class="muted">{ prose(&format!("Not checked: {}.", fields::reword(what))) }</p>
        }
        </>
    }
}

fn row(Map { table, strips }: &Map, index: usize, cursor: Spot, go: &Callback<(Spot, bool)>) -> Html {
    let row = &table.rows[index];
    let cell = |(column, cell): (usize, &Cell)| {
        let spot = [index, column];
        let (label, is_smallest) = (describe(table, spot), table.smallest == Some(spot));
        let text = row.word(cell);
        html! {
            <div role="gridcell">
                <button type="button" class={is_smallest.then_some("smallest")} title={label.clone()} aria-label={label}
                    tabindex={if spot == cursor { "0" } else { "-1" }} onclick={go.reform(move |_| (spot, true))}>
                    { text }
                </button>
            </div>
        }
    };
    let figures = [("Peak ≈", row.peak), ("Sent", row.sent)];
    let figures = figures.into_iter().filter_map(|(name, bytes)| Some(format!("{name} {}", words::bytes(bytes?))));
    let reason = row.reason.as_deref().map(fields::reword);
    let starts_group = index == 0 || table.rows[index - 1].devices != row.devices;
    html! {
        <div role="row" class={starts_group.then_some("first")}>
            <div role="rowheader">
                { tag("b", "", &format!("{} × {}", row.devices, row.plan)) }
                { tag("small", "", &words::join(figures, " · ")) }
                if let Some(reason) = reason.as_ref().filter(|_| row.legal) {
                    <small class="oddity">{ sentence(reason) }</small>
                }
            </div>
            if row.legal {
                <div class="strip">
                    { for strips.get(index).map(|svg| Html::from_html_unchecked(svg.clone().into())) }
                    { for row.cells.iter().enumerate().map(cell) }
                </div>
            } else {
                <div role="gridcell" class="illegal">{ prose(&format!("Not valid: {}", reason.unwrap_or_default())) }</div>
            }
        </div>
    }
}

fn cell_at(table: &Table, [row, column]: Spot) -> Option<&Cell> {
    table.rows.get(row)?.cells.get(column)
}

fn describe(table: &Table, spot @ [row, column]: Spot) -> String {
    let (Row { devices, plan, cells, .. }, label) = (&table.rows[row], &table.accelerators[column].label);
    let fit = match (cells[column].fit, cells[column].largest_batch) {
        (Verdict::Fits, Some(batch)) => format!("fits, up to a batch of {batch}"),
        (Verdict::Fits, None) => "fits".to_owned(),
        _ if table.rows[row].is_unlikely(&cells[column]) => "is unlikely to fit".to_owned(),
        (Verdict::Tight, _) => "tight, and may not fit".to_owned(),
        (Verdict::OutOfMemory, _) => "does not fit with these settings".to_owned(),
        (Verdict::Unknown, _) => "the fit is not known".to_owned(),
    };
    let star = if table.smallest == Some(spot) { "; the smallest setup that fits" } else { "" };
    format!("{devices} × {label}, {plan}: {fit}{star}")
}

/// Where a key leads, given how many cells each row has. Rows without any are passed over.
fn moved(counts: &[usize], [row, column]: Spot, key: &str) -> Option<Spot> {
    let (last, has_cells) = (counts.get(row)?.checked_sub(1)?, |row: &usize| counts[*row] > 0);
    Some(match key {
        "ArrowLeft" => [row, column.saturating_sub(1)],
        "ArrowRight" => [row, last.min(column + 1)],
        "Home" => [row, 0],
        "End" => [row, last],
        "ArrowUp" => [(0..row).rfind(has_cells).unwrap_or(row), column],
        "ArrowDown" => [(row + 1..counts.len()).find(has_cells).unwrap_or(row), column],
        _ => return None,
    })
}
