//! `shardlens probe`

use super::validate::Scope;
use super::{Format, Shared, Status, inform, print};
use crate::error::{Error, Result};
use crate::native::probe;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    pub shared: Shared,
}

/// The script goes to standard output. The plan's errors, which it can confirm, go to standard error.
pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    if arguments.shared.format != Format::Text {
        return Err(Error::new("probe writes a Python script, and takes no other --format"));
    }
    let (mut inputs, mut options) = arguments.shared.read()?;
    let report = arguments.shared.analyse(&mut inputs, &mut options)?;
    for finding in report.findings.iter().filter(|finding| finding.is_error()) {
        inform(&format!("error[{}]: {}", finding.code, finding.message));
    }
    match &report.placement {
        Some(placement) => {
            print(&probe::script(placement, arguments.scope.tokens.map(u64::from), arguments.scope.layer.as_deref())?)?;
        }
        None if report.has_errors() => {}
        None => return Err(Error::new("there is no model to probe: name one with --model")),
    }
    Ok(Status::failed_if(report.has_errors()))
}
