//! Finds the partial tensors that an adapter can do without.

use std::collections::BTreeMap;

use super::Output;
use crate::checkpoint::key::Key;
use crate::checkpoint::tensor::show;
use crate::checks::checkpoint::judge::inventory::{Expected, Inventory};
use crate::checks::checkpoint::judge::misfit::{self, Comparison, Fault};
use crate::model::Role;

/// The partial tensors that the base model has whole, each with the reason.
pub(super) fn droppable(
    outputs: &[Output],
    expectations: &[Option<Expected>],
    inventory: &Inventory,
) -> BTreeMap<String, String> {
    let compare = |(output, expected): (&Output, &Option<Expected>)| {
        let expected = expected.as_ref().filter(|_| !output.pieces[0].is_trained)?;
        let (name, found, roles) = (output.name.clone(), output.shape.clone(), expected.roles.clone());
        Some(Comparison { key: Key::new(&name), name, found, expected: Some(expected.shape.clone()), roles })
    };
    let comparisons: Vec<_> = outputs.iter().zip(expectations).filter_map(compare).collect();
    let misfits = misfit::find(&comparisons);
    let is_resized = misfits.iter().any(|misfit| matches!(misfit.fault, Fault::Vocabulary { .. }));
    let reason = |misfit: &misfit::Misfit| {
        let (Fault::Shard { dimension, pieces }, key) = (misfit.fault, &misfit.tensor.key) else { return None };
        // The rows of added tokens are in no base model, unless a whole embedding brings them to a tied head.
        let has_new_rows =
            is_resized && misfit.tensor.role(dimension) == Role::Vocabulary && !(inventory.tied_head && key.is_head());
        let is_frozen = inventory.has_adapters && key.is_peft() && !inventory.find(key, 0)?.expected.trained;
        let why = format!(
            "{} is one shard of {pieces}; it is frozen, so the base model has it whole",
            show(&misfit.tensor.found)
        );
        (is_frozen && !has_new_rows).then(|| (key.saved.clone(), why))
    };
    misfits.iter().filter_map(reason).collect()
}
