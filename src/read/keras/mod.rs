//! Keras: `keras.distribution` and the models of a script, or bare rules with a mesh.

mod adapters;
mod backend;
mod bare;
mod batches;
mod companions;
mod distribution;
mod freezing;
mod handling;
mod hosts;
mod listed;
mod map;
mod mesh;
mod models;
mod names;
mod objects;
mod order;
mod pairing;
mod parts;
mod policy;
mod reader;
mod script;
mod sites;
mod spread;
mod stock;
mod timeline;
mod training;
mod tuning;

use std::sync::Arc;

pub(super) use backend::backend;
#[cfg(command_line)]
pub(crate) use bare::has_rule;
pub(super) use bare::{named_rules, recognise_data};
pub(super) use hosts::joined_by;
pub(super) use models::has_model;
pub(super) use names::is_layer_base;
pub(super) use objects::Objects;
pub(super) use script::is_instance;
pub(super) use sites::sites;

use backend::Support;
use map::LayoutMap;
use pairing::Pairing;
use reader::{Reader, SAVES};
use timeline::Timeline;

use super::environment::Environment;
use super::{Devices, Script, facts, torch};
use crate::basis::{Aspects, Basis, Gap};
use crate::error::Result;
use crate::model::Model;
use crate::python::{Call, CallId, Trace};
use crate::read::job::Job;
use crate::run::Options;
use crate::run::layouts::{KerasRun, Optimizer, Refusal};
use crate::run::{Parallelism, Run};
use crate::versions::Library;

/// What all runs of a script share.
struct Context<'a> {
    trace: &'a Trace,
    objects: &'a Objects,
    devices: &'a Devices,
    options: &'a Options,
    timeline: Timeline<'a>,
    creations: Vec<CallId>,
    given: Option<Model>,
    /// Rules given as data, which stand where the script has no map.
    bare: Option<LayoutMap>,
}

/// A run for each pair of a model and a plan, the main one first. Each starts out as `blank`.
pub(super) fn runs(
    job: &Job,
    script: &Script,
    environment: Environment,
    given: Option<Model>,
    blank: &Run,
    options: &Options,
) -> Result<Vec<Run>> {
    let (trace, objects, devices) = (&script.trace, &script.keras, &script.devices);
    blank.basis.version(Library::Keras);
    let mut refusals = objects.refusals(trace);
    let bare = bare_map(job, script, options, &blank.basis, &mut refusals)?;
    let (timeline, creations) = (Timeline::new(trace, objects), models::creations(trace));
    let has_plan = bare.is_some() || !objects.maps.is_empty() || !objects.distributions.is_empty();
    let (mut ignoring_backend, caveat) = match backend::support(environment, has_plan, &blank.basis) {
        Support::Full => (None, None),
        Support::Doubtful(caveat) => (None, Some(caveat)),
        Support::None(backend) => (Some(backend), None),
    };
    let bare = bare.filter(|_| ignoring_backend.is_none());
    let mut hub_import =
        trace.imports.iter().find(|it| matches!(it.package(), "keras_hub" | "keras_nlp")).map(|it| it.span);
    let context = Context { trace, objects, devices, options, timeline, creations, given, bare };

    let mut pairings = context.pairings();
    if ignoring_backend.is_some() {
        pairings = Context::without_plans(&pairings);
    }
    if let Some(surplus) = pairings.len().checked_sub(pairing::MOST + 1).filter(|surplus| *surplus > 0) {
        let what = format!("{surplus} earlier plans: only the last {} are checked", pairing::MOST + 1);
        blank.basis.doubt(Aspects::ACCEPTANCE, what, None);
    }
    let mut runs = Vec::new();
    for (index, pairing) in pairings.iter().enumerate().take(pairing::MOST + 1) {
        let mut run = Run { is_spare: pairing.is_spare, ..blank.clone() };
        if pairing.is_spare {
            // It will never run, so it has nothing to fit.
            run.accelerator = None;
        } else {
            context.open_gaps(&pairings, &run.basis);
            run.step.companions = context.companions(index, &pairings, &run.basis);
        }
        // What holds whatever becomes of the plan goes with the main run.
        let mut keras = KerasRun {
            refusals: std::mem::take(&mut refusals),
            ignoring_backend: ignoring_backend.take(),
            hub_import: hub_import.take(),
            caveat,
            ..KerasRun::default()
        };
        context.read(pairing, &mut run, &mut keras)?;
        runs.push(Run { parallelism: Parallelism::Keras(Box::new(keras)), ..run });
    }
    Ok(runs)
}

fn bare_map(
    job: &Job,
    script: &Script,
    options: &Options,
    basis: &Basis,
    refusals: &mut Vec<Refusal>,
) -> Result<Option<LayoutMap>> {
    let (trace, objects) = (&script.trace, &script.keras);
    let mesh = objects.meshes.values().next_back();
    let mut rules: Vec<_> =
        job.data.iter().filter(|data| !torch::recognise_data(data)).map(bare::Rules::Dict).collect();
    if objects.maps.is_empty() && objects.distributions.is_empty() {
        rules.extend(named_rules(trace, mesh.map_or(options.mesh.as_ref(), |own| own.mesh.as_ref())));
    } else if let Some(rules) = rules.drain(..).next() {
        basis.note("these rules, since the script builds a plan of its own", rules.span().start());
    }
    if let Some(config) = job.data.iter().find(|data| torch::recognise_data(data)) {
        basis.note("this PyTorch config, which does not affect a Keras model", config.span.start());
    }
    (!rules.is_empty()).then(|| bare::map(&rules, mesh.cloned(), trace, options, basis, refusals)).transpose()
}

impl Context<'_> {
    /// Says what could not be followed while the plans were built.
    fn open_gaps(&self, pairings: &[Pairing], basis: &Basis) {
        let Self { trace, objects, .. } = self;
        let is_spare = |call: &Call| {
            let mut of_its_map = pairings.iter().filter(|it| it.map.is_some() && it.map == call.callee.root).peekable();
            objects.is_left_aside(call, trace) || (of_its_map.peek().is_some() && of_its_map.all(|it| it.is_spare))
        };
        for (id, gap) in &objects.gaps {
            match is_spare(&trace.calls[*id]) {
                true => basis.note(format!("a plan that is never used: {}", gap.what), gap.span),
                false => basis.open(gap.clone()),
            }
        }
        if let Some((call, value)) = self.timeline.unknown().filter(|_| !objects.has_faults()) {
            let help = "paste the code that makes it";
            basis.open(match objects.distributions.is_empty() {
                true => facts::needed(Aspects::PLACEMENT, "the distribution", value, trace, help).at(call.span),
                false => {
                    let what = format!("which distribution is set, which depends on {}", trace.cause(value));
                    Gap::new(Aspects::PLACEMENT, what).at(call.span).help("pass the one that is meant")
                }
            });
        }
        let sets_layout = |call: &&Call| {
            names::calls(call, &["distribute_tensor"], trace)
                || (call.keyword("layout").is_some() && matches!(call.name(), "Variable" | "add_weight"))
        };
        if let Some(call) = trace.calls.iter().find(sets_layout) {
            basis.doubt(Aspects::ACCEPTANCE, "layouts that are set on a tensor directly, outside the map", call.span);
        }
        let is_strategy = |call: &&Call| {
            let module = call.receiver_path().strip_prefix("tensorflow.").or(call.receiver_path().strip_prefix("tf."));
            call.callee.root.is_none()
                && (matches!(module, Some("distribute" | "distribute.experimental"))
                    || call.callee.is("torch.distributed.init_process_group"))
        };
        if let Some(call) = trace.calls.iter().rfind(is_strategy) {
            basis.doubt(
                Aspects::PLACEMENT,
                "what the backend itself does to spread the model, outside `keras.distribution`",
                call.span,
            );
        }
    }

    /// Fills in the run of one pairing.
    fn read(&self, pairing: &Pairing, run: &mut Run, keras: &mut KerasRun) -> Result<()> {
        let (trace, basis) = (self.trace, &run.basis);
        let distribution = pairing.distribution.and_then(|id| self.objects.distributions.get(&id));
        let map = pairing.map.and_then(|id| self.objects.maps.get(&id)).or(self.bare.as_ref());
        let device_mesh = distribution.and_then(|distribution| distribution.mesh.as_ref()).or(map.map(|map| &map.mesh));
        keras.mesh = device_mesh.and_then(|mesh| mesh.mesh.clone());
        keras.rules = map.filter(|_| keras.mesh.is_some()).map(|map| map.entries.clone());
        keras.unused = pairing.unused;

        let built = match (&self.given, pairing.made) {
            (Some(model), made) => Some(script::HandBuilt::whole(model.clone(), made)),
            (None, Some(made)) => models::build(made, trace, basis)?,
            (None, None) => {
                basis.open(models::no_model(trace));
                None
            }
        };
        let Some(mut built) = built else { return Ok(()) };
        let reader = Reader::new(self, pairing.made, basis);
        let freezes = freezing::apply(&mut built, pairing.made, &self.creations, trace, basis);
        let policy = reader.policy();
        reader.set_dtype(&mut built.model, &policy);
        reader.quantize(&mut built, &policy, keras)?;
        reader.enable_lora(&mut built, keras)?;
        reader.doubt_unclaimed(&built);
        models::follow_copies(&mut built, &reader.calls, trace);

        let optimizer = reader.optimizer();
        run.step.compute_dtype = policy::compute_dtype(&policy);
        reader.read_step(&mut run.step, &optimizer, freezes || reader.named("enable_lora").next().is_some());
        keras.fits = reader.named("fit").next().is_some();
        keras.optimizer = Optimizer {
            name: optimizer.name.value().map_or("adam".to_owned(), |name| name.replace("sgd", "SGD")),
            is_certain: optimizer.name.value().is_some() || (keras.fits && optimizer.name.is_absent()),
        };

        match (&keras.mesh, device_mesh) {
            (Some(mesh), Some(own)) => {
                self.show_mesh(mesh, Some(own.span), basis);
                self.read_batches(pairing, &reader, &mut run.step, keras);
                reader.follow_order(self, pairing, &built, optimizer.made, keras);
            }
            _ => self.read_without_mesh(pairing, &reader, keras)?,
        }
        run.model = Some(Arc::new(built.model.checked()?));
        Ok(())
    }
}
