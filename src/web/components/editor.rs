//! The editor: a plain text area, so that every input method works, over a drawing of the lines in view.

use std::ops::Range;
use std::rc::Rc;

use web_sys::Element;
use yew::prelude::*;

use super::app::Checked;
use super::bookmarks::use_bookmarks;
use super::line::{self, Line};
use super::surface::{LINE_HEIGHT, Surface};
use super::typing::{MOST_EDITED, TextArea};
use super::widgets::tag;
use crate::web::answers::links::Subject;
use crate::web::answers::seam::Owner;
use crate::web::answers::summary::{Place, Tone};
use crate::web::notebook;
use crate::web::state::{Action, Dispatch, Reveal};
use crate::web::syntax::Lexer;
use crate::web::text::{self, Change};
use crate::web::workspace::{Content, Workspace};
use crate::words;

/// Lines are drawn in blocks of this many: one above the view, and enough below it for a tall window.
const BLOCK: usize = 16;
const BLOCKS_DRAWN: usize = 6;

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
        let here =
            |place: &Option<Place>| Some(change.carry(&place.as_ref().filter(|p| p.file == Some(props.open))?.range));
        let own = summary.findings.iter().filter(|finding| finding.owner == Owner::This);
        let rules = summary.rules.iter().enumerate();
        Some(Self {
            marks: own.filter_map(|finding| Some((here(&finding.place)?, finding.tone))).collect(),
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
    let surface = Surface { scroller: use_node_ref(), area: use_node_ref(), ruler: use_node_ref() };
    let view = use_state_eq(View::default);
    let shown = props.workspace.text(props.open);
    let editable = shown.is_some_and(|text| text.len() <= MOST_EDITED);
    use_bookmarks(&surface, &props.workspace, props.open, props.reveal.as_ref());
    let (element, setter) = (surface.scroller.clone(), view.setter());
    // Another file may be in another element, which has not said where it is scrolled to.
    use_effect_with((props.open, shown.is_some()), move |_| {
        setter.set(element.cast().map(View::of).unwrap_or_default())
    });

    let Some(file) = props.workspace.files.get(props.open) else { return Html::default() };
    let text = match &file.content {
        Content::Text(text) => text,
        Content::Absent(reason) => return super::files::absent(reason),
        Content::Checkpoint { length, .. } => {
            let about = format!("A checkpoint of {}. Only its header was read.", words::bytes(*length));
            return tag("p", "editor binary", &about);
        }
    };
    let notes = Notes::new(props, text).unwrap_or_default();
    let (count, width) =
        text.split('\n').fold((0, 0), |(count, width), line| (count + 1, text::columns(line).max(width)));
    let (from, panned) = (count.min(view.first), view.is_panned.then_some("panned"));
    let onscroll = Callback::from(move |event: Event| view.set(View::of(event.target_unchecked_into())));
    let drawn = lines(props, text, &notes, from);
    let (dispatch, shown) = (props.dispatch.clone(), text.clone());
    let point = Callback::from(move |line: Option<usize>| {
        dispatch.send(Action::Point(line.map_or(Subject::Nothing, |line| notes.rules_on(&shown, line))));
    });
    html! {
        <>
        <div class="editor" ref={&surface.scroller} {onscroll} tabindex={(!editable).then_some("0")}>
            <div class="sheet" style={format!("--lines:{count};--columns:{width};--first:{from}")}>
                <div class={classes!("drawing", panned)} aria-hidden={editable.then_some("true")}>
                    { for blocks(drawn, from) }
                </div>
                <span class="ruler" ref={&surface.ruler}></span>
                if editable {
                    <TextArea surface={surface.clone()} file={props.open} name={file.name.clone()} text={text}
                        checked={&props.checked} readonly={props.readonly} {point} dispatch={&props.dispatch} />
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

#[derive(PartialEq, Properties)]
struct BlockProps {
    lines: Vec<line::Props>,
}

/// A block is built and painted again only when one of its lines has changed.
#[component]
fn Block(props: &BlockProps) -> Html {
    html! { <div class="block">for line in props.lines.iter().cloned() { <Line ..line /> }</div> }
}

fn blocks(lines: Vec<line::Props>, from: usize) -> impl Iterator<Item = Html> {
    let (count, mut lines) = (lines.len().div_ceil(BLOCK), lines.into_iter());
    let mut next = move || lines.by_ref().take(BLOCK).collect::<Vec<_>>();
    (0..count).map(move |block| html! { <Block key={from / BLOCK + block} lines={next()} /> })
}

fn lines(props: &Props, text: &str, notes: &Notes, from: usize) -> Vec<line::Props> {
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
            let (number, marks) = ((number > 0).then_some(number), marks.collect());
            drawn.push(line::Props { number, text: line.into(), lexer, marks, matches, lit });
        }
        lexer.line(line, |_, _| {});
        start = end + 1;
    }
    drawn
}
