//! Frees a script's values without recursion, cycles included.
//!
//! `x = [x]` in a loop makes a chain that Rust's own drop would follow until the stack overflows,
//! and every function makes a cycle with its scope, which would leak on each keystroke in the page.
//! So every container is kept here until the trace goes, and is then taken apart with a work list.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use super::scope::Scope;
use super::{Kind, Value};

#[derive(Default)]
pub(crate) struct Heap {
    values: RefCell<Vec<Value>>,
    scopes: RefCell<Vec<Rc<Scope>>>,
}

impl Heap {
    /// Keeps `value` if it holds other values and nothing else holds it yet. Says whether it did.
    pub fn keep(&self, value: &Value) -> bool {
        let fresh = match &value.kind {
            Kind::Tuple(items) => Rc::strong_count(items) == 1,
            Kind::List(items) => Rc::strong_count(items) == 1,
            Kind::Dict(dict) => Rc::strong_count(dict) == 1,
            Kind::Function(function, _) => Rc::strong_count(function) == 1,
            Kind::Object(object) => Rc::strong_count(object) == 1,
            _ => false,
        };
        if fresh {
            self.values.borrow_mut().push(value.clone());
        }
        fresh
    }

    pub(super) fn scope(&self, parent: Option<Rc<Scope>>) -> Rc<Scope> {
        let scope = Rc::new(Scope { parent, ..Scope::default() });
        self.scopes.borrow_mut().push(scope.clone());
        scope
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        let pending = self.values.get_mut();
        for scope in self.scopes.get_mut().iter() {
            pending.extend(scope.names.take().into_values());
        }
        while let Some(value) = pending.pop() {
            match &value.kind {
                Kind::Tuple(items) if Rc::strong_count(items) == 1 => pending.extend(items.iter().cloned()),
                Kind::List(items) => pending.append(&mut items.borrow_mut()),
                Kind::Dict(dict) => {
                    pending.extend(dict.take().iter().flat_map(|(key, value)| [key.clone(), value.clone()]))
                }
                Kind::Method(receiver, _) => pending.push((**receiver).clone()),
                Kind::Function(function, receiver) => {
                    function.class.take();
                    pending.extend(receiver.as_deref().cloned());
                    if Rc::strong_count(function) == 1 {
                        pending.extend(function.defaults.iter().map(|(_, default)| default.clone()));
                    }
                }
                _ => {}
            }
        }
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Heap")
    }
}
