//! `shardlens embed`

use std::path::PathBuf;

use super::{Status, inform, print, saving, site};
use crate::error::Result;
use crate::words;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The folder to write the playground to; it is created if needed, and other files in it are kept
    #[arg(required_unless_present = "standalone")]
    folder: Option<PathBuf>,
    /// Print the playground as one self-contained HTML file instead
    #[arg(long, conflicts_with = "folder")]
    standalone: bool,
    /// Replace existing files that differ, such as those of an older release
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
        "Wrote {} to {}. In your pages, load shard-lens.js from there with a script tag, and put each plan in a \
         <shard-lens> element.",
        words::count(site.len() as u64, "file"),
        folder.display()
    ));
    Ok(Status::Passed)
}
