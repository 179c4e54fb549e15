//! Assignments to `trainable` on the parts of a model.

use super::models;
use crate::model::Part;
use crate::model::keras::HandBuilt;
use crate::python::{CallId, Trace};
use crate::setup::{Setup, Trained};

/// Freezes and thaws as the script does. `creations` are the calls that make its models.
pub(super) fn apply(
    built: &mut HandBuilt,
    made: Option<CallId>,
    creations: &[CallId],
    trace: &Trace,
    setup: &mut Setup,
) {
    // What is not trainable as built, such as a moving mean, stays so.
    let can_train: Vec<_> = built.model.variables.iter().map(|variable| variable.trainable).collect();
    for store in trace.stores.iter().filter(|store| !store.at.uncalled).take(10_000) {
        let Some(owner) = store.target.path.strip_suffix("trainable") else { continue };
        let (root, owner) = (store.target.root, owner.trim_end_matches('.'));
        let model = trace.lineage(root).take(50).find(|id| creations.binary_search(id).is_ok());
        let is_own_object = owner.is_empty() && root.is_some_and(|id| trace.calls[id].callee.root.is_none());
        // The flags of whole models and of layers that the script holds are set as it is replayed.
        if is_own_object || model.is_some_and(|model| Some(model) != made) {
            continue;
        }
        let layers = root.and_then(|root| models::layers_of(root, owner, built, trace));
        match layers.zip(store.value.truth()).filter(|_| store.at.doubts.is_empty()) {
            Some((layers, flag)) => {
                for (variable, can_train) in built.model.variables.iter_mut().zip(&can_train) {
                    if variable.part != Part::Quantization && layers.binary_search(&variable.layer).is_ok() {
                        variable.trainable = flag && *can_train;
                    }
                }
            }
            None if store.value.truth() == Some(true) => {}
            None => {
                setup.skip("which layers are frozen here: all are counted as trained", Some(store.at.statement));
                setup.training.trained = Trained::MaybeFewer;
            }
        }
    }
}
