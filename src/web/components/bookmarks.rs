//! Keeps the caret and the scroll of each tab, and goes to the places that the page asks to show.

use std::ops::Range;
use std::rc::Rc;

use yew::prelude::*;

use super::surface::Surface;
use crate::web::state::Reveal;
use crate::web::text::Change;
use crate::web::workspace::Workspace;

const MOST_BOOKMARKS: usize = 64;

/// A tab as it was left.
struct Bookmark {
    name: String,
    text: Rc<str>,
    selection: Range<usize>,
    scroll: (i32, i32),
}

#[derive(Default)]
struct Bookmarks {
    /// The latest first.
    left: Vec<Bookmark>,
    /// The workspace, the open file and the request of the last drawing.
    drawn: Option<(Rc<Workspace>, usize, Option<Reveal>)>,
}

fn name(workspace: &Workspace, file: usize) -> Option<&String> {
    Some(&workspace.files.get(file)?.name)
}

impl Bookmarks {
    fn leave(&mut self, surface: &Surface, workspace: &Workspace, file: usize) {
        let (Some(name), Some(text)) = (name(workspace, file).cloned(), workspace.text(file).cloned()) else { return };
        self.left.retain(|bookmark| bookmark.name != name);
        self.left.insert(0, Bookmark { name, selection: surface.selection(&text), text, scroll: surface.scroll() });
        self.left.truncate(MOST_BOOKMARKS);
    }

    /// A tab is known by its name, since its index changes when another is removed. Once renamed, it is known by its text.
    fn find(&self, workspace: &Workspace, file: usize) -> Option<&Bookmark> {
        let is_gone = |bookmark: &Bookmark| workspace.files.iter().all(|file| file.name != bookmark.name);
        self.left.iter().find(|bookmark| {
            Some(&bookmark.name) == name(workspace, file)
                || (is_gone(bookmark) && Some(&bookmark.text) == workspace.text(file))
        })
    }
}

#[hook]
pub(super) fn use_bookmarks(surface: &Surface, workspace: &Rc<Workspace>, open: usize, reveal: Option<&Reveal>) {
    let bookmarks = use_mut_ref(Bookmarks::default);
    let drawn = bookmarks.borrow_mut().drawn.replace((workspace.clone(), open, reveal.cloned()));
    let (before, was_open, revealed) = drawn.unwrap_or_default();
    let has_switched = name(&before, was_open) != name(workspace, open);
    if has_switched {
        // The elements still show the tab that is being left.
        bookmarks.borrow_mut().leave(surface, &before, was_open);
    }
    // A click on a tab asks for the start of the file, which means no place in particular.
    let is_click = |reveal: &Reveal| reveal.range == (0..0) && !reveal.focus && Rc::ptr_eq(&before, workspace);
    let request = reveal.filter(|reveal| Some(*reveal) != revealed.as_ref() && !is_click(reveal)).cloned();

    // Two drawings may come before one effect, so what is due adds up until it is done.
    let due = use_mut_ref(|| (false, None));
    due.replace_with(|(switched, earlier)| (*switched || has_switched, request.or(earlier.take())));
    let (surface, workspace) = (surface.clone(), workspace.clone());
    use_effect(move || {
        let ((has_switched, request), Some(text)) = (due.take(), workspace.text(open)) else { return };
        if has_switched {
            let place = |left: &Bookmark| (Change::between(&left.text, text).carry(&left.selection), left.scroll);
            let (selection, scroll) = bookmarks.borrow().find(&workspace, open).map(place).unwrap_or_default();
            surface.select(text, selection);
            surface.scroll_to(scroll);
        }
        if let Some(Reveal { range, focus, .. }) = request {
            surface.reveal(text, range, focus);
        }
    });
}
