//! What a check may look at.

use std::ops::Deref;

use crate::basis::Basis;
use crate::cost::Cost;
use crate::input::Documents;
use crate::place::Placing;
use crate::placement::Placement;
use crate::run::Options;
use crate::run::Run;
use crate::source::{Source, Span};

/// One run, placed and costed. Through its [`Basis`] a check asks for versions, and says what it could not tell.
#[derive(Clone, Copy)]
pub(crate) struct Analysis<'a> {
    pub sources: &'a [Source],
    pub documents: &'a Documents,
    pub options: &'a Options,
    pub run: &'a Run,
    pub placing: &'a Placing<'a>,
    pub cost: Option<&'a Cost>,
    /// Those of every run in the inputs, this one included.
    pub placings: &'a [Placing<'a>],
    /// Whether the report shows this run. What concerns no run in particular, such as a log, is checked beside it.
    pub is_main: bool,
}

impl<'a> Analysis<'a> {
    pub fn placement(&self) -> Option<&'a Placement> {
        self.placing.placement.as_ref()
    }

    /// The text that `span` covers, for a fix to be written in its style. No verdict may depend on it.
    pub fn text(&self, span: Span) -> &'a str {
        span.text(self.sources)
    }
}

impl Deref for Analysis<'_> {
    type Target = Basis;

    fn deref(&self) -> &Basis {
        &self.run.basis
    }
}
