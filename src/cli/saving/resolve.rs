//! Which file a path leads to, however it is spelt.

use std::path::{self, Component, Path, PathBuf};
use std::{fs, io};

use same_file::Handle;

use crate::cli::files;

/// As many links as Linux follows.
const MOST_LINKS: usize = 40;

/// The path with every link followed, as it will be once its folders exist: `new/../a` is `a`.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = path::absolute(path)?;
    'links: for _ in 0..=MOST_LINKS {
        let (mut real, mut rest) = (PathBuf::new(), path.components());
        while let Some(part) = rest.next() {
            if part == Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(part);
            if let Ok(link) = fs::read_link(&real) {
                real.pop();
                path = real.join(link).components().chain(rest).collect();
                continue 'links;
            }
        }
        return Ok(real);
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

/// Whether an input is the ordinary file `other`, be it through a hard link or as redirected standard input.
pub(crate) fn is_same_file(input: &Path, other: &Path) -> bool {
    // Opening a named pipe would wait for its writer.
    let open = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let input = if files::is_stdin(input) { Handle::stdin().ok() } else { open(input) };
    input.is_some() && input == open(other)
}
