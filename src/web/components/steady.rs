//! Keeps the editor where it is on a narrow screen, while the verdict above it grows and shrinks.
//!
//! Scroll anchoring would not do: Safari has none, and no browser anchors at the top of a page.

use std::cell::Cell;
use std::rc::Rc;

use gloo::timers::callback::Timeout;
use gloo::utils::{body, window};
use wasm_bindgen::prelude::*;
use web_sys::{Element, HtmlElement};
use yew::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    type ResizeObserver;

    #[wasm_bindgen(constructor)]
    fn new(callback: &Closure<dyn Fn(JsValue, ResizeObserver)>) -> ResizeObserver;

    #[wasm_bindgen(method)]
    fn observe(this: &ResizeObserver, target: &Element);

    #[wasm_bindgen(method)]
    fn disconnect(this: &ResizeObserver);
}

struct Anchor {
    page: Element,
    /// The editor and the fields below it.
    source: HtmlElement,
    /// In pixels: its distance from the top of the document, and the room added above it.
    top: Cell<f64>,
    slack: Cell<f64>,
    resumption: Cell<Option<Timeout>>,
}

impl Anchor {
    /// Runs after the layout and before the paint, so that no frame shows the editor elsewhere.
    fn hold(&self, observer: ResizeObserver) -> Option<()> {
        let scroll = window().scroll_y().ok()?;
        let natural = self.source.get_bounding_client_rect().top() + scroll - self.slack.get();
        let is_beside =
            window().get_computed_style(&self.source).ok()??.get_property_value("position").ok()? == "sticky";
        // An editor that got the focus while out of view, as that of a new draft does, is let come up.
        let view = window().inner_height().ok()?.as_f64()?;
        let is_held = !is_beside && self.top.get() < scroll + view && self.source.matches(":focus-within") == Ok(true);
        // What cannot be scrolled away, at the top of the page, is made up for with room.
        let wanted = if is_held { scroll + natural - self.top.get() } else { scroll };
        let slack = (-wanted).max(0.0);

        // A page that got shorter would be scrolled by the browser.
        let own = self.page.get_bounding_client_rect().height();
        let needed = wanted + view;
        let height = if is_held { own.max(needed) } else { 0.0 };
        body().style().set_property("min-height", &format!("{height}px")).ok()?;
        if self.slack.replace(slack) != slack {
            // The browser reports an error if an observer resizes what it is watching.
            observer.disconnect();
            self.source.style().set_property("margin-top", &format!("{slack}px")).ok()?;
            let page = self.page.clone();
            self.resumption.set(Some(Timeout::new(0, move || observer.observe(&page))));
        }
        if wanted != scroll {
            window().scroll_to_with_x_and_y(window().scroll_x().ok()?, (wanted + slack).round());
        }
        // The browser scrolls by whole pixels. What is left over is kept, or the editor would creep.
        self.top.set(natural + window().scroll_y().ok()? - wanted);
        Some(())
    }
}

/// `inside` is any element of the editor. In an embed nothing above the editor changes, and this does nothing.
#[hook]
pub(super) fn use_steady(inside: &NodeRef) {
    use_effect_with(inside.clone(), |inside| {
        let watch = || {
            let source = inside.cast::<Element>()?.closest(".page .source").ok()??;
            let (page, [top, slack]) = (source.closest(".page").ok()??, Default::default());
            let source = source.unchecked_into();
            let anchor = Rc::new(Anchor { page, source, top, slack, resumption: Cell::default() });
            let own = anchor.clone();
            let callback = Closure::new(move |_, observer| _ = own.hold(observer));
            let observer = ResizeObserver::new(&callback);
            observer.observe(&anchor.page);
            Some((observer, callback, anchor))
        };
        let watching = watch();
        || {
            if let Some((observer, _callback, anchor)) = watching {
                observer.disconnect();
                _ = anchor.source.style().remove_property("margin-top");
            }
        }
    });
}
