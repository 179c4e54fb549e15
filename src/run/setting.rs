//! One setting of a run: what each place claims for it, and the one rule that decides between them.

use std::fmt::Display;

use crate::basis::{Aspects, Basis, Found, Gap, Origin};
use crate::help::Ask;
use crate::source::Span;

/// What is known of a value. One that is absent takes a default; one that is unknown never does.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Fact<T> {
    Known(T, Origin),
    #[default]
    Absent,
    Unknown(Unknown),
}

/// Why a value that the text gives could not be read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unknown {
    /// It completes "it depends on …".
    pub cause: String,
    pub span: Span,
}

impl<T> Fact<T> {
    pub fn at(value: T, span: Span) -> Self {
        Self::Known(value, Origin::Text(span))
    }

    pub fn value(&self) -> Option<&T> {
        if let Self::Known(value, _) = self { Some(value) } else { None }
    }

    /// Where the text gives it, known or not.
    pub fn span(&self) -> Option<Span> {
        match self {
            Self::Known(_, origin) => origin.span(),
            Self::Absent => None,
            Self::Unknown(unknown) => Some(unknown.span),
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        if self.is_absent() { other() } else { self }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Fact<U> {
        match self {
            Self::Known(value, origin) => Fact::Known(change(value), origin),
            Self::Absent => Fact::Absent,
            Self::Unknown(unknown) => Fact::Unknown(unknown),
        }
    }
}

impl<T> From<Option<Found<T>>> for Fact<T> {
    fn from(found: Option<Found<T>>) -> Self {
        found.map_or(Self::Absent, |found| Self::at(found.value, found.span))
    }
}

/// Who makes a claim. A later one overrules an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Voice {
    /// What a library or a saved model has when the script says nothing.
    Default,
    /// Something that only suggests the value, such as the length that a tokenizer cuts to.
    Hint,
    /// The script's own calls.
    Script,
    /// A trainer's arguments, or `fit`.
    Trainer,
    /// The launch line or a config file, where it takes the place of the script's value.
    Launch,
    /// What runs the step and has the last word, such as DeepSpeed.
    Engine,
    /// The user's option.
    Option,
}

/// What a setting is, and what depends on it.
#[derive(Debug, PartialEq)]
pub(crate) struct About {
    /// Its option is also the name of its assumption.
    pub ask: Ask,
    pub affects: Aspects,
    /// Whether there is no verdict without it.
    pub is_needed: bool,
}

impl About {
    const fn new(ask: Ask, affects: Aspects) -> Self {
        Self { ask, affects, is_needed: false }
    }

    const fn needed(ask: Ask, affects: Aspects) -> Self {
        Self { ask, affects, is_needed: true }
    }
}

pub(crate) static DEVICES: About = About::new(Ask::DEVICES, Aspects::PLACEMENT);
pub(crate) static DTYPE: About = About::new(Ask::new("dtype", "the dtype"), Aspects::PRECISION);
pub(crate) static QUANTIZATION: About = About::new(Ask::new("quantization", "the quantization"), Aspects::PRECISION);
pub(crate) static LORA_RANK: About = About::needed(Ask::LORA_RANK, Aspects::TRAINING);
pub(crate) static LORA_TARGETS: About = About::needed(Ask::LORA_TARGETS, Aspects::TRAINING);
pub(crate) static BATCH_SIZE: About = About::new(Ask::new("batch_size", "the batch size"), Aspects::STEP);
pub(crate) static SEQUENCE_LENGTH: About =
    About::new(Ask::new("sequence_length", "the sequence length"), Aspects::STEP);
pub(crate) static ACCUMULATION: About =
    About::new(Ask::new("accumulation", "the number of accumulation steps"), Aspects::STEP);
pub(crate) static CHECKPOINTING: About =
    About::new(Ask::new("checkpointing", "the use of gradient checkpointing"), Aspects::STEP);
pub(crate) static OPTIMIZER: About = About::new(Ask::new("optimizer", "the optimizer"), Aspects::STEP);

/// All the claims that are made for one value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Setting<T> {
    about: &'static About,
    claims: Vec<(Voice, Fact<T>)>,
}

impl<T: Clone + Display> Setting<T> {
    pub fn new(about: &'static About, option: Option<T>) -> Self {
        let claims = option.map(|value| (Voice::Option, Fact::Known(value, Origin::Option)));
        Self { about, claims: claims.into_iter().collect() }
    }

    /// Of two claims in one voice, the later holds.
    pub fn claim(&mut self, voice: Voice, fact: impl Into<Fact<T>>) {
        self.claims.extend(Some((voice, fact.into())).filter(|(_, fact)| !fact.is_absent()));
    }

    pub fn with(mut self, voice: Voice, fact: impl Into<Fact<T>>) -> Self {
        self.claim(voice, fact);
        self
    }

    /// The claim that holds.
    pub fn fact(&self) -> Fact<T> {
        self.claims.iter().max_by_key(|(voice, _)| *voice).map(|(_, fact)| fact.clone()).unwrap_or_default()
    }

    /// What one voice says, whether or not it is overruled.
    pub fn by(&self, voice: Voice) -> Fact<T> {
        self.claims.iter().rfind(|(other, _)| *other == voice).map(|(_, fact)| fact.clone()).unwrap_or_default()
    }

    /// The claim that holds, which the verdict now rests on: it is shown as an assumption, or opens a gap.
    pub fn resolve(&self, basis: &Basis) -> Fact<T> {
        let (fact, About { ask, affects, is_needed }) = (self.fact(), self.about);
        match &fact {
            Fact::Known(value, origin) => basis.assume(ask.option, value, *origin),
            Fact::Absent => {}
            Fact::Unknown(Unknown { cause, span }) => {
                let gap = match is_needed {
                    true => Gap::needed(*affects, format!("{} depends on {cause}", ask.what), ask.clone()),
                    false => Gap::new(*affects, format!("{}, which depends on {cause}", ask.what)).help(ask.clone()),
                };
                basis.open(gap.at(*span));
            }
        }
        fact
    }

    /// Like [`Self::resolve`], with a default for a value that nobody gives. `None` if it is unknown.
    pub fn resolve_or(&self, default: T, origin: Origin, basis: &Basis) -> Option<T> {
        self.clone().with_default(default, origin).resolve(basis).value().cloned()
    }

    fn with_default(mut self, default: T, origin: Origin) -> Self {
        self.claims.insert(0, (Voice::Default, Fact::Known(default, origin)));
        self
    }
}
