//! The list of names under the caret.
//!
//! A keystroke only starts a timer here. The names come from the second worker, once for each model, and not before
//! the caret has been in a rule.

use std::cell::RefCell;
use std::rc::Rc;

use gloo::events::EventListener;
use gloo::timers::callback::Timeout;
use gloo::utils::window;
use web_sys::{Element, HtmlElement};
use yew::prelude::*;

use super::app::Checked;
use super::surface::{LINE_HEIGHT, Surface};
use super::widgets::tag;
use crate::finding::Code;
use crate::web::answers::Question;
use crate::web::answers::names::Names;
use crate::web::answers::summary::Summary;
use crate::web::client::{self, Answered};
use crate::web::completion::{Choice, Slot};
use crate::web::text::Change;
use crate::web::workspace::Workspace;

/// Milliseconds after a key, by when its verdict is usually drawn.
const DELAY: u32 = 80;
const MOST_SHOWN: usize = 8;
/// Bytes of a text that may go while it still counts as the same plan, being edited.
const MOST_RETYPED: usize = 200;

#[derive(Default)]
struct Inner {
    /// The text that names are wanted for, and whether a key asked for them.
    wanted: Option<(Rc<str>, bool)>,
    timer: Option<Timeout>,
    was_in_rule: bool,
    /// The verdict whose model and mesh the names are of.
    basis: Checked,
    names: Rc<Names>,
    choices: Vec<Choice>,
    /// The text that the choices are for.
    text: Rc<str>,
    chosen: usize,
}

#[derive(Clone)]
pub(super) struct Completions {
    inner: Rc<RefCell<Inner>>,
    surface: Surface,
    list: NodeRef,
    redraw: UseForceUpdateHandle,
}

#[hook]
pub(super) fn use_completions(surface: &Surface, text: &Rc<str>, checked: &Checked) -> Completions {
    let (inner, list, redraw) = (use_mut_ref(Inner::default), use_node_ref(), use_force_update());
    let completions = Completions { inner: inner.clone(), surface: surface.clone(), list, redraw };
    let mut inner = inner.borrow_mut();
    if inner.wanted.as_ref().is_none_or(|(wanted, _)| wanted != text) {
        (inner.wanted, inner.timer, inner.choices) = (None, None, Vec::new());
    }
    if !inner.basis.as_ref().zip(checked.as_ref()).is_some_and(|(basis, latest)| is_half_typed(basis, latest)) {
        inner.basis.clone_from(checked);
    }

    let basis = inner.basis.clone().filter(|_| inner.was_in_rule);
    let subject = basis.as_ref().and_then(|basis| basis.value()).and_then(|summary| {
        let (plan, version) = (summary.plan.as_ref()?, summary.assumption("transformers"));
        let names = [&plan.model, &plan.mesh, &plan.dialect].map(String::clone);
        Some((names, plan.variables, plan.parameters, version.map(|version| version.value.clone())))
    });
    let own = completions.clone();
    use_effect_with(subject, move |subject| {
        own.inner.borrow_mut().names = Rc::default();
        let keep = move |reply: client::Reply<Names>| {
            own.inner.borrow_mut().names = reply.unwrap_or_default();
            own.refresh();
        };
        let basis = basis.filter(|_| subject.is_some());
        let withdraw = basis.map(|basis| client::ask(basis.workspace.clone(), Question::Names, keep));
        || withdraw.into_iter().for_each(|withdraw| withdraw())
    });
    let own = completions.clone();
    use_effect(move || {
        let scrollers = own.place().and_then(|()| Some([window().into(), own.surface.scroller.get()?.into()]));
        let listen = |scroller: web_sys::EventTarget| {
            let own = own.clone();
            EventListener::new(&scroller, "scroll", move |_| _ = own.place())
        };
        let listeners = scrollers.map(|scrollers| scrollers.map(listen));
        || drop(listeners)
    });
    completions
}

/// Whether the latest verdict has lost sight of the plan only because a rule is being typed.
fn is_half_typed(basis: &Answered<Summary>, latest: &Answered<Summary>) -> bool {
    let has_plan = |verdict: &Answered<Summary>| verdict.value().is_some_and(|summary| summary.plan.is_some());
    let mut findings = latest.value().into_iter().flat_map(|summary| &summary.findings);
    let is_broken = !has_plan(latest) || findings.any(|finding| finding.code == Code::SYNTAX_ERROR.0);
    is_broken && has_plan(basis) && is_edit_of(&basis.workspace, &latest.workspace)
}

fn is_edit_of(old: &Workspace, new: &Workspace) -> bool {
    let is_kept = |file| match (old.text(file), new.text(file)) {
        (Some(old), Some(new)) if old != new => {
            let change = Change::between(old, new);
            change.old_end - change.start <= MOST_RETYPED
        }
        _ => true,
    };
    old.options == new.options && old.files.len() == new.files.len() && (0..old.files.len()).all(is_kept)
}

impl Completions {
    pub fn is_open(&self) -> bool {
        !self.inner.borrow().choices.is_empty()
    }

    /// Offers names at the next short pause, unless the text has changed again by then.
    pub fn want(&self, text: &Rc<str>) {
        let (own, mut inner) = (self.clone(), self.inner.borrow_mut());
        inner.wanted = Some((text.clone(), false));
        inner.timer = Some(Timeout::new(DELAY, move || own.refresh()));
    }

    pub fn ask(&self, text: &Rc<str>) {
        self.inner.borrow_mut().wanted = Some((text.clone(), true));
        self.refresh();
    }

    pub fn close(&self) {
        self.inner.borrow_mut().wanted = None;
        if self.is_open() {
            self.redraw.force_update();
        }
    }

    fn refresh(&self) {
        let mut inner = self.inner.borrow_mut();
        let Some((text, is_asked)) = inner.wanted.clone() else { return };
        let selection = self.surface.selection(&text);
        let slot = Slot::at(&text, selection.end).filter(|_| selection.is_empty());
        if slot.is_some() || !inner.choices.is_empty() {
            inner.was_in_rule |= slot.is_some();
            inner.choices = slot.map(|slot| slot.choices(&inner.names, is_asked)).unwrap_or_default();
            (inner.text, inner.chosen) = (text, 0);
            drop(inner);
            self.redraw.force_update();
        }
    }

    /// Works the list out now, if keys came faster than it.
    fn catch_up(&self) {
        let inner = self.inner.borrow();
        if inner.wanted.as_ref().is_some_and(|(text, _)| *text != inner.text) {
            drop(inner);
            self.inner.borrow_mut().timer = None;
            self.refresh();
        }
    }

    pub fn step(&self, down: bool) {
        self.catch_up();
        let mut inner = self.inner.borrow_mut();
        let count = inner.choices.len().max(1);
        inner.chosen = (inner.chosen + if down { 1 } else { count - 1 }) % count;
        inner.timer = None;
        drop(inner);
        self.redraw.force_update();
    }

    /// The marked choice, or the one of this name, for the text as it is now.
    pub fn chosen(&self, name: Option<&str>) -> Option<Choice> {
        self.catch_up();
        let inner = self.inner.borrow();
        let index = name.map_or(Some(inner.chosen), |name| inner.choices.iter().position(|choice| choice.text == name));
        inner.choices.get(index?).filter(|_| inner.wanted.is_some()).cloned()
    }

    pub fn list_id(&self) -> Option<&'static str> {
        self.is_open().then_some("completions")
    }

    pub fn chosen_id(&self) -> Option<String> {
        self.is_open().then(|| format!("completion-{}", self.inner.borrow().chosen))
    }

    pub fn list(&self, accept: &Callback<Choice>) -> Html {
        let inner = self.inner.borrow();
        let (count, first) = (inner.choices.len(), inner.chosen / MOST_SHOWN * MOST_SHOWN);
        let option = |(index, choice): (usize, &Choice)| {
            let (own, accept, name) = (self.clone(), accept.clone(), choice.text.clone());
            let onclick = Callback::from(move |_| own.chosen(Some(&name)).into_iter().for_each(|it| accept.emit(it)));
            html! {
                <li id={format!("completion-{index}")} role="option" aria-selected={(index == inner.chosen).to_string()}
                    aria-posinset={(index + 1).to_string()} aria-setsize={count.to_string()} {onclick}>
                    <span class="start-cut">{ tag("bdi", "", &choice.text) }</span>{ tag("small", "", &choice.detail) }
                </li>
            }
        };
        html! {
            if count > 0 {
                // A press must not take the focus, and a phone's keyboard with it.
                <div class="completions" ref={&self.list} popover="manual"
                    onmousedown={Callback::from(|event: MouseEvent| event.prevent_default())}>
                    <ul id={self.list_id()} role="listbox" aria-label="Completions">
                        { for inner.choices.iter().enumerate().skip(first).take(MOST_SHOWN).map(option) }
                    </ul>
                    if count > MOST_SHOWN {
                        { tag("p", "", &format!("{} of {count}. Type more to narrow the list.", inner.chosen + 1)) }
                    }
                </div>
            }
        }
    }

    /// Puts the list below what it would replace, or above where the window or a phone's keyboard leaves no room.
    fn place(&self) -> Option<()> {
        let (list, inner) = (self.list.cast::<HtmlElement>()?, self.inner.borrow());
        // While the list is behind the keys it stays where it is, and costs no layout.
        inner.wanted.as_ref().filter(|(text, _)| *text == inner.text)?;
        let (x, y) = self.surface.locate(&inner.text, inner.choices.first()?.range.start)?;
        _ = list.show_popover();
        let editor = self.surface.scroller.cast::<Element>()?.get_bounding_client_rect();
        let viewport = js_sys::Reflect::get(&window(), &"visualViewport".into()).ok()?;
        let measure = |name: &str| js_sys::Reflect::get(&viewport, &name.into()).ok()?.as_f64();
        let (top, right) = (measure("offsetTop")?, measure("offsetLeft")? + measure("width")?);
        let (below, height) = (y + LINE_HEIGHT as f64, f64::from(list.offset_height()));
        let room_below = top + measure("height")? - below;
        let top = if height <= room_below || y - top < room_below { below } else { y - height };
        let left = x.max(editor.left()).min(right - f64::from(list.offset_width()) - 8.0).max(0.0);
        let visibility = if below > editor.top() && y < editor.bottom() { "visible" } else { "hidden" };
        list.set_attribute("style", &format!("left:{left:.0}px;top:{top:.0}px;visibility:{visibility}")).ok()
    }
}
