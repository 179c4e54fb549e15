//! A plan inside someone else's page: a `<shard-lens>` element, or a notebook's widget.

mod attributes;
pub(super) mod panels;

use std::cell::RefCell;
use std::rc::Rc;

use wasm_bindgen::prelude::*;
use yew::{AppHandle, Callback};

use super::components::app::{App, Mode, Props};
use super::state::{Notice, State};
use super::stored;
use super::workspace::Workspace;
use crate::words;
use panels::Panels;

/// What the author chose, apart from the plan and its options.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Looks {
    pub panels: Panels,
    pub compact: bool,
    pub readonly: bool,
    /// What the table's filter holds at first, which also chooses the variable to picture.
    pub variable: String,
    /// Where "Open in playground" leads.
    pub playground: Option<String>,
    /// What is wrong with the attributes, in sentences for the author.
    pub mistakes: Vec<String>,
}

/// What an element knows of the one that it continues, and of those that continue it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Neighbours {
    pub earlier: Option<Rc<Workspace>>,
    /// Whether a reader has typed in any of the earlier elements.
    pub is_edited: bool,
    /// Why there is no earlier one, though the author asked for one.
    pub mistake: Option<String>,
    pub is_continued: bool,
}

impl Neighbours {
    /// The element's `own` workspace, in its place among them.
    pub fn around(&self, own: &Rc<Workspace>) -> Rc<Workspace> {
        if self.earlier.is_none() && !self.is_continued {
            return own.clone();
        }
        Rc::new(Workspace { continues: self.earlier.clone(), is_continued: self.is_continued, ..(**own).clone() })
    }
}

/// What the app is told of its embed.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Embedding {
    pub looks: Rc<Looks>,
    pub first: Rc<State>,
    pub neighbours: Neighbours,
    /// Takes the state after each edit.
    pub onedit: Callback<State>,
}

/// One embedded plan. It keeps the reader's edits while it is off the page, and other embeds may continue it.
#[wasm_bindgen]
pub struct Embed {
    looks: Rc<Looks>,
    state: Rc<RefCell<State>>,
    neighbours: RefCell<Neighbours>,
    mounted: RefCell<Option<(AppHandle<App>, Embedding)>>,
}

#[wasm_bindgen]
impl Embed {
    /// A widget, whose `state` is in the format of `stored`.
    pub fn of_state(state: &str) -> Self {
        Self::new(stored::read(state), Looks::default())
    }

    /// An element. Its `source` is in the format of `stored` too, with `attributes` and `playground` for the options.
    pub fn of_element(source: &str) -> Self {
        let mut workspace = stored::read(source);
        let looks = workspace.as_mut().map(|workspace| attributes::read(source, workspace)).unwrap_or_default();
        Self::new(workspace, looks)
    }

    /// Shows it in `root`. `onedit` is called after each change to its files or its options.
    pub fn mount(&self, root: web_sys::Element, onedit: js_sys::Function) {
        let kept = self.state.clone();
        let onedit = Callback::from(move |state| {
            kept.replace(state);
            _ = onedit.call0(&JsValue::NULL);
        });
        let (first, neighbours) = (Rc::new(self.state.borrow().clone()), self.neighbours.borrow().clone());
        let embedding = Embedding { looks: self.looks.clone(), first, neighbours, onedit };
        let app = super::render(root, props(&embedding));
        self.mounted.replace(Some((app, embedding)));
    }

    pub fn unmount(&self) {
        self.mounted.take().into_iter().for_each(|(app, _)| app.destroy());
    }

    /// Has it continue `earlier`, as that stands now. `is_continued` says whether a later one continues it in turn.
    pub fn follow(&self, earlier: &Self, is_continued: bool) {
        let (state, before) = (earlier.state.borrow(), earlier.neighbours.borrow());
        let (earlier, is_edited) =
            (Some(before.around(&state.workspace)), before.is_edited || state.history.can_undo());
        self.set(Neighbours { earlier, is_edited, mistake: None, is_continued });
    }

    /// Has it continue none. `wanted` is its `continues` attribute, which then names an element that is not there.
    pub fn lead(&self, wanted: Option<String>, is_continued: bool) {
        let mistake = wanted.map(|id| match id.as_str() {
            "" => "It has `continues`, but no `<shard-lens>` comes before it on this page.".to_owned(),
            id => format!("It continues {}, but no `<shard-lens>` before it has that id.", words::code(id)),
        });
        self.set(Neighbours { mistake, is_continued, ..Neighbours::default() });
    }
}

impl Embed {
    fn new(workspace: crate::error::Result<Workspace>, looks: Looks) -> Self {
        let state = workspace.map(State::new).unwrap_or_else(|error| State {
            notice: Some(Notice::Problem(format!("This plan cannot be opened: {error}."))),
            ..State::new(Workspace::default())
        });
        let (neighbours, mounted) = Default::default();
        Self { looks: Rc::new(looks), state: Rc::new(RefCell::new(state)), neighbours, mounted }
    }

    fn set(&self, neighbours: Neighbours) {
        if self.neighbours.replace(neighbours.clone()) != neighbours
            && let Some((app, embedding)) = &mut *self.mounted.borrow_mut()
        {
            embedding.neighbours = neighbours;
            app.update(props(embedding));
        }
    }
}

fn props(embedding: &Embedding) -> Props {
    Props { mode: Mode::Embed(embedding.clone()) }
}
