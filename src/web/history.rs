//! Undo and redo, over the whole workspace: typing, fixes, options and files alike.

use std::rc::Rc;

use super::workspace::Workspace;

const MOST_STEPS: usize = 200;
/// Keystrokes closer together than this, in milliseconds, are undone together.
const PAUSE: f64 = 800.0;

/// A keystroke: which file or field it went into, and when.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stroke {
    pub target: String,
    pub time: f64,
}

impl Stroke {
    pub fn new(target: &str, time: f64) -> Self {
        Self { target: target.to_owned(), time }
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
        let continues = matches!((&self.last, &stroke),
            (Some(last), Some(next)) if last.target == next.target && next.time - last.time < PAUSE);
        if !continues {
            self.past.push(before);
            self.past.drain(..self.past.len().saturating_sub(MOST_STEPS));
        }
        self.future.clear();
        self.last = stroke;
    }

    pub fn undo(&mut self, present: Rc<Workspace>) -> Option<Rc<Workspace>> {
        self.last = None;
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
