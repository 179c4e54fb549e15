//! The built playground, which the binary carries when `dist/` was there at build time.

use crate::error::{Error, Result};

/// A path below the site's root, with `/` between its parts, and the content.
pub(super) type File = (&'static str, &'static [u8]);

static FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/site.rs"));

pub(super) fn files() -> Result<&'static [File]> {
    if FILES.is_empty() {
        return Err(Error::new(
            "this copy of shardlens was built without the playground.\n\
             To install a copy that has it, run `scripts/install` in a clone of the repository. For the Python \
             package, run `scripts/build` there and install the wheel that it makes.",
        ));
    }
    Ok(FILES)
}

pub(super) fn find(files: &[File], path: &str) -> Option<File> {
    files.iter().copied().find(|(name, _)| *name == path)
}
