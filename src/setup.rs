//! What is known about the run so far, and where each value came from.

use std::fmt::Display;

use crate::basis::{Basis, Found, Origin};
use crate::finding::Finding;
use crate::input::{Source, Span};
use crate::model::DType;
use crate::options::Options;
use crate::placement::spec::Written;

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
    pub basis: Basis,
    pub training: Training,

    pub findings: Vec<Finding>,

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
            basis: Basis::new(&[], &options.pins),
            training: Training::default(),

            findings: Vec::new(),

            written: Vec::new(),
            steps: 0,
        }
    }

    /// The text that `span` covers.
    pub fn text(&self, span: Span) -> &'a str {
        span.text(self.sources)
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
            self.assume(name, &default, Origin::Assumed);
            default
        })
    }

    pub fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Says, once, that something which bears on the plan was not checked.
    pub fn skip(&mut self, what: impl Into<String>, span: Option<Span>) {
        self.note(what, span);
    }
}

impl std::ops::Deref for Setup<'_> {
    type Target = Basis;

    fn deref(&self) -> &Basis {
        &self.basis
    }
}
