//! What is known about the run so far, and where each value came from.

use std::fmt::Display;

use crate::finding::Finding;
use crate::input::{Source, Span};
use crate::model::DType;
use crate::options::Options;
use crate::plan::spec::Written;
use crate::versions::{Change, Library, Version};

/// A value read from the user's text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Found<T> {
    pub value: T,
    pub span: Span,
}

/// Where an assumed value came from, in rising order of authority.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    Default,
    Text(Span),
    Option,
}

/// A value that the verdict rests on. [`Options::set`] takes its name, unless it is only derived.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Assumption {
    pub name: String,
    pub value: String,
    pub origin: Origin,
}

/// Something that bears on the plan and was not checked.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unchecked {
    pub what: String,
    pub span: Option<Span>,
}

/// How the variables marked trainable compare with those that the script trains.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Trained {
    #[default]
    These,
    /// It freezes some that could not be told, so a shortage of memory is not certain.
    MaybeFewer,
    /// Those in doubt are marked frozen, so room to spare is not certain.
    MaybeMore,
}

/// What the text says about the training step. Dialects fill it in; `cost` adds options and defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Training {
    /// As the framework counts it: the whole batch in Keras and JAX, one device's in PyTorch.
    pub batch_size: Option<Found<u64>>,
    pub sequence_length: Option<Found<u64>>,
    pub accumulation: Option<Found<u64>>,
    pub checkpointing: Option<Found<bool>>,
    /// In lower case, as the framework spells it: `adamw`, `sgd`, `paged_adamw_8bit`.
    pub optimizer: Option<Found<String>>,
    /// The dtype of activations, where it is not that of the weights.
    pub compute_dtype: Option<Found<DType>>,
    pub trained: Trained,
    pub offload_optimizer: bool,
    pub offload_parameters: bool,
}

/// The state that every stage of the pipeline reads and adds to.
#[derive(Clone, Debug)]
pub(crate) struct Setup<'a> {
    pub options: &'a Options,
    pub sources: &'a [Source],
    /// Versions that pip lines ask for.
    pub pins: Vec<(Library, Found<Version>)>,
    pub training: Training,
    pub assumptions: Vec<Assumption>,
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    /// For each rule of a Keras or JAX placement, where its parts are written.
    pub written: Vec<Written>,
    /// The steps that evaluating the scripts took.
    pub steps: u64,
}

impl<'a> Setup<'a> {
    pub fn new(options: &'a Options, sources: &'a [Source]) -> Self {
        Self {
            options,
            sources,
            pins: Vec::new(),
            training: Training::default(),
            assumptions: Vec::new(),
            findings: Vec::new(),
            unchecked: Vec::new(),
            written: Vec::new(),
            steps: 0,
        }
    }

    /// The text that `span` covers.
    pub fn text(&self, span: Span) -> &'a str {
        span.text(self.sources)
    }

    /// Records an assumption, replacing an earlier one of the same name.
    pub fn assume(&mut self, name: &str, value: impl Display, origin: Origin) {
        let assumption = Assumption { name: name.to_owned(), value: value.to_string(), origin };
        match self.assumptions.iter_mut().find(|known| known.name == name) {
            Some(known) => *known = assumption,
            None => self.assumptions.push(assumption),
        }
    }

    /// Takes the option, else what the text says, and records the choice.
    pub fn choose<T: Display>(&mut self, name: &str, option: Option<T>, found: Option<Found<T>>) -> Option<T> {
        let (value, origin) = match (option, found) {
            (Some(value), _) => (value, Origin::Option),
            (None, Some(found)) => (found.value, Origin::Text(found.span)),
            (None, None) => return None,
        };
        self.assume(name, &value, origin);
        Some(value)
    }

    /// Like [`Self::choose`], with a default.
    pub fn settle<T: Display>(&mut self, name: &str, option: Option<T>, found: Option<Found<T>>, default: T) -> T {
        self.choose(name, option, found).unwrap_or_else(|| {
            self.assume(name, &default, Origin::Default);
            default
        })
    }

    /// The version in force: `--pin`, then a pip line, then the newest known. Asking shows it as an assumption.
    pub fn version(&mut self, library: Library) -> Version {
        let option = self.options.pins.iter().find(|(pinned, _)| *pinned == library).map(|(_, version)| *version);
        let found = self.pins.iter().rfind(|(pinned, _)| *pinned == library).map(|(_, found)| found.clone());
        self.settle(library.name(), option, found, library.newest())
    }

    /// Whether the version in force has this behaviour.
    pub fn has(&mut self, change: &Change) -> bool {
        self.version(change.library) >= change.since
    }

    pub fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Says, once, that something which bears on the plan was not checked.
    pub fn skip(&mut self, what: impl Into<String>, span: Option<Span>) {
        let what = what.into();
        if !self.unchecked.iter().any(|known| known.what == what) {
            self.unchecked.push(Unchecked { what, span });
        }
    }
}
