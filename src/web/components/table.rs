//! Every variable. Only the rows in view exist; the arrow keys move through all of them.

use std::rc::Rc;

use web_sys::Element;
use yew::prelude::*;

use super::picture::Pictures;
use super::widgets::{Select, fact, problem, tag, typed};
use crate::web::answers::Question;
use crate::web::answers::links::Subject;
use crate::web::answers::summary::{Plan, Summary};
use crate::web::answers::table::{Column, Page, Query, Row};
use crate::web::client::use_answer;
use crate::web::element::panels::{Panel, Panels};
use crate::web::state::{Action, Dispatch};
use crate::web::workspace::Workspace;
use crate::words;

/// Rows are fetched in blocks of this many, which is also what Page Down moves by.
const BLOCK: usize = 10;
const BLOCKS_DRAWN: usize = 4;

const COLUMNS: [(Column, &str); 6] = [
    (Column::Path, "Variable"),
    (Column::Shape, "Shape"),
    (Column::Rule, "Rule"),
    (Column::Spec, "Spec"),
    (Column::Shard, "Shard"),
    (Column::Bytes, "Per device"),
];

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    pub summary: Rc<Summary>,
    pub finding: Option<usize>,
    /// The rules whose variables to light.
    pub lit: Vec<usize>,
    pub panels: Panels,
    /// What the filter holds at first.
    pub filter: String,
    pub dispatch: Dispatch,
}

#[component]
pub(super) fn Variables(props: &Props) -> Html {
    let chosen = use_state_eq(|| Query { text: props.filter.clone(), ..Query::default() });
    let (first, cursor) = (use_state_eq(|| 0), use_state_eq(|| None));
    let grid = use_node_ref();
    let query = Query { finding: props.finding, ..(*chosen).clone() };
    let rows = *first..*first + BLOCK * BLOCKS_DRAWN;
    let answered = use_answer::<Page>(&props.workspace, Question::Table(query.clone(), rows, *cursor));
    let page = answered.as_ref().and_then(|answered| answered.value()).cloned().unwrap_or_default();

    let (element, reset) = (grid.clone(), cursor.setter());
    use_effect_with(query.clone(), move |_| {
        reset.set(None);
        element.cast::<Element>().into_iter().for_each(|grid| grid.set_scroll_top(0));
    });
    let element = grid.clone();
    use_effect_with(props.finding, move |finding| {
        if let Some(grid) = element.cast::<web_sys::HtmlElement>().filter(|_| finding.is_some()) {
            _ = grid.focus();
        }
    });

    let onscroll = Callback::from(move |event: Event| {
        let grid = event.target_unchecked_into::<Element>();
        let top = (grid.scroll_top() / height(&grid, ".rows .row")).max(0) as usize;
        first.set((top / BLOCK).saturating_sub(1) * BLOCK);
    });
    let current = cursor.filter(|row| *row < page.length).unwrap_or(page.cursor);
    let (dispatch, known, setter) = (props.dispatch.clone(), page.clone(), cursor.setter());
    let choose = Callback::from(move |index: usize| {
        setter.set(Some(index));
        let row = index.checked_sub(known.first).and_then(|offset| known.rows.get(offset));
        dispatch.send(Action::Point(row.map_or(Subject::Nothing, |row| Subject::Variable(row.variable))));
    });
    let ask = Callback::from(move |query| chosen.set(query));
    let is_drawn = (page.first..page.first + page.rows.len()).contains(&current);
    let nothing = Action::Point(Subject::Nothing);
    let failure = answered.as_ref().and_then(|it| it.reply.as_ref().err()).map(|failure| problem(&failure.message()));
    let picture = page.picture.clone().filter(|_| props.panels.has(Panel::Picture));
    let picture = picture.map(|picture| html! { <Pictures {picture} /> });
    if !props.panels.has(Panel::Table) {
        let unmatched =
            answered.is_some().then(|| problem(&format!("No variable matches {}.", words::code(&query.text))));
        return html! { <div class="card variables">{ for picture.or(failure).or(unmatched) }</div> };
    }
    html! {
        <section class="card variables" aria-label="Variables">
            <div class="heading">{ tag("h2", "", "Variables") }{ filters(props, &query, &ask) }</div>
            <div class="grid" ref={grid.clone()} role="grid" aria-label="Variables" tabindex="0" {onscroll}
                aria-rowcount={(page.length + 1).to_string()}
                aria-activedescendant={is_drawn.then(|| format!("row-{current}"))}
                onkeydown={arrows(grid.clone(), current, page.length, choose.clone())}
                onmouseleave={props.dispatch.on(nothing.clone())} onblur={props.dispatch.on(nothing)}>
                <div class="row head" role="row" aria-rowindex="1">
                    { for COLUMNS.map(|(column, name)| heading(column, name, &query, &ask)) }
                </div>
                <div class="rows" role="rowgroup" style={format!("--rows:{};--first:{}", page.length, page.first)}>
                    for (index, data) in (page.first..).zip(&page.rows) {
                        { row(props, index, data, index == current, &choose) }
                    }
                </div>
            </div>
            { failure.unwrap_or_default() }
            { for props.summary.plan.iter().map(|plan| totals(plan, &page)) }
            { picture.unwrap_or_default() }
        </section>
    }
}

fn filters(props: &Props, query: &Query, ask: &Callback<Query>) -> Html {
    let (searching, folding) = (query.clone(), query.clone());
    let findings = props.summary.findings.iter().enumerate().filter(|(_, finding)| finding.variables > 0);
    let findings =
        findings.map(|(index, f)| (index.to_string(), format!("{} ({})", f.code, words::number(f.variables))));
    let choices: Vec<_> = [(String::new(), "All variables".to_owned())].into_iter().chain(findings).collect();
    let dispatch = props.dispatch.clone();
    let onchange = Callback::from(move |index: String| dispatch.send(Action::Filter(index.parse().ok())));
    html! {
        <div class="filters">
            <input type="search" aria-label="Filter by text or regex" placeholder="Filter by text or regex"
                spellcheck="false" value={query.text.clone()}
                oninput={ask.reform(move |event| Query { text: typed(&event), ..searching.clone() })} />
            <Select label="Filter by finding" {choices} {onchange}
                value={query.finding.map(|index| index.to_string()).unwrap_or_default()} />
            <label>
                <input type="checkbox" checked={!query.unfolded}
                    onchange={ask.reform(move |_| Query { unfolded: !folding.unfolded, ..folding.clone() })} />
                { "Fold repeated blocks" }
            </label>
        </div>
    }
}

/// A click sorts up, the next down, the third back into the model's order.
fn heading(column: Column, name: &str, query: &Query, ask: &Callback<Query>) -> Html {
    let (order, sort) = match query.sort.filter(|(sorted, _)| *sorted == column) {
        None => ("none", Some((column, false))),
        Some((_, false)) => ("ascending", Some((column, true))),
        Some((_, true)) => ("descending", None),
    };
    let next = Query { sort, ..query.clone() };
    html! {
        <div role="columnheader" aria-sort={order}>
            <button type="button" onclick={ask.reform(move |_| next.clone())}>{ name }</button>
        </div>
    }
}

fn row(props: &Props, index: usize, row: &Row, selected: bool, choose: &Callback<usize>) -> Html {
    let lit = row.rule.as_ref().is_some_and(|(rule, _)| props.lit.contains(rule));
    let (stem, name) = row.path.split_at(row.name);
    let key = row.rule.as_ref().map_or("", |(_, key)| key);
    let place = row.rule.as_ref().and_then(|(rule, _)| props.summary.rules.get(*rule)?.place.as_ref());
    let line =
        place.and_then(|place| place.label.rsplit(", ").next()).unwrap_or(if key.is_empty() { "–" } else { "" });
    let cell = |title: &str, content: Html| html! { <div role="gridcell" title={title.to_owned()}>{ content }</div> };
    let code = |class, text: &str| cell(text, tag("span", class, text));
    html! {
        <div key={index} id={format!("row-{index}")} role="row" aria-rowindex={(index + 2).to_string()}
            aria-selected={selected.to_string()} onclick={choose.reform(move |_| index)}
            class={classes!("row", lit.then_some("lit"), row.shard.is_err().then_some("error"))}
            onmouseenter={props.dispatch.on(Action::Point(Subject::Variable(row.variable)))}>
            { cell(&row.path, html! {
                <>
                <span class="minor start-cut">{ tag("bdi", "", stem) }</span>
                <span class="name">
                    { tag("b", "", name) }{ for (row.count > 1).then(|| tag("small", "", &format!(" ×{}", row.count))) }
                </span>
                </>
            }) }
            { cell(&row.kind, html! { <>{ tag("span", "", &row.shape) }{ tag("span", "minor", &row.kind) }</> }) }
            { cell(key, html! { <>{ tag("span", "", line) }<span class="key start-cut">{ tag("bdi", "", key) }</span></> }) }
            { code("wrap", &row.spec) }
            { row.shard.as_ref().map_or_else(|fault| code("fault", fault), |shape| code("wrap", shape)) }
            { cell(&words::count(row.bytes, "byte"), html! {
                <>{ tag("span", "", &words::bytes(row.bytes)) }{ tag("span", "minor", &row.remark) }</>
            }) }
        </div>
    }
}

/// In pixels. Rows are taller where the table is narrow.
fn height(grid: &Element, selector: &str) -> i32 {
    grid.query_selector(selector).ok().flatten().map_or(1, |row| row.client_height().max(1))
}

fn arrows(grid: NodeRef, current: usize, length: usize, choose: Callback<usize>) -> Callback<KeyboardEvent> {
    Callback::from(move |event: KeyboardEvent| {
        let next = match event.key().as_str() {
            "ArrowDown" => current + 1,
            "ArrowUp" => current.saturating_sub(1),
            "PageDown" => current + BLOCK,
            "PageUp" => current.saturating_sub(BLOCK),
            "Home" => 0,
            "End" => length,
            _ => return,
        };
        event.prevent_default();
        let next = next.min(length.saturating_sub(1));
        if let Some(grid) = grid.cast::<Element>() {
            let (row, head) = (height(&grid, ".rows .row"), height(&grid, ".head"));
            let top = next as i32 * row;
            grid.set_scroll_top(grid.scroll_top().max(top + row + head - grid.client_height()).min(top));
        }
        choose.emit(next);
    })
}

/// The figures of `model.summary()`.
fn totals(plan: &Plan, page: &Page) -> Html {
    let variables = match words::number(plan.variables) {
        all if page.variables == plan.variables => all,
        all => format!("{} of {all}", words::number(page.variables)),
    };
    html! {
        <dl class="facts totals">
            { fact("Variables", &variables, "") }
            { fact("Total params", &words::number(plan.parameters), "") }
            { fact("Trainable", &words::number(plan.trainable), "") }
            { fact("Non-trainable", &words::number(plan.parameters - plan.trainable), "") }
            { fact("Whole model", &words::bytes(plan.bytes), "") }
        </dl>
    }
}
