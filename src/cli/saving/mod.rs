//! The one way in which the command line writes files. Each appears whole or not at all, and none is lost.
//!
//! A [`Target`] is a place that may be written. [`save`] fills a draft beside each target, checks once more that all
//! may be written, and only then renames the drafts.

mod interrupt;
mod resolve;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use interrupt::Deferred;
pub(super) use resolve::is_same_file;
use resolve::resolve;
use tempfile::NamedTempFile;

use crate::error::{Error, Result};

pub(super) struct Target<'a> {
    /// As the user spelt it.
    name: PathBuf,
    /// Without links and `..`.
    path: PathBuf,
    replaces: Replaces<'a>,
}

/// What a target may replace.
enum Replaces<'a> {
    /// The file that was read, while it still has this content.
    Original(&'a [u8]),
    /// None of the inputs, and another file only by force.
    Other { inputs: &'a [&'a Path], force: bool },
}

/// Writes a file's content.
pub(super) type Fill<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

impl<'a> Target<'a> {
    /// The place for a command's result. Claim it before the work starts, so that a refusal comes at once.
    pub fn output(name: &Path, inputs: &'a [&'a Path], force: bool) -> Result<Self> {
        Self::claim(name, Replaces::Other { inputs, force })
    }

    /// A file that was read with the content `original`, and is to be changed in place.
    pub fn edited(name: &Path, original: &'a [u8]) -> Result<Self> {
        Self::claim(name, Replaces::Original(original))
    }

    fn claim(name: &Path, replaces: Replaces<'a>) -> Result<Self> {
        let path = resolve(name).map_err(|error| refusal(name, &error))?;
        let target = Self { name: name.to_owned(), path, replaces };
        target.check().map_err(|error| refusal(name, &error))?;
        Ok(target)
    }

    pub fn with(self, content: &'a [u8]) -> (Self, Fill<'a>) {
        (self, Box::new(|file| file.write_all(content)))
    }

    /// Whether both are one place.
    pub fn is(&self, other: &Self) -> bool {
        self.path == other.path
    }

    fn check(&self) -> io::Result<()> {
        let refuse = |why: &str| Err(io::Error::other(why));
        let old = match (fs::metadata(&self.path), &self.replaces) {
            (Err(error), Replaces::Other { .. }) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            (old, _) => old?,
        };
        if !old.is_file() {
            return refuse("it is not an ordinary file");
        }
        match self.replaces {
            Replaces::Original(content) if !holds(&self.path, content) => {
                return refuse(
                    "it has changed since shardlens read it, so it was not overwritten; run the command again",
                );
            }
            Replaces::Original(_) => {}
            Replaces::Other { inputs, force } => {
                if let Some(input) = inputs.iter().find(|input| is_same_file(input, &self.path)) {
                    return refuse(&format!("that would replace the input {}; choose another name", input.display()));
                }
                if !force {
                    return refuse("it exists already; choose another name, or give --force to replace it");
                }
            }
        }
        if old.permissions().readonly() { refuse("it is read-only") } else { Ok(()) }
    }

    /// Beside the target, since a rename is atomic only within one file system. Only a kill that no program can
    /// catch leaves it behind, so its name is one that shows.
    fn draft(&self, fill: Fill, signals: &Deferred) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut builder = tempfile::Builder::new();
        let draft = builder.prefix("shardlens-").suffix(".partial").make_in(folder, |path| File::create_new(path))?;
        if let Ok(old) = fs::metadata(&self.path) {
            #[cfg(unix)]
            keep_owner(draft.as_file(), &old);
            draft.as_file().set_permissions(old.permissions())?;
        }
        let mut writer = BufWriter::new(signals.watch(draft.as_file()));
        fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}

/// Writes the files, making their folders if need be. If one cannot be drafted, none is written.
pub(super) fn save<'a>(files: impl IntoIterator<Item = (Target<'a>, Fill<'a>)>) -> Result<()> {
    // Made first, so that the drafts are gone by the time it lets a signal through.
    let signals = Deferred::start();
    let mut drafts = Vec::new();
    for (target, fill) in files {
        drafts.push((target.draft(fill, &signals).map_err(|error| refusal(&target.name, &error))?, target));
    }
    for (_, target) in &drafts {
        signals.check().and_then(|()| target.check()).map_err(|error| refusal(&target.name, &error))?;
    }
    for (draft, target) in drafts {
        draft.persist(&target.path).map_err(|error| refusal(&target.name, &error.error))?;
    }
    Ok(())
}

/// Writes files below `folder`, passing over those that have their content already.
pub(super) fn save_below<N: AsRef<Path>>(folder: &Path, files: &[(N, &[u8])], force: bool) -> Result<()> {
    let files = files.iter().map(|(name, content)| (folder.join(name), *content));
    let changed = files.filter(|(path, content)| !holds(path, content));
    let targets = changed.map(|(path, content)| Ok(Target::output(&path, &[], force)?.with(content)));
    save(targets.collect::<Result<Vec<_>>>()?)
}

/// Whether there is an ordinary file with this content.
pub(super) fn holds(path: &Path, content: &[u8]) -> bool {
    let is_as_long =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() == content.len() as u64);
    resolve(path).ok().filter(is_as_long).is_some_and(|path| fs::read(path).is_ok_and(|found| found == content))
}

fn refusal(name: &Path, error: &io::Error) -> Error {
    Error::new(format!("cannot write {}: {error}", name.display()))
}

/// Only the superuser may give a file away; anyone else owns the new file, as after saving it in an editor.
#[cfg(unix)]
fn keep_owner(file: &File, old: &fs::Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    let _ = fchown(file, Some(old.uid()), Some(old.gid()));
}
