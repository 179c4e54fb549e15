//! Order matters: a variable gets its layout once, from whatever is in force when it is created.

use super::pairing::{Pairing, STEPS, USES};
use super::script::HandBuilt;
use super::timeline::Active;
use super::{Context, Reader};
use crate::basis::{Aspects, Gap};
use crate::help::Ask;
use crate::maps::HashMap;
use crate::python::{Call, CallId};
use crate::run::layouts::{Activation, KerasRun, Moment, Strays};

impl Reader<'_> {
    /// Says when each variable meets the plan, and which never do. `optimizer` is the call that makes that.
    pub(super) fn follow_order(
        &self,
        context: &Context,
        pairing: &Pairing,
        built: &HandBuilt,
        optimizer: Option<CallId>,
        run: &mut KerasRun,
    ) {
        let (trace, timeline) = (self.trace, &context.timeline);
        let activation = pairing.distribution.and_then(|distribution| timeline.activation(distribution));
        if let Some(activation) = activation.filter(|_| !pairing.is_spare) {
            self.doubt_activation(activation, context, run);
        }
        let (Some(distribution), Some(activation), true) = (pairing.distribution, activation, pairing.is_timed) else {
            run.times = vec![Some(Moment::MAX); built.created.len()];
            return;
        };
        // Another `ModelParallel` of the same map places variables just the same.
        let map_of = |distribution: CallId| context.objects.distributions.get(&distribution)?.map;
        let is_under = |id: CallId| match timeline.at(id).0 {
            Active::Nothing => false,
            Active::Unknown => true,
            Active::Known(active) => active == distribution || (pairing.map.is_some() && map_of(active) == pairing.map),
        };
        let is_beside = |id: CallId| trace.calls[id].at.entry == trace.calls[activation].at.entry;
        let first_use = self.calls.iter().find(|(_, call)| USES.contains(&call.name())).map(|(id, _)| *id);

        let mut strays: Vec<(CallId, Vec<String>)> = Vec::new();
        let (mut verdicts, mut elsewhere) = (HashMap::default(), None);
        for (created, variable) in built.created.iter().zip(&built.model.variables) {
            let Some(id) = created.or(first_use) else {
                run.times.push(Some(Moment::MAX));
                continue;
            };
            let meets_plan = *verdicts.entry(id).or_insert_with(|| is_under(id) || !is_beside(id));
            run.times.push(meets_plan.then_some(id));
            if meets_plan {
            } else if matches!(timeline.at(id).0, Active::Known(_)) {
                elsewhere = Some(trace.calls[id].span);
            } else if let Some((_, paths)) = strays.iter_mut().find(|(call, _)| *call == id) {
                paths.push(variable.path.clone());
            } else {
                strays.push((id, vec![variable.path.clone()]));
            }
        }
        if elsewhere.is_some() {
            let what = "the variables that are created here, under a different distribution from their model's";
            self.basis.doubt(Aspects::PLACEMENT, what, elsewhere);
        }
        // An optimizer makes its step counter at once. On one device, that spoils a `fit` under the distribution.
        let fits = |made: CallId| self.named("fit").any(|(id, _)| id > made && is_under(id));
        let is_stray = |id: &CallId| timeline.at(*id).0 == Active::Nothing && fits(*id) && is_beside(*id);
        if strays.is_empty() {
            strays.extend(optimizer.filter(is_stray).map(|id| (id, Vec::new())));
        }
        run.strays =
            strays.into_iter().take(20).map(|(id, paths)| self.strays(id, paths, activation, context)).collect();
    }

    /// Opens a gap unless the model is sure to be made with this call behind it, or with another in its place.
    fn doubt_activation(&self, activation: CallId, context: &Context, run: &mut KerasRun) {
        let (trace, call) = (self.trace, &self.trace.calls[activation]);
        let has_alternative = context
            .timeline
            .switches
            .iter()
            .any(|(id, active)| matches!(active, Active::Known(_)) && trace.calls[*id].at.excludes(&call.at));
        let gap = match self.condition(call).filter(|_| !has_alternative) {
            _ if self.made.is_none() => return,
            Some(doubt) => {
                let what = format!("whether the distribution is set, which depends on {}", trace.cause(&doubt.value));
                Gap::new(Aspects::PLACEMENT, what).at(doubt.span).help(Ask::VALUE)
            }
            None if call.at.uncalled && self.made.is_some_and(|made| !trace.calls[made].at.uncalled) => {
                Gap::new(Aspects::PLACEMENT, "whether the distribution is set, since nothing here calls this function")
                    .at(call.span)
                    .help("call it before the model is made")
            }
            None => return,
        };
        self.basis.open(gap);
        run.caveat = Some("this happens only if the distribution is set, and shardlens cannot tell whether it is");
    }

    fn strays(&self, id: CallId, paths: Vec<String>, activation: CallId, context: &Context) -> Strays {
        let (trace, call, set) = (self.trace, &self.trace.calls[id], &self.trace.calls[activation]);
        let between = trace.calls.get(id + 1..activation).unwrap_or_default().iter();
        let users = between.filter(|other| trace.lineage(other.callee.root).any(|root| root == id));
        Strays {
            name: call.name().to_owned(),
            class: call.owner().to_owned(),
            span: call.span,
            statement: call.at.statement,
            activation: Activation { span: set.span, statement: set.at.statement, is_scope: set.name() == "scope" },
            is_early: id < activation,
            users: users.map(|user| user.span).collect(),
            paths,
            meet_the_mesh: self.meets_the_mesh(context),
        }
    }

    /// Whether a step is compiled for the mesh, which local variables then fail. Outside a distribution none is,
    /// nor by `generate`. A script that shows no use of its model is taken to train it next.
    fn meets_the_mesh(&self, context: &Context) -> bool {
        let is_use = |call: &Call| USES.contains(&call.name()) || super::SAVES.contains(&call.name());
        let mut uses = self.calls.iter().filter(|(_, call)| is_use(call)).peekable();
        uses.peek().is_none()
            || uses.any(|(id, call)| STEPS.contains(&call.name()) && context.timeline.at(*id).0 != Active::Nothing)
    }
}
