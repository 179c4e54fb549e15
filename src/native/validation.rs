//! A whole run of `validate`: cut every variable, run the experiments, then run one layer of each kind.

use super::backend::{Adapter, Backend};
use super::cutting::{self, Refusal};
use super::experiments::{self, Experiment};
use super::selection::{self, Choice, Omission};
use super::trial::{Measured, Trial};
use super::{dump, memory};
use crate::cost::communication::weight::batch_cut;
use crate::error::{Error, Result};
use crate::experiment::precision::Precision;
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
    pub precision: Precision,
}

/// What became of one run.
pub(super) enum Attempt<T> {
    Done(T),
    /// It would not fit in memory, and was not started.
    TooLarge,
    /// The back end failed under it, which says nothing of the plan.
    Broken(Error),
}

impl<T> Attempt<T> {
    pub fn done(&self) -> Option<&T> {
        if let Self::Done(result) = self { Some(result) } else { None }
    }

    /// Why it has no result, if it has none. `memory` is what it needs, and what there is.
    fn obstacle(&self, title: String, memory: [u64; 2]) -> Option<(u64, String)> {
        let (title, [needed, available]) = (words::code(title), memory.map(words::bytes));
        match self {
            Self::Done(_) => None,
            Self::Broken(error) => Some((u64::MAX, format!("{title} could not be run: {error}"))),
            Self::TooLarge => {
                let advice = "choose another --layer, fewer --tokens or more --memory";
                Some((memory[0], format!("{title} needs {needed} of memory, and there is {available}; {advice}")))
            }
        }
    }
}

impl<T> From<Result<T>> for Attempt<T> {
    fn from(result: Result<T>) -> Self {
        result.map_or_else(Self::Broken, Self::Done)
    }
}

pub(super) struct Outcome<'a> {
    pub trial: Trial<'a>,
    /// How many layers or pairs it stands for.
    pub count: u64,
    /// The bytes that it needs where they are scarcest, and those that there are.
    pub memory: [u64; 2],
    pub attempt: Attempt<Measured>,
}

pub(crate) struct Validation<'a> {
    pub(super) placement: &'a Placement,
    pub(super) backend: &'static str,
    pub(super) adapters: Vec<Adapter>,
    pub(super) tokens: u64,
    pub(super) precision: Precision,
    /// Bytes of the host's that one run could take.
    pub(super) memory: u64,
    pub(super) refusals: Vec<Refusal>,
    pub(super) disagreements: Vec<String>,
    pub(super) experiments: Vec<Experiment>,
    /// The modules whose styles no experiment has tried.
    pub(super) untried: Vec<String>,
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

    // The framework would stop at the first tensor that it cannot place, and so does a run of the whole plan.
    if is_rejected && !is_narrowed {
        choices.clear();
    }
    let is_refused = |index| cutting.refusals.iter().any(|refusal| refusal.variables.contains(&index));
    choices.retain(|choice| !choice.sites.iter().flat_map(|site| site.variables()).any(is_refused));
    if choices.is_empty() && !is_rejected {
        return Err(Error::new(
            "there is nothing to run: shardlens finds no matrix product or embedding in this model",
        ));
    }
    if settings.dumps && choices.len() > 1 {
        let example = words::code(selection::name(placement, &choices[0].sites[0]));
        return Err(Error::new(format!("--dump takes one layer, such as {example}, and this path holds several")));
    }
    if !choices.is_empty() {
        limits::RUN_DEVICES.check(placement.mesh.devices(), "the mesh")?;
    }

    let tokens = tokens(placement, settings.tokens);
    // One layer is run alone: what its neighbours do with its result is a matter for their block.
    let runs_blocks = !is_rejected && (!is_narrowed || choices.len() > 1);
    let mut validation = Validation {
        placement,
        backend: B::NAME,
        adapters: backend.adapters(),
        tokens,
        precision: settings.precision,
        memory: settings.memory.unwrap_or_else(memory::available),
        refusals: cutting.refusals,
        disagreements: cutting.disagreements,
        experiments: if runs_blocks { experiments::choose(placement, settings, tokens) } else { Vec::new() },
        untried: Vec::new(),
        outcomes: Vec::new(),
        omissions: Vec::new(),
        dump: None,
    };
    let total = validation.experiments.len() + choices.len();
    for (done, experiment) in validation.experiments.iter_mut().enumerate() {
        progress(done, total, &experiment.title());
        experiment.run(backend, validation.memory);
    }
    // The layers' programs have whatever collectives make them right, so beside a wrong plan they would mislead.
    if choices.is_empty() || validation.is_wrong() {
        return Ok(validation);
    }
    for (done, choice) in (validation.experiments.len()..).zip(&choices) {
        validation.run_layers(choice, backend, settings, |title| progress(done, total, title))?;
    }
    let in_blocks: Vec<_> = validation.experiments.iter().flat_map(|run| &run.described.variables).copied().collect();
    validation.omissions = selection::omissions(placement, &in_blocks, |layer| !is_narrowed || chosen.contains(&layer));
    if !is_narrowed {
        validation.untried = experiments::untried(placement, &validation.experiments);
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
        let Some(measured) = self.attempt.done() else { return Vec::new() };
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
        let wrong = (!measured.passed()).then(|| format!("the check accepts {title}, but its sharded result is wrong"));
        wrong.into_iter().chain(traffic).collect()
    }
}

impl Validation<'_> {
    fn run_layers(
        &mut self,
        choice: &Choice,
        backend: &impl Backend,
        settings: &Settings,
        announce: impl FnOnce(&str),
    ) -> Result<()> {
        let mut trial =
            Trial::new(self.placement, &choice.sites, choice.edges, self.tokens).rounding_to(self.precision);
        announce(&trial.title());
        let (host, own) = (self.memory, backend.own_memory().map(|own| settings.memory.unwrap_or(own)));
        let scarcest = |trial: &Trial| {
            let (on_host, on_adapter) = (memory::on_host(trial), memory::on_adapter(trial, self.adapters.len() as u64));
            match own {
                Some(own) if on_host <= host => [on_adapter, own],
                Some(_) => [on_host, host],
                None => [on_host.saturating_add(on_adapter), host],
            }
        };
        let fits = |[needed, available]: [u64; 2]| needed <= available;
        // A step that is repeated is being timed, so its kernels are made beforehand if there is room.
        if settings.runs <= 1 || !fits(scarcest(&trial)) {
            trial.largest_kept = backend.largest_kept();
        }
        let memory = scarcest(&trial);
        let run = || backend.reset().and_then(|()| trial.run(backend, settings.runs));
        let mut attempt = if fits(memory) { run().into() } else { Attempt::TooLarge };
        if let Attempt::Done(measured) = &mut attempt {
            let results = std::mem::take(&mut measured.results);
            self.dump = settings.dumps.then(|| dump::safetensors(&trial, results)).transpose()?;
        }
        let outcome = Outcome { trial, count: choice.count, memory, attempt };
        self.disagreements.extend(outcome.disagreements());
        self.outcomes.push(outcome);
        Ok(())
    }

    /// Whether a block or the small model raised or computed something else than the unsharded one.
    pub(super) fn is_wrong(&self) -> bool {
        self.experiments.iter().any(Experiment::failed)
    }

    /// Whether a tensor could not be cut, a result was wrong, or the engine said otherwise than the run.
    pub fn failed(&self) -> bool {
        !self.refusals.is_empty() || !self.disagreements.is_empty() || self.is_wrong()
    }

    /// Refuses to call the whole complete when a run did not fit in memory, or its back end failed.
    pub fn check_complete(&self) -> Result<()> {
        let of_layers = self.outcomes.iter().map(|run| run.attempt.obstacle(run.trial.title(), run.memory));
        let of_blocks = self
            .experiments
            .iter()
            .map(|run| run.attempt.obstacle(run.title(), [run.described.network.memory(), self.memory]));
        of_layers.chain(of_blocks).flatten().max().map_or(Ok(()), |(_, reason)| Err(Error::new(reason)))
    }
}
