//! What is being planned for: the model, the devices and the step, and the files that a plan would go into.

use std::rc::Rc;
use std::sync::Arc;

use super::Target;
use super::carry::Carried;
use super::counterpart;
use super::write::Host;
use crate::basis::{Assumption, Basis, Origin};
use crate::error::Result;
use crate::model::{Framework, Model};
use crate::placement::{Dialect, Mesh};
use crate::run::sites::Inquiry;
use crate::run::{Accelerator, MEMORY_FRACTIONS, Parallelism};
use crate::versions::Library;
use crate::{Input, Options, Report, pipeline};

const USUAL_DEVICES: u64 = 8;

/// The assumptions that describe the step.
const OF_STEP: [&str; 5] = ["batch_size", "sequence_length", "accumulation", "checkpointing", "optimizer"];

#[derive(Clone)]
pub(super) struct Subject {
    /// With its adapters.
    pub model: Arc<Model>,
    pub devices: u64,
    /// Whether nothing said how many devices there are.
    pub assumes_devices: bool,
    pub accelerator: Option<Accelerator>,
    /// Whether a device may hold more than its share of the weights, as it may once something says how much fits.
    pub may_copy: bool,
    /// The mesh that the plan must be on.
    pub mesh: Option<Mesh>,
    /// The releases in force.
    pub basis: Basis,
    /// The verdict on the user's own text, unless it could not be read.
    pub theirs: Option<Arc<Report>>,
    /// The user's plan, if it is to be carried over from another framework.
    pub carried: Option<Carried>,
    pub inputs: Rc<[Input]>,
    /// Without one, plans are checked as files of their own.
    pub host: Option<Rc<Host>>,
    pub inquiry: Inquiry,
    /// The options as the user gave them.
    pub given: Options,
    /// The built model, and all that the text said of the step.
    pub for_fragments: Options,
}

impl Subject {
    pub fn read(inputs: &[Input], options: &Options, wish: &super::Wish) -> Result<Self> {
        let (options, target) = (&Options { ignores_nothing: true, ..options.clone() }, wish.target);
        let accelerator = Accelerator::named(options)?;
        let theirs = pipeline::analyse(inputs, options).map(Arc::new);
        let own = theirs.as_deref().ok().and_then(|report| counterpart::suitable_model(report, target));
        let is_own = own.is_some();
        let model = match own {
            Some(model) => model.clone(),
            None => counterpart::recover_model(inputs, options, target, theirs.as_deref())?,
        };
        let theirs = theirs.ok();
        let host = pipeline::main_run(inputs, &Options { inquiry: Inquiry::Sites, ..options.clone() }).ok();
        let host = host.filter(|_| is_own).and_then(|(run, sources)| Host::new(run, sources, wish.folder.clone()));
        // A Keras script does not take JAX's rules, nor the reverse.
        let is_jax = |host: &Host| !matches!(host.run.parallelism, Parallelism::Keras(_) | Parallelism::Torch(_));
        let host = host.filter(|host| target.is_none_or(|target| (target == Target::Jax) == is_jax(host)));

        let placement = theirs.as_deref().filter(|report| !report.has_errors()).and_then(|it| it.placement.as_ref());
        let carried =
            placement.filter(|it| target.is_some_and(|target| !target.is_of(it.dialect))).and_then(Carried::of);
        let from_text = theirs.as_deref().and_then(devices_in_text);
        let from_accelerator = accelerator.as_ref().and_then(|accelerator| accelerator.devices);
        let devices = options.mesh.as_ref().map(Mesh::devices).or(options.devices).or(from_accelerator).or(from_text);
        let (assumes_devices, devices) = (devices.is_none(), devices.unwrap_or(USUAL_DEVICES));
        let carried = carried.filter(|carried| carried.tensor * carried.replicas == devices);
        // Only the rules of a JAX script are replaced, so its mesh stays.
        let fixed =
            host.as_ref().filter(|host| is_jax(host)).and(theirs.as_deref().and_then(|it| it.placement.as_ref()));
        let fixed = fixed.map(|placement| placement.mesh.clone()).filter(|mesh| mesh.devices() == devices);
        let of_carried =
            carried.as_ref().map(|it| Mesh::new([("batch", it.replicas), ("model", it.tensor)])).transpose()?;

        let mut for_fragments = Options {
            model: Some(model.name.clone()),
            built_model: Some(model.clone()),
            lora_rank: None,
            lora_targets: None,
            dtype: None,
            quantization: None,
            ..options.clone()
        };
        if let Some(report) = &theirs {
            let is_kept = |name: &str| {
                (OF_STEP.contains(&name) && (is_own || name != "batch_size")) || Library::parse(name).is_ok()
            };
            counterpart::copy_assumptions(report, &mut for_fragments, is_kept);
            let fraction = report.assumptions.iter().find(|it| MEMORY_FRACTIONS.contains(&it.name.as_str()));
            for_fragments.values.extend(fraction.map(|fraction| (fraction.name.clone(), fraction.value.clone())));
        }
        Ok(Self {
            basis: Basis::new(&[], &for_fragments.pins),
            may_copy: accelerator.is_some() || carried.is_some(),
            mesh: options.mesh.clone().or(fixed).or(of_carried),
            inputs: inputs.into(),
            host: host.map(Rc::new),
            inquiry: Inquiry::Plan,
            given: options.clone(),
            model,
            devices,
            assumes_devices,
            accelerator,
            theirs,
            carried,
            for_fragments,
        })
    }

    /// What a plan is checked with.
    pub fn options(&self) -> Options {
        let options = if self.host.is_some() { &self.given } else { &self.for_fragments };
        Options { devices: Some(self.devices), mesh: None, inquiry: self.inquiry.clone(), ..options.clone() }
    }

    /// The same on another number of devices, in any mesh.
    pub fn with_devices(&self, devices: u64) -> Self {
        Self { devices, mesh: None, carried: None, ..self.clone() }
    }

    /// The same on another accelerator.
    pub fn on(mut self, name: &str) -> Result<Self> {
        (self.given.accelerator, self.for_fragments.accelerator) = (Some(name.to_owned()), Some(name.to_owned()));
        Ok(Self { accelerator: Some(Accelerator::parse(name)?), may_copy: true, ..self })
    }

    /// The same, with its plans checked as files of their own.
    pub fn unhosted(&self) -> Self {
        Self { host: None, ..self.clone() }
    }

    /// The same with the step that needs least: checkpointed, and one sequence for each replica.
    pub fn with_smallest_step(&self) -> Self {
        let for_fragments = Options { checkpointing: Some(true), batch_size: None, ..self.for_fragments.clone() };
        Self { for_fragments, ..self.unhosted() }
    }

    /// The language nearest to what the user has.
    pub fn language(&self) -> Target {
        let dialect = self.theirs.as_deref().and_then(|report| Some(report.placement.as_ref()?.dialect));
        match (self.model.framework, dialect) {
            (Framework::Torch, Some(Dialect::Zero(_))) => Target::DeepSpeed,
            (Framework::Torch, Some(Dialect::Fsdp)) => Target::Fsdp,
            (Framework::Torch, _) => Target::TpPlan,
            (Framework::Jax, _) | (_, Some(Dialect::JaxRules)) => Target::Jax,
            (Framework::Keras, _) => Target::Keras,
        }
    }
}

fn devices_in_text(report: &Report) -> Option<u64> {
    let placement = report.placement.as_ref()?;
    let is_given = |assumption: &Assumption| {
        matches!(assumption.name.as_str(), "devices" | "mesh") && matches!(assumption.origin, Origin::Text(_))
    };
    report.assumptions.iter().any(is_given).then(|| placement.mesh.devices())
}
