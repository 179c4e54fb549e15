//! A whole run of `validate`: cut every variable, then run one layer of each kind.

use super::backend::{Adapter, Backend};
use super::cutting::{self, Refusal};
use super::selection::{self, Omission};
use super::trial::{Measured, Trial};
use super::{dump, memory};
use crate::cost::communication::weight::batch_cut;
use crate::error::{Error, Result};
use crate::placement::Placement;
use crate::{limits, words};

/// Few enough that a 7B model takes seconds, and enough for every tile of a kernel to matter.
const DEFAULT_TOKENS: u64 = 32;

#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub tokens: Option<u64>,
    /// A layer, or a part of the model with all that it holds.
    pub layer: Option<String>,
    /// How many times each step is run and timed.
    pub runs: u32,
    /// Bytes that one trial may take.
    pub memory: Option<u64>,
    /// Whether the tensors are wanted as a file.
    pub dumps: bool,
}

pub(super) struct Outcome<'a> {
    pub trial: Trial<'a>,
    /// How many layers or pairs it stands for.
    pub count: u64,
    /// Bytes that it needs.
    pub memory: u64,
    /// `None` when it would not fit.
    pub measured: Option<Measured>,
}

pub(crate) struct Validation<'a> {
    pub(super) placement: &'a Placement,
    pub(super) backend: &'static str,
    pub(super) adapters: Vec<Adapter>,
    pub(super) tokens: u64,
    /// Bytes that one trial could take.
    pub(super) memory: u64,
    pub(super) refusals: Vec<Refusal>,
    pub(super) disagreements: Vec<String>,
    pub(super) outcomes: Vec<Outcome<'a>>,
    pub(super) omissions: Vec<Omission>,
    /// A safetensors file, if one was asked for and its layer could be run.
    pub dump: Option<Vec<u8>>,
}

/// The tokens of a step: by default, the same number for every device on the batch axes.
pub(super) fn tokens(placement: &Placement, given: Option<u64>) -> u64 {
    given.unwrap_or_else(|| DEFAULT_TOKENS.next_multiple_of(batch_cut(placement).pieces()))
}

/// `progress` is told how many trials are done, how many there are, and which is next.
pub(crate) fn validate<'a, B: Backend>(
    placement: &'a Placement,
    backend: &B,
    settings: &Settings,
    mut progress: impl FnMut(usize, usize, &str),
) -> Result<Validation<'a>> {
    let cutting = cutting::cut_all(placement);
    let mut choices = selection::choose(placement, settings.layer.as_deref())?;
    let is_rejected = !cutting.refusals.is_empty() || placement.placed.iter().any(|placed| placed.fault.is_some());
    let is_narrowed = settings.layer.is_some();
    let chosen: Vec<_> = choices.iter().flat_map(|choice| &choice.sites).map(|site| site.layer).collect();
    let mut omissions = selection::omissions(placement, |layer| !is_narrowed || chosen.contains(&layer));
    // The framework would stop at the first tensor that it cannot place, and so does a run of the whole plan.
    if is_rejected && !is_narrowed {
        (choices, omissions) = Default::default();
    }
    let is_refused = |index| cutting.refusals.iter().any(|refusal| refusal.variables.contains(&index));
    choices.retain(|choice| !choice.sites.iter().flat_map(|site| site.variables()).any(is_refused));
    if choices.is_empty() && !is_rejected {
        return Err(Error::new("there is nothing to run: no matrix product or embedding here is known"));
    }
    if settings.dumps && choices.len() > 1 {
        let example = words::code(selection::name(placement, &choices[0].sites[0]));
        return Err(Error::new(format!("--dump takes one layer, such as {example}, and this path holds several")));
    }
    if !choices.is_empty() {
        limits::RUN_DEVICES.check(placement.mesh.devices(), "the mesh")?;
    }

    let mut validation = Validation {
        placement,
        backend: B::NAME,
        adapters: backend.adapters(),
        tokens: tokens(placement, settings.tokens),
        memory: settings.memory.unwrap_or_else(memory::available),
        refusals: cutting.refusals,
        disagreements: cutting.disagreements,
        outcomes: Vec::new(),
        omissions,
        dump: None,
    };
    for (done, choice) in choices.iter().enumerate() {
        let trial = Trial::new(placement, &choice.sites, choice.edges, validation.tokens);
        progress(done, choices.len(), &trial.title());
        let memory = memory::needed(&trial);
        let measured = (memory <= validation.memory).then(|| trial.run(backend, settings.runs)).transpose()?;
        let mut outcome = Outcome { trial, count: choice.count, memory, measured };
        if let Some(measured) = &mut outcome.measured {
            let results = std::mem::take(&mut measured.results);
            validation.dump = settings.dumps.then(|| dump::safetensors(&outcome.trial, results)).transpose()?;
        }
        validation.disagreements.extend(outcome.disagreements());
        validation.outcomes.push(outcome);
    }
    Ok(validation)
}

impl Trial<'_> {
    /// The layer's name, or for a pair `mlp.gate_proj, up_proj → down_proj`.
    pub(super) fn title(&self) -> String {
        let mut names: Vec<_> = self.layers.iter().map(|layer| selection::name(self.placement, &layer.site)).collect();
        let parent = names[0].rfind(['/', '.']).map_or(String::new(), |end| names[0][..=end].to_owned());
        for name in &mut names[1..] {
            *name = name.strip_prefix(&parent).unwrap_or(name).to_owned();
        }
        let last = names.pop().unwrap_or_default();
        if names.is_empty() { last } else { format!("{} → {last}", names.join(", ")) }
    }
}

impl Outcome<'_> {
    fn disagreements(&self) -> Vec<String> {
        let Some(measured) = &self.measured else { return Vec::new() };
        let title = words::code(self.trial.title());
        let predicted = self.trial.program.transfers(&self.trial.placement.mesh);
        let differing = predicted.iter().zip(&measured.transfers).filter(|(predicted, counted)| predicted != counted);
        let traffic = differing.map(|((_, predicted), (_, counted))| {
            let (kind, tensor) = (counted.collective.name(), counted.tensor);
            format!(
                "the {kind} of {tensor} in {title} moved {} bytes, not the {} predicted",
                counted.bytes, predicted.bytes
            )
        });
        let wrong =
            (!measured.passed()).then(|| format!("the engine accepts {title}, but its sharded result is wrong"));
        wrong.into_iter().chain(traffic).collect()
    }
}

impl Validation<'_> {
    /// Whether a tensor could not be cut, a result was wrong, or the engine said otherwise than the run.
    pub fn failed(&self) -> bool {
        !self.refusals.is_empty() || !self.disagreements.is_empty()
    }

    /// Refuses to call the run complete when a trial did not fit in memory.
    pub fn check_complete(&self) -> Result<()> {
        let left_out = self.outcomes.iter().filter(|outcome| outcome.measured.is_none());
        let Some(largest) = left_out.max_by_key(|outcome| outcome.memory) else { return Ok(()) };
        Err(Error::new(format!(
            "{} needs {} of memory, and there is {}; choose another --layer, fewer --tokens or more --memory",
            words::code(largest.trial.title()),
            words::bytes(largest.memory),
            words::bytes(self.memory),
        )))
    }
}
