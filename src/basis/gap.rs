//! What was not understood, and which parts of the verdict that leaves open.

use crate::help::Help;
use crate::source::Span;

/// A set of the things that a verdict speaks of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Aspects(u8);

impl Aspects {
    pub const NONE: Self = Self(0);
    /// The variables that the model has when the plan meets it, and their shapes.
    pub const MODEL: Self = Self(1);
    /// The dtype and the quantization of the weights.
    pub const PRECISION: Self = Self(1 << 1);
    pub const PLACEMENT: Self = Self(1 << 2);
    /// Which variables are trained, adapters included.
    pub const TRAINING: Self = Self(1 << 3);
    /// The batch, the sequence, the optimizer and the like.
    pub const STEP: Self = Self(1 << 4);
    pub const SAVING: Self = Self(1 << 5);
    /// Whether the libraries accept what they are given.
    pub const ACCEPTANCE: Self = Self(1 << 6);
    /// Only the estimate of memory. It bears on the verdict when there is an accelerator to fit.
    pub const MEMORY: Self = Self(1 << 7);

    pub const ALL: Self = Self(u8::MAX);
    /// What the bytes of weights on a device depend on.
    pub const WEIGHTS: Self = Self::MODEL.and(Self::PRECISION).and(Self::PLACEMENT);
    /// What the peak of a step depends on.
    pub const PEAK: Self = Self::WEIGHTS.and(Self::TRAINING).and(Self::STEP).and(Self::MEMORY);
    /// What a call that we do not know may do to a model that exists.
    pub const HANDLING: Self = Self::PRECISION.and(Self::PLACEMENT).and(Self::TRAINING).and(Self::MEMORY);

    /// Each aspect with its name in JSON, and the words that complete "this leaves open …".
    const EACH: [(Self, &str, &str); 8] = [
        (Self::MODEL, "model", "which variables the model has"),
        (Self::PRECISION, "precision", "how large the weights are"),
        (Self::PLACEMENT, "placement", "where the variables land"),
        (Self::TRAINING, "training", "what is trained"),
        (Self::STEP, "step", "how large a training step is"),
        (Self::SAVING, "saving", "whether the saved model is complete"),
        (Self::ACCEPTANCE, "acceptance", "whether the libraries accept the settings"),
        (Self::MEMORY, "memory", "how much memory the run needs"),
    ];

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// The aspect with this name in JSON, or none.
    pub fn named(name: &str) -> Self {
        Self::EACH.into_iter().find(|(_, known, _)| *known == name).map_or(Self::NONE, |(aspect, ..)| aspect)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Self::EACH.into_iter().filter(move |(aspect, ..)| self.meets(*aspect)).map(|(_, name, _)| name)
    }

    pub fn questions(self) -> impl Iterator<Item = &'static str> {
        Self::EACH.into_iter().filter(move |(aspect, ..)| self.meets(*aspect)).map(|(.., question)| question)
    }
}

/// Something that bears on the run and was not checked.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gap {
    /// It completes "Not checked: …". For a gap that `is_needed`, it is a whole sentence.
    pub what: String,
    pub span: Option<Span>,
    /// Where the value that is missing comes from, if that is another place.
    pub source: Option<Span>,
    pub affects: Aspects,
    /// What would settle it.
    pub help: Vec<Help>,
    /// Whether there is no verdict worth the name without it. It then becomes a `needs-input` finding.
    pub is_needed: bool,
}

impl Gap {
    pub fn new(affects: Aspects, what: impl Into<String>) -> Self {
        Self { what: what.into(), span: None, source: None, affects, help: Vec::new(), is_needed: false }
    }

    /// An input that the user must give.
    pub fn needed(affects: Aspects, message: impl Into<String>, help: impl Into<Help>) -> Self {
        Self { is_needed: true, ..Self::new(affects, message).help(help) }
    }

    pub fn at(self, span: impl Into<Option<Span>>) -> Self {
        Self { span: span.into(), ..self }
    }

    pub fn help(mut self, help: impl Into<Help>) -> Self {
        self.help.push(help.into());
        self
    }
}
