//! Undo and redo, over the whole workspace: typing, fixes, options and files alike.

use std::rc::Rc;

use super::text::{self, Change};
use super::workspace::Workspace;

const MOST_STEPS: usize = 1000;
/// Keystrokes in a field that are closer together than this, in milliseconds, are undone together.
const PAUSE: f64 = 800.0;

/// A keystroke, which may join the step of the one before it.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Stroke {
    /// In the field of this name, at this time.
    Field(String, f64),
    Key(Key),
    /// Part of what an input method composes. The number tells one composition from the next.
    Composition(u32),
}

/// A character typed or deleted in a file.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Key {
    file: usize,
    change: Change,
    /// Whether the character is part of a word.
    in_word: bool,
}

impl Stroke {
    pub fn new(field: &str, time: f64) -> Self {
        Self::Field(field.to_owned(), time)
    }

    /// The key that made `change` in the text of a file.
    pub fn key(file: usize, old: &str, new: &str, change: Change) -> Self {
        let typed =
            if change.inserts() { &new[change.start..change.new_end] } else { &old[change.start..change.old_end] };
        Self::Key(Key { file, change, in_word: typed.starts_with(text::is_word) })
    }

    fn continues(&self, last: &Self) -> bool {
        match (last, self) {
            (Self::Field(last, then), Self::Field(field, now)) => last == field && now - then < PAUSE,
            (Self::Key(last), Self::Key(key)) => key.continues(last),
            (Self::Composition(last), Self::Composition(number)) => last == number,
            _ => false,
        }
    }
}

impl Key {
    /// A step is a word and the signs after it, typed or deleted in one place, however slowly.
    fn continues(&self, last: &Self) -> bool {
        let (Change { start, old_end, .. }, caret) = (self.change, last.change.new_end);
        let adjoins = match (last.change.inserts(), self.change.inserts()) {
            (true, true) => start == caret && old_end == caret,
            (false, false) => start == caret || old_end == caret,
            _ => false,
        };
        self.file == last.file && adjoins && (last.in_word || !self.in_word)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct History {
    past: Vec<Rc<Workspace>>,
    future: Vec<Rc<Workspace>>,
    last: Option<Stroke>,
}

impl History {
    /// Remembers what an edit is about to replace.
    pub fn record(&mut self, before: Rc<Workspace>, stroke: Option<Stroke>) {
        if !stroke.as_ref().zip(self.last.as_ref()).is_some_and(|(stroke, last)| stroke.continues(last)) {
            self.past.push(before);
            self.past.drain(..self.past.len().saturating_sub(MOST_STEPS));
        }
        self.future.clear();
        self.last = stroke;
    }

    pub fn undo(&mut self, present: Rc<Workspace>) -> Option<Rc<Workspace>> {
        self.last = None;
        // A composition that was called off leaves a step that changes nothing.
        while self.past.pop_if(|past| *past == present).is_some() {}
        self.past.pop().inspect(|_| self.future.push(present))
    }

    pub fn redo(&mut self, present: Rc<Workspace>) -> Option<Rc<Workspace>> {
        self.last = None;
        self.future.pop().inspect(|_| self.past.push(present))
    }

    pub fn can_undo(&self) -> bool {
        !self.past.is_empty()
    }

    pub fn can_redo(&self) -> bool {
        !self.future.is_empty()
    }
}
