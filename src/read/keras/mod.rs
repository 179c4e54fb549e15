//! Keras: `keras.distribution` and the models of a script, or bare rules with a mesh.

mod adapters;
mod bare;
mod batches;
mod distribution;
mod freezing;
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
mod stock;
mod timeline;
mod training;
mod tuning;

use std::sync::Arc;

pub(super) use bare::{named_rules, recognise_data};
pub(super) use models::has_model;
pub(super) use objects::Objects;

use map::LayoutMap;
use pairing::Pairing;
use reader::{Reader, SAVES};
use timeline::{Active, Timeline};

use super::{Devices, Script, facts, torch};
use crate::basis::{Aspects, Basis, Gap, Origin};
use crate::error::Result;
use crate::input::Span;
use crate::model::Model;
use crate::options::Options;
use crate::placement::Mesh;
use crate::python::{Call, CallId, Trace};
use crate::read::job::Job;
use crate::run::layouts::{KerasRun, Optimizer, Refusal};
use crate::run::{Fact, Parallelism, Run, Unknown};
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
    given: Option<Model>,
    blank: &Run,
    options: &Options,
) -> Result<Vec<Run>> {
    let (trace, objects, devices) = (&script.trace, &script.keras, &script.devices);
    blank.basis.version(Library::Keras);
    let mut refusals = objects.refusals(trace);
    let bare = bare_map(job, script, options, &blank.basis, &mut refusals)?;
    let (timeline, creations) = (Timeline::new(trace, objects), models::creations(trace));
    let context = Context { trace, objects, devices, options, timeline, creations, given, bare };

    let pairings = context.pairings();
    if let Some(surplus) = pairings.len().checked_sub(pairing::MOST + 1).filter(|surplus| *surplus > 0) {
        let what = format!("{surplus} earlier plans: only the last {} are checked", pairing::MOST + 1);
        blank.basis.doubt(Aspects::ACCEPTANCE, what, None);
    }
    let mut runs = Vec::new();
    for pairing in pairings.iter().take(pairing::MOST + 1) {
        let mut run = Run { is_spare: pairing.is_spare, ..blank.clone() };
        if pairing.is_spare {
            // It will never run, so it has nothing to fit.
            run.accelerator = None;
        } else {
            context.open_gaps(&pairings, &run.basis);
        }
        // Keras refuses a call as it is made, whatever becomes of the plan, so these go with the main run.
        let mut keras = KerasRun { refusals: std::mem::take(&mut refusals), ..KerasRun::default() };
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
        basis.note("this PyTorch config, which has no bearing on a Keras model", config.span.start());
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
            call.callee.root.is_none() && matches!(module, Some("distribute" | "distribute.experimental"))
        };
        if let Some(call) = trace.calls.iter().rfind(is_strategy) {
            basis.doubt(Aspects::PLACEMENT, "TensorFlow's own distribution strategies", call.span);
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
                self.read_batches(pairing, &reader, keras);
                reader.follow_order(self, pairing, &built, optimizer.made, keras);
            }
            _ => self.read_without_mesh(pairing, &reader, keras)?,
        }
        run.model = Some(Arc::new(built.model.checked()?));
        Ok(())
    }

    fn show_mesh(&self, mesh: &Mesh, span: Option<Span>, basis: &Basis) {
        self.devices.show(mesh.devices(), span, basis);
        let origin = if self.options.mesh.is_some() { Some(Origin::Option) } else { span.map(Origin::Text) };
        origin.into_iter().for_each(|origin| basis.assume("mesh", mesh, origin));
    }

    /// A script's model stays on one device. One that is given alone is shown whole on every device of the options.
    fn read_without_mesh(&self, pairing: &Pairing, reader: &Reader, keras: &mut KerasRun) -> Result<()> {
        let count = if self.devices.known { self.devices.count } else { 1 };
        if pairing.made.is_none() && reader.calls.is_empty() {
            let mesh = self.options.mesh.clone().map_or_else(|| Mesh::new([("batch", count)]), Ok)?;
            self.show_mesh(&mesh, None, reader.basis);
            keras.mesh = Some(mesh);
            return Ok(());
        }
        self.devices.show(1, None, reader.basis);
        let has_no_plan = self.objects.maps.is_empty() && self.objects.distributions.is_empty();
        keras.unplanned_devices = (has_no_plan && !self.objects.has_faults()).then_some(count);
        Ok(())
    }

    fn read_batches(&self, pairing: &Pairing, reader: &Reader, keras: &mut KerasRun) {
        let distribution = pairing.distribution.and_then(|id| self.objects.distributions.get(&id));
        match distribution.map(|distribution| &distribution.batch_axis) {
            Some(Fact::Known(name, Origin::Text(span))) => {
                keras.batch_axis = Some(crate::basis::Found { value: name.clone(), span: *span });
            }
            Some(Fact::Unknown(Unknown { cause, span })) => {
                let gap = Gap::new(Aspects::STEP, format!("the batch axis, which depends on {cause}"));
                return reader.basis.open(gap.at(*span).help("write its name into the text"));
            }
            _ => {}
        }
        let Some(mesh) = &keras.mesh else { return };
        let named = keras.batch_axis.as_ref().and_then(|axis| mesh.size(&axis.value));
        if named.or(mesh.axes().first().map(|axis| axis.size)) > Some(1) {
            let is_under =
                |id: CallId| pairing.distribution.is_some_and(|own| self.timeline.at(id).0 == Active::Known(own));
            let fed = reader.calls.iter().filter(|(id, _)| is_under(*id)).take(100);
            keras.batches = Some(fed.flat_map(|(_, call)| batches::fed(call, self.trace, reader.basis)).collect());
        }
    }
}
