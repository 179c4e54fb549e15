//! Reads as much of each file as the engine wants, and replaces files all at once.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::error::{Error, Result};
use crate::{Input, limits};

/// What standard input is called in findings.
const STDIN: &str = "<stdin>";

pub(super) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Reads a file, or standard input for `-`. Of a checkpoint on disk, only the header is read.
pub(super) fn read(path: &Path) -> Result<Input> {
    let name = if is_stdin(path) { STDIN.into() } else { path.to_string_lossy() };
    let input = if is_stdin(path) { read_stream(&name, io::stdin().lock()) } else { read_file(&name, path) };
    input.map_err(|error| Error::new(format!("cannot read {name}: {error}")))
}

fn read_file(name: &str, path: &Path) -> io::Result<Input> {
    if path.is_dir() {
        return Err(io::Error::other("it is a folder; name the files in it"));
    }
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return read_stream(name, file);
    }
    let mut input = Input::unread(name, metadata.len());
    while let Some(range) = input.wanted() {
        let mut bytes = vec![0; usize::try_from(range.end - range.start).map_err(io::Error::other)?];
        file.seek(SeekFrom::Start(range.start))?;
        file.read_exact(&mut bytes)?;
        input.supply(range.start, bytes);
    }
    Ok(input)
}

/// A pipe has no length and cannot be read twice, so all of it is kept, and the file size limit applies.
fn read_stream(name: &str, stream: impl Read) -> io::Result<Input> {
    let mut bytes = Vec::new();
    stream.take(limits::FILE_SIZE.most + 1).read_to_end(&mut bytes)?;
    limits::FILE_SIZE.check(bytes.len() as u64, "it").map_err(io::Error::other)?;
    Ok(Input::new(name, bytes))
}

/// Replaces or creates a file with what `fill` writes. Whatever fails, the old content stays whole.
///
/// A symbolic link is followed, and an existing file keeps its permissions.
pub(crate) fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    replace(path, fill).map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))
}

/// Writes the file `name` below `folder`, making folders on the way.
pub(super) fn write_below(folder: &Path, name: &str, content: &[u8]) -> Result<()> {
    let path = folder.join(name);
    make_folder_of(&path)?;
    write_atomically(&path, |file| file.write_all(content))
}

pub(super) fn make_folder_of(file: &Path) -> Result<()> {
    let Some(folder) = file.parent() else { return Ok(()) };
    fs::create_dir_all(folder).map_err(|error| Error::new(format!("cannot make {}: {error}", folder.display())))
}

fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let old = fs::metadata(&target).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not an ordinary file"));
    }
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    // Beside the target, since a rename is atomic only within one file system.
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().prefix(".shardlens-").make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = old {
        #[cfg(unix)]
        keep_owner(draft.as_file(), &old);
        draft.as_file().set_permissions(old.permissions())?;
    }
    let mut writer = BufWriter::new(draft.as_file());
    fill(&mut writer)?;
    writer.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
    draft.persist(target)?;
    Ok(())
}

/// Only the superuser may give a file away; anyone else owns the new file, as after saving it in an editor.
#[cfg(unix)]
fn keep_owner(file: &File, old: &fs::Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    let _ = fchown(file, Some(old.uid()), Some(old.gid()));
}
