//! A finding is data: each front end renders it in its own way.

use std::fmt;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::help::Help;
use crate::source::Span;
use crate::words;

/// The stable name of a kind of finding. Each has a manual page in `checks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub(crate) struct Code(pub &'static str);

/// The codes that several dialects, logs or the native run share. Others live with their check.
impl Code {
    pub const RANK_MISMATCH: Self = Self("rank-mismatch");
    pub const INDIVISIBLE: Self = Self("indivisible");
    pub const AMBIGUOUS_RULE: Self = Self("ambiguous-rule");
    pub const UNKNOWN_AXIS: Self = Self("unknown-axis");
    pub const DUPLICATE_AXIS: Self = Self("duplicate-axis");
    pub const HEAD_SPLIT: Self = Self("head-split");
    pub const INVALID_LAYOUT: Self = Self("invalid-layout");
    pub const INVALID_CALL: Self = Self("invalid-call");
    pub const UNMATCHED_VARIABLE: Self = Self("unmatched-variable");
    pub const MIXED_PLACEMENT: Self = Self("mixed-placement");
    pub const BATCH_MISMATCH: Self = Self("batch-mismatch");
    pub const NEEDS_INPUT: Self = Self("needs-input");
    pub const OUT_OF_MEMORY: Self = Self("out-of-memory");
    pub const SYNTAX_ERROR: Self = Self("syntax-error");
    pub const DEAD_RULE: Self = Self("dead-rule");
    pub const NO_LORA_TARGET: Self = Self("no-lora-target");
    pub const VERSION_DEPENDENT: Self = Self("version-dependent");
    pub const UNUSED_PLAN: Self = Self("unused-plan");
    pub const IDLE_DEVICES: Self = Self("idle-devices");
    pub const LARGE_REPLICA: Self = Self("large-replica");
    pub const ZERO_INIT_RECURSION: Self = Self("zero-init-recursion");
    pub const ZERO_FETCH_ORDER: Self = Self("zero-fetch-order");
    pub const LOAD_BEFORE_ZERO: Self = Self("load-before-zero");
    pub const UNGATHERED_SAVE: Self = Self("ungathered-save");
    pub const EMPTY_TENSOR: Self = Self("empty-tensor");
    pub const PARTIAL_TENSOR: Self = Self("partial-tensor");
}

impl Code {
    fn all() -> impl Iterator<Item = &'static str> {
        include_str!(concat!(env!("OUT_DIR"), "/codes.txt")).lines()
    }

    /// The code that `name` spells, in any case, and with any separator.
    pub fn named(name: &str) -> Option<Self> {
        let wanted = name.trim().to_lowercase().replace(['_', ' '], "-");
        Self::all().find(|code| *code == wanted).map(Self)
    }

    /// The same, for a name that the user gave in an option.
    pub fn parse(name: &str) -> Result<Self> {
        Self::named(name).ok_or_else(|| {
            let (code, nearest) = (words::code(name), Self::nearest(name));
            Error::new(format!(
                "no finding has the code {code}; did you mean {nearest}? `shardlens explain` lists them all"
            ))
        })
    }

    /// To complete "did you mean …?".
    pub fn nearest(name: &str) -> String {
        words::list(words::nearest(name, Self::all(), 2).into_iter().map(words::code), "or")
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// How much a finding matters, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// The framework raises, computes a wrong result or loses data; or we lack a value.
    Error,
    /// It runs, but hardly as meant.
    Warning,
    /// Worth knowing.
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

/// Replaces the text of a span. An empty span inserts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Edit {
    pub span: Span,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Safety {
    /// It does what the author plainly meant. `--fix` applies it.
    Safe,
    /// It makes a choice for the author. `--unsafe-fixes` applies it.
    Unsafe,
    /// It moves variables that work as they are. It is shown, and applied only by a click in the page.
    Optional,
}

/// Edits to the user's own text that cure a finding.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fix {
    /// An instruction: "end the key in `/kernel`".
    pub title: String,
    pub safety: Safety,
    pub edits: Vec<Edit>,
    /// Bytes of weights on the fullest device once it is applied. Verification fills it in.
    pub weights: Option<u64>,
}

impl Fix {
    pub fn new(title: impl Into<String>, safety: Safety, edits: Vec<Edit>) -> Self {
        Self { title: title.into(), safety, edits, weights: None }
    }

    /// A fix of one edit.
    pub fn replace(title: impl Into<String>, safety: Safety, span: Span, text: impl Into<String>) -> Self {
        Self::new(title, safety, vec![Edit { span, text: text.into() }])
    }
}

/// Something wrong or worth knowing. Its texts are plain, with `backticks` around code.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// What is wrong, in the model's terms and with the actual numbers.
    pub message: String,
    pub span: Option<Span>,
    /// Other places that play a part, each with its label.
    pub related: Vec<(Span, String)>,
    /// Paths of the variables concerned.
    pub variables: Vec<String>,
    /// The rule at fault, as an index into `Placement::rules`.
    pub rule: Option<usize>,
    /// For a finding on a rule of another plan than the one placed, the `Options::plan` that places it.
    pub plan: Option<usize>,
    /// The error that the framework would raise, in its own words.
    pub raises: Option<String>,
    /// What to do about it.
    pub help: Vec<Help>,
    /// Edits that might cure it, the best first. They are never shown: see `fixes`.
    pub proposals: Vec<Fix>,
    /// Edits that were applied and checked again, the best first.
    pub fixes: Vec<Fix>,
    /// Whether it explains a known error in a log. It then quotes only the names and sizes that the error is about.
    pub explains_log: bool,
}

impl Finding {
    pub fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            severity,
            message: message.into(),
            span: None,
            related: Vec::new(),
            variables: Vec::new(),
            rule: None,
            plan: None,
            raises: None,
            help: Vec::new(),
            proposals: Vec::new(),
            fixes: Vec::new(),
            explains_log: false,
        }
    }

    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, message)
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    pub fn note(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Note, code, message)
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn at(self, span: impl Into<Option<Span>>) -> Self {
        Self { span: span.into(), ..self }
    }

    pub fn see(mut self, span: impl Into<Option<Span>>, label: impl Into<String>) -> Self {
        self.related.extend(span.into().map(|span| (span, label.into())));
        self
    }

    pub fn about<S: Into<String>>(self, paths: impl IntoIterator<Item = S>) -> Self {
        Self { variables: paths.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn of_rule(self, rule: usize) -> Self {
        Self { rule: Some(rule), ..self }
    }

    pub fn raises(self, error: impl Into<String>) -> Self {
        Self { raises: Some(error.into()), ..self }
    }

    pub fn help(mut self, help: impl Into<Help>) -> Self {
        self.help.push(help.into());
        self
    }

    pub fn propose(mut self, fix: impl Into<Option<Fix>>) -> Self {
        self.proposals.extend(fix.into());
        self
    }
}
