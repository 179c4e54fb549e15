//! The other models that are on the devices while a model is used, such as its teacher.

use super::pairing::{Pairing, USES};
use super::{Context, models};
use crate::basis::{Aspects, Basis};
use crate::python::CallId;
use crate::run::Companion;

impl Context<'_> {
    /// Those of the run at `index`. Two presets are surely alive together when each is used after the other is made.
    pub(super) fn companions(&self, index: usize, pairings: &[Pairing], basis: &Basis) -> Vec<Companion> {
        let (trace, mut found) = (self.trace, Vec::new());
        let is_preset = |id: &CallId| models::loads_preset(&trace.calls[*id], trace);
        let Some(own) = pairings[index].made.filter(|own| is_preset(own) && self.given.is_none()) else { return found };
        let last_use = |made| models::methods(trace, Some(made), &self.creations, &USES).map(|(id, _)| id).max();
        let ended = last_use(own);
        for &other in self.creations.iter().rev().take(super::pairing::MOST).filter(|id| **id != own && is_preset(id)) {
            let (here, there) = (&trace.calls[own].at, &trace.calls[other].at);
            if ended < Some(other) || last_use(other) < Some(own) || here.entry != there.entry || here.excludes(there) {
                continue;
            }
            match pairings.iter().position(|it| it.made == Some(other) && !it.is_spare) {
                // The earlier run speaks for both.
                Some(run) if run < index => {}
                Some(run) if there.doubt_beyond(here).is_none() => found.push(Companion::Run(run - index)),
                _ => basis.doubt(Aspects::MEMORY, "the other models that the script loads", trace.calls[other].span),
            }
        }
        found
    }
}
