//! What is being planned for: the model, the devices and the step, taken apart from the user's own plan.

use std::sync::Arc;

use super::score::Score;
use super::{Checked, Draft, Target};
use crate::basis::{Assumption, Origin};
use crate::checks::cost::{device_mismatch, tight_memory};
use crate::error::{Error, Result};
use crate::finding::{Code, Severity};
use crate::model::{Framework, Model};
use crate::placement::{Dialect, Mesh};
use crate::run::Accelerator;
use crate::versions::Library;
use crate::{Input, Options, Report, pipeline, words};

const USUAL_DEVICES: u64 = 8;

/// Assumptions that describe the model, and those that describe the step.
const OF_MODEL: [&str; 5] = ["model", "lora_rank", "lora_targets", "dtype", "quantization"];
const OF_STEP: [&str; 5] = ["batch_size", "sequence_length", "accumulation", "checkpointing", "optimizer"];

/// A Keras plan with no rules, beside which a Hub id or a Hugging Face config means the KerasHub model.
const EMPTY_LAYOUT: &str = r#"import keras
devices = keras.distribution.list_devices()
layout_map = keras.distribution.LayoutMap(keras.distribution.DeviceMesh((1, len(devices)), ("batch", "model")))
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map))
"#;

#[derive(Clone)]
pub(super) struct Subject {
    /// With its adapters.
    pub model: Arc<Model>,
    pub devices: u64,
    /// Whether nothing said how many devices there are.
    pub assumes_devices: bool,
    pub accelerator: Option<Accelerator>,
    /// The mesh that the options ask for.
    pub mesh: Option<Mesh>,
    /// What a draft is checked with: the built model, and all that the text said of the step.
    pub options: Options,
    /// The verdict on the user's own text, unless it could not be read.
    pub theirs: Option<Arc<Report>>,
}

impl Subject {
    pub fn read(inputs: &[Input], options: &Options, target: Option<Target>) -> Result<Self> {
        let accelerator = options.accelerator.as_deref().map(Accelerator::parse).transpose()?;
        let from_accelerator = accelerator.as_ref().and_then(|accelerator| accelerator.devices);
        let theirs = pipeline::analyse(inputs, options).map(Arc::new);
        let model = match theirs.as_deref().ok().and_then(|report| suitable_model(report, target)) {
            Some(model) => model.clone(),
            None => recover_model(inputs, options, target, theirs.as_deref())?,
        };
        let theirs = theirs.ok();

        let from_text = theirs.as_deref().and_then(devices_in_text);
        let devices = options.mesh.as_ref().map(Mesh::devices).or(options.devices).or(from_accelerator).or(from_text);
        let (assumes_devices, devices) = (devices.is_none(), devices.unwrap_or(USUAL_DEVICES));

        let model = Arc::new(model);
        let mut for_drafts = Options {
            model: Some(model.name.clone()),
            built_model: Some(model.clone()),
            devices: Some(devices),
            mesh: None,
            lora_rank: None,
            lora_targets: None,
            dtype: None,
            quantization: None,
            ..options.clone()
        };
        if let Some(report) = &theirs {
            carry(report, &mut for_drafts, |name| OF_STEP.contains(&name) || Library::parse(name).is_ok());
            let fraction = report
                .assumptions
                .iter()
                .find(|assumption| crate::run::MEMORY_FRACTIONS.contains(&assumption.name.as_str()));
            for_drafts.values.extend(fraction.map(|fraction| (fraction.name.clone(), fraction.value.clone())));
        }
        Ok(Self {
            model,
            devices,
            assumes_devices,
            accelerator,
            mesh: options.mesh.clone(),
            options: for_drafts,
            theirs,
        })
    }

    /// The same on another number of devices, in any mesh.
    pub fn with_devices(&self, devices: u64) -> Self {
        let options = Options { devices: Some(devices), ..self.options.clone() };
        Self { devices, mesh: None, options, ..self.clone() }
    }

    pub fn has_accelerator(&self) -> bool {
        self.accelerator.is_some()
    }

    /// Whether one device could hold this many bytes.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.accelerator.as_ref().is_none_or(|accelerator| bytes <= accelerator.usable)
    }

    /// The same with the step that needs least: checkpointed, and one sequence for each replica.
    pub fn with_smallest_step(&self) -> Self {
        let options = Options { checkpointing: Some(true), batch_size: None, ..self.options.clone() };
        Self { options, ..self.clone() }
    }

    /// The language nearest to what the user has.
    pub fn language(&self) -> Target {
        let dialect = self.theirs.as_deref().and_then(|report| Some(report.placement.as_ref()?.dialect));
        match (self.model.framework, dialect) {
            (Framework::Torch, Some(Dialect::Zero(_) | Dialect::Fsdp)) => Target::DeepSpeed,
            (Framework::Torch, _) => Target::TpPlan,
            (Framework::Keras | Framework::Jax, _) => Target::Keras,
        }
    }

    /// Runs a draft through the pipeline, and refuses one that has an error.
    pub fn check(&self, draft: Draft) -> Result<Checked> {
        let report = pipeline::analyse(&[Input::new(draft.file, draft.source.as_str())], &self.options)?;
        let of_accelerator = [Code::OUT_OF_MEMORY, tight_memory::CODE, device_mismatch::CODE];
        let mut warnings = report.findings;
        warnings.retain(|finding| finding.severity != Severity::Note && !of_accelerator.contains(&finding.code));
        let refuse =
            |cause: &str| Error::new(format!("no plan was found for {}: {cause}", words::code(&self.model.name)));
        if let Some(error) = warnings.iter().find(|finding| finding.is_error()) {
            return Err(refuse(&error.message));
        }
        let (placement, cost) = report.placement.zip(report.cost).ok_or_else(|| refuse("it could not be placed"))?;
        let score = Score::of(&placement, &cost, draft.spread, warnings.len());
        Ok(Checked { draft, placement, cost, warnings, score })
    }
}

fn devices_in_text(report: &Report) -> Option<u64> {
    let placement = report.placement.as_ref()?;
    let is_given = |assumption: &Assumption| {
        matches!(assumption.name.as_str(), "devices" | "mesh") && matches!(assumption.origin, Origin::Text(_))
    };
    report.assumptions.iter().any(is_given).then(|| placement.mesh.devices())
}

/// The report's model, if the target's language can place it.
fn suitable_model(report: &Report, target: Option<Target>) -> Option<&Model> {
    let model = &report.placement.as_ref()?.model;
    target.is_none_or(|target| (target == Target::Keras) == (model.framework != Framework::Torch)).then_some(model)
}

/// Finds the model when the user's plan is broken or in another framework, by reading without that plan.
fn recover_model(
    inputs: &[Input],
    options: &Options,
    target: Option<Target>,
    theirs: Result<&Report, &Error>,
) -> Result<Model> {
    let empty_layout = (target == Some(Target::Keras)).then(|| Input::new("layout.py", EMPTY_LAYOUT));
    let attempt = |input: Option<&Input>, options: &Options| {
        let inputs: Vec<_> = input.into_iter().chain(&empty_layout).cloned().collect();
        suitable_model(&pipeline::analyse(&inputs, options).ok()?, target).cloned()
    };
    let mut named = options.clone();
    if let Ok(report) = theirs {
        carry(report, &mut named, |name| OF_MODEL.contains(&name));
    }
    let unnamed = Options { model: options.model.clone(), ..named.clone() };
    let mut in_files =
        inputs.iter().filter(|input| input.is_model).chain(inputs.iter().filter(|input| !input.is_model));
    let model = attempt(None, &named).or_else(|| in_files.find_map(|input| attempt(Some(input), &unnamed)));
    model.ok_or_else(|| match theirs.map(|report| report.placement.as_ref()) {
        Err(error) => error.clone(),
        Ok(None) => {
            Error::new("there is no model to plan for: give its name, its config or a listing of its variables")
        }
        Ok(Some(placement)) => {
            let (is, needs) = match target {
                Some(Target::Keras) => ("PyTorch", "a KerasHub preset or config"),
                _ => ("Keras or JAX", "a Hub id or a Hugging Face config"),
            };
            let name = words::code(&placement.model.name);
            Error::new(format!("{name} is a {is} model, and this target needs {needs}"))
        }
    })
}

/// Turns the chosen values that the text gave into options.
fn carry(report: &Report, options: &mut Options, is_chosen: impl Fn(&str) -> bool) {
    let from_text = report.assumptions.iter().filter(|assumption| matches!(assumption.origin, Origin::Text(_)));
    for assumption in from_text.filter(|assumption| is_chosen(&assumption.name)) {
        // A value that only a framework's own text can express is left to its default.
        options.set(&assumption.name, &assumption.value).ok();
    }
}
