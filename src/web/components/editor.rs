//! The editor: a plain text area, so that every input method works, over a drawing of the lines in view.

use std::ops::Range;
use std::rc::Rc;

use gloo::events::{EventListener, EventListenerOptions};
use gloo::file::File;
use wasm_bindgen::JsCast;
use web_sys::{DataTransfer, Element, HtmlTextAreaElement};
use yew::prelude::*;

use super::app::Checked;
use super::line::Line;
use super::widgets::tag;
use crate::web::answers::links::Subject;
use crate::web::answers::summary::{Place, Tone};
use crate::web::history::Stroke;
use crate::web::state::{Action, Dispatch, Reveal};
use crate::web::syntax::Lexer;
use crate::web::text::{self, Change};
use crate::web::workspace::{Content, Workspace};
use crate::web::{browser, notebook};
use crate::words;

/// In pixels, as in `editor.css`.
const LINE_HEIGHT: usize = 20;
/// Lines are drawn in blocks of this many: one above the view, and enough below it for a tall window.
const BLOCK: usize = 16;
const BLOCKS_DRAWN: usize = 6;
/// Bytes past which a text area is too slow to type in. Longer texts are shown, and not edited.
const MOST_EDITED: usize = 512 << 10;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub workspace: Rc<Workspace>,
    pub open: usize,
    pub checked: Checked,
    pub reveal: Option<Reveal>,
    /// The rules to light.
    pub lit: Vec<usize>,
    pub readonly: bool,
    pub dispatch: Dispatch,
}

/// What the latest verdict says of the open file, moved along by whatever was typed since.
#[derive(Default)]
struct Notes {
    marks: Vec<(Range<usize>, Tone)>,
    /// Each rule's index, text and count of matches.
    rules: Vec<(usize, Range<usize>, u64)>,
}

impl Notes {
    fn new(props: &Props, text: &str) -> Option<Self> {
        let checked = props.checked.as_ref()?;
        let (summary, change) = (checked.value()?, Change::between(checked.workspace.text(props.open)?, text));
        let here = |place: &Option<Place>| Some(change.carry(&place.as_ref().filter(|p| p.file == props.open)?.range));
        let rules = summary.rules.iter().enumerate();
        Some(Self {
            marks: summary.findings.iter().filter_map(|finding| Some((here(&finding.place)?, finding.tone))).collect(),
            rules: rules.filter_map(|(index, rule)| Some((index, here(&rule.place)?, rule.matches))).collect(),
        })
    }

    fn rules_on(&self, text: &str, line: usize) -> Subject {
        let start: usize = text.split_inclusive('\n').take(line).map(str::len).sum();
        let end = text[start..].find('\n').map_or(text.len(), |length| start + length);
        let rules = self.rules.iter().filter(|(_, range, _)| range.start <= end && start < range.end);
        let rules: Vec<usize> = rules.map(|(index, ..)| *index).collect();
        if rules.is_empty() { Subject::Nothing } else { Subject::Rules(rules) }
    }
}

#[component]
pub(super) fn Editor(props: &Props) -> Html {
    let (scroller, area) = (use_node_ref(), use_node_ref());
    let view = use_state_eq(View::default);
    let shown = props.workspace.text(props.open).cloned();
    let editable = shown.as_ref().is_some_and(|text| text.len() <= MOST_EDITED);
    use_reveal(props.reveal.clone(), shown.clone(), scroller.clone(), area.clone());
    let (element, setter) = (scroller.clone(), view.setter());
    // Another file may be in another element, which has not said where it is scrolled to.
    use_effect_with((props.open, shown.is_some()), move |_| {
        setter.set(element.cast().map(View::of).unwrap_or_default())
    });
    use_undo_menu(area.clone(), editable, props.dispatch.clone());

    let Some(file) = props.workspace.files.get(props.open) else { return Html::default() };
    let text = match &file.content {
        Content::Text(text) => text,
        Content::Absent(reason) => return super::files::absent(reason),
        Content::Checkpoint { length, .. } => {
            let about = format!("A checkpoint of {}. Only its header was read.", words::bytes(*length));
            return tag("p", "editor binary", &about);
        }
    };
    let notes = Rc::new(Notes::new(props, text).unwrap_or_default());
    let (count, width) =
        text.split('\n').fold((0, 0), |(count, width), line| (count + 1, text::columns(line).max(width)));
    let (from, panned) = (count.min(view.first), view.is_panned.then_some("panned"));
    let onscroll = Callback::from(move |event: Event| view.set(View::of(event.target_unchecked_into())));
    html! {
        <>
        <div class="editor" ref={scroller} {onscroll} tabindex={(!editable).then_some("0")}>
            <div class="sheet" style={format!("--lines:{count};--columns:{width};--first:{from}")}>
                <div class={classes!("drawing", panned)} aria-hidden={editable.then_some("true")}>
                    { for blocks(lines(props, text, &notes, from), from) }
                </div>
                if editable {
                    { text_area(props, &file.name, text, notes.clone(), area) }
                }
            </div>
        </div>
        if !editable {
            { tag("p", "reason", "This file is checked in full, but is too long to edit here.") }
        }
        </>
    }
}

/// Where the editor is scrolled to.
#[derive(Default, PartialEq)]
struct View {
    /// The first line to draw.
    first: usize,
    is_panned: bool,
}

impl View {
    fn of(scroller: Element) -> Self {
        let first = (scroller.scroll_top().max(0) as usize / LINE_HEIGHT / BLOCK).saturating_sub(1) * BLOCK;
        Self { first, is_panned: scroller.scroll_left() != 0 }
    }
}

/// The browser paints a block again only when one of its lines has changed.
fn blocks(lines: Vec<Html>, from: usize) -> impl Iterator<Item = Html> {
    let (count, mut lines) = (lines.len().div_ceil(BLOCK), lines.into_iter());
    (0..count).map(
        move |block| html! { <div key={from / BLOCK + block} class="block">{ for lines.by_ref().take(BLOCK) }</div> },
    )
}

fn lines(props: &Props, text: &str, notes: &Notes, from: usize) -> Vec<Html> {
    let (mut lexer, mut start, mut number) = (Lexer::default(), 0, 0);
    let is_notebook = props.workspace.files.get(props.open).is_some_and(|file| file.is_notebook());
    let mut drawn = Vec::new();
    for (index, line) in text.split('\n').enumerate().take(from + BLOCK * BLOCKS_DRAWN) {
        let end = start + line.len();
        (lexer, number) =
            if is_notebook && notebook::is_marker(line) { (Lexer::default(), 0) } else { (lexer, number + 1) };
        if index >= from {
            let touches = |range: &Range<usize>| range.start <= end && start < range.end.max(range.start + 1);
            let marks = notes.marks.iter().filter(|(range, _)| touches(range));
            let marks = marks.map(|(range, tone)| (range.start.saturating_sub(start)..range.end - start, *tone));
            let starting = notes.rules.iter().filter(|(_, range, _)| (start..=end).contains(&range.start));
            let matches = starting.map(|(.., matches)| *matches).reduce(u64::saturating_add);
            let lit = notes.rules.iter().any(|(rule, range, _)| touches(range) && props.lit.contains(rule));
            drawn.push(html! {
                <Line key={index} number={(number > 0).then_some(number)} text={Rc::<str>::from(line)} {lexer}
                    marks={marks.collect::<Vec<_>>()} {matches} {lit} />
            });
        }
        lexer.line(line, |_, _| {});
        start = end + 1;
    }
    drawn
}

fn text_area(props: &Props, name: &str, text: &Rc<str>, notes: Rc<Notes>, area: NodeRef) -> Html {
    let (dispatch, target) = (props.dispatch.clone(), props.open.to_string());
    let oninput = Callback::from(move |event: InputEvent| {
        let is_keystroke = event.input_type() == "insertText" || event.input_type().starts_with("deleteContent");
        let text = event.target_unchecked_into::<HtmlTextAreaElement>().value();
        dispatch.send(Action::Type(text.into(), is_keystroke.then(|| Stroke::new(&target, event.time_stamp()))));
    });
    let (dispatch, shown) = (props.dispatch.clone(), text.clone());
    let point = Callback::from(move |line| dispatch.send(Action::Point(notes.rules_on(&shown, line))));
    let shown = text.clone();
    let at_caret = point.reform(move |event: Event| {
        let caret = event.target_unchecked_into::<HtmlTextAreaElement>().selection_start().ok().flatten();
        text::line_at(&shown, text::from_units(&shown, caret.unwrap_or(0)))
    });
    let nothing = Action::Point(Subject::Nothing);
    html! {
        <textarea ref={area} value={text.clone()} aria-label={format!("Text of {name}")} readonly={props.readonly}
            placeholder="Paste here, or drop files anywhere."
            wrap="off" spellcheck="false" autocapitalize="off" autocomplete="off" autocorrect="off"
            {oninput} onpaste={(!props.readonly).then(|| paste(&props.dispatch))}
            onmousemove={point.reform(|event: MouseEvent| event.offset_y().max(0) as usize / LINE_HEIGHT)}
            onkeyup={at_caret.reform(Event::from)} onfocus={at_caret.reform(Event::from)}
            onmouseleave={props.dispatch.on(nothing.clone())} onblur={props.dispatch.on(nothing)} />
    }
}

/// Pasted files, notebooks and very long texts are opened as files.
fn paste(dispatch: &Dispatch) -> Callback<Event> {
    let dispatch = dispatch.clone();
    Callback::from(move |event: Event| {
        let data = js_sys::Reflect::get(&event, &"clipboardData".into()).ok();
        let Some(data) = data.and_then(|data| data.dyn_into::<DataTransfer>().ok()) else { return };
        let files = match data.get_data("text/plain").unwrap_or_default().as_str() {
            "" => browser::files(data.files()),
            text if notebook::resembles(text) => vec![File::new("pasted.ipynb", text)],
            text if text.len() > MOST_EDITED => vec![File::new("pasted.txt", text)],
            _ => return,
        };
        event.prevent_default();
        let area = event.target_unchecked_into::<HtmlTextAreaElement>();
        if (area.selection_start(), area.selection_end()) == (Ok(Some(0)), Ok(Some(area.text_length()))) {
            dispatch.send(Action::Type("".into(), None));
        }
        dispatch.add_files(files);
    })
}

/// Selects a run of the text, and scrolls to it if it is out of view.
#[hook]
fn use_reveal(reveal: Option<Reveal>, text: Option<Rc<str>>, scroller: NodeRef, area: NodeRef) {
    use_effect_with(reveal, move |reveal| {
        let (Some(reveal), Some(text), Some(scroller)) = (reveal, text, scroller.cast::<Element>()) else { return };
        let (top, view) = (scroller.scroll_top(), scroller.client_height());
        if let Some(area) = area.cast::<HtmlTextAreaElement>() {
            let units = |offset| text::to_units(&text, offset);
            _ = area.set_selection_range(units(reveal.range.start), units(reveal.range.end));
            if reveal.focus {
                _ = area.focus();
            }
        }
        let y = (text::line_at(&text, reveal.range.start) * LINE_HEIGHT) as i32;
        let in_view = (top..top + view - 2 * LINE_HEIGHT as i32).contains(&y);
        scroller.set_scroll_top(if in_view { top } else { y - view / 2 });
    });
}

/// Sends the Undo and Redo of a menu or a touch keyboard to our own history.
#[hook]
fn use_undo_menu(area: NodeRef, exists: bool, dispatch: Dispatch) {
    use_effect_with(exists, move |_| {
        let redirect = move |event: &Event| {
            let has_focus = event.target_unchecked_into::<Element>().matches(":focus") == Ok(true);
            match event.unchecked_ref::<InputEvent>().input_type().as_str() {
                // The browser keeps one history for the whole document, and sends us what a host's field left over.
                "historyUndo" | "historyRedo" if !has_focus => {}
                "historyUndo" => dispatch.send(Action::Undo),
                "historyRedo" => dispatch.send(Action::Redo),
                _ => return,
            }
            event.prevent_default();
        };
        let options = EventListenerOptions::enable_prevent_default();
        let listener = area.get().map(|area| EventListener::new_with_options(&area, "beforeinput", options, redirect));
        || drop(listener)
    });
}
