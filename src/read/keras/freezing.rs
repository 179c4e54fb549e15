//! Assignments to `trainable` on a model and its parts.

use super::parts::Part;
use super::script::HandBuilt;
use super::{models, names};
use crate::basis::{Aspects, Basis, Gap};
use crate::model;
use crate::python::{CallId, Trace};

/// Freezes and thaws as the script does, and says whether it does. `creations` are the calls that make its models.
pub(super) fn apply(
    built: &mut HandBuilt,
    made: Option<CallId>,
    creations: &[CallId],
    trace: &Trace,
    basis: &Basis,
) -> bool {
    let is_constructed = |id: CallId| {
        let call = &trace.calls[id];
        names::is_keras(call, trace) && (models::builds_by_hand(call, trace) || !models::is_model(id, trace))
    };
    let mut freezes = false;
    for store in trace.stores.iter().filter(|store| !store.at.uncalled).take(10_000) {
        let (owner, attribute) = store.target.path.rsplit_once('.').unwrap_or(("", &store.target.path));
        let root = store.target.root;
        let is_creation = |id: &CallId| creations.binary_search(id).is_ok();
        if attribute != "trainable" || trace.lineage(root).take(50).find(is_creation).is_some_and(|id| Some(id) != made)
        {
            continue;
        }
        freezes = true;
        let is_sure = root.is_some_and(|id| store.at.doubt_beyond(&trace.calls[id].at).is_none());
        let own = root.filter(|_| owner.is_empty());
        let layers = match own.and_then(|id| built.members.get(&id)) {
            Some(layers) => Some(layers.clone().collect()),
            // A layer or model that the script constructs and leaves out of this one.
            None if own.is_some_and(|id| own != made && is_constructed(id)) => continue,
            None => root.and_then(|root| Part::of(root, owner, built, trace)).map(|part| part.layers(built)),
        };
        match layers.zip(store.value.truth()).filter(|_| is_sure) {
            Some((layers, flag)) => {
                for (variable, can_train) in built.model.variables.iter_mut().zip(&built.can_train) {
                    if variable.part != model::Part::Quantization && layers.binary_search(&variable.layer).is_ok() {
                        variable.trainable = flag && *can_train;
                    }
                }
            }
            None if store.value.truth() == Some(true) && !built.is_partly_frozen() => {}
            None => {
                let gap = Gap::new(Aspects::TRAINING, "which layers are frozen or unfrozen here");
                basis.open(gap.at(store.at.statement).help("name each layer, as in `model.get_layer(\"dense\")`"));
            }
        }
    }
    freezes
}
