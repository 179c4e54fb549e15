//! The fields of PEFT's `LoraConfig` that decide names, shapes and refusals.

use std::fmt;

use super::Stop;
use super::matching::{compile, ends_in};
use super::tree::Tree;
use crate::model::Job;
use crate::source::Span;
use crate::words;

/// A name or a regex, with the place where it was written.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Entry {
    pub text: String,
    pub span: Option<Span>,
}

impl Entry {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), span: None }
    }
}

/// A value of `target_modules` or `exclude_modules`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Selector {
    /// Each is a whole path, or its last segments.
    Names(Vec<Entry>),
    /// It must match the whole path.
    Regex(Entry),
    AllLinear,
}

impl Selector {
    /// The entries of a list; none for a string.
    pub fn names(&self) -> &[Entry] {
        if let Self::Names(names) = self { names } else { &[] }
    }

    pub fn is_string(&self) -> bool {
        !matches!(self, Self::Names(_))
    }
}

/// As `--lora-targets` takes it.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Names(names) => f.write_str(&words::join(names.iter().map(|name| &name.text), ",")),
            Self::Regex(regex) => f.write_str(&regex.text),
            Self::AllLinear => f.write_str("all-linear"),
        }
    }
}

/// PEFT's `LoraConfig`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LoraConfig {
    /// The call or the file; `None` when options alone describe the adapter.
    pub span: Option<Span>,
    pub rank: u64,
    pub alpha: f64,
    /// Where `lora_dropout` is, if it is not zero.
    pub dropout: Option<Span>,
    pub use_dora: bool,
    pub use_rslora: bool,
    pub lora_bias: bool,
    pub fan_in_fan_out: bool,
    pub inference_mode: bool,
    pub ensure_weight_tying: bool,
    pub task: Option<Entry>,
    pub bias: Option<Entry>,
    /// `init_lora_weights`, where it names a method.
    pub initializer: Option<Entry>,
    pub targets: Option<Selector>,
    pub excluded: Option<Selector>,
    /// `target_parameters`.
    pub parameters: Vec<Entry>,
    /// `modules_to_save`.
    pub saved: Vec<Entry>,
    /// `layers_to_transform`.
    pub layers: Option<Vec<i64>>,
    pub layers_pattern: Option<Vec<Entry>>,
    pub rank_pattern: Vec<(Entry, u64)>,
    pub alpha_pattern: Vec<(Entry, f64)>,
    /// How many tokens `trainable_token_indices` trains, and in which module if it names one.
    pub tokens: Vec<(Option<Entry>, u64)>,
    /// Whether a field that only the constructor checks was assigned after it.
    pub is_changed: bool,
    /// The path of the module that is wrapped, and a dot. Empty for the whole model.
    pub scope: String,
}

impl LoraConfig {
    /// The names that PEFT adds to `modules_to_save` for a classifier.
    pub const CLASSIFIERS: [&str; 3] = ["classifier", "score", "pre_classifier"];

    /// A module's path as PEFT sees it, if it lies within the wrapped module.
    pub fn relative<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(&self.scope)
    }

    fn task(&self) -> &str {
        self.task.as_ref().map_or("", |task| &task.text)
    }

    /// A sequence classifier's head is saved before targets are matched, so it is never one.
    pub(super) fn add_task_head(&mut self) {
        if self.task() == "SEQ_CLS" {
            self.saved.extend(Self::CLASSIFIERS.map(Entry::new));
        }
    }

    /// The heads that are saved only after targets have been matched.
    pub(super) fn saved_afterwards(&self) -> &'static [&'static str] {
        match self.task() {
            "TOKEN_CLS" => &Self::CLASSIFIERS,
            "QUESTION_ANS" => &["qa_outputs"],
            _ => &[],
        }
    }

    /// Follows `ensure_weight_tying`: what names either of two tied modules goes to the embedding, and from
    /// there to the other.
    pub(super) fn tie_adapters(&mut self, tree: &Tree) -> Result<Tying, Stop> {
        let embedding = tree.model.layers.iter().find(|layer| layer.job == Job::TokenEmbedding);
        let tied: Vec<_> = tree.modules().filter(|(index, _)| tree.is_tied(*index)).collect();
        let Some(embedding) = embedding.filter(|_| self.ensure_weight_tying && !tied.is_empty()) else {
            return Ok(Tying::None);
        };
        let redirect = |names: &mut Vec<Entry>| {
            let is_concerned = names.iter().any(|n| ends_in(&n.text, "embed_tokens") || ends_in(&n.text, "lm_head"));
            if is_concerned {
                names.retain(|name| !tied.iter().any(|(_, layer)| ends_in(&layer.path, &name.text)));
                names.push(Entry::new(&embedding.path));
            }
            is_concerned
        };
        if redirect(&mut self.saved) {
            return Ok(Tying::Saved);
        }
        let is_adapted = match &mut self.targets {
            Some(Selector::Names(names)) => redirect(names),
            Some(Selector::Regex(regex)) => {
                let pattern = compile(regex, "", "")?;
                let is_concerned = pattern.is_match("embed_tokens")? || pattern.is_match("lm_head")?;
                if is_concerned {
                    regex.text = format!("{}|{}", regex.text, crate::pattern::escape(&embedding.path));
                }
                is_concerned
            }
            _ => false,
        };
        Ok(if is_adapted { Tying::Adapted } else { Tying::None })
    }
}

/// What the modules that are tied to the token embedding share with it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tying {
    None,
    /// Its trainable copy.
    Saved,
    /// Its factors, each as a parameter of their own.
    Adapted,
}
