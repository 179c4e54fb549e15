//! `shardlens explore`

use serde::Serialize;

use super::output::{self, Stream};
use super::{Format, Shared, Status, print};
use crate::advice::planner::explore::{self, Table};
use crate::error::{Error, Result};
use crate::report::{exploration, json};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    #[serde(flatten)]
    table: &'a Table,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    if !matches!(arguments.shared.format, Format::Text | Format::Json) {
        return Err(Error::new("`explore` supports only --format text or json"));
    }
    let (mut inputs, mut options) = arguments.shared.read()?;
    // The planner has its own words for inputs that cannot be analysed.
    drop(arguments.shared.analyse(&mut inputs, &mut options));
    let table = explore::explore(&inputs, &options)?;
    match arguments.shared.format {
        Format::Json => print(&json::write(&Document { schema: json::SCHEMA, table: &table }))?,
        _ => output::write_styled(Stream::Output, &exploration::to_terminal(&table))?,
    }
    Ok(Status::failed_if(table.smallest.is_none()))
}
