//! The editor's text area, and what its keys do.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use gloo::events::{EventListener, EventListenerOptions};
use gloo::file::File;
use wasm_bindgen::JsCast;
use web_sys::{DataTransfer, Element, HtmlTextAreaElement};
use yew::prelude::*;

use super::app::Checked;
use super::completions::{Completions, use_completions};
use super::steady::use_steady;
use super::surface::{LINE_HEIGHT, Surface};
use crate::web::completion::Choice;
use crate::web::history::Stroke;
use crate::web::state::{Action, Dispatch};
use crate::web::text::{self, Change};
use crate::web::{browser, indent, notebook};

/// Bytes past which a text area is too slow to type in. Longer texts are shown, and not edited.
pub(super) const MOST_EDITED: usize = 512 << 10;

#[derive(Clone, PartialEq, Properties)]
pub(super) struct Props {
    pub surface: Surface,
    pub file: usize,
    pub name: String,
    pub text: Rc<str>,
    pub checked: Checked,
    pub readonly: bool,
    /// Takes the line that the pointer or the caret is on.
    pub point: Callback<Option<usize>>,
    pub dispatch: Dispatch,
}

/// What Tab does to a selection. It must never keep a keyboard user in the editor, nor edit as they pass through.
#[derive(Clone, Copy, Default, PartialEq)]
enum Tab {
    #[default]
    Indents,
    HasIndented,
    /// After Escape, or when Tab brought the focus here.
    Leaves,
}

/// What one event leaves for the next.
#[derive(Default)]
struct Memory {
    tab: Cell<Tab>,
    compositions: Cell<u32>,
    /// The text as of the last input, which may be ahead of the last drawing.
    text: RefCell<Rc<str>>,
    /// Whether we moved the caret ourselves, so that the browser will not scroll to it.
    must_follow: Cell<bool>,
}

#[component]
pub(super) fn TextArea(props: &Props) -> Html {
    let memory = use_memo((), |()| Memory::default());
    memory.text.replace(props.text.clone());
    let completions = use_completions(&props.surface, &props.text, &props.checked);
    let typist = Rc::new(Typist { props: props.clone(), memory, completions });
    use_native_events(&typist);
    use_steady(&props.surface.area);
    let own = typist.clone();
    use_effect(move || {
        if own.memory.must_follow.take() {
            own.props.surface.follow(&own.props.text, own.selection().end);
        }
    });

    let Props { point, readonly, .. } = props;
    let completions = &typist.completions;
    html! {
        <>
        <textarea ref={&props.surface.area} value={props.text.clone()} readonly={*readonly}
            aria-label={format!("Text of {}", props.name)} placeholder="Paste here, or drop files anywhere."
            aria-description={(!readonly).then_some("Tab indents a selection. Escape and then Tab always leaves.")}
            aria-autocomplete="list" aria-controls={completions.list_id()} aria-activedescendant={completions.chosen_id()}
            wrap="off" spellcheck="false" autocapitalize="off" autocomplete="off" autocorrect="off"
            oninput={typist.on(Typist::input)} onpaste={(!readonly).then(|| paste(&props.dispatch))}
            onkeydown={(!readonly).then(|| typist.on(Typist::key_down))} onkeyup={typist.on(Typist::key_up)}
            onmousedown={typist.on(|typist, _| typist.start_afresh())}
            onmousemove={point.reform(|event: MouseEvent| Some(event.offset_y().max(0) as usize / LINE_HEIGHT))}
            onmouseleave={point.reform(|_| None)} onfocus={typist.on(|typist, _| typist.point_at_caret())}
            onblur={typist.on(|typist, _| { typist.start_afresh(); typist.props.point.emit(None) })} />
        { completions.list(&typist.on(Typist::complete)) }
        </>
    }
}

/// All that a listener needs.
struct Typist {
    props: Props,
    memory: Rc<Memory>,
    completions: Completions,
}

impl Typist {
    fn on<E: 'static>(self: &Rc<Self>, handle: fn(&Self, E)) -> Callback<E> {
        let typist = self.clone();
        Callback::from(move |event| handle(&typist, event))
    }

    fn text(&self) -> Rc<str> {
        self.memory.text.borrow().clone()
    }

    fn selection(&self) -> Range<usize> {
        self.props.surface.selection(&self.text())
    }

    fn point_at_caret(&self) {
        self.props.point.emit(Some(text::line_at(&self.text(), self.selection().start)));
    }

    fn start_afresh(&self) {
        self.memory.tab.set(Tab::Indents);
        self.completions.close();
    }

    fn input(&self, event: InputEvent) {
        let new: Rc<str> = event.target_unchecked_into::<HtmlTextAreaElement>().value().into();
        let old = self.memory.text.replace(new.clone());
        let (caret, kind) = (self.selection().end, event.input_type());
        let change = Change::ending_at(&old, &new, caret);
        // Touch keyboards tell of Enter in several ways, and by no key.
        if &new[change.start..change.new_end] == "\n" && !kind.starts_with("insertFrom") {
            let margin = indent::of_new_line(&new, change.start);
            let end = caret + margin.len();
            return self.replace(caret..caret, &margin, end..end);
        }
        let stroke = if event.is_composing() || kind.contains("Composition") {
            Some(Stroke::Composition(self.memory.compositions.get()))
        } else {
            let is_key = kind == "insertText" || kind.starts_with("deleteContent");
            is_key.then(|| Stroke::key(self.props.file, &old, &new, change))
        };
        if stroke.is_some() && (change.inserts() || self.completions.is_open()) {
            self.completions.want(&new);
        }
        self.props.dispatch.send(Action::Type(new, stroke));
    }

    /// An edit of our own, which is one step of the history.
    fn replace(&self, range: Range<usize>, with: &str, selection: Range<usize>) {
        let old = self.text();
        let new: Rc<str> = [&old[..range.start], with, &old[range.end..]].concat().into();
        self.props.surface.write(&new, selection);
        self.memory.text.replace(new.clone());
        self.memory.must_follow.set(true);
        self.props.dispatch.send(Action::Type(new, None));
    }

    fn complete(&self, choice: Choice) {
        let end = choice.range.start + choice.text.len();
        self.completions.close();
        self.replace(choice.range, &choice.text, end..end);
    }

    fn shift(&self, outwards: bool) {
        let (text, selection) = (self.text(), self.selection());
        let (shifted, selection) = indent::shift(&text, selection, outwards);
        self.replace(0..text.len(), &shifted, selection);
    }

    fn key_down(&self, event: KeyboardEvent) {
        let key = event.key();
        if event.is_composing() || matches!(key.as_str(), "Shift" | "Control" | "Alt" | "Meta") {
            return;
        }
        let has_command = (event.ctrl_key() || event.meta_key()) && !event.alt_key();
        let is_plain = !(event.ctrl_key() || event.meta_key() || event.alt_key());
        let is_listed = is_plain && !event.shift_key() && self.completions.is_open();
        let tab = self.memory.tab.replace(if key == "Escape" { Tab::Leaves } else { Tab::Indents });
        let may_indent = tab == Tab::HasIndented || (tab == Tab::Indents && !event.repeat());
        match key.as_str() {
            "ArrowDown" | "ArrowUp" if is_listed => self.completions.step(key == "ArrowDown"),
            "Enter" | "Tab" if is_listed && let Some(choice) = self.completions.chosen(None) => {
                self.complete(choice);
            }
            "Tab" if is_plain && may_indent && !self.selection().is_empty() => {
                self.memory.tab.set(Tab::HasIndented);
                self.shift(event.shift_key());
            }
            "[" | "]" if has_command => self.shift(key == "["),
            " " if event.ctrl_key() => self.completions.ask(&self.text()),
            _ => {
                let moves = ["Arrow", "Page", "Home", "End", "Escape"].iter().any(|name| key.starts_with(name));
                if moves || has_command {
                    self.completions.close();
                }
                return;
            }
        }
        event.prevent_default();
    }

    fn key_up(&self, event: KeyboardEvent) {
        if event.key() == "Tab" && self.memory.tab.get() != Tab::HasIndented {
            self.memory.tab.set(Tab::Leaves);
        }
        self.point_at_caret();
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

/// Counts compositions, and sends the Undo and Redo of a menu or a touch keyboard to our own history.
#[hook]
fn use_native_events(typist: &Typist) {
    let (area, dispatch) = (typist.props.surface.area.clone(), typist.props.dispatch.clone());
    let memory = typist.memory.clone();
    use_effect_with((), move |()| {
        let redirect = move |event: &Event| {
            let has_focus = event.target_unchecked_into::<Element>().matches(":focus") == Ok(true);
            match event.unchecked_ref::<InputEvent>().input_type().as_str() {
                // The browser keeps one history for the whole document, and sends us what another field left over.
                "historyUndo" | "historyRedo" if !has_focus => {}
                "historyUndo" => dispatch.send(Action::Undo),
                "historyRedo" => dispatch.send(Action::Redo),
                _ => return,
            }
            event.prevent_default();
        };
        let count = move |_: &Event| memory.compositions.update(|count| count.wrapping_add(1));
        let listeners = area.get().map(|area| {
            let options = EventListenerOptions::enable_prevent_default();
            let history = EventListener::new_with_options(&area, "beforeinput", options, redirect);
            (history, EventListener::new(&area, "compositionstart", count))
        });
        || drop(listeners)
    });
}
