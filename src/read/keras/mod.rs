//! Keras layout maps: `keras.distribution`, followed through a script, or bare rules with a mesh.

mod adapters;
mod bare;
mod batches;
mod distribution;
mod freezing;
mod lookup;
mod map;
mod mesh;
mod models;
mod objects;
mod order;
mod place;
mod runs;
mod stock;
mod training;
mod tuning;

pub(super) use bare::{named_rules, recognise_data};
pub(super) use models::has_model;
pub(super) use objects::Objects;

use distribution::{Active, Timeline};
use map::LayoutMap;
use runs::Run;

use super::{Script, torch};
use crate::basis::Origin;
use crate::checks::{batch_mismatch, dead_rule, faults, invalid_call, needs_input};
use crate::error::Result;
use crate::finding::{Code, Severity};
use crate::input::Documents;
use crate::model::Model;
use crate::placement::{Layout, Mesh, Placement, Rule};
use crate::python::{Call, CallId};
use crate::setup::Setup;
use crate::versions::Library;

/// The methods of a model that bear on a run.
const METHODS: [&str; 11] = [
    "fit",
    "evaluate",
    "predict",
    "generate",
    "train_on_batch",
    "enable_lora",
    "quantize",
    "compile",
    "save",
    "save_weights",
    "save_to_preset",
];

/// What all runs of a script share.
struct Context<'a> {
    script: &'a Script,
    timeline: Timeline<'a>,
    creations: Vec<CallId>,
    given: Option<Model>,
    /// Rules given as data, which stand where the script has no map.
    bare: Option<LayoutMap>,
}

/// Checks every plan in the text, and returns the placement of the main one.
pub(super) fn lower(
    documents: &Documents,
    script: &Script,
    given: Option<Model>,
    setup: &mut Setup,
) -> Result<Option<Placement>> {
    let (trace, objects) = (&script.trace, &script.keras);
    setup.version(Library::Keras);
    let mut rules: Vec<_> =
        documents.data.iter().filter(|data| !torch::recognise_data(data)).map(bare::Rules::Dict).collect();
    if objects.maps.is_empty() && objects.distributions.is_empty() {
        rules.extend(named_rules(trace));
    } else if let Some(rules) = rules.drain(..).next() {
        setup.skip("these rules, since the script builds a plan of its own", Some(rules.span().start()));
    }
    if let Some(config) = documents.data.iter().find(|data| torch::recognise_data(data)) {
        setup.skip("this PyTorch config, which has no bearing on a Keras model", Some(config.span.start()));
    }
    let bare = (!rules.is_empty())
        .then(|| bare::map(&rules, objects.meshes.values().next_back().cloned(), trace, setup))
        .transpose()?;
    let context =
        Context { script, timeline: Timeline::new(trace, objects), creations: models::creations(trace), given, bare };

    let mut runs = runs::find(trace, objects, &context.timeline, &context.creations);
    let Some(main) = runs.len().checked_sub(1 + setup.options.plan).map(|at| runs.remove(at)) else { return Ok(None) };
    if runs.len() > runs::MOST {
        setup.skip(
            format!("{} earlier plans: only the last {} are checked", runs.len() - runs::MOST, runs::MOST + 1),
            None,
        );
    }
    let placement = context.check(main, setup)?;
    let mut rules: Vec<_> = placement.iter().flat_map(|placement| placement.rules.clone()).collect();
    for (plan, run) in (1..).zip(runs.iter().rev().take(runs::MOST)) {
        rules.extend(context.check_other(*run, plan, setup)?);
    }
    if !runs.is_empty() {
        dead_rule::spare_shared(&rules, setup);
    }
    context.report_calls(&runs, setup);
    Ok(placement)
}

impl Context<'_> {
    /// Reports what Keras refuses while the plan is built, and what we could not follow.
    fn report_calls(&self, others: &[Run], setup: &mut Setup) {
        let (trace, objects) = (&self.script.trace, &self.script.keras);
        let has_called_plan =
            objects.maps.keys().chain(objects.distributions.keys()).any(|id| !trace.calls[*id].at.uncalled);
        let is_spare = |call: &Call| {
            (call.at.uncalled && has_called_plan)
                || others.iter().any(|run| run.is_spare && run.map.is_some() && run.map == call.callee.root)
        };
        for ((id, _), finding) in objects.faults.iter().zip(objects.findings(trace)) {
            match finding.code {
                Code::NEEDS_INPUT if is_spare(&trace.calls[*id]) => {
                    setup.skip(format!("a plan that is never used: {}", finding.message), finding.span)
                }
                _ if trace.calls[*id].at.uncalled && has_called_plan => {
                    setup.report(crate::finding::Finding { severity: Severity::Warning, ..finding })
                }
                _ => setup.report(finding),
            }
        }
        let unknown = self
            .timeline
            .switches
            .iter()
            .find(|(_, active)| *active == Active::Unknown)
            .map(|(id, _)| &trace.calls[*id]);
        if let Some((call, value)) = unknown.and_then(|call| Some((call, call.argument(0, "value")?)))
            && objects.distributions.is_empty()
            && objects.faults.is_empty()
        {
            setup.report(
                needs_input::unknown("the distribution", value, trace, "paste the code that makes it").at(call.span),
            );
        }
        for call in trace.calls.iter().filter(|call| {
            call.name() == "distribute_tensor"
                || (call.keyword("layout").is_some() && matches!(call.name(), "Variable" | "add_weight"))
        }) {
            setup.skip("layouts that are set on a tensor directly, outside the map", Some(call.span));
        }
        if let Some(backend) = trace
            .environment
            .get("KERAS_BACKEND")
            .filter(|backend| backend.as_str().is_some_and(|name| name != "jax") && objects.has_plan())
        {
            setup.skip("this backend: the verdict is that of Keras on JAX", Some(backend.span));
        }
    }

    /// Checks a plan other than the main one, keeping only its findings and its rules.
    fn check_other(&self, run: Run, plan: usize, setup: &mut Setup) -> Result<Vec<Rule>> {
        let mut own = Setup { findings: Vec::new(), ..setup.clone() };
        let placement = self.check(run, &mut own)?;
        for mut finding in own.findings {
            // Its rules are not those of the main placement.
            finding.plan = finding.rule.take().map(|_| plan);
            if run.is_spare && finding.is_error() && !matches!(finding.code, Code::UNKNOWN_AXIS | Code::NEEDS_INPUT) {
                finding.severity = Severity::Warning;
                finding
                    .help
                    .push("the script builds this plan but does not use it, so it would fail only if used".into());
            }
            setup.report(finding);
        }
        own.basis.gaps().iter().for_each(|gap| setup.open(gap.clone()));
        Ok(placement.map(|placement| placement.rules).unwrap_or_default())
    }

    fn check(&self, run: Run, setup: &mut Setup) -> Result<Option<Placement>> {
        let (trace, objects) = (&self.script.trace, &self.script.keras);
        let distribution = run.distribution.and_then(|id| objects.distributions.get(&id));
        let map = run.map.and_then(|id| objects.maps.get(&id)).or(self.bare.as_ref());
        let device_mesh = distribution.and_then(|distribution| distribution.mesh.as_ref()).or(map.map(|map| &map.mesh));
        let mesh = device_mesh.and_then(|mesh| mesh.mesh.as_ref());

        let built = match (&self.given, run.made) {
            (Some(model), made) => Some(models::whole(model.clone(), made)),
            (None, Some(made)) => models::build(made, trace, setup)?,
            (None, None) => {
                models::no_model(trace, setup);
                None
            }
        };
        let Some(mut built) = built else {
            for (entry, mesh) in map
                .iter()
                .flat_map(|map| map.live())
                .filter_map(|entry| Some((entry, entry.mesh.as_ref().map_or(mesh, |own| own.mesh.as_ref())?)))
            {
                setup.findings.extend(faults::unknown_axis_alone(&Layout::tiled(mesh, entry.spec.clone()), entry.span));
            }
            return Ok(None);
        };
        let calls: Vec<_> = models::methods(trace, run.made, &self.creations, &METHODS).collect();
        freezing::apply(&mut built, run.made, &self.creations, trace, setup);
        tuning::apply(&mut built, run.made, &calls, trace, setup)?;
        models::follow_copies(&mut built, &calls, trace);
        training::read(&calls, trace, &mut setup.training);

        let count = if self.script.devices.known { self.script.devices.count } else { 1 };
        let fallback = setup.options.mesh.clone().map_or_else(|| Mesh::new([("batch", count)]), Ok)?;
        let mut placement = Placement::replicated(built.model.checked()?, mesh.cloned().unwrap_or(fallback));
        let span = device_mesh.filter(|_| mesh.is_some()).map(|mesh| mesh.span);
        self.script.devices.show(placement.mesh.devices(), span, setup);
        let origin = if setup.options.mesh.is_some() { Some(Origin::Option) } else { span.map(Origin::Text) };
        origin.into_iter().for_each(|origin| setup.assume("mesh", &placement.mesh, origin));
        if mesh.is_none() {
            return Ok(Some(placement));
        }

        let trains = calls.iter().any(|(_, call)| call.name() == "fit");
        if let Some(axis) = distribution.and_then(|distribution| distribution.batch_axis.as_ref()) {
            match placement.mesh.size(&axis.value) {
                Some(_) => placement.batch_axes = vec![axis.value.clone()],
                None => setup.report(invalid_call::batch_axis(axis, &placement.mesh, trains, setup)),
            }
        }
        let is_under = |id: CallId| run.distribution.is_some_and(|own| self.timeline.at(id).0 == Active::Known(own));
        let is_split = placement.mesh.extent(&placement.batch_axes) > 1;
        let fed = calls.iter().filter(|(id, _)| is_split && is_under(*id)).take(100);
        let fed: Vec<_> = fed.flat_map(|(_, call)| batches::fed(call, trace, setup)).collect();
        batch_mismatch::check(&placement, &fed, setup);

        let times = order::times(self, run, &placement.model, &built.created, &calls, setup);
        if let Some(map) = map {
            let name =
                setup.training.optimizer.as_ref().map_or("adam".to_owned(), |name| name.value.replace("sgd", "SGD"));
            let is_certain = setup.training.optimizer.is_some() || trains;
            place::by_map(&mut placement, map, &times, &place::Optimizer { name, is_certain }, setup)?;
        }
        Ok(Some(placement))
    }
}
