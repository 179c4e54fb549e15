//! The page's one state, and all that can happen to it.

use std::ops::Range;
use std::rc::Rc;

use yew::prelude::*;

use super::answers::links::Subject;
use super::history::{History, Stroke};
use super::text::Change;
use super::workspace::{Document, Workspace};
use crate::error::Result;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Dialog {
    Gallery,
    Models,
    Share,
    Planner,
    Compare,
    Manual(String),
    /// Text to copy by hand, where the clipboard is out of reach.
    Copy(String),
}

/// A line about what just happened.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Notice {
    Done(String),
    /// It comes with a button that takes the change back.
    Changed(String),
    Problem(String),
}

/// A run of the open file that the editor should bring into view.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Reveal {
    pub range: Range<usize>,
    pub focus: bool,
    /// Tells one request from the next for the same place.
    pub serial: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State {
    /// It always has a file.
    pub workspace: Rc<Workspace>,
    pub history: History,
    /// What a share link opened. It takes the draft's place only once it is edited.
    pub linked: Option<Rc<Workspace>>,
    /// The file in the editor.
    pub open: usize,
    pub reveal: Option<Reveal>,
    pub pointed: Subject,
    /// The finding whose variables alone the table shows.
    pub finding: Option<usize>,
    pub dialog: Option<Dialog>,
    pub notice: Option<Notice>,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    /// The open file's new text, and the keystroke if it was typed key by key.
    Type(Rc<str>, Option<Stroke>),
    Set {
        name: String,
        value: String,
        time: Option<f64>,
    },
    /// New texts for some files, and what they mend.
    Fix(Rc<Vec<(usize, Rc<str>)>>, String),
    /// Another workspace, and what to say about it.
    Load(Rc<Workspace>, String),
    /// Opens what a share link holds.
    Follow(Result<Workspace>),
    Add(Vec<Document>),
    NewFile,
    Remove(usize),
    Undo,
    Redo,
    Open(usize),
    Reveal(usize, Range<usize>),
    Point(Subject),
    Filter(Option<usize>),
    Show(Option<Dialog>),
    Notify(Option<Notice>),
}

impl State {
    pub fn new(workspace: Workspace) -> Self {
        let mut state = Self::default();
        state.replace(Rc::new(workspace));
        state
    }

    fn apply(&mut self, action: Action) {
        let open = self.open;
        match action {
            Action::Type(text, stroke) => self.edit(stroke, |workspace| workspace.set_text(open, text)),
            Action::Set { name, value, time } => {
                let stroke = time.map(|time| Stroke::new(&name, time));
                self.edit(stroke, |workspace| workspace.set_option(&name, &value));
            }
            Action::Fix(texts, title) => {
                let before = self.workspace.clone();
                self.edit(None, |workspace| texts.iter().for_each(|(i, text)| workspace.set_text(*i, text.clone())));
                self.reveal_change(&before, true);
                self.notice = Some(Notice::Changed(format!("Fixed: {title}")));
            }
            Action::Load(loaded, notice) => {
                self.edit(None, |workspace| *workspace = (*loaded).clone());
                (self.dialog, self.notice) = (None, Some(Notice::Changed(notice)));
                self.reveal(0, 0..0, false);
            }
            Action::Follow(link) => self.follow(link),
            Action::Add(documents) => self.add(documents),
            Action::NewFile => {
                let document = Document::new(self.workspace.free_name("file", "txt"), "");
                self.edit(None, |workspace| workspace.files.push(document));
                self.reveal(self.workspace.files.len() - 1, 0..0, true);
            }
            Action::Remove(file) => {
                let Some(name) = self.workspace.files.get(file).map(|file| file.name.clone()) else { return };
                self.edit(None, |workspace| drop(workspace.files.remove(file)));
                self.notice = Some(Notice::Changed(format!("Removed {name}")));
            }
            Action::Undo => self.travel(History::undo),
            Action::Redo => self.travel(History::redo),
            Action::Open(file) => self.reveal(file, 0..0, false),
            Action::Reveal(file, range) => self.reveal(file, range, true),
            Action::Point(pointed) => self.pointed = pointed,
            Action::Filter(finding) => self.finding = finding,
            Action::Show(dialog) => self.dialog = dialog,
            Action::Notify(notice) => self.notice = notice,
        }
    }

    pub fn follow(&mut self, link: Result<Workspace>) {
        match link {
            Ok(workspace) => {
                self.apply(Action::Load(Rc::new(workspace), "Opened a shared plan".to_owned()));
                self.linked = Some(self.workspace.clone());
            }
            Err(error) => {
                let problem = format!("This link cannot be opened: {error}. Your draft is as you left it.");
                self.notice = Some(Notice::Problem(problem));
            }
        }
    }

    /// Whether the workspace is the user's own work, to be kept as the draft.
    pub fn is_draft(&self) -> bool {
        (self.history.can_undo() || self.history.can_redo()) && self.linked.as_ref() != Some(&self.workspace)
    }

    /// Changes the workspace, as one step of the history.
    fn edit(&mut self, stroke: Option<Stroke>, change: impl FnOnce(&mut Workspace)) {
        let mut workspace = (*self.workspace).clone();
        change(&mut workspace);
        if workspace != *self.workspace {
            self.history.record(self.workspace.clone(), stroke);
            self.replace(Rc::new(workspace));
        }
    }

    fn replace(&mut self, mut workspace: Rc<Workspace>) {
        if workspace.files.is_empty() {
            Rc::make_mut(&mut workspace).files.push(Document::new("plan.py", ""));
        }
        self.open = self.open.min(workspace.files.len() - 1);
        (self.workspace, self.finding, self.notice) = (workspace, None, None);
    }

    /// Files join the user's own, but take the place of an example that was only looked at.
    fn add(&mut self, documents: Vec<Document>) {
        let names = crate::words::list(documents.iter().map(|document| &document.name), "and");
        let mut first = None;
        self.edit(None, |workspace| {
            if super::gallery::find(workspace).is_some() {
                *workspace = Workspace::default();
            }
            workspace.files.retain(|file| !file.is_blank());
            documents.into_iter().for_each(|document| first = first.or(Some(workspace.add(document))));
        });
        self.reveal(first.unwrap_or(0), 0..0, false);
        (self.dialog, self.notice) = (None, Some(Notice::Changed(format!("Opened {names}"))));
    }

    fn travel(&mut self, step: fn(&mut History, Rc<Workspace>) -> Option<Rc<Workspace>>) {
        let before = self.workspace.clone();
        if let Some(workspace) = step(&mut self.history, before.clone()) {
            self.replace(workspace);
            self.reveal_change(&before, false);
        }
    }

    /// Puts the caret after the first text that differs from `before`.
    fn reveal_change(&mut self, before: &Workspace, focus: bool) {
        let changed = (0..self.workspace.files.len()).find_map(|file| {
            let (old, new) = (before.text(file)?, self.workspace.text(file)?);
            (old != new).then(|| (file, Change::between(old, new).new_end))
        });
        if let Some((file, end)) = changed {
            self.reveal(file, end..end, focus);
        }
    }

    fn reveal(&mut self, file: usize, range: Range<usize>, focus: bool) {
        self.open = file.min(self.workspace.files.len() - 1);
        let serial = self.reveal.as_ref().map_or(0, |last| last.serial.wrapping_add(1));
        self.reveal = Some(Reveal { range, focus, serial });
    }
}

impl Reducible for State {
    type Action = Action;

    fn reduce(self: Rc<Self>, action: Action) -> Rc<Self> {
        if matches!(&action, Action::Point(pointed) if *pointed == self.pointed) {
            return self;
        }
        let mut state = Rc::unwrap_or_clone(self);
        state.apply(action);
        Rc::new(state)
    }
}

/// How components report what the user did.
#[derive(Clone, PartialEq)]
pub(super) struct Dispatch(pub UseReducerDispatcher<State>);

impl yew::html::ImplicitClone for Dispatch {}

impl Dispatch {
    pub fn send(&self, action: Action) {
        self.0.dispatch(action);
    }

    /// A listener that always sends this action.
    pub fn on<E>(&self, action: Action) -> Callback<E> {
        let dispatch = self.clone();
        Callback::from(move |_| dispatch.send(action.clone()))
    }

    /// A listener that opens a dialog.
    pub fn show(&self, dialog: Dialog) -> Callback<MouseEvent> {
        self.on(Action::Show(Some(dialog)))
    }

    pub fn notify(&self, notice: Notice) {
        self.send(Action::Notify(Some(notice)));
    }

    /// Copies text, or else shows it to be copied by hand.
    pub fn copy(&self, what: &'static str, text: String) {
        let dispatch = self.clone();
        wasm_bindgen_futures::spawn_local(async move {
            if super::browser::copy(&text).await {
                dispatch.notify(Notice::Done(format!("Copied {what}")));
            } else {
                dispatch.send(Action::Show(Some(Dialog::Copy(text))));
            }
        });
    }

    /// Reads files, and adds those that can be read.
    pub fn add_files(&self, files: Vec<gloo::file::File>) {
        let dispatch = self.clone();
        wasm_bindgen_futures::spawn_local(async move {
            let (mut documents, mut problems) = (Vec::new(), Vec::new());
            for file in &files {
                match super::browser::read(file).await {
                    Ok(read) => documents.extend(read),
                    Err(error) => problems.push(error),
                }
            }
            if !documents.is_empty() {
                dispatch.send(Action::Add(documents));
            }
            if !problems.is_empty() {
                dispatch.notify(Notice::Problem(crate::words::join(problems, ". ")));
            }
        });
    }
}
