//! The editor's elements: their selection, their scrolling, and where a character is on the screen.

use std::ops::Range;

use web_sys::{Element, HtmlElement, HtmlTextAreaElement};
use yew::prelude::*;

use crate::web::text;

/// In pixels, as in `editor.css`.
pub(super) const LINE_HEIGHT: usize = 20;
/// Pixels kept in view on each side of the caret.
const MARGIN: f64 = 16.0;

#[derive(Clone, PartialEq)]
pub(super) struct Surface {
    pub scroller: NodeRef,
    /// A text that is too long to edit has none.
    pub area: NodeRef,
    /// An unseen element at the text's first character, in which the start of a line is measured.
    pub ruler: NodeRef,
}

impl Surface {
    pub fn selection(&self, text: &str) -> Range<usize> {
        let offset = |units: Result<Option<u32>, _>| text::from_units(text, units.ok().flatten().unwrap_or(0));
        let area = self.area.cast::<HtmlTextAreaElement>();
        area.map_or(0..0, |area| offset(area.selection_start())..offset(area.selection_end()))
    }

    pub fn select(&self, text: &str, range: Range<usize>) {
        if let Some(area) = self.area.cast::<HtmlTextAreaElement>() {
            _ = area.set_selection_range(text::to_units(text, range.start), text::to_units(text, range.end));
        }
    }

    /// Sets the text and the selection, which goes on growing at the same end.
    pub fn write(&self, text: &str, selection: Range<usize>) {
        let Some(area) = self.area.cast::<HtmlTextAreaElement>() else { return };
        let direction = area.selection_direction().ok().flatten();
        area.set_value(text);
        self.select(text, selection);
        _ = area.set_selection_direction(direction.as_deref());
    }

    /// From the left and from the top.
    pub fn scroll(&self) -> (i32, i32) {
        self.scroller.cast::<Element>().map_or((0, 0), |scroller| (scroller.scroll_left(), scroller.scroll_top()))
    }

    pub fn scroll_to(&self, (left, top): (i32, i32)) {
        if let Some(scroller) = self.scroller.cast::<Element>() {
            scroller.scroll_to_with_x_and_y(left.into(), top.into());
        }
    }

    /// The top left corner of the character at an offset, in the window.
    pub fn locate(&self, text: &str, offset: usize) -> Option<(f64, f64)> {
        let ruler = self.ruler.cast::<Element>()?;
        ruler.set_text_content(text.get(text::line_start(text, offset)..offset));
        let measured = ruler.get_bounding_client_rect();
        ruler.set_text_content(None);
        Some((measured.right(), measured.top() + (text::line_at(text, offset) * LINE_HEIGHT) as f64))
    }

    /// Scrolls just enough to show an offset, and gives by how much it had to go down.
    pub fn follow(&self, text: &str, offset: usize) -> Option<f64> {
        let (scroller, (x, y)) = (self.scroller.cast::<Element>()?, self.locate(text, offset)?);
        let (view, gutter) = (scroller.get_bounding_client_rect(), self.ruler.cast::<HtmlElement>()?.offset_left());
        let beyond =
            |at: f64, start: f64, length: i32| at - at.min(start + f64::from(length) - 2.0 * MARGIN).max(start);
        let across = beyond(x, view.left() + f64::from(gutter) + MARGIN, scroller.client_width() - gutter);
        let down = beyond(y, view.top(), scroller.client_height());
        scroller.scroll_by_with_x_and_y(across, down);
        Some(down)
    }

    /// Selects a run of the text. If that is out of view, it comes to the middle.
    pub fn reveal(&self, text: &str, range: Range<usize>, focus: bool) {
        let scroll = self.scroll();
        self.select(text, range.clone());
        if let Some(area) = self.area.cast::<HtmlElement>().filter(|_| focus) {
            _ = area.focus();
        }
        self.scroll_to(scroll);
        let down = self.follow(text, range.start).filter(|down| *down != 0.0);
        if let Some((down, scroller)) = down.zip(self.scroller.cast::<Element>()) {
            scroller.scroll_by_with_x_and_y(0.0, f64::from(scroller.client_height() / 2).copysign(down));
        }
    }
}
