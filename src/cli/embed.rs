//! `shardlens embed`

use std::path::PathBuf;

use super::{Status, inform, print, saving, site};
use crate::error::Result;
use crate::words;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The folder to write to, which is made if need be; other files in it stay
    #[arg(required_unless_present = "standalone")]
    folder: Option<PathBuf>,
    /// Print the playground as one self-contained HTML file instead
    #[arg(long, conflicts_with = "folder")]
    standalone: bool,
    /// Replace files of the same names that differ, such as an older release's
    #[arg(long, conflicts_with = "standalone")]
    force: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let site = site::files()?;
    let Some(folder) = &arguments.folder else {
        print(site::find(site, "standalone.html").unwrap_or_default().1)?;
        return Ok(Status::Passed);
    };
    saving::save_below(folder, site, arguments.force)?;
    inform(&format!(
        "Wrote {} to {}. Load its shard-lens.js with a script tag, and put plans in <shard-lens> elements.",
        words::count(site.len() as u64, "file"),
        folder.display()
    ));
    Ok(Status::Passed)
}
