//! The page's one state, and all that can happen to it.

use std::ops::Range;
use std::rc::Rc;

use yew::prelude::*;

use super::answers::fixes::Texts;
use super::answers::links::Subject;
use super::answers::plans::Changes;
use super::drafts::visit::{Entry, Visit};
use super::gallery;
use super::history::{History, Stroke};
use super::text::Change;
use super::workspace::{Content, Document, Workspace};
use crate::words;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Dialog {
    Drafts,
    Gallery,
    Models,
    PasteModel,
    Share,
    Planner,
    Explore,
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
    /// It comes with a button that goes back to what was in view before.
    Opened(String),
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
    /// What was opened, and where it is kept. An embed keeps nothing.
    pub visit: Option<Rc<Visit>>,
    /// The option whose field was last asked for, and a number that tells one request from the next.
    pub sought: Option<(String, u32)>,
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
    Fix(Rc<Texts>, String),
    /// A plan from the planner, and what to say once it is in.
    Plan(Rc<Changes>, String),
    /// Shows something else, and leaves the present draft as it is.
    Visit(Visit),
    /// Shows an empty draft, ready for a paste.
    StartBlank,
    Add(Vec<Document>),
    /// A model's config or listing.
    AddModel(String),
    /// Files that the verdict asked for.
    Answer(Vec<Document>),
    /// Goes to an empty file of this name, or of a numbered one, to paste into.
    Blank(String),
    NewFile,
    Rename(usize, String),
    /// Opens the field of this option, and puts the caret in it.
    Seek(String),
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

    pub fn visiting(visit: Visit) -> Self {
        let (workspace, notice) = (visit.workspace.clone(), visit.notice.clone());
        visit.enter();
        let mut state = Self { visit: Some(Rc::new(visit)), ..Self::default() };
        state.replace(workspace);
        Self { notice, ..state }
    }

    /// What an embed keeps while it is off the page.
    pub fn lasting(&self) -> Self {
        Self { workspace: self.workspace.clone(), history: self.history.clone(), open: self.open, ..Self::default() }
    }

    /// It stays true while the example is typed in, so that nothing moves under the caret.
    pub fn shows_example(&self) -> bool {
        let opened = self.visit.as_ref().and_then(|visit| visit.workspace.files.first());
        opened
            .is_some_and(|opened| opened.is_example && self.workspace.files.iter().any(|file| file.name == opened.name))
    }

    fn apply(&mut self, action: Action) {
        let open = self.open;
        match action {
            Action::Type(text, stroke) => self.edit(stroke, |workspace| {
                gallery::adopt(workspace, open, &text);
                workspace.set_text(open, text);
            }),
            Action::Set { name, value, time } => {
                let stroke = time.map(|time| Stroke::new(&name, time));
                self.edit(stroke, |workspace| workspace.enter(&name, &value));
            }
            Action::Fix(texts, title) => {
                let before = self.workspace.clone();
                self.edit(None, |workspace| texts.iter().for_each(|(i, text)| workspace.set_text(*i, text.clone())));
                self.reveal_change(&before, true);
                self.notice = Some(Notice::Changed(format!("Fixed: {title}")));
            }
            Action::Plan(changes, notice) => self.plan(&changes, notice),
            Action::Visit(visit) => self.visit(visit),
            Action::StartBlank => {
                self.visit(Visit::blank().onward(None));
                self.reveal(0, 0..0, true);
            }
            Action::Add(documents) => self.add(documents),
            Action::AddModel(text) => self.add_model(&text),
            Action::Answer(documents) => self.answer(documents),
            Action::Blank(name) => {
                match self.workspace.files.iter().position(|file| file.name == name && file.is_blank()) {
                    Some(file) => self.reveal(file, 0..0, true),
                    None => self.new_file(&name),
                }
            }
            Action::NewFile => self.new_file("file.txt"),
            Action::Rename(file, name) => self.rename(file, name.trim()),
            Action::Seek(option) => self.sought = Some((option, self.sought.take().map_or(0, |(_, last)| last + 1))),
            Action::Remove(file) => {
                let Some(name) = self.workspace.files.get(file).map(|file| file.name.clone()) else { return };
                self.edit(None, |workspace| workspace.remove(file));
                self.notice = Some(Notice::Changed(format!("Removed {name}")));
            }
            Action::Undo => self.travel(History::undo),
            Action::Redo => self.travel(History::redo),
            Action::Open(file) => self.reveal(file, 0..0, false),
            Action::Reveal(file, range) => self.reveal(file, range, true),
            Action::Point(pointed) => self.pointed = pointed,
            Action::Filter(finding) => self.finding = finding,
            Action::Show(dialog) => {
                // It may list the drafts.
                self.visit.iter().for_each(|visit| visit.save());
                self.dialog = dialog;
            }
            Action::Notify(notice) => self.notice = notice,
        }
    }

    /// The editor goes to the first change, or else to the new file.
    fn plan(&mut self, changes: &Changes, notice: String) {
        let before = self.workspace.clone();
        self.edit(None, |workspace| changes.apply(workspace));
        if let Some(new) = self.workspace.files.iter().position(|file| changes.files.contains(file)) {
            self.reveal(new, 0..0, false);
        }
        self.reveal_change(&before, false);
        (self.dialog, self.notice) = (None, Some(Notice::Changed(notice)));
    }

    /// Each draft has its own history, so that Undo never carries the text of one into another.
    fn visit(&mut self, visit: Visit) {
        if let Some(last) = &self.visit {
            last.leave();
            let dialog = self.dialog.take().filter(|open| *open == Dialog::Drafts && visit.entry == Entry::Same);
            *self = Self { dialog, reveal: self.reveal.take(), ..Self::visiting(visit) };
        } else {
            self.edit(None, |workspace| *workspace = (*visit.workspace).clone());
            (self.dialog, self.notice) = (None, Some(Notice::Changed("Replaced the plan".to_owned())));
        }
        self.reveal(0, 0..0, false);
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
            workspace = Rc::new(Rc::unwrap_or_clone(workspace).with_a_file());
        }
        self.open = self.open.min(workspace.files.len() - 1);
        self.visit.iter().for_each(|visit| visit.hold(&workspace));
        (self.workspace, self.finding, self.notice) = (workspace, None, None);
    }

    /// Files join the user's own, but take the place of an example that was not typed in.
    fn add(&mut self, documents: Vec<Document>) {
        let (mut first, mut names) = (None, Vec::new());
        self.edit(None, |workspace| {
            gallery::dismiss(workspace);
            while let Some(blank) = workspace.files.iter().position(Document::is_blank) {
                workspace.remove(blank);
            }
            for document in documents {
                let (name, is_absent) = (document.name.clone(), matches!(document.content, Content::Absent(_)));
                let index = workspace.add(document);
                let given = &workspace.files[index].name;
                names.push(if *given == name { name } else { format!("another {name} as {given}") });
                first = first.or((!is_absent).then_some(index));
            }
        });
        self.reveal(first.unwrap_or(0), 0..0, false);
        (self.dialog, self.notice) = (None, Some(Notice::Changed(format!("Opened {}", words::list(names, "and")))));
    }

    /// Nothing is dismissed, and the editor stays where it is, since the user may have typed on while they came.
    fn answer(&mut self, documents: Vec<Document>) {
        let names = words::list(documents.iter().map(|document| &document.name), "and");
        self.edit(None, |workspace| {
            for document in documents {
                match workspace.files.iter_mut().find(|file| file.name == document.name) {
                    Some(known) if known.is_blank() => *known = document,
                    Some(_) => {}
                    None => workspace.files.push(document),
                }
            }
        });
        self.notice = Some(Notice::Changed(format!("Added {names}")));
    }

    /// The editor stays on the plan, which may be still to be pasted. The new file is named as the model only where it
    /// may have a rival, since rules that were pasted with it are then passed over.
    fn add_model(&mut self, text: &str) {
        let name =
            self.workspace.free_name(if text.trim_start().starts_with('{') { "model.json" } else { "model.txt" });
        self.edit(None, |workspace| {
            workspace.enter("model", if workspace.files.len() > 1 { &name } else { "" });
            workspace.files.push(Document::new(&name, text));
        });
        (self.dialog, self.notice) = (None, Some(Notice::Changed(format!("Added the model as {name}"))));
    }

    fn new_file(&mut self, name: &str) {
        let document = Document::new(self.workspace.free_name(name), "");
        self.edit(None, |workspace| workspace.files.push(document));
        self.reveal(self.workspace.files.len() - 1, 0..0, true);
    }

    fn rename(&mut self, file: usize, name: &str) {
        match self.workspace.files.iter().position(|known| known.name == name) {
            None if !name.is_empty() => self.edit(None, |workspace| workspace.rename(file, name)),
            Some(other) if other != file => {
                self.notice = Some(Notice::Problem(format!("Another file is already called {name}.")));
            }
            _ => {}
        }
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

    /// A listener that shows an empty draft.
    pub fn start_blank(&self) -> Callback<MouseEvent> {
        self.on(Action::StartBlank)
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

    /// Reads files, and adds them. One that cannot be read is refused, and the others then wait for it.
    pub fn add_files(&self, files: Vec<gloo::file::File>) {
        let dispatch = self.clone();
        wasm_bindgen_futures::spawn_local(async move {
            let (mut documents, mut problems) = (Vec::new(), Vec::new());
            for file in &files {
                match super::browser::read(file).await {
                    Ok(read) => documents.extend(read),
                    Err(error) => {
                        let reason = error.to_string();
                        let cause = reason.strip_prefix(&format!("{}: ", file.name())).unwrap_or(&reason);
                        documents.push(Document::of(file.name(), Content::Absent(cause.to_owned())));
                        problems.push(error);
                    }
                }
            }
            if problems.len() < files.len() {
                dispatch.send(Action::Add(documents));
            }
            if !problems.is_empty() {
                dispatch.notify(Notice::Problem(words::join(problems, ". ")));
            }
        });
    }
}
