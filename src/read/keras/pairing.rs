//! Pairs each model of a script with the plan that it is built under, and finds the plans that take no effect.

use super::map::LayoutMap;
use super::timeline::Active;
use super::{Context, models};
use crate::maps::IndexSet;
use crate::python::CallId;
use crate::run::layouts::{Lapse, Unused};

/// How many pairs are checked besides the main one. A sweep in a loop could make thousands.
pub(super) const MOST: usize = 16;

/// The methods that compile a step for the distribution's mesh.
pub(super) const STEPS: [&str; 4] = ["fit", "evaluate", "predict", "train_on_batch"];
/// Those that run the model.
pub(super) const USES: [&str; 5] = ["fit", "evaluate", "predict", "train_on_batch", "generate"];

/// One model under one plan, or under none.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pairing {
    /// The call that makes the model, unless the model is given apart.
    pub made: Option<CallId>,
    pub distribution: Option<CallId>,
    pub map: Option<CallId>,
    /// Whether the script itself settles when variables meet the plan. If not, all of them do.
    pub is_timed: bool,
    /// A plan that the script builds and leaves aside.
    pub is_spare: bool,
    pub unused: Option<Unused>,
}

impl Pairing {
    /// The call that makes its plan.
    pub fn plan(&self) -> Option<CallId> {
        self.distribution.or(self.map)
    }
}

impl Context<'_> {
    /// Every pairing, the main one first.
    pub(super) fn pairings(&self) -> Vec<Pairing> {
        let recent = &self.creations[self.creations.len().saturating_sub(MOST)..];
        let in_use: Vec<_> =
            recent.iter().filter_map(|made| Some(self.pair(Some(*made), Some(self.first_active(*made)?)))).collect();
        let mut others = self.plans_without_model(&in_use);
        self.mark_unused(&mut others, &in_use);
        others.sort_by_key(|other| (!other.is_spare, other.map.is_some()));

        let has_plan = |made: CallId| others.iter().chain(&in_use).any(|it| !it.is_spare && it.made == Some(made));
        let has_lost_plan = |made: CallId| others.iter().any(|it| it.unused.is_some() && it.made == Some(made));
        let is_trained = |made: CallId| self.given.is_none() && self.uses(made, &["fit"]).next().is_some();
        let is_last = |made: CallId| in_use.len() + others.len() == 0 && recent.last() == Some(&made);
        let plain = recent
            .iter()
            .filter(|made| !has_plan(**made) && (has_lost_plan(**made) || is_trained(**made) || is_last(**made)));
        let plain: Vec<_> = plain.map(|made| self.pair(Some(*made), None)).collect();

        let (spare, rest) = others.split_at(others.partition_point(|other| other.is_spare));
        let mut all: Vec<_> = [spare, &plain, rest, &in_use].concat().into_iter().rev().collect();
        match all.first_mut() {
            Some(main) => main.is_spare = false,
            None => all.push(Pairing::default()),
        }
        all
    }

    /// The pairings on a backend that ignores every plan.
    pub(super) fn without_plans(pairings: &[Pairing]) -> Vec<Pairing> {
        let mut models = IndexSet::default();
        models.extend(pairings.iter().filter(|it| !it.is_spare).map(|it| it.made));
        let spares = pairings.iter().filter(|it| it.plan().is_some()).map(|it| Pairing { is_spare: true, ..*it });
        models.into_iter().map(|made| Pairing { made, ..Pairing::default() }).chain(spares).collect()
    }

    fn pair(&self, made: Option<CallId>, distribution: Option<CallId>) -> Pairing {
        let activation = distribution.and_then(|distribution| self.timeline.activation(distribution));
        // Functions that nothing calls are evaluated in an order of our choosing.
        let entry = |id: CallId| self.trace.calls[id].at.entry;
        let is_timed = made.zip(activation).is_some_and(|(made, activation)| entry(made) == entry(activation));
        let map = distribution.and_then(|id| self.objects.distributions.get(&id)?.map);
        Pairing { made, distribution, map, is_timed, ..Pairing::default() }
    }

    fn uses(&self, made: CallId, names: &'static [&str]) -> impl Iterator<Item = CallId> {
        models::methods(self.trace, Some(made), &self.creations, names).map(|(id, _)| id)
    }

    /// The distribution under which a model is made, or else first gets variables or runs.
    fn first_active(&self, made: CallId) -> Option<CallId> {
        let moments = self.uses(made, &USES).chain(self.uses(made, &["enable_lora"]));
        let active =
            |id: CallId| if let Active::Known(active) = self.timeline.at(id).0 { Some((id, active)) } else { None };
        active(made).or_else(|| moments.filter_map(active).min()).map(|(_, distribution)| distribution)
    }

    /// A plan that no model is built under is checked against the model nearest to it.
    fn plans_without_model(&self, in_use: &[Pairing]) -> Vec<Pairing> {
        let Self { objects, timeline, creations, .. } = self;
        let any_active = timeline.switches.iter().any(|(_, active)| matches!(active, Active::Known(_)));
        let nearest = |plan: CallId| creations.iter().find(|made| **made > plan).or(creations.last()).copied();
        let mut others = Vec::new();
        for id in objects.distributions.keys().filter(|id| !in_use.iter().any(|it| it.distribution == Some(**id))) {
            let mut other = self.pair(nearest(*id), Some(*id));
            let is_used = other.made.is_some_and(|made| self.uses(made, &USES).next().is_some());
            other.is_timed &= in_use.is_empty() && !is_used && other.made < timeline.activation(*id);
            other.is_spare = any_active && !timeline.is_undecided() && timeline.activation(*id).is_none();
            others.push(other);
        }
        let wrapped = |map: &CallId| objects.distributions.values().any(|distribution| distribution.map == Some(*map));
        // A map without rules is a plan only for want of another.
        let is_void = |map: &LayoutMap| {
            map.entries.is_empty() && !map.is_partial && objects.maps.len() + objects.distributions.len() > 1
        };
        for (id, _) in objects.maps.iter().filter(|(id, map)| !wrapped(id) && !is_void(map)) {
            others.push(Pairing { map: Some(*id), is_spare: any_active, ..self.pair(nearest(*id), None) });
        }
        let is_uncalled = |it: &Pairing| it.plan().is_some_and(|id| self.trace.calls[id].at.uncalled);
        if in_use.iter().chain(&others).any(|it| !is_uncalled(it)) {
            others.iter_mut().filter(|it| is_uncalled(it)).for_each(|it| it.is_spare = true);
        }
        others
    }

    fn mark_unused(&self, others: &mut [Pairing], in_use: &[Pairing]) {
        let lapses: Vec<_> = others.iter().map(|other| self.lapse(other)).collect();
        others.iter_mut().zip(&lapses).for_each(|(other, lapse)| other.is_spare |= lapse.is_some());
        let effective: Vec<_> = others.iter().chain(in_use).filter(|it| !it.is_spare).copied().collect();
        for (other, lapse) in others.iter_mut().zip(lapses) {
            // Its rules are not lost if they take effect through another distribution, or were copied to another map.
            let is_copied = |map| !effective.is_empty() && self.objects.maps.get(&map).is_some_and(|map| map.is_read);
            let lives_on =
                other.map.is_some_and(|map| is_copied(map) || effective.iter().any(|it| it.map == Some(map)));
            let leaves_one_device = other.made.is_some() && !effective.iter().any(|it| it.made == other.made);
            other.unused = lapse.zip(other.plan()).filter(|_| !lives_on).map(|(lapse, plan)| Unused {
                span: self.trace.calls[plan].span,
                lapse,
                leaves_one_device,
            });
        }
    }

    /// Why a plan under which no model is made surely takes no effect.
    fn lapse(&self, pairing: &Pairing) -> Option<Lapse> {
        let (trace, timeline) = (self.trace, &self.timeline);
        let plan = &trace.calls[pairing.plan()?];
        let has_escaped = |id: CallId| self.objects.escaped.contains(&id);
        if timeline.is_undecided() || pairing.distribution.into_iter().chain(pairing.map).any(has_escaped) {
            return None;
        }
        let never = if pairing.distribution.is_some() { Lapse::NeverSet } else { Lapse::NeverWrapped };
        if pairing.is_spare {
            return Some(never).filter(|_| !plan.at.uncalled);
        }
        // A plan in a file or a function of its own is one that is still to be put in force.
        let is_beside = |made: &CallId, id: CallId| {
            let (model, other) = (&trace.calls[*made], &trace.calls[id]);
            (model.span.file, model.at.entry) == (other.span.file, other.at.entry) && !model.at.excludes(&other.at)
        };
        let activation = pairing.distribution.and_then(|distribution| timeline.activation(distribution));
        let made = pairing.made.filter(|made| activation.or(pairing.plan()).is_some_and(|id| is_beside(made, id)))?;
        let (model, Some(activation)) = (trace.calls[made].span, activation) else { return Some(never) };
        if activation < made {
            let (Active::Nothing, switch) = timeline.at(made) else { return None };
            let by = &trace.calls[switch.unwrap_or(activation)];
            return Some(Lapse::Ended { by: by.span, is_scope: by.name() == "scope", model });
        }
        let is_used = self.uses(made, &USES).last().is_some_and(|last| last < activation);
        let makes_another = trace.calls[activation..].iter().any(|call| models::copies(call, trace));
        (is_used && !makes_another).then_some(Lapse::TooLate { set: trace.calls[activation].span, model })
    }
}
