//! Reads as much of each file as the engine wants.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::maps::HashMap;
use crate::{Input, limits};

/// What standard input is called in findings.
const STDIN: &str = "<stdin>";

/// The texts that an editor has open, by the [`identity`] of their files.
pub(super) type Buffers = HashMap<PathBuf, Arc<str>>;

thread_local! {
    /// Set while [`among`] runs, with the paths that were asked for so far.
    static EDITOR: RefCell<Option<(Buffers, Vec<PathBuf>)>> = const { RefCell::new(None) };
}

/// Does `work` with an editor's texts in the place of the files on disk. Gives every path that it tried to read.
pub(super) fn among(buffers: Buffers, work: impl FnOnce()) -> Vec<PathBuf> {
    EDITOR.set(Some((buffers, Vec::new())));
    work();
    EDITOR.take().map(|(_, asked)| asked).unwrap_or_default()
}

/// The one path that stands for all the ways to name a file, which need not exist yet.
pub(super) fn identity(path: &Path) -> PathBuf {
    let unsaved = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(unsaved).unwrap_or_else(|| path.to_owned())
}

/// `None` leaves the file to be read from disk. A pipe would hold up the editor, and standard input is its own.
fn read_buffer(name: &str, path: &Path) -> Option<io::Result<Input>> {
    EDITOR.with_borrow_mut(|editor| {
        let (buffers, asked) = editor.as_mut()?;
        asked.push(path.to_owned());
        let is_stream = is_stdin(path) || path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
        let buffer = buffers.get(&identity(path)).map(|text| Ok(Input::new(name, text.as_bytes())));
        buffer.or_else(|| is_stream.then(|| Err(io::Error::other("in an editor, only plain files are read"))))
    })
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Reads a file, or standard input for `-`. Of a checkpoint on disk, only the header is read.
pub(super) fn read(path: &Path) -> Result<Input> {
    let name = if is_stdin(path) { STDIN.into() } else { path.to_string_lossy() };
    let stored = || if is_stdin(path) { read_stream(&name, io::stdin().lock()) } else { read_file(&name, path) };
    let input = read_buffer(&name, path).unwrap_or_else(stored);
    input.map(Input::into_given).map_err(|error| Error::new(format!("cannot read {name}: {error}")))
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
