//! Why no report could be made.

use crate::limits::Limit;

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
    pub(crate) fn past(limit: &'static Limit, what: impl std::fmt::Display) -> Self {
        Self { message: format!("{what} is past the {limit}"), limit: Some(limit) }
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
