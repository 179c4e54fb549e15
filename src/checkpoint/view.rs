//! A tensor as a pickle describes it: a view of a storage that lies elsewhere in the file.

use super::pickle::{Id, Object, Pickle};
use super::tensor::{Element, Storage, Tensor};
use crate::error::{Error, Result};
use crate::maps::HashMap;
use crate::{limits, words};

/// A storage's place in the file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stored {
    pub storage: Storage,
    pub bytes: u64,
}

/// The key, element type and number of elements of the storage that an object refers to.
fn storage<'a>(pickle: &Pickle<'a>, id: Id) -> Option<(&'a str, Element, u64)> {
    let Object::Persistent(reference) = pickle.get(id) else { return None };
    let &[_, class, key, _device, count, ..] = pickle.items(*reference) else { return None };
    Some((pickle.text(key)?, Element::parse(pickle.text(class)?)?, pickle.count(count)?))
}

/// The bytes in each storage that the pickle refers to.
pub(super) fn storage_sizes<'a>(pickle: &Pickle<'a>) -> HashMap<&'a str, u64> {
    let storages = pickle.ids().filter_map(|id| storage(pickle, id));
    storages.filter_map(|(key, element, count)| Some((key, element.bytes(&[count])?))).collect()
}

/// A tensor as torch rebuilds it: a strided view of a storage.
pub(super) struct View<'a> {
    key: &'a str,
    element: Element,
    offset: u64,
    shape: Vec<u64>,
    strides: Vec<u64>,
}

impl<'a> View<'a> {
    /// Looks through a parameter, a tensor subclass, and a `DTensor`, of which one rank's part is saved.
    pub fn of(pickle: &Pickle<'a>, mut id: Id) -> Option<Self> {
        for _ in 0..3 {
            id = match pickle.call(id)? {
                ("_rebuild_parameter" | "_rebuild_parameter_with_state", &[data, ..]) => data,
                ("_rebuild_from_type_v2", &[rebuild, _class, arguments, state]) => {
                    let mut dicts = pickle.items(state).iter().take(2).chain([&state]);
                    match dicts.find_map(|dict| Self::local_part(pickle, *dict)) {
                        Some(local) => local,
                        None => return Self::rebuilt(pickle, pickle.text(rebuild)?, pickle.items(arguments)),
                    }
                }
                (rebuild, arguments) => return Self::rebuilt(pickle, rebuild, arguments),
            };
        }
        None
    }

    fn local_part(pickle: &Pickle, attributes: Id) -> Option<Id> {
        let few = pickle.entries(attributes).len() <= 16;
        few.then(|| pickle.field(attributes, "_local_tensor")).flatten()
    }

    fn rebuilt(pickle: &Pickle<'a>, rebuild: &str, arguments: &[Id]) -> Option<Self> {
        let &[stored, offset, shape, strides, ..] = arguments else { return None };
        let (key, stored_as, _) = storage(pickle, stored)?;
        let element = match rebuild {
            "_rebuild_tensor" | "_rebuild_tensor_v2" => stored_as,
            "_rebuild_tensor_v3" => Element::parse(pickle.text(*arguments.get(6)?)?)?,
            _ => return None,
        };
        let counts = |id| -> Option<Vec<u64>> {
            let items = Some(pickle.items(id)).filter(|items| items.len() as u64 <= limits::NESTING.most)?;
            items.iter().map(|item| pickle.count(*item)).collect()
        };
        let view =
            Self { key, element, offset: pickle.count(offset)?, shape: counts(shape)?, strides: counts(strides)? };
        (view.shape.len() == view.strides.len() && element.bits >= 8 && key.len() <= 64).then_some(view)
    }

    pub fn tensor(self, name: String, locate: &dyn Fn(&str) -> Option<Stored>) -> Result<Tensor> {
        let damaged = |why: &str| Error::new(format!("the file is damaged: the data of {} {why}", words::code(&name)));
        let stored = locate(self.key).ok_or_else(|| damaged("is missing"))?;
        if self.reach().is_none_or(|bytes| bytes > stored.bytes) || self.element.bytes(&self.shape).is_none() {
            return Err(damaged("is shorter than its shape needs"));
        }
        let offset = if self.shape.contains(&0) { 0 } else { self.offset };
        let strides = (!self.is_row_major()).then_some(self.strides);
        Ok(Tensor { name, shape: self.shape, element: self.element, storage: stored.storage, offset, strides })
    }

    /// How many bytes of the storage it reaches into.
    fn reach(&self) -> Option<u64> {
        if self.shape.contains(&0) {
            return Some(0);
        }
        let mut steps = self.shape.iter().zip(&self.strides);
        let last =
            steps.try_fold(self.offset, |last, (size, stride)| last.checked_add((size - 1).checked_mul(*stride)?))?;
        self.element.bytes(&[last.checked_add(1)?])
    }

    fn is_row_major(&self) -> bool {
        let mut steps = self.shape.iter().zip(&self.strides).rev().filter(|(size, _)| **size != 1);
        steps.try_fold(1u64, |run, (size, stride)| (*stride == run).then(|| run.saturating_mul(*size))).is_some()
    }
}
