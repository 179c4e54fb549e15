//! `shardlens check`

use super::{Format, Shared, Status, print};
use crate::error::Result;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    shared: Shared,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let (inputs, options) = arguments.shared.read()?;
    let report = crate::check(&inputs, &options)?;
    print(&match arguments.shared.format {
        Format::Text | Format::Json => report.to_json(),
        Format::Html => report.to_html(),
        Format::Markdown => report.to_markdown(),
    })?;
    Ok(Status::failed_if(report.has_errors()))
}
