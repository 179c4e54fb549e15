//! Checks of a PEFT `LoraConfig`.

mod refusal;
mod unmatched;
mod written;

use crate::basis::Basis;
use crate::error::Result;
use crate::finding::{Code, Finding, Fix, Safety};
use crate::input::Source;
use crate::model::Model;
use crate::model::torch::Entry;
use crate::run::Adapter;
use crate::words;

pub(crate) fn findings(adapter: &Adapter, model: &Model, sources: &[Source], basis: &Basis) -> Result<Vec<Finding>> {
    let mut findings = written::findings(adapter, basis);
    if let Some(adaptation) = &adapter.adaptation {
        let found = match &adaptation.outcome {
            Ok(adapted) => unmatched::findings(adaptation, adapted, model, sources)?,
            Err(refused) => vec![refusal::finding(refused, &adaptation.used, model, sources)],
        };
        findings
            .extend(found.into_iter().map(|found| Finding { span: found.span.or(adaptation.written.span), ..found }));
    }
    Ok(findings)
}

fn invalid(message: impl Into<String>, raises: impl Into<String>) -> Finding {
    Finding::error(Code::INVALID_CALL, message).raises(raises)
}

/// Replaces an entry, if it stands in the text as a plain string. `write` gets the quote that it uses.
fn rewrite(entry: &Entry, title: String, sources: &[Source], write: impl Fn(char) -> String) -> Option<Fix> {
    let span = entry.span?;
    let written = span.text(sources);
    let quote = written.chars().next().filter(|quote| written == words::python_string(&entry.text, *quote))?;
    Some(Fix::replace(title, Safety::Unsafe, span, write(quote)))
}
