//! Why no report could be made.

use std::fmt;

use crate::words;

/// Input that cannot be read, or an option that makes no sense. Its text names the cause.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    limit: Option<&'static Limit>,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), limit: None }
    }

    /// A refusal that names the limit which `what` went past.
    pub(crate) fn past(limit: &'static Limit, what: impl fmt::Display) -> Self {
        Self { message: format!("{what} exceeds the {limit}"), limit: Some(limit) }
    }

    /// Whether a limit was reached, which no other reading of the input would cure.
    pub(crate) fn is_limit(&self) -> bool {
        self.limit.is_some()
    }

    /// Names the input that the error is about.
    pub(crate) fn in_file(self, name: &str) -> Self {
        Self { message: format!("{name}: {}", self.message), ..self }
    }
}

/// A named ceiling.
#[derive(Debug, PartialEq)]
pub(crate) struct Limit {
    pub name: &'static str,
    pub most: u64,
    pub unit: &'static str,
}

impl Limit {
    /// Refuses an `amount` above the ceiling, saying that `what` went past it.
    pub fn check(&'static self, amount: u64, what: impl fmt::Display) -> Result<()> {
        if amount > self.most { Err(Error::past(self, what)) } else { Ok(()) }
    }

    /// The ceiling with its unit.
    pub fn amount(&self) -> String {
        match self.unit {
            "bytes" => words::bytes(self.most),
            unit => format!("{} {unit}", words::number(self.most)),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} limit of {}", self.name, self.amount())
    }
}
